//! What Kafka's retention takes away from the service, and from a rebuild.

use super::deployment::Deployment;
use crate::support::instance::Instance;
use crate::support::*;

/// With a reader of its own, so that the namespace's sees only what retention leaves.
fn await_completion(ns: &Namespace, activity: &str) {
    Namespace::on(&servers::kafka(), &ns.name).satisfied(activity);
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

    assert!(summary.contains(" 1 activities are waiting"), "{summary}");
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

    rebuild::run(ns, &deployment.flags(&[]));
    let _instance = deployment.start(&[]);
    assert_eq!(ns.completed_activities(), ["due"]);
}

#[test]
fn a_rebuild_names_the_recent_events_that_it_cannot_hold_again() {
    let deployment = Deployment::new(&[]);
    let (ns, _instance) = (&deployment.ns, deployment.start(&[]));
    let paid = ns.send(Record::event(event("Pay/Done/1")).partition(0));
    ns.settle();
    ns.topics.delete_all_records(&paid.topic);

    let summary = deployment.flush_and_rebuild();

    let gone = format!("Unrecoverable: retention removed offsets 0 to 0 of {}/0", paid.topic);
    assert!(summary.contains(&gone) && summary.contains("look back"), "{summary}");
}
