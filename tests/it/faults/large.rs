//! Work that takes many steps, cut short by kills.
//!
//! Every instance is killed, since any of them may be the one at work.

use super::fault_test::FaultTest;
use crate::support::*;

const MAX_WAIT_RECORDS: usize = 50_000;

fn kill_and_restart_all(test: &mut FaultTest) {
    test.kill_all();
    (0..test.instances.len()).for_each(|n| test.restart(n));
}

#[test]
fn one_event_completes_each_of_a_crowd_once_though_killed_on_the_way() {
    let waiters = if long() { 60_000 } else { 20_000 };
    FaultTest::new(Namespace::new(), &[]).under_load(|test| {
        let member = |n| Record::command(register(&format!("waiter-{n}"), &["Gate/Open/1"]));
        test.ns.send_all((0..waiters).map(member));
        test.ns.settle();

        let opened = test.ns.raise("Gate/Open/1");
        let before = test.ns.await_completions("waiter-", 1).len();
        kill_and_restart_all(test);
        println!("killed when {before} of {waiters} completions had been read");
        test.recovers("a kill during one event for many activities");

        // The test then shows that none came twice, so these are all of them.
        for completion in test.ns.await_completions("waiter-", waiters) {
            assert_eq!(completion.outcome(), "satisfied", "{completion:?}");
            assert_eq!(completion.json["events"][0]["source"], opened.source(), "{completion:?}");
        }
    });
}

#[test]
fn an_activity_at_the_limit_of_wait_records_completes_once_though_killed_on_the_way() {
    FaultTest::new(Namespace::new(), &[]).under_load(|test| {
        let keys: Vec<_> = (0..MAX_WAIT_RECORDS).collect();
        let parts = json!([{"event_class": "Part", "event_type": "Made", "match_keys": keys}]);
        test.ns.command(register("assembly", &[]).with("events", parts));
        test.await_random_moment();
        kill_and_restart_all(test);
        test.recovers("a kill during the largest registration");

        let made =
            |n| Record::event(event(&format!("Part/Made/{n}"))).partition(n as i32 % PARTITIONS);
        test.ns.send_all((1..MAX_WAIT_RECORDS).map(made));
        kill_and_restart_all(test);
        test.recovers("a kill during the events of the largest activity");
        test.ns.settle();
        let last = test.ns.send(made(0));

        let completion = test.ns.satisfied("assembly").json;
        assert_eq!(completion["total"], MAX_WAIT_RECORDS);
        assert_eq!(completion["satisfied"], MAX_WAIT_RECORDS);
        assert_eq!(completion["completed_at"], rfc3339(last.time), "it did not wait for them all");
    });
}
