//! Amendments on Kafka.

use crate::histories::judge::Terms;
use crate::histories::traffic::{Traffic, seed};
use crate::histories::{AMENDED, SERVED};
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

#[test]
fn a_backlog_of_random_amendments_and_cancels_by_label_ends_as_the_model_says() {
    let ns = Namespace::new();
    let traffic = Traffic::backlog(&ns, seed(), AMENDED, 300, PARTITIONS);
    let _instance = ns.start(&[]);

    let published = traffic.assert_allowed(&ns, Terms::backlog(SERVED));
    assert!(published.messages.iter().any(|message| message["waived"].is_array()));
}

#[test]
fn an_amendment_that_is_read_before_its_registration_is_kept_and_one_for_no_activity_is_refused() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let open = ns.transaction();
    open.send_all([Record::command(register("case", &["Parent/Approve/1"])).partition(0)]);
    let change = amend("case", "am-1")
        .with("add", [event("Child/Approve/2")])
        .with("waive", [event("Parent/Approve/1")]);
    let early = ns
        .send(Record::command(change.with("by", "ann").with("reason", "moved away")).partition(1));
    ns.await_applied(&early);
    ns.raise("Child/Approve/2");
    open.commit();

    let completion = ns.satisfied("case");
    let waived = event("Parent/Approve/1").with("by", "ann").with("reason", "moved away");
    assert_eq!(completion.json["waived"], json!([waived.with("time", rfc3339(early.time))]));
    assert_eq!(
        (completion.events(), &completion.json["satisfied"]),
        (vec!["Child/Approve/2".into()], &json!(2))
    );

    ns.command(amend("nobody", "am-2").with("seal", true));
    ns.command(amend("case", "am-3").with("seal", true));
    let refusals = ["nobody", "case"].map(|id| ns.notice(id).json);
    assert_eq!(
        refusals.each_ref().map(|notice| &notice["error"]),
        ["not-found", "already-completed"]
    );
    assert_eq!(refusals[1]["amendment_id"], "am-3");
}

#[test]
fn a_fan_out_is_built_from_ten_thousand_amendments_and_healing_repeats_nothing() {
    const CHILDREN: usize = 10_000;
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let instance = ns.start(&["--redis", &redis.url(None)]);
    let child = |n| format!("Child/Done/{n}");
    let add =
        |n| Record::command(amend("fan", &format!("add-{n}")).with("add", [event(&child(n))]));
    ns.command(register("fan", &[]).with("open", true).with("labels", json!({"job": 7})));
    ns.command(register("small", &["A/B/1"]));
    let waive = amend("small", "w").with("waive", [event("A/B/1")]);
    ns.command(waive.clone());
    ns.send_all((0..CHILDREN).map(add));
    ns.send_all((1..CHILDREN).map(|n| Record::event(event(&child(n)))));
    ns.satisfied("small");
    ns.settle();

    redis.run("FLUSHALL");
    instance.await_log(&["rebuilt the store"]);
    ns.send_all([
        add(0),
        Record::command(waive),
        Record::command(amend("fan", "seal").with("seal", true)),
    ]);
    let last = ns.raise(&child(0));

    let completion = ns.satisfied("fan").json;
    assert_eq!([&completion["satisfied"], &completion["total"]], [CHILDREN; 2]);
    assert_eq!(
        (&completion["completed_at"], &completion["labels"]),
        (&json!(rfc3339(last.time)), &json!({"job": "7"}))
    );
    assert_eq!(ns.completed_activities(), ["fan", "small"]);
    assert!(ns.notices_so_far().is_empty());
}
