//! Runs a load as a backlog, and counts what it costs. Nothing here is timed.

use std::collections::BTreeSet;
use std::fs;

use super::raised;
use crate::support::groups::Group;
use crate::support::instance::Instance;
use crate::support::private_redis::PrivateRedis;
use crate::support::time::Ms;
use crate::support::*;

/// How many times larger the second run of [`assert_proportional`] is than the first.
const GROWTH: usize = 8;
/// How much more each unit of input may cost in the second run. A square would make it [`GROWTH`].
const SLACK: u64 = 2;

/// `short`, or `long` under the fault suite's switch for long forms.
pub fn size(short: usize, long: usize) -> usize {
    if crate::support::long() { long } else { short }
}

pub trait Load {
    /// The text of the settings file.
    fn settings(&self, _ns: &Namespace) -> String {
        String::new()
    }

    /// In order. They will be dated a millisecond apart.
    fn records(&self, size: usize) -> Vec<Record>;

    /// Waits for the load's outcome, and requires that it is right.
    fn assert_outcome(&self, ns: &Namespace, size: usize);
}

/// Requires the right outcome, within the chart's memory limit.
#[track_caller]
pub fn assert_fits(load: &impl Load, size: usize) {
    run(load, size, u64::MAX);
}

/// Also requires that the traffic with Redis grows no faster than the load.
#[track_caller]
pub fn assert_proportional(load: &impl Load, size: usize) {
    let small = run(load, size / GROWTH, u64::MAX);
    run(load, size, small * GROWTH as u64 * SLACK);
}

/// Gives the bytes that went to and from Redis.
#[track_caller]
fn run(load: &impl Load, size: usize, most_bytes: u64) -> u64 {
    let (ns, redis) = (Namespace::new(), PrivateRedis::start(&[]));
    let mut records = load.records(size);
    let middle = records.len() / 2;
    let bystander = Record::command(register("bystander", &["Bystander/Done/1"]));
    records.splice(middle..middle, [bystander, raised("Bystander/Done/1")]);
    let topics = BTreeSet::from_iter(records.iter().map(|record| ns.topic(&record.topic)));
    for topic in &topics {
        ns.topics.create(topic, PARTITIONS, &[]);
    }
    let start = now() - 10 * MINUTE;
    ns.send_all(records.into_iter().enumerate().map(|(n, record)| record.at(start + n as Ms)));

    let settings = ns.file("settings.toml", load.settings(&ns));
    let instance = ns.start(&["--redis", &redis.url(None), "--config", &settings]);

    let (mut meter, most_memory) = (Meter::on(&redis), memory_limit_of_chart());
    let mut checked_bytes = || {
        let (bytes, memory) = (meter.bytes(), peak_memory(&instance));
        assert!(memory <= most_memory, "size {size} took {} MiB", memory >> 20);
        assert!(bytes <= most_bytes, "size {size} moved {bytes} bytes, of {most_bytes} allowed");
        bytes
    };
    for topic in &topics {
        let reader = if *topic == ns.topic("commands") { "commands" } else { "events" };
        let (group, ends) =
            (Group::new(ns.brokers(), ns.topic(reader)), ns.topics.end_offsets(topic));
        // Checking meanwhile stops a runaway before it starves the other tests.
        wait::within(wait::BROKER_TIMEOUT, "the backlog to be read", || {
            checked_bytes();
            group.has_committed(topic, &ends)?.then_some(())
        });
    }
    ns.satisfied("bystander");
    load.assert_outcome(&ns, size);
    let bytes = checked_bytes();
    println!("size {size}: {bytes} bytes with Redis, {} MiB", peak_memory(&instance) >> 20);
    bytes
}

/// Counts a Redis's traffic, without the answers that it gives to the meter.
struct Meter {
    connection: redis::Connection,
    own_bytes: u64,
}

impl Meter {
    fn on(redis: &PrivateRedis) -> Self {
        Self { connection: redis.connection().unwrap(), own_bytes: 0 }
    }

    fn bytes(&mut self) -> u64 {
        let stats: String = redis::cmd("INFO").arg("stats").query(&mut self.connection).unwrap();
        let total = number_after(&stats, "total_net_input_bytes:")
            + number_after(&stats, "total_net_output_bytes:");
        let others = total - self.own_bytes;
        self.own_bytes += stats.len() as u64;
        others
    }
}

/// The most that has been resident, in bytes. Only Linux tells, so elsewhere it is 0.
fn peak_memory(instance: &Instance) -> u64 {
    if !cfg!(target_os = "linux") {
        return 0;
    }
    let status = fs::read_to_string(format!("/proc/{}/status", instance.process.id())).unwrap();
    number_after(&status, "VmHWM:") << 10
}

/// In bytes. The first limit in the chart's values is that of an instance, and is in `Mi`.
fn memory_limit_of_chart() -> u64 {
    let values = include_str!("../../../charts/eventwait/values.yaml");
    number_after(values.split_once("limits:").unwrap().1, "memory:") << 20
}

#[track_caller]
fn number_after(text: &str, label: &str) -> u64 {
    let (_, rest) = text.split_once(label).unwrap_or_else(|| panic!("no {label} in {text}"));
    rest.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}
