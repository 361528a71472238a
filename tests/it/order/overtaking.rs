//! What Kafka has acknowledged is not overtaken by a record that is sent after it.

use std::collections::BTreeMap;

use super::{EXAMPLE_TRIGGERS, raised};
use crate::support::api::activity_path;
use crate::support::groups::Group;
use crate::support::*;

#[test]
fn a_rejection_a_cancel_or_an_add_beats_what_another_instance_reads_just_after_it() {
    const EACH: usize = 100;
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let event_partitions = ns.await_shared_by(2);
    let command_partitions = Group::new(ns.brokers(), ns.topic("commands")).await_shared_by(2);
    let registrations = (0..EACH).flat_map(|n| {
        [
            register(&format!("rejected/{n}"), &[&format!("Case/Approve/{n}")])
                .with("cancel_on", [event(&format!("Case/Reject/{n}"))]),
            register(&format!("cancelled/{n}"), &[&format!("Pay/Done/{n}")]),
            register(&format!("grown/{n}"), &[]).with("open", true),
        ]
    });
    ns.send_all(registrations.map(Record::command));
    ns.settle();

    for n in 0..EACH {
        // The instances take turns, since either may be the quicker.
        let (one, other) = (n % 2, 1 - n % 2);
        let grown = format!("grown/{n}");
        let add = amend(&grown, "add").with("add", [event(&format!("Task/Done/{n}"))]);
        let seal = amend(&grown, "seal").with("seal", true);
        for record in [
            raised(&format!("Case/Reject/{n}")).partition(event_partitions[one][0]),
            raised(&format!("Case/Approve/{n}")).partition(event_partitions[other][0]),
            Record::command(cancel(&format!("cancelled/{n}")))
                .partition(command_partitions[one][0]),
            raised(&format!("Pay/Done/{n}")).partition(event_partitions[other][0]),
            Record::command(add).partition(command_partitions[one][0]),
            Record::command(seal).partition(command_partitions[other][0]),
        ] {
            ns.send(record);
        }
    }

    let completions = ns.all_completions();
    let mut endings = BTreeMap::new();
    for completion in &completions {
        let (kind, _) = completion.activity().split_once('/').unwrap();
        *endings.entry((kind, completion.outcome())).or_insert(0) += 1;
    }
    let expected = [(("cancelled", "cancelled"), EACH), (("rejected", "cancelled"), EACH)];
    assert_eq!(endings, BTreeMap::from(expected));
    assert_eq!(ns.notices_so_far().len(), 0, "refused amendments");
}

#[test]
fn a_triggers_cancel_beats_the_payment_that_follows_it() {
    let ns = Namespace::new();
    let instance = ns.start(&["--config", EXAMPLE_TRIGGERS]);
    ns.raise("Order/Placed/1");
    wait::until("the trigger to start the activity", || {
        instance.status(&activity_path("pay/1")) == Some(200)
    });

    let withdrawn = ns.raise("Order/Withdrawn/1");
    ns.raise("Order/Paid/1");

    let completion = ns.completion("pay/1");
    assert_eq!(completion.outcome(), "cancelled");
    assert_eq!(completion.json["completed_at"], rfc3339(withdrawn.time));
}

#[test]
fn a_triggers_add_beats_the_approval_that_follows_it() {
    const CHILD_ADDED: &str = r#"
        [[triggers]]
        name = "child-added"
        on = "Case/ChildAdded"
        amend = '''{"activity_id": "case-" + event.match_key, "add": [
          {"event_class": "Child", "event_type": "Approve", "match_key": event.data.child}]}'''"#;
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", &ns.file("settings.toml", CHILD_ADDED)]);
    ns.command(register("case-17", &["Parent/Approve/17"]));
    ns.settle();

    ns.send(Record::event(event("Case/ChildAdded/17").with("data", json!({"child": 902}))));
    ns.raise("Parent/Approve/17");

    assert_eq!(ns.still_waits_for("case-17"), ["Child/Approve/902"]);
}

#[test]
fn a_cancel_beats_the_event_that_follows_it_though_some_trigger_has_rearm() {
    let ns = Namespace::new();
    let _instance = ns.start(&["--config", EXAMPLE_TRIGGERS]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();

    ns.command(cancel("order"));
    ns.raise("Pay/Done/1");

    assert_eq!(ns.completion("order").outcome(), "cancelled");
}

#[test]
fn an_event_just_after_a_cancel_counts_in_neither_the_completion_nor_the_list() {
    const ORDERS: usize = 20;
    let ns = Namespace::new();
    ns.create_input_topics();
    let start = now() - MINUTE;
    ns.send_all((0..ORDERS).flat_map(|n| {
        let (id, payment) = (format!("order/{n}"), format!("Pay/Done/{n}"));
        [
            Record::command(register(&id, &[&payment])).at(start),
            Record::command(cancel(&id)).at(start + 10),
            raised(&payment).at(start + 310),
        ]
    }));

    let instance = ns.start(&[]);

    let completions = ns.all_completions();
    let listed = wait::until_some("the list to have every completion", || {
        let page = instance.api().get("/v1/activities?state=completed&prefix=order");
        page["activities"].as_array().filter(|listed| listed.len() == ORDERS).cloned()
    });
    assert_eq!(completions.len(), ORDERS);
    for view in completions.iter().map(|completion| &completion.json).chain(&listed) {
        assert_eq!(json!([view["outcome"], view["satisfied"]]), json!(["cancelled", 0]), "{view}");
    }
}
