//! Metrics, logs and spans.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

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

#[test]
fn a_wait_is_exported_as_a_span_in_the_trace_of_its_registration() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    collector.set_nonblocking(true).unwrap();
    let ns = Namespace::new();
    let _instance =
        ns.start(&["--otlp-endpoint", &format!("http://{}", collector.local_addr().unwrap())]);
    ns.send(
        Record::command(register("traced-order", &[]))
            .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01")),
    );

    let (mut stream, _) = wait::until_some("an export", || collector.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    for part in [
        TRACE.to_owned(),
        "00f067aa0ba902b7".to_owned(),
        hex::encode("traced-order"),
        hex::encode("satisfied"),
    ] {
        assert!(hex::encode(&body).contains(&part), "{part}");
    }
}
