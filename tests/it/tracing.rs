//! Messages about an activity are CloudEvents, and continue the trace of its registration.

use crate::support::*;

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[test]
fn completions_and_notices_carry_cloudevents_headers_and_the_registrations_trace() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let traced = |command, parent: &str| {
        Record::command(command).header("traceparent", parent).header("tracestate", "a=1")
    };
    let overdue = json!({"at": rfc3339(now() - MINUTE), "complete": false});
    ns.send(traced(register("done", &[]), PARENT));
    ns.send(traced(register("overdue", &["A/B/1"]).with("deadline", overdue), PARENT));
    ns.send(traced(register("refused", &[]).with("need", "any"), PARENT));
    ns.send(traced(register("line\nbreak", &[]), "not a trace"));

    for message in [ns.completion("done"), ns.notice("overdue"), ns.notice("refused")] {
        let kind = format!("eventwait.{}", message.json["type"].as_str().unwrap());
        for (name, value) in [
            ("content-type", "application/json"),
            ("ce_specversion", "1.0"),
            ("ce_id", message.json["id"].as_str().unwrap()),
            ("ce_source", &format!("/eventwait/{}", ns.name)),
            ("ce_type", &kind),
            ("ce_subject", message.activity()),
            ("traceparent", PARENT),
            ("tracestate", "a=1"),
        ] {
            assert_eq!(message.header(name), Some(value), "{name} of {message:?}");
        }
    }
    let odd = ns.completion("line\nbreak");
    assert_eq!(["traceparent", "tracestate", "ce_subject"].map(|name| odd.header(name)), [None; 3]);
}
