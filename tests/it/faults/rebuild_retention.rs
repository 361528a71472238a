//! What Kafka's retention takes away from the service, and from a rebuild.

use super::deployment::Deployment;
use crate::support::instance::Instance;
use crate::support::*;

const DAY: i64 = 24 * 60 * MINUTE;

/// With a reader of its own, so that the namespace's sees only what retention leaves.
fn await_completion(ns: &Namespace, activity: &str) {
    Namespace::on(&servers::kafka(), &ns.name).satisfied(activity);
}

#[test]
fn an_activity_about_to_outlive_retention_is_warned_of_until_it_ends() {
    let ns = Namespace::new();
    let shows = |instance: &Instance, value: u8| {
        instance.metric("eventwait_beyond_retention")[0].1 == f64::from(value)
    };
    let first = ns.start(&[]);
    ns.send(Record::command(register("old", &["Pay/Done/1"])).at(now() - 85 * DAY));
    ns.send(Record::command(register("younger", &["Pay/Done/2"])).at(now() - 60 * DAY));
    ns.settle();
    // An instance looks when it starts, and only now and then afterwards.
    first.stop();
    let instance = ns.start(&[]);

    wait::until("the metric to rise, and the warning", || {
        shows(&instance, 1) && instance.process.stderr().contains("will outlive the 90d retention")
    });

    ns.raise("Pay/Done/1");
    ns.satisfied("old");
    wait::until("the metric to fall", || shows(&instance, 0));
}

#[test]
fn input_removed_unread_stops_the_service_until_the_gap_is_accepted() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let first = deployment.start(&[]);
    ns.command(register("order", &["Pay/Done/1", "Parcel/Sent/1"]));
    ns.settle();
    first.stop();
    let removed = ns.send(Record::event(event("Pay/Done/1")).partition(0));
    ns.topics.delete_all_records(&removed.topic);
    ns.send(Record::event(event("Parcel/Sent/1")).partition(0));
    let gap = format!("retention removed offsets 0 to 0 of {}", removed.topic);

    let instance = [Instance::spawn(&mut ns.serve(&deployment.flags(&[])))];

    outage::await_call_for_rebuild(&instance);
    assert!(instance[0].process.stderr().contains(&gap));
    let said = rebuild::refusal(ns, &deployment.flags(&[]));
    assert!(said.contains(&gap) && said.contains("--accept-gap"), "{said}");
    outage::await_call_for_rebuild(&instance);

    let summary = rebuild::run(ns, &deployment.flags(&["--accept-gap"]));

    assert!(summary.contains(&format!("Unrecoverable: {gap}")), "{summary}");
    assert_eq!(ns.still_waits_for("order"), ["Pay/Done/1"]);
}

#[test]
fn a_completion_that_retention_removed_is_not_published_again() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let first = deployment.start(&[]);
    ns.command(register("removed", &["Pay/Done/1"]));
    ns.command(register("waiting", &["Pay/Done/2"]));
    ns.raise("Pay/Done/1");
    await_completion(ns, "removed");
    first.stop();
    ns.topics.delete_all_records(&ns.topic("completions"));

    let summary = deployment.flush_and_rebuild();

    assert!(summary.contains("1 activities ended before the oldest completion"), "{summary}");
    let _instance = deployment.start(&[]);
    ns.raise("Pay/Done/2");
    assert_eq!(ns.completed_activities(), ["waiting"]);
}

#[test]
fn a_partition_that_retention_emptied_does_not_hold_back_what_ended_in_the_outage() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let first = deployment.start(&[]);
    ns.command(register("removed", &[]));
    ns.command(register("due", &["Pay/Done/1"]));
    await_completion(ns, "removed");
    ns.settle();
    first.stop();
    ns.topics.delete_all_records(&ns.topic("completions"));
    time::await_clock(now() + 2 * namespace::TOLERANCE + 2);
    ns.raise("Pay/Done/1");
    deployment.redis.run("FLUSHALL");

    let summary = rebuild::run(ns, &deployment.flags(&[]));

    assert!(summary.contains("and 1 messages"), "{summary}");
    let _instance = deployment.start(&[]);
    assert_eq!(ns.completed_activities(), ["due"]);
}
