//! A rebuild restores what was decided, whatever settings have changed since.

use std::collections::BTreeSet;

use super::deployment::Deployment;
use super::slots::acquire_slot;
use crate::support::groups::Group;
use crate::support::instance::Instance;
use crate::support::*;

/// Writes settings with a source that takes the match key from `field`.
fn mapping(ns: &Namespace, field: &str) -> String {
    let source = format!(
        "[[sources]]\ntopics = ['{}']\nformat = 'mapping'\n[[sources.events]]\n\
         event_class = 'Pay'\nevent_type = 'Done'\nmatch_key = {{ pointer = '/{field}' }}",
        ns.topic("payments")
    );
    ns.file(&format!("{field}.toml"), source)
}

/// Pays for order 1 of customer 2, under a mapping that reads the order.
fn pay_by_order(deployment: &Deployment) {
    let ns = &deployment.ns;
    let instance = deployment.start(&["--config", &mapping(ns, "order")]);
    ns.command(register("paid", &["Pay/Done/1", "Parcel/Sent/1"]));
    ns.command(register("unpaid", &["Pay/Done/2"]));
    let paid = ns.send(Record::raw("payments", json!({"order": 1, "customer": 2}).to_string()));
    Group::new(ns.brokers(), ns.topic("events"))
        .await_committed(&paid.topic, &[(paid.partition, paid.offset + 1)]);
    ns.settle();
    instance.stop();
}

#[test]
fn an_event_keeps_its_effect_under_the_mapping_that_first_read_it() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    pay_by_order(&deployment);

    deployment.redis.run("FLUSHALL");
    let _instance = deployment.start(&["--config", &mapping(ns, "customer")]);

    assert_eq!(ns.still_waits_for("paid"), ["Parcel/Sent/1"]);
    assert_eq!(ns.still_waits_for("unpaid"), ["Pay/Done/2"]);
    ns.command(register("later", &["Pay/Done/4"]));
    ns.send(Record::raw("payments", json!({"order": 3, "customer": 4}).to_string()));
    ns.satisfied("later");
}

#[test]
fn a_topic_that_was_taken_out_of_the_settings_keeps_its_effect_as_far_as_it_was_read() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    pay_by_order(&deployment);
    ns.send(Record::raw("payments", json!({"order": 2}).to_string()));

    deployment.redis.run("FLUSHALL");
    let _instance = deployment.start(&[]);

    assert_eq!(ns.still_waits_for("paid"), ["Parcel/Sent/1"]);
    assert_eq!(ns.still_waits_for("unpaid"), ["Pay/Done/2"]);
}

#[test]
fn a_registration_stays_under_the_limits_and_times_that_first_read_it() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let first = deployment.start(&["--default-lookback", "10m"]);
    ns.send(Record::event(event("Pay/Done/1")).at(now() - 5 * MINUTE));
    ns.command(register("large", &["Pay/Done/1", "Pay/Done/2", "Pay/Done/3"]));
    ns.settle();
    first.stop();

    deployment.redis.run("FLUSHALL");
    let lowered = ["--max-wait-records", "2", "--event-window", "1s"];
    rebuild::run(ns, &deployment.flags(&lowered));

    let _second = deployment.start(&lowered);
    assert_eq!(ns.still_waits_for("large"), ["Pay/Done/2", "Pay/Done/3"]);
    let refused = ns.command(register("later", &["Pay/Done/1", "Pay/Done/2", "Pay/Done/3"]));
    assert_eq!(ns.dead_letter(&refused).error(), "limit-exceeded");
}

#[test]
fn registrations_refused_just_before_a_kill_stay_refused_and_all_others_survive_a_flush() {
    const SENT: usize = 20_000;
    acquire_slot();
    let deployment = Deployment::new(&["--session-timeout", "3s"]);
    let ns = &deployment.ns;
    ns.create_input_topics();
    ns.topics.create(&ns.topic("dead-letters"), PARTITIONS, &[]);
    ns.send_all(
        (0..SENT)
            .map(|n| Record::command(register(&format!("order-{n}"), &[&format!("Pay/Done/{n}")]))),
    );
    deployment.redis.run("CONFIG SET maxmemory 1");
    let full = Instance::spawn(&mut ns.serve(&deployment.flags(&[])));
    let dead_letters =
        || ns.topics.end_offsets(&ns.topic("dead-letters")).iter().map(|(_, end)| end).sum::<i64>();
    wait::until("the first dead letter", || dead_letters() > 0);
    full.kill();

    deployment.redis.run("CONFIG SET maxmemory 0");
    let roomy = deployment.start(&[]);
    ns.settle();
    let refused = |notice: &output::Output| {
        (notice.json["error"] == "store-full").then(|| notice.activity().to_owned())
    };
    let refused: BTreeSet<_> = ns.notices_so_far().iter().filter_map(refused).collect();
    let waiting = SENT - refused.len();
    assert!((1..SENT).contains(&waiting), "the kill came too late to show anything");
    wait::until(&format!("{waiting} to wait"), || {
        roomy.api().get("/v1/status")["waiting"] == waiting
    });
    roomy.stop();

    let summary = deployment.flush_and_rebuild();

    assert!(summary.contains(&format!(" {waiting} activities are waiting")), "{summary}");
}

#[test]
fn a_tree_that_is_under_way_is_restored_with_all_that_it_has_counted() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let _instance = deployment.start(&[]);
    let paid = event("Pay/Done/1").with("sum", "event.data").with("at_least", 10);
    let steps = [event("Order/Placed/1"), paid];
    let start = now() - MINUTE;
    ns.send(
        Record::command(register("order", &[]).with("need", "sequence").with("events", steps))
            .at(start),
    );
    let pay = |amount: i64| Record::event(event("Pay/Done/1").with("data", amount));
    let before = [pay(9), Record::event(event("Order/Placed/1")), pay(4), pay(5)];
    ns.send_all(before.into_iter().zip(1..).map(|(record, n)| record.at(start + n * SECOND)));
    ns.settle();

    deployment.redis.run("FLUSHALL");
    ns.send(pay(1));

    let amounts =
        Vec::from_iter(ns.satisfied("order").list("events").iter().map(|e| e["data"].clone()));
    assert_eq!(amounts, [Value::Null, json!(4), json!(5), json!(1)]);
}
