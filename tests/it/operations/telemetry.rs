//! Metrics, logs and spans.

use std::io::Read;

use crate::support::http_server::{HttpRequest, HttpServer};
use crate::support::instance::Instance;
use crate::support::*;

#[test]
fn metrics_count_what_happened_with_no_users_text_and_logs_can_be_json() {
    let ns = Namespace::new();
    let instance = ns.start(&["--log-format", "json"]);
    ns.command(register("private-id", &["Private/Done/1"]));
    ns.command(register("waits", &["Private/Done/2"]));
    ns.settle();
    ns.raise("Private/Done/1");
    ns.raise("Private/Done/3");
    ns.dead_letter(&ns.send(Record::raw("events", "\u{1b}[2J\n")));

    let expected = [
        r#"eventwait_events_total{result="matched"} 1"#,
        r#"eventwait_events_total{result="unmatched"} 1"#,
        r#"eventwait_completions_total{outcome="satisfied"} 1"#,
        r#"eventwait_dead_letters_total{error="malformed"} 1"#,
        "eventwait_completion_latency_seconds_count 1",
        "eventwait_waiting_activities 1",
        "eventwait_outbox_depth 0",
        "eventwait_ready 1",
        r#"eventwait_dead_letters_total{error="conflict"} 0"#,
    ];
    let metrics = wait::until_some("the metrics to settle", || {
        Some(instance.api().call("GET", "/metrics", "").text)
            .filter(|text| expected.iter().all(|line| text.lines().any(|l| l == *line)))
    });
    assert!(!metrics.to_lowercase().contains("private"));
    let manual = include_str!("../../../docs/telemetry.md");
    for name in
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE eventwait_")?.split(' ').next())
    {
        assert!(manual.contains(&format!("| `{name}")), "{name} is not documented");
    }
    for line in instance.process.stderr().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string(), "{line}");
    }
}

/// It answers the first exports with `statuses`, and the rest with 200.
fn collector(statuses: &'static [u16]) -> HttpServer {
    let mut statuses = statuses.iter().copied();
    HttpServer::start(None, move |_| Some((statuses.next().unwrap_or(200), String::new())))
}

fn await_export(collector: &HttpServer, number: usize) -> HttpRequest {
    wait::until_some("an export", || collector.requests().into_iter().nth(number))
}

/// An instance that exports each span at once.
fn exporting(ns: &Namespace, flags: &[&str], variables: &[(&str, &str)]) -> Instance {
    let mut serve = ns.serve(flags);
    Instance::start(serve.env("OTEL_BSP_SCHEDULE_DELAY", "10").envs(variables.iter().copied()))
}

fn has(body: &[u8], text: &str) -> bool {
    memchr::memmem::find(body, text.as_bytes()).is_some()
}

#[test]
fn a_wait_is_exported_as_a_span_in_the_trace_of_its_registration() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let (ns, collector) = (Namespace::new(), collector(&[]));
    let _instance = exporting(&ns, &["--otlp-endpoint", &collector.url], &[]);
    ns.send(
        Record::command(register("traced-order", &[]))
            .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01")),
    );

    let HttpRequest { head, body } = await_export(&collector, 0);
    assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
    for id in [TRACE, "00f067aa0ba902b7"] {
        assert!(hex::encode(&body).contains(id), "{id}");
    }
    for text in ["traced-order", "satisfied", "service.name\x12\x0b\n\teventwait", &ns.name] {
        assert!(has(&body, text), "{text}");
    }
}

#[test]
fn the_standard_variables_shape_the_export() {
    let (ns, collector) = (Namespace::new(), collector(&[]));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{}/otlp/", collector.url)),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b"),
        ("OTEL_SERVICE_NAME", "order-waits"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,service.namespace=my%20shop,zone=west"),
        ("OTEL_TRACES_SAMPLER", "always_on"),
    ];
    let _instance = exporting(&ns, &[], &variables);
    let unsampled = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00";
    ns.send(Record::command(register("order", &[])).header("traceparent", unsampled));

    let HttpRequest { head, body: packed } = await_export(&collector, 0);
    for line in ["POST /otlp/v1/traces HTTP/1.1", "content-encoding: gzip", "x-team: a b"] {
        assert!(head.iter().any(|found| found == line), "{line} is not in {head:?}");
    }
    let mut body = Vec::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut body).unwrap();
    let found = ["order-waits", "my shop", "west", "loses", &ns.name].map(|text| has(&body, text));
    assert_eq!(found, [true, true, true, false, false]);
}

#[test]
fn a_disabled_sdk_exports_nothing() {
    let (ns, collector) = (Namespace::new(), collector(&[]));
    let instance =
        exporting(&ns, &["--otlp-endpoint", &collector.url], &[("OTEL_SDK_DISABLED", "True")]);
    ns.command(register("order", &[]));
    ns.satisfied("order");
    // A stop sends the spans that are left.
    instance.stop();
    assert!(collector.requests().is_empty(), "it exported a span");
}

#[test]
fn failed_exports_are_logged_once_and_so_is_a_variable_that_is_ignored() {
    let (ns, collector) = (Namespace::new(), collector(&[401; 3]));
    let flags = ["--otlp-endpoint", &collector.url, "--log-format", "json"];
    let instance = exporting(&ns, &flags, &[("OTEL_EXPORTER_OTLP_COMPRESSION", "brotli")]);
    for (number, id) in ["a", "b", "c", "d"].into_iter().enumerate() {
        ns.command(register(id, &[]));
        await_export(&collector, number);
    }

    instance.await_log(&["spans are exported again", "3 were dropped"]);
    instance.await_log(&["WARN", "OTEL_EXPORTER_OTLP_COMPRESSION"]);
    let log = instance.process.stderr();
    assert_eq!(log.matches("status code: 401").count(), 1, "{log}");
}
