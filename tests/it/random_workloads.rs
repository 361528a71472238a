//! Seeded random workloads, judged by the oracle.

use crate::support::namespace::TOLERANCE;
use crate::support::time::{Ms, await_clock};
use crate::support::workload::{Sizes, Workload, seed};
use crate::support::*;

fn assert_follows_the_rules(ns: &Namespace, workload: &Workload, tolerance: Ms) {
    let completions = ns.all_completions();
    let notices = ns.notices_so_far();
    let Workload { activities, events, .. } = workload;
    let found = oracle::violations(activities, events, 2 * tolerance, &completions, &notices);
    let first = found[..found.len().min(5)].join("\n\n");
    assert!(found.is_empty(), "{} violations, the first being:\n\n{first}", found.len());

    for outcome in ["satisfied", "cancelled", "deadline"] {
        let tried = completions.iter().any(|completion| completion.outcome() == outcome);
        assert!(tried, "the workload is too thin: nothing ended as {outcome}");
    }
    for kind in ["reminder", "deadline-passed"] {
        let tried = notices.iter().any(|notice| notice.json["type"] == kind);
        assert!(tried, "the workload is too thin: no {kind} notice was sent");
    }
}

#[test]
fn a_backlog_produced_while_the_service_was_down_ends_as_the_oracle_says() {
    let ns = Namespace::new();
    ns.create_input_topics();
    let sizes = Sizes { activities: 9000, waits: 4, keys: 36_000, trees: 1000, ..Sizes::default() };
    let workload = Workload::sized("", seed(), sizes, now() - 21 * MINUTE, 20 * MINUTE);
    workload.play(&ns);

    let _instances = [ns.start(&[]), ns.start(&[])];

    assert_follows_the_rules(&ns, &workload, TOLERANCE);
}

#[test]
fn live_traffic_on_two_instances_ends_as_the_oracle_says() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let (start, span) = (now(), 12 * SECOND);
    let workload = Workload::generate(seed(), 1000, start, span);

    let lateness = workload.play(&ns);
    await_clock(start + span);

    // Order is promised only for records that reach Kafka within the tolerance.
    assert_follows_the_rules(&ns, &workload, TOLERANCE.max(lateness));
}
