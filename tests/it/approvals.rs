//! The approval example: a task closed, one parent approved, and every child approved.

use crate::support::input::register_from;
use crate::support::time::instant;
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/definitions/approvals.xml");

/// One activity, with keys of its own, and its four events in the order that they will come.
struct Approval {
    id: String,
    command: Value,
    events: [String; 4],
    other_parent: String,
}

fn approvals_in_every_order() -> Vec<Approval> {
    let orders = (0..256).map(|n| [n & 3, n >> 2 & 3, n >> 4 & 3, n >> 6]);
    let orders = orders.filter(|order| (0..4).all(|event| order.contains(&event)));
    let approvals: Vec<_> = orders.zip((1000..).step_by(10)).map(approval).collect();
    assert_eq!(approvals.len(), 24);
    approvals
}

fn approval((order, key): ([usize; 4], u32)) -> Approval {
    let id = format!("case-{key}/approvals");
    let wdos = json!({
        "Context_Task": {"taskID": key},
        "Context_Loop": {"loopCount": 1},
        "ParentList": [{"identifier": key + 1}, {"identifier": key + 2}],
        "ChildDetails": [{"identifier": key + 3}, {"identifier": key + 4}],
    });
    let waits = [
        format!("Task/Close/{key}"),
        format!("Parent/Approve/{}", key + 2),
        format!("Child/Approve/{}", key + 3),
        format!("Child/Approve/{}", key + 4),
    ];
    Approval {
        command: register_from(&id, "approvals", wdos),
        events: order.map(|event| waits[event].clone()),
        other_parent: format!("Parent/Approve/{}", key + 1),
        id,
    }
}

/// Raises one event of each approval, and gives their times. Each step moves on a partition, so
/// that the events of one activity reach both instances.
fn raise_step(ns: &Namespace, approvals: &[Approval], step: usize) -> Vec<i64> {
    let records = approvals.iter().zip(step as i32..).map(|(approval, n)| {
        Record::event(event(&approval.events[step])).partition(n % PARTITIONS)
    });
    ns.send_all(records).iter().map(|sent| sent.time).collect()
}

#[test]
fn completes_exactly_when_its_last_event_arrives_in_every_order() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&["--definitions", EXAMPLE]);
    let approvals = approvals_in_every_order();
    ns.send_all(approvals.iter().map(|approval| Record::command(approval.command.clone())));

    ns.send_all(approvals.iter().map(|approval| Record::event(event(&approval.other_parent))));
    for step in 0..3 {
        raise_step(&ns, &approvals, step);
    }
    assert_eq!(ns.completed_activities(), [""; 0]);

    let last_times = raise_step(&ns, &approvals, 3);
    for (approval, last) in approvals.iter().zip(last_times) {
        let completion = ns.satisfied(&approval.id);
        assert_eq!(completion.events(), approval.events);
        assert_eq!(completion.missing(), [""; 0]);
        assert_eq!(instant(&completion.json["completed_at"]), last);
        assert_eq!(completion.json["definition"], "approvals");
    }
    assert_eq!(ns.all_completions().len(), 24);
}

#[test]
fn completes_on_its_first_event_when_it_does_not_wait_on_all() {
    let ns = Namespace::new();
    let all = std::fs::read_to_string(EXAMPLE).unwrap();
    let any = all.replace(r#"wait-on-all-events="true""#, r#"wait-on-all-events="false""#);
    let _instances = ns.start_many::<2>(&["--definitions", &ns.file("approvals.xml", any)]);
    let approvals = approvals_in_every_order();
    ns.send_all(approvals.iter().map(|approval| Record::command(approval.command.clone())));

    raise_step(&ns, &approvals, 0);
    for approval in &approvals {
        let completion = ns.satisfied(&approval.id);
        let mut others = approval.events[1..].to_vec();
        others.sort();
        assert_eq!(completion.events(), approval.events[..1]);
        assert_eq!(completion.missing(), others);
    }

    for step in 1..4 {
        raise_step(&ns, &approvals, step);
    }
    assert_eq!(ns.all_completions().len(), 24);
}
