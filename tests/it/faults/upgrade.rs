//! Taking over from the release that wrote format 1. `scripts/check-upgrade` builds it, and runs the
//! tests that need it.

use std::process::Command;

use super::deployment::Deployment;
use crate::support::instance::Instance;
use crate::support::process::{Process, eventwait_at};
use crate::support::*;

const MANY: usize = 40_000;

fn released(deployment: &Deployment) -> Command {
    let mut command = eventwait_at(&std::env::var("EVENTWAIT_TEST_RELEASED").unwrap());
    command.args(deployment.ns.serve(&deployment.flags(&[])).get_args());
    command
}

#[test]
fn an_instance_that_is_given_another_kafka_leaves_the_store_to_the_earlier_release() {
    let deployment = Deployment::self_healing(&[]);
    let (ns, redis) = (&deployment.ns, &deployment.redis);
    deployment.start(&[]).stop();
    let metas = redis.query::<Vec<String>>("KEYS *:meta");
    let token = |meta: &String| redis.query::<String>(&format!("HGET {meta} stamp"));
    let earlier = token(&metas[0]).replacen('2', "1", 1);
    for meta in &metas {
        let script = "return(redis.call('HSET',KEYS[1],'stamp',table.concat(ARGV,'\\32')))";
        redis.query::<i64>(&format!("EVAL {script} 1 {meta} {earlier}"));
    }
    ns.topics.delete_starting_with(&ns.topic("journal"));
    wait::until("the journal to go", || ns.topics.starting_with(&ns.topic("journal")).is_empty());

    let instance = Process::spawn(&mut ns.serve(&deployment.flags(&[])));

    wait::until("a refusal", || instance.stderr().contains("Kafka has never heard of"));
    assert!(metas.iter().all(|meta| token(meta) == earlier));
}

#[test]
#[ignore = "it needs the released binary"]
fn a_store_of_the_released_binary_is_taken_over_without_kafkas_history_and_despite_a_kill() {
    let deployment = Deployment::self_healing(&[]);
    let (ns, redis) = (&deployment.ns, &deployment.redis);
    let old = Instance::start(&mut released(&deployment));
    let each = |make: &dyn Fn(usize) -> Record| drop(ns.send_all((0..MANY).map(make)));
    let raised = |kind: &str, n| event(&format!("{kind}/{n}")).with("id", format!("{kind}-{n}"));
    each(&|n| {
        Record::command(register(
            &format!("waits-{n}"),
            &[&format!("Pay/Done/{n}"), "Gate/Opened/1"],
        ))
    });
    each(&|n| Record::event(raised("Pay/Done", n)));
    each(&|n| Record::event(raised("Stock/Counted", n)));
    ns.settle();
    ns.command(register("timer", &["Pay/Never/1"]).with("deadline", json!({"after": "15s"})));
    ns.command(register("unsent", &["Mail/Sent/1"]));
    ns.settle();
    // With its topic too small for any message, the relay cannot publish.
    ns.topics.configure(&ns.topic("completions"), &[("max.message.bytes", "10")]);
    wait::until("the limit to apply", || {
        ns.topics.setting(&ns.topic("completions"), "max.message.bytes") == "10"
    });
    ns.raise("Mail/Sent/1");
    ns.settle();
    old.kill();
    assert!(!redis.query::<Vec<String>>("KEYS *:outbox").is_empty());
    ns.topics.configure(&ns.topic("completions"), &[]);
    for topic in ["commands", "events"] {
        ns.topics.delete_all_records(&ns.topic(topic));
    }

    let killed = Process::spawn(&mut ns.serve(&deployment.flags(&[])));
    wait::until("the upgrade to begin", || !redis.query::<Vec<String>>("KEYS *:keys2").is_empty());
    drop(killed);
    assert!(!redis.query::<Vec<String>>("KEYS *:keys").is_empty(), "the kill came too late");
    let mut refused = Process::spawn(&mut released(&deployment));
    assert!(!refused.await_exit().success());
    assert!(refused.stderr().contains("the store has format 2"));
    let _instance = deployment.start(&[]);

    // These repeat earlier events, which must still be the ones that count.
    each(&|n| Record::event(raised("Stock/Counted", n).with("data", "repeat")));
    each(&|n| {
        Record::command(
            register(&format!("looks-{n}"), &[&format!("Stock/Counted/{n}")])
                .with("lookback", "30m"),
        )
    });
    ns.raise("Gate/Opened/1");
    assert_eq!(ns.completion("timer").outcome(), "deadline");
    ns.satisfied("unsent");
    for (prefix, events) in [("waits-", 2), ("looks-", 1)] {
        for completion in ns.await_completions(prefix, MANY) {
            assert_eq!(
                (completion.outcome(), &completion.json["satisfied"]),
                ("satisfied", &json!(events))
            );
            assert!(completion.json["events"][0]["data"].is_null());
        }
    }
    assert_eq!(ns.all_completions().len(), 2 * MANY + 2);
}

#[test]
#[ignore = "it needs the released binary"]
fn a_rolling_upgrade_under_load_loses_and_doubles_nothing() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let _old = Instance::start(&mut released(&deployment));
    let send = |n: usize| {
        let key = format!("Pay/Done/{n}");
        let registration = register(&format!("rolling-{n}"), &[&key]).with("lookback", "1m");
        ns.send_all([Record::command(registration), Record::event(event(&key))]);
    };
    send(0);
    ns.satisfied("rolling-0");

    let (_new, sent) = std::thread::scope(|scope| {
        let starting = scope.spawn(|| deployment.start(&[]));
        let sent = (1..).take_while(|_| !starting.is_finished()).map(send).count();
        (starting.join().unwrap(), sent + 1)
    });
    let completions = ns.await_completions("rolling-", sent);
    assert!(completions.iter().all(|completion| completion.outcome() == "satisfied"));
    assert_eq!(ns.all_completions().len(), sent);
}

#[test]
#[ignore = "it needs the released binary"]
fn a_filter_that_only_the_released_binary_takes_is_still_judged_even_after_a_rebuild() {
    let deployment = Deployment::self_healing(&[]);
    let ns = &deployment.ns;
    let sloppy = |id: &str| {
        let filter = "event.dat == 1 || event.match_key != ''";
        register(id, &[]).with("events", [event(&format!("Pay/Done/{id}")).with("where", filter)])
    };
    let old = Instance::start(&mut released(&deployment));
    // Later commands are journaled for the first partition, and none for the second.
    for (id, partition) in [("kept", 0), ("rebuilt-0", 0), ("rebuilt-1", 1)] {
        ns.send(Record::command(sloppy(id)).partition(partition));
    }
    ns.settle();
    old.stop();

    let new = deployment.start(&[]);
    let [_resent, refused] =
        ["kept", "new"].map(|id| ns.send(Record::command(sloppy(id)).partition(0)));
    assert_eq!(ns.dead_letter(&refused).error(), "invalid");
    ns.await_applied(&ns.raise("Pay/Done/kept"));
    ns.completion("kept");
    new.stop();
    deployment.redis.run("FLUSHALL");
    let _healed = deployment.start(&[]);
    for id in ["rebuilt-0", "rebuilt-1", "new"] {
        ns.raise(&format!("Pay/Done/{id}"));
    }

    assert_eq!(ns.completed_activities(), ["kept", "rebuilt-0", "rebuilt-1"]);
    assert_eq!(ns.all_dead_letters().len(), 1);
}
