//! Many histories at once on real servers: sending them, and having each one judged.

use fastrand::Rng;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::comparison::assert_varied;
use super::generator::{Mix, TICK, generate};
use super::judge::{self, Delivery, Published, Terms, Violation};
use super::model::{self, Input, NEVER, Periods};
use crate::support::namespace::TOLERANCE;
use crate::support::time::{Ms, await_clock, instant};
use crate::support::writer::Sent;
use crate::support::*;

/// `EVENTWAIT_TEST_SEED`, or one that follows from the test's name. Only the long forms draw theirs. It is
/// printed, which a failed test then shows.
pub fn seed() -> u64 {
    let given = std::env::var("EVENTWAIT_TEST_SEED").ok();
    let fixed = BuildHasherDefault::<DefaultHasher>::new().hash_one(std::thread::current().name());
    let own = if long() { fastrand::u64(..) } else { fixed };
    let seed = given.map_or(own, |text| text.parse().expect("a number"));
    eprintln!("repeat this workload with EVENTWAIT_TEST_SEED={seed}");
    seed
}

/// Histories that are in Kafka. Each one's ids and keys begin with `label`, its number and a dash.
pub struct Traffic {
    label: String,
    histories: Vec<Vec<Delivery>>,
    records: Vec<Record>,
}

/// A record that is still to be sent.
struct Planned {
    history: usize,
    time: Ms,
    /// When to send it.
    due: Ms,
    partition: i32,
    json: Value,
}

/// Each record is due at its time, and has one of the first `partitions`.
fn plan(
    label: &str,
    seed: u64,
    mix: Mix,
    count: usize,
    start: Ms,
    partitions: i32,
) -> Vec<Planned> {
    let (mut rng, mut planned) = (Rng::with_seed(seed), Vec::new());
    for history in 0..count {
        for (time, json) in generate(rng.u64(..), mix, &format!("{label}{history}-"), start) {
            let partition = rng.i32(0..partitions);
            planned.push(Planned { history, time, due: time, partition, json });
        }
    }
    planned
}

impl Traffic {
    /// Creates the input topics, and fills them with `count` histories from ten minutes ago.
    pub fn backlog(ns: &Namespace, seed: u64, mix: Mix, count: usize, partitions: i32) -> Self {
        ns.create_input_topics();
        let mut planned = plan("", seed, mix, count, now() - 10 * MINUTE, partitions);
        planned.sort_by_key(|one| one.due);
        let mut traffic = Self::empty("", count);
        traffic.send(ns, &planned, 0);
        traffic
    }

    /// Sends `count` histories in real time, on all partitions.
    ///
    /// Most records go within a few milliseconds of their time, so that some are acknowledged just
    /// before their rivals are sent, and some are not. Others lag by up to half the tolerance.
    pub fn live(ns: &Namespace, label: &str, seed: u64, mix: Mix, count: usize) -> Self {
        let mut planned = plan(label, seed, mix, count, now() + TICK, PARTITIONS);
        let mut rng = Rng::with_seed(seed);
        for one in &mut planned {
            let most = if rng.u8(..8) == 0 { TOLERANCE / 2 } else { 30 };
            one.due += rng.i64(0..most);
        }
        planned.sort_by_key(|one| one.due);

        let (mut traffic, mut rest, mut shift) = (Self::empty(label, count), &planned[..], 0);
        while let Some(first) = rest.first() {
            await_clock(first.due + shift);
            // After a stall, as when Kafka was down, the rest moves later by whole ticks. With
            // their old times they would all break the tolerance, and little would be promised.
            let behind = now() - (first.due + shift);
            shift += (behind + TICK / 2) / TICK * TICK;
            let reached = (now() - shift).max(first.due);
            let (due, later) = rest.split_at(rest.partition_point(|one| one.due <= reached));
            await_clock(reached + shift);
            traffic.send(ns, due, shift);
            rest = later;
        }
        traffic
    }

    fn empty(label: &str, count: usize) -> Self {
        Self { label: label.to_owned(), histories: vec![Vec::new(); count], records: Vec::new() }
    }

    /// Sends the records together, with `shift` added to their times.
    fn send(&mut self, ns: &Namespace, planned: &[Planned], shift: Ms) {
        let records = Vec::from_iter(planned.iter().map(|one| {
            let topic = if one.json["command"].is_null() { "events" } else { "commands" };
            Record::raw(topic, one.json.to_string()).at(one.time + shift).partition(one.partition)
        }));
        let sent = now();
        let receipts = ns.send_all(records.iter().cloned());
        let acknowledged = now();
        for (one, Sent { topic, partition, offset, time }) in planned.iter().zip(receipts) {
            let input = Input { time, topic, partition, offset, json: one.json.clone() };
            self.histories[one.history].push(Delivery { input, sent, acknowledged });
        }
        self.records.extend(records);
        // The judge can then see that the next records were sent after these were acknowledged.
        await_clock(acknowledged + 1);
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The activity id of every command that has one.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let commands = self.histories.iter().flatten().flat_map(|one| one.input.commands());
        commands.filter_map(|command| command["activity_id"].as_str())
    }

    /// Returns once every message is due.
    pub fn await_timers(&self, periods: Periods) {
        let last_due = |history: &Vec<Delivery>| {
            let inputs = || history.iter().map(|one| &one.input);
            let messages = model::messages(inputs(), periods, NEVER);
            let times =
                messages.iter().filter_map(|one| one.get("completed_at").or(one.get("due_at")));
            // An amendment waits one tolerance for its registration, and is then refused.
            times.map(instant).chain(inputs().map(|input| input.time + periods.tolerance)).max()
        };
        await_clock(self.histories.iter().filter_map(last_due).max().unwrap_or_default() + 1);
    }

    /// What the judge finds wrong with the messages whose activity ids have this traffic's label.
    pub fn violations(&self, published: &Published, terms: Terms) -> Vec<Violation> {
        let mut shares = vec![Vec::new(); self.histories.len()];
        for message in &published.messages {
            let id = message["activity_id"].as_str().unwrap_or_default();
            let Some(own) = id.strip_prefix(&self.label) else { continue };
            let number = own.split('-').next().and_then(|number| number.parse::<usize>().ok());
            let share = number.and_then(|number| shares.get_mut(number));
            share
                .unwrap_or_else(|| panic!("no history has the id of {message}"))
                .push(message.clone());
        }
        let mut share =
            Published { messages: Vec::new(), dead_letters: published.dead_letters.clone() };
        let judged = self.histories.iter().zip(shares).flat_map(|(history, messages)| {
            share.messages = messages;
            judge::violations(history, &share, terms)
        });
        judged.collect()
    }

    /// Waits for all output, and requires that the judge allows it and that it has every kind of message.
    #[track_caller]
    pub fn assert_allowed(&self, ns: &Namespace, terms: Terms) -> Published {
        self.await_timers(terms.periods);
        let published = published(ns);
        let found = self.violations(&published, terms).into_iter().map(|one| one.account);
        assert_none(&Vec::from_iter(found));
        assert_varied(published.messages.iter());
        published
    }
}

/// All that the input so far, and the time up to now, will ever cause.
#[track_caller]
pub fn published(ns: &Namespace) -> Published {
    let outputs = ns.all_completions().into_iter().chain(ns.notices_so_far());
    let dead_letters = ns.all_dead_letters();
    let sources = dead_letters.iter().filter_map(|letter| letter.header("eventwait-source"));
    Published {
        messages: outputs.map(|output| output.json).collect(),
        dead_letters: sources.map(String::from).collect(),
    }
}

#[track_caller]
pub fn assert_none(violations: &[String]) {
    let first = violations[..violations.len().min(4)].join("\n");
    assert!(violations.is_empty(), "{} violations, such as:\n\n{first}", violations.len());
}
