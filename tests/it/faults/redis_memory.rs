//! A Redis that is full refuses new registrations, and goes on with those that it has.

use std::collections::HashSet;

use super::fault_test::FaultTest;
use super::load;
use super::slots::acquire_slot;
use crate::support::output::Output;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

/// Far more than the load takes, so that the ballast alone decides how full Redis is.
const BALLAST: u64 = 256 << 20;

fn is_refused_as_full(notice: &Output) -> bool {
    notice.json["error"] == "store-full"
}

/// Registers until one is refused or accepted, as `full` says: instances measure only now and then.
#[track_caller]
fn await_full(ns: &Namespace, full: bool) {
    wait::until(&format!("store-full to be {full}"), || {
        let id = format!("gauge-{}", fastrand::u64(..));
        ns.send_all((0..PARTITIONS).map(|partition| {
            Record::command(register(&format!("{id}-{partition}"), &[])).partition(partition)
        }));
        ns.settle();
        let notices = ns.notices_so_far();
        let refused = notices.iter().filter(|n| n.activity().starts_with(&id));
        refused.filter(|n| is_refused_as_full(n)).count()
            == if full { PARTITIONS as usize } else { 0 }
    });
}

fn drains_while_full(test: &FaultTest, redis: &PrivateRedis, percent: u64) {
    let ns = &test.ns;
    let [met, cancelled, expired] = [(); 3].map(|()| format!("before-{}", fastrand::u64(..)));
    ns.command(register(&met, &[&format!("Pay/Done/{met}")]));
    ns.command(register(&cancelled, &["Pay/Never/0"]));
    ns.command(register(&expired, &["Pay/Never/0"]).with("deadline", json!({"after": "3s"})));
    ns.settle();

    let used: u64 = redis.info("used_memory").unwrap();
    redis.run(&format!("CONFIG SET maxmemory {}", used * 100 / percent));
    await_full(ns, true);
    assert_eq!(redis.try_query::<()>("SET other 1").is_err(), percent > 100);

    let late = ns.command(register(&format!("late-{met}"), &[]));
    assert_eq!(ns.dead_letter(&late).error(), "store-full");
    ns.raise(&format!("Pay/Done/{met}"));
    ns.command(cancel(&cancelled));
    ns.satisfied(&met);
    assert_eq!(ns.completion(&cancelled).outcome(), "cancelled");
    assert_eq!(ns.completion(&expired).outcome(), "deadline");

    redis.run("CONFIG SET maxmemory 0");
    await_full(ns, false);
    test.recovers(&format!("Redis {percent}% full"));
}

#[test]
fn a_full_redis_refuses_registrations_and_keeps_draining_even_above_maxmemory() {
    acquire_slot();
    let redis = PrivateRedis::start(&[]);
    redis.run(&format!("SETRANGE ballast {BALLAST} x"));
    let test = FaultTest::new(Namespace::new(), &["--redis", &redis.url(None)]);

    let mut rounds = load::play(&test.ns, 300, || {
        for _ in 0..if long() { 8 } else { 1 } {
            drains_while_full(&test, &redis, 90);
            drains_while_full(&test, &redis, 150);
        }
    });

    let (mut completions, mut notices) = (test.ns.all_completions(), test.ns.notices_so_far());
    let refusals: Vec<_> = notices.iter().filter(|n| is_refused_as_full(n)).cloned().collect();
    let refused: HashSet<_> = refusals.iter().map(Output::activity).collect();
    assert!(refused.iter().any(|id| id.starts_with("round-")), "none of the load was refused");
    // A refused id stays free, so a later command of the load may have taken it.
    let commands =
        rounds.iter().flat_map(|round| round.records()).filter(|r| r.topic == "commands");
    let registrations: Vec<Value> = commands
        .map(|record| serde_json::from_slice(record.value.as_ref().unwrap()).unwrap())
        .filter(|command: &Value| command["command"] == "register")
        .collect();
    for id in &refused {
        let tries = registrations.iter().filter(|command| command["activity_id"] == *id).count();
        let refused = refusals.iter().filter(|notice| notice.activity() == *id).count();
        let ended = completions.iter().filter(|completion| completion.activity() == *id).count();
        assert!(ended <= usize::from(tries > refused), "{id} was refused, and ended {ended} times");
    }
    for outputs in [&mut completions, &mut notices] {
        outputs.retain(|output| !refused.contains(output.activity()));
    }
    for round in &mut rounds {
        round.leave_out(|id| refused.contains(id));
        let found = round.violations(&completions, &notices);
        assert!(found.is_empty(), "{} violations, the first being:\n\n{}", found.len(), found[0]);
    }
    assert!(completions.iter().any(|completion| completion.activity().starts_with("round-")));
}
