//! Random input in which a few ids and keys meet every feature, crowded together.

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::drop_nulls;
use crate::support::input::{self, With};
use crate::support::time::{Ms, rfc3339};

/// Every time and duration is a multiple of this, so that many things happen at once.
pub const TICK: Ms = 500;

#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub records: usize,
    /// How many ticks they are spread over.
    pub ticks: i64,
    pub has_trees: bool,
    pub has_amendments: bool,
    pub has_triggers: bool,
    /// Whether some registrations have `"exact": true`.
    pub has_exact: bool,
    /// Whether an event that was repeated often comes yet again.
    pub has_echoes: bool,
}

/// Commands and events, each with its time, in order of time.
pub type History = Vec<(Ms, Value)>;

/// `prefix` begins each id, key and label.
pub fn generate(seed: u64, mix: Mix, prefix: &str, start: Ms) -> History {
    let mut rng = Rng::with_seed(seed);
    let mut times = Vec::from_iter((0..mix.records).map(|_| start + TICK * rng.i64(0..mix.ticks)));
    times.sort();
    let mut maker = Maker { rng, mix, prefix, now: start, names: 0, quiet: 0, sent: Vec::new() };
    for time in times {
        maker.now = time;
        let record = maker.record();
        maker.sent.push((time, record));
    }
    maker.sent
}

struct Maker<'a> {
    rng: Rng,
    mix: Mix,
    prefix: &'a str,
    now: Ms,
    /// How many members have had a name.
    names: usize,
    /// The length of all quiet periods of the registration in hand.
    quiet: Ms,
    sent: History,
}

fn duration(millis: Ms) -> String {
    format!("{millis}ms")
}

impl Maker<'_> {
    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    fn maybe(&mut self, odds: u8, make: impl FnOnce(&mut Self) -> Value) -> Option<Value> {
        self.one_in(odds).then(|| make(self))
    }

    fn span(&mut self, most: i64) -> Ms {
        TICK * self.rng.i64(1..=most)
    }

    fn id(&mut self, among: &[&str]) -> String {
        format!("{}{}", self.prefix, self.rng.choice(among).unwrap())
    }

    fn any_id(&mut self) -> String {
        let ids = ["a", "b", "c", "once", "rounds"];
        self.id(&ids[..if self.mix.has_triggers { 5 } else { 3 }])
    }

    fn key(&mut self) -> Value {
        input::event(&format!("Step/Done/{}", self.id(&["1", "2", "3", "4"])))
    }

    fn labels(&mut self) -> Value {
        json!({"team": self.id(&["x", "y"])})
    }

    fn record(&mut self) -> Value {
        if let Some(echo) = self.echo() {
            return echo;
        }
        let mut record = match self.rng.u8(..20) {
            0 | 1 if !self.sent.is_empty() => self.rng.choice(&self.sent).unwrap().1.clone(),
            0..=4 => {
                let id = self.id(&["a", "b", "c"]);
                self.registration(id).with("command", "register")
            }
            5 if self.one_in(2) => self.cancel().with("command", "cancel"),
            6..=9 if self.mix.has_amendments => self.amendment().with("command", "amend"),
            _ => self.event(),
        };
        drop_nulls(&mut record);
        record
    }

    /// At times, one of the last events with an id. Its copies make it likelier to be chosen again.
    fn echo(&mut self) -> Option<Value> {
        if !self.mix.has_echoes || !self.one_in(8) {
            return None;
        }
        let records = self.sent.iter().rev().map(|(_, json)| json);
        let events = records.filter(|json| json["command"].is_null() && json["id"].is_string());
        self.rng.choice(Vec::from_iter(events.take(3))).cloned()
    }

    fn event(&mut self) -> Value {
        let mut data = json!({"amount": self.rng.u8(..8)});
        match self.rng.u8(..16) {
            _ if !self.mix.has_triggers => {}
            kind @ 0..=4 => {
                let name = if kind == 0 { "once" } else { "rounds" };
                data[name] = self.registration(format!("{}{name}", self.prefix));
            }
            5 if self.one_in(2) => data["cancel"] = self.cancel(),
            6 | 7 if self.mix.has_amendments => data["amend"] = self.amendment(),
            _ => {}
        }
        let id = (!self.one_in(4)).then(|| format!("e{}", self.sent.len()));
        self.key().with("id", id).with("data", data)
    }

    fn cancel(&mut self) -> Value {
        let cancel = json!({"reason": format!("r{}", self.sent.len())});
        match self.one_in(3) {
            true => cancel.with("labels", self.labels()),
            false => cancel.with("activity_id", self.any_id()),
        }
    }

    fn registration(&mut self, id: String) -> Value {
        self.quiet = 0;
        let depth = if self.mix.has_trees && !self.one_in(3) { 3 } else { 0 };
        let (top, cancel_on) =
            (self.group(depth), self.maybe(3, |maker| maker.members(depth.min(2), 1).into()));
        // The quiet periods must fit before the deadline, whenever the command is sent.
        let deadline = self.maybe(2, |maker| maker.deadline(maker.quiet));
        top.with("activity_id", id)
            .with("cancel_on", cancel_on)
            .with("deadline", deadline)
            .with("lookback", self.maybe(3, |maker| duration(maker.span(6)).into()))
            .with("labels", self.maybe(2, Self::labels))
            .with("open", (self.mix.has_amendments && self.one_in(5)).then_some(true))
            .with("exact", (self.mix.has_exact && self.one_in(4)).then_some(true))
            .with("context", self.sent.len())
    }

    fn deadline(&mut self, least: Ms) -> Value {
        let after = least + self.span(16);
        let deadline = match least == 0 && self.one_in(4) {
            true => json!({"at": rfc3339(self.now + after - 3 * TICK)}),
            false => json!({"after": duration(after)}),
        };
        let first = self.span(4);
        let reminders =
            self.maybe(3, |maker| json!([duration(first), duration(first + maker.span(4))]));
        deadline.with("reminders", reminders).with("complete", self.one_in(4).then_some(false))
    }

    fn group(&mut self, depth: u8) -> Value {
        let members = self.members(depth, 3);
        let need = match self.rng.u8(..6) {
            0 => json!("any"),
            1 => json!(self.rng.usize(1..=members.len())),
            2 | 3 if depth > 0 => json!("sequence"),
            _ => Value::Null,
        };
        json!({"need": need, "events": members})
    }

    /// At the depth 0, they are plain wait records.
    fn members(&mut self, depth: u8, most: usize) -> Vec<Value> {
        let mut members = Vec::new();
        for _ in 0..self.rng.usize(1..=most) {
            let member = if depth == 0 || self.one_in(3) {
                self.wait_record()
            } else {
                self.named(depth - 1)
            };
            members.extend((!members.contains(&member)).then_some(member));
        }
        members
    }

    fn wait_record(&mut self) -> Value {
        let filter = self.maybe(3, |_| "event.data.amount >= 4".into());
        self.key().with("where", filter)
    }

    fn named(&mut self, depth: u8) -> Value {
        let (count, distinct) =
            (self.rng.u8(2..=3), self.maybe(2, |_| "event.data.amount % 3".into()));
        let member = match self.rng.u8(..if depth > 0 { 8 } else { 5 }) {
            0 => self.wait_record(),
            1 => self.wait_record().with("count", count).with("distinct", distinct),
            2 => {
                let count = distinct.is_some().then_some(2);
                self.wait_record()
                    .with("latest", true)
                    .with("count", count)
                    .with("distinct", distinct)
            }
            3 => self
                .wait_record()
                .with("sum", "event.data.amount - 2")
                .with("at_least", self.rng.u8(1..8)),
            4 => {
                let length = self.span(4);
                self.quiet += length;
                json!({"quiet": duration(length), "events": Value::from_iter(self.maybe(2, Self::key))})
            }
            _ => self.group(depth),
        };
        self.names += 1;
        member.with("name", format!("m{}", self.names))
    }

    fn name(&mut self) -> Value {
        format!("m{}", self.rng.usize(self.names.saturating_sub(4)..=self.names)).into()
    }

    fn target(&mut self) -> Value {
        match self.mix.has_trees && self.one_in(2) {
            true => json!([{"name": self.name()}]),
            false => json!([self.wait_record()]),
        }
    }

    fn amendment(&mut self) -> Value {
        let mut amendment = json!({"activity_id": self.any_id(), "id": format!("am{}", self.sent.len()), "by": "ann"});
        for _ in 0..self.rng.u8(1..=2) {
            amendment = match self.rng.u8(..8) {
                0 => amendment.with("remove", self.target()),
                1 => amendment.with("waive", self.target()),
                2 if self.one_in(3) => amendment.with("deadline", false),
                2 | 3 => amendment.with("deadline", self.deadline(0)),
                4 => amendment.with("seal", true),
                _ => {
                    let into = self.maybe(4, Self::name).filter(|_| self.mix.has_trees);
                    let depth = 2 * u8::from(self.mix.has_trees && self.one_in(2));
                    let lookback = self.maybe(3, |maker| duration(maker.span(6)).into());
                    amendment
                        .with("add", self.members(depth, 2))
                        .with("into", into)
                        .with("lookback", lookback)
                }
            };
        }
        amendment
    }
}
