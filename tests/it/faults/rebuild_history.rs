//! A rebuild keeps what was decided the first time.

use std::sync::atomic::{AtomicBool, Ordering};

use super::deployment::Deployment;
use crate::support::input::register_from;
use crate::support::time::{await_clock, instant};
use crate::support::*;

impl Deployment {
    /// Writes the definition `task`, which waits for `Task/<event_type>`.
    fn definition(&self, event_type: &str) -> String {
        let xml = format!(
            r#"<event-wait-activity id="1"><event-wait wait-on-all-events="true"><events>
                 <event event-class="Task" event-type="{event_type}" identifier="1">
                   <event-match-attribute wdo-name="Context_Task" name="taskID"/>
                 </event>
               </events></event-wait></event-wait-activity>"#
        );
        self.ns.file("task.xml", xml)
    }
}

fn for_task(activity: &str) -> Value {
    register_from(activity, "task", json!({"Context_Task": {"taskID": 1}}))
}

#[test]
fn a_registration_keeps_what_it_resolved_to_though_its_definition_has_changed() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    for event_type in ["Open", "Close"] {
        let instance = deployment.start(&["--definitions", &deployment.definition(event_type)]);
        ns.send(Record::command(for_task(event_type)).partition(0));
        ns.settle();
        instance.stop();
    }

    deployment.flush_and_rebuild();

    // Old files must still not undo the change.
    let _instance = deployment.start(&["--definitions", &deployment.definition("Open")]);
    ns.command(for_task("afterwards"));
    assert_eq!(ns.still_waits_for("Open"), ["Task/Open/1"]);
    assert_eq!(ns.still_waits_for("Close"), ["Task/Close/1"]);
    assert_eq!(ns.still_waits_for("afterwards"), ["Task/Close/1"]);
}

#[test]
fn a_snapshot_that_lacks_only_a_later_definition_is_noticed() {
    let mut deployment = Deployment::new(&[]);
    let instance = [deployment.start(&["--definitions", &deployment.definition("Open")])];
    deployment.ns.settle();
    let snapshot = deployment.redis.snapshot();
    let newer = std::fs::read_to_string(deployment.definition("Close")).unwrap();
    instance[0].api().call("PUT", "/v1/definitions/task", newer).expect(200);

    deployment.redis.restore(&snapshot);
    instance[0].await_log(&["lacks a load of the definition"]);
    rebuild::run(&deployment.ns, &deployment.flags(&[]));

    deployment.ns.command(for_task("afterwards"));
    assert_eq!(deployment.ns.still_waits_for("afterwards"), ["Task/Close/1"]);
}

#[test]
fn a_flush_does_not_make_a_definition_unknown() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let instance = [deployment.start(&["--definitions", &deployment.definition("Close")])];
    let flushed = AtomicBool::new(false);

    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let ids = (0..2000).map(|n| format!("task-{n:04}"));
            let ids = ids.take_while(|_| !flushed.load(Ordering::Relaxed));
            ids.inspect(|id| drop(ns.command(for_task(id)))).collect::<Vec<_>>()
        });
        wait::until("a registration", || {
            instance[0].metric("eventwait_waiting_activities")[0].1 > 0.0
        });
        deployment.redis.run("FLUSHALL");
        outage::await_call_for_rebuild(&instance);
        flushed.store(true, Ordering::Relaxed);
        sender.join().unwrap()
    });
    rebuild::run(ns, &deployment.flags(&[]));

    ns.raise("Task/Close/1");
    let refused = ns.all_dead_letters();
    assert!(refused.is_empty(), "{refused:?}");
    assert_eq!(ns.completed_activities(), sent);
}

#[test]
fn a_refused_registration_stays_refused_though_the_reason_has_passed() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let first = deployment.start(&[]);
    let unknown = ns.command(for_task("unknown"));
    assert_eq!(ns.dead_letter(&unknown).error(), "unknown-definition");
    first.stop();
    deployment.redis.run("CONFIG SET maxmemory 1");
    let _second = deployment.start(&["--definitions", &deployment.definition("Close")]);
    let full = ns.command(for_task("full"));
    assert_eq!(ns.dead_letter(&full).error(), "store-full");
    ns.settle();
    deployment.redis.run("CONFIG SET maxmemory 0");

    deployment.flush_and_rebuild();

    ns.command(for_task("accepted"));
    ns.raise("Task/Close/1");
    assert_eq!(ns.completed_activities(), ["accepted"]);
    assert_eq!(ns.all_dead_letters().len(), 2);
}

#[test]
fn a_repeat_is_still_told_from_a_conflict_for_an_activity_that_had_completed() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let mut instance = deployment.start(&[]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.raise("Pay/Done/1");
    ns.satisfied("order");

    let summary = deployment.flush_and_rebuild();

    assert!(summary.contains(" 0 activities are waiting"), "{summary}");
    instance.await_ready();
    let shown =
        || Some(instance.api().call("GET", "/v1/activities/order", "")).filter(|r| r.status == 200);
    assert_eq!(
        wait::until_some("the API to answer", shown).json["id"],
        ns.satisfied("order").json["id"]
    );
    ns.command(register("order", &["Pay/Done/1"]));
    let conflict = ns.command(register("order", &["Pay/Done/2"]));
    ns.raise("Pay/Done/1");
    assert_eq!(ns.dead_letter(&conflict).error(), "conflict");
    assert_eq!(ns.all_dead_letters().len(), 1);
    assert_eq!(ns.completed_activities(), ["order"]);
}

#[test]
fn each_use_of_an_id_that_was_used_again_ends_once() {
    const HISTORY: i64 = 8 * SECOND;
    let deployment = Deployment::new(&["--history", &format!("{HISTORY}ms")]);
    let ns = &deployment.ns;
    let _instance = deployment.start(&[]);
    for id in ["ended", "waiting"] {
        ns.command(register(id, &["Pay/Done/1"]));
    }
    ns.raise("Pay/Done/1");
    assert_eq!(ns.completed_activities(), ["ended", "waiting"]);
    await_clock(now() + HISTORY + 1);
    ns.command(register("ended", &["Pay/Done/2"]));
    let again = ns.command(register("waiting", &["Pay/Done/3"]));
    ns.raise("Pay/Done/2");
    assert_eq!(ns.completed_activities(), ["ended", "ended", "waiting"]);

    deployment.flush_and_rebuild();

    ns.raise("Pay/Done/3");
    assert_eq!(ns.completed_activities(), ["ended", "ended", "waiting", "waiting"]);
    let last = ns.all_completions().into_iter().find(|c| c.events() == ["Pay/Done/3"]).unwrap();
    assert_eq!(instant(&last.json["registered_at"]), again.time);
    let refused = ns.all_dead_letters();
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn an_id_that_a_snapshot_has_waiting_may_since_have_been_used_again() {
    let mut deployment = Deployment::new(&["--history", "1s"]);
    let instance = deployment.start(&[]);
    deployment.ns.command(register("order", &["Pay/Done/1"]));
    deployment.ns.settle();
    let snapshot = deployment.redis.snapshot();
    deployment.ns.raise("Pay/Done/1");
    deployment.ns.satisfied("order");
    await_clock(now() + SECOND + 1);
    deployment.ns.command(register("order", &["Pay/Done/2"]));
    deployment.ns.settle();
    instance.stop();

    deployment.redis.restore(&snapshot);
    let summary = rebuild::run(&deployment.ns, &deployment.flags(&[]));

    assert!(summary.contains("1 activities are waiting"), "{summary}");
    let _instance = deployment.start(&[]);
    deployment.ns.raise("Pay/Done/2");
    assert_eq!(deployment.ns.completed_activities(), ["order", "order"]);
}

#[test]
fn no_reminder_or_deadline_notice_is_sent_twice() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let instance = deployment.start(&[]);
    let with_deadline = |id, deadline| register(id, &["Pay/Done/1"]).with("deadline", deadline);
    let soon = json!({"after": "1h", "reminders": ["59m 59s"]});
    ns.command(with_deadline("reminded", soon.clone()));
    ns.command(with_deadline("overdue", json!({"after": "1s", "complete": false})));
    ns.notice("reminded");
    ns.notice("overdue");
    instance.stop();
    let unread = ns.command(with_deadline("unread", soon));
    await_clock(unread.time + 3 * SECOND);

    deployment.redis.run("FLUSHALL");
    let summary = rebuild::run(ns, &deployment.flags(&[]));
    assert!(summary.contains(" 2 activities are waiting"), "{summary}");
    let _instance = deployment.start(&[]);
    assert!(ns.completed_activities().is_empty());
    let mut noticed: Vec<_> = ns.notices_so_far().iter().map(|n| n.activity().to_owned()).collect();
    noticed.sort();
    assert_eq!(noticed, ["overdue", "reminded", "unread"]);
}
