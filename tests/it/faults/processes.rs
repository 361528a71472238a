//! Instances that are killed, frozen, added and taken away.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::fault_test::FaultTest;
use super::shares::{await_spread, published_by};
use crate::support::*;

/// Runs a case, which takes the name of a group protocol, as one test for each.
macro_rules! under_both_protocols {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[test]
            fn classic() {
                super::$case("classic");
            }

            #[test]
            fn consumer() {
                super::$case("consumer");
            }
        }
    )+};
}

under_both_protocols!(
    kills_at_random_moments_lose_and_double_nothing,
    an_instance_frozen_past_its_timeout_rejoins_and_doubles_nothing,
    a_relay_frozen_inside_a_transaction_doubles_nothing,
    scaling_and_a_rolling_restart_spread_the_work_and_lose_nothing,
    instances_beyond_the_number_of_partitions_are_ready,
);

fn test(instances: usize, protocol: &str) -> FaultTest {
    FaultTest::of(instances, Namespace::new(), &["--group-protocol", protocol])
}

/// Every other kill is followed by a second, while the groups are still getting over the first.
fn kill_at_random(test: &mut FaultTest, fault: &str) {
    for round in 0..if long() { 36 } else { 2 } {
        let mut victims = [0, 1, 2];
        fastrand::shuffle(&mut victims);
        let victims = &victims[..1 + round % 2];
        for &victim in victims {
            test.await_random_moment();
            test.kill(victim);
        }
        // In the other rounds, the next kill may come while a transaction of the last is open.
        if round % 3 == 0 {
            test.recovers(fault);
        }
        victims.iter().for_each(|&victim| test.restart(victim));
    }
}

fn kills_at_random_moments_lose_and_double_nothing(protocol: &str) {
    test(3, protocol).under_load(|test| kill_at_random(test, &format!("kill -9 ({protocol})")));
}

#[test]
fn without_transactions_kills_lose_nothing_and_a_repeat_keeps_its_id() {
    FaultTest::new(Namespace::new(), &["--transactions", "false"])
        .under_load(|test| kill_at_random(test, "kill -9 without transactions"));
}

fn an_instance_frozen_past_its_timeout_rejoins_and_doubles_nothing(protocol: &str) {
    test(3, protocol).under_load(|test| {
        for round in 0..if long() { 9 } else { 1 } {
            let victim = round % 3;
            await_spread(&test.ns, &test.instances);
            test.await_random_moment();

            test.instances[victim].process.signal(Signal::SIGSTOP);
            // Only the timeout can give its partitions to the others.
            test.recovers(&format!("SIGSTOP ({protocol})"));
            thaw(test, victim);
        }
    });
}

fn a_relay_frozen_inside_a_transaction_doubles_nothing(protocol: &str) {
    test(3, protocol).under_load(|test| {
        for round in 0..if long() { 9 } else { 1 } {
            let victim = round % 3;
            await_spread(&test.ns, &test.instances);
            freeze_inside_a_transaction(test, victim);

            if round % 2 == 0 {
                // It wakes without its shards, and with a transaction that it could still commit.
                let others = test.instances.iter().enumerate().filter(|&(n, _)| n != victim);
                await_spread(&test.ns, others.map(|(_, instance)| instance));
            } else {
                // It wakes after the broker has aborted that transaction.
                test.recovers(&format!("SIGSTOP inside a transaction ({protocol})"));
            }
            thaw(test, victim);
        }
    });
}

/// Continues a frozen instance, and requires that it gets a share of the work again.
fn thaw(test: &mut FaultTest, victim: usize) {
    test.instances[victim].process.signal(Signal::SIGCONT);
    test.recovers("SIGCONT");
    await_spread(&test.ns, &test.instances);
    let instance = &test.instances[victim];
    let before = published_by(instance);
    wait::until("the thawed instance to publish", || published_by(instance) > before);
    wait::until("the thawed instance to be ready", || instance.status("/readyz") == Some(200));
}

/// Freezes the instance for a moment at a time, until it is caught with a transaction open.
fn freeze_inside_a_transaction(test: &mut FaultTest, victim: usize) {
    /// The transactions of running instances end sooner. Being wrong only makes the fault milder.
    const LINGERS: Duration = Duration::from_millis(500);
    let topic = test.ns.topic("completions");
    let mut config = servers::client_config(test.ns.brokers());
    let reader: BaseConsumer = config.set("isolation.level", "read_committed").create().unwrap();
    let is_held_before = |&(partition, end): &(i32, i64)| {
        reader.fetch_watermarks(&topic, partition, wait::TIMEOUT).is_ok_and(|(_, at)| at < end)
    };
    wait::until("the relay to be caught inside a transaction", || {
        test.instances[victim].process.signal(Signal::SIGSTOP);
        let (ends, frozen) = (test.ns.topics.end_offsets(&topic), Instant::now());
        let caught = wait::until_some("open transactions to end or linger", || {
            let held = ends.iter().any(is_held_before);
            (!held || frozen.elapsed() > LINGERS).then_some(held)
        });
        if !caught {
            test.instances[victim].process.signal(Signal::SIGCONT);
        }
        caught
    });
}

fn scaling_and_a_rolling_restart_spread_the_work_and_lose_nothing(protocol: &str) {
    test(1, protocol).under_load(|test| {
        for _ in 0..if long() { 5 } else { 1 } {
            for _ in 0..2 {
                test.instances.push(test.start());
                test.recovers(&format!("adding an instance ({protocol})"));
            }
            await_all_at_work(test);

            for _ in 0..3 {
                test.instances.remove(0).stop();
                test.instances.push(test.start());
                test.recovers(&format!("a step of a rolling restart ({protocol})"));
            }
            await_all_at_work(test);

            for _ in 0..2 {
                test.instances.remove(0).stop();
                test.recovers(&format!("a clean stop ({protocol})"));
            }
            await_all_at_work(test);
        }
    });
}

fn await_all_at_work(test: &FaultTest) {
    await_spread(&test.ns, &test.instances);
    for instance in &test.instances {
        let before = published_by(instance);
        wait::until("each instance to publish", || published_by(instance) > before);
    }
}

fn instances_beyond_the_number_of_partitions_are_ready(protocol: &str) {
    let ns = Namespace::new();
    let flags = ["--partitions", "1", "--shards", "1", "--group-protocol", protocol];
    let mut instances: Vec<_> = (0..3).map(|_| ns.start(&flags)).collect();
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    for instance in &instances {
        assert_eq!(instance.status("/readyz"), Some(200));
    }

    // The one that has had nothing to do takes over.
    instances.drain(..2).for_each(instance::Instance::stop);
    ns.raise("Pay/Done/1");

    assert_eq!(ns.completed_activities(), ["order"]);
}
