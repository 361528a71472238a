//! Random activities and events from a seed.

mod amendments;
mod trees;
pub mod triggers;

use fastrand::Rng;
use serde_json::{Value, json};

use super::input::{self, With};
use super::namespace::PARTITIONS;
use super::oracle::amendments::Amended;
use super::oracle::triggers::Triggered;
use super::oracle::{Activity, Deadline, Event, Need};
use super::record::Record;
use super::time::{Ms, rfc3339};

/// How large the parts of a workload may be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub activities: usize,
    /// The most wait records in an activity.
    pub waits: usize,
    /// Distinct match keys. The fewer there are, the more activities and events share each.
    pub keys: usize,
    /// The most bytes added to an event's data.
    pub padding: usize,
    /// How many more activities have a condition that is not flat. The oracle then allows no slack,
    /// so every record must keep to the tolerance.
    pub trees: usize,
    /// How many more are amended, or cancelled by label. The span must be 50 tolerances or more.
    pub amended: usize,
    /// How many ids are started by [`triggers::triggers`], and whether some of those have rounds.
    pub triggered: usize,
    pub rearms: bool,
}

pub struct Workload {
    pub activities: Vec<Activity>,
    pub amended: Vec<Amended>,
    pub triggered: Vec<Triggered>,
    pub events: Vec<Event>,
    /// What says all that to the service, in order of time.
    records: Vec<Record>,
}

impl Workload {
    /// Every record and deadline falls within `span` of `start`. Its activity ids and match keys
    /// begin with `label`.
    pub fn sized(label: &str, seed: u64, sizes: Sizes, start: Ms, span: Ms) -> Self {
        let mut generator = Generator {
            label: label.to_owned(),
            rng: Rng::with_seed(seed),
            start,
            span,
            sizes,
            workload: Self {
                activities: Vec::new(),
                amended: Vec::new(),
                triggered: Vec::new(),
                events: Vec::new(),
                records: Vec::new(),
            },
        };
        for number in 0..sizes.activities {
            generator.add_activity(format!("{label}activity-{number}"));
        }
        for number in 0..sizes.trees {
            generator.add_tree_activity(format!("{label}tree-{number}"));
        }
        if sizes.amended > 0 {
            generator.add_amended_activities();
        }
        (0..sizes.triggered).for_each(|number| generator.add_triggered(number));
        generator.workload.records.sort_by_key(|record| record.time);
        generator.workload
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }
}

struct Generator {
    label: String,
    rng: Rng,
    start: Ms,
    span: Ms,
    sizes: Sizes,
    workload: Workload,
}

impl Generator {
    fn add_activity(&mut self, id: String) {
        let registered = self.start + self.rng.i64(0..=self.span * 2 / 3);
        let count = if self.one_in(25) { 0 } else { self.rng.usize(1..=self.sizes.waits) };
        let mut waits: Vec<_> = (0..count).map(|_| self.key()).collect();
        if count > 0 && self.one_in(10) {
            waits.push(waits[0].clone());
        }
        let mut command =
            input::register(&id, &waits.iter().map(String::as_str).collect::<Vec<_>>());
        let least = self.one_in(4).then(|| self.filter(&mut command));
        let cancel_on = self.cancel_on(&mut command, &waits);
        let need = self.need(&mut command, count);
        let since = self.since(&mut command, registered);
        let deadline = self.one_in(3).then(|| self.deadline(&mut command, registered));
        let reminders =
            deadline.map_or(Vec::new(), |d| self.reminders(&mut command, registered, d.at));
        let cancelled = self.one_in(4).then(|| self.around(registered));
        let conflicts = self.one_in(15);
        let activity = Activity {
            id,
            registered,
            since,
            need,
            waits,
            cancel_on,
            least,
            deadline,
            reminders,
            cancelled,
            conflicts,
            tree: None,
        };

        self.add_commands(&activity, command);
        self.add_events(&activity);
        self.workload.activities.push(activity);
    }

    fn filter(&mut self, command: &mut Value) -> u8 {
        let least = self.rng.u8(1..8);
        command["context"] = json!({"least": least});
        for entry in command["events"].as_array_mut().unwrap() {
            entry["where"] = json!("event.data.amount >= context.least");
        }
        least
    }

    /// Sometimes with a key that it also waits for.
    fn cancel_on(&mut self, command: &mut Value, waits: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        if self.one_in(4) {
            names.push(self.key());
            names.extend(waits.first().filter(|_| self.one_in(4)).cloned());
            command["cancel_on"] = names.iter().map(|name| input::event(name)).collect();
        }
        names
    }

    fn need(&mut self, command: &mut Value, count: usize) -> Need {
        match self.rng.u8(0..4) {
            0 => {
                command["need"] = json!("any");
                Need::AtLeast(1)
            }
            1 => {
                // With a repeated or an empty list this asks for too many, and is refused.
                let quorum = self.rng.usize(1..=count.max(1));
                command["need"] = json!(quorum);
                Need::AtLeast(quorum)
            }
            _ => Need::All,
        }
    }

    fn since(&mut self, command: &mut Value, registered: Ms) -> Ms {
        let lookback = self.rng.i64(1..=self.span / 6);
        match self.rng.u8(0..4) {
            0 => command["lookback"] = json!(format!("{lookback}ms")),
            1 => command["since"] = json!(rfc3339(registered - lookback)),
            _ => return registered,
        }
        registered - lookback
    }

    fn deadline(&mut self, command: &mut Value, registered: Ms) -> Deadline {
        let at = self.around(registered);
        let completes = !self.one_in(4);
        let when = if at > registered && self.rng.bool() {
            json!({"after": format!("{}ms", at - registered)})
        } else {
            json!({"at": rfc3339(at)})
        };
        command["deadline"] = when.with("complete", completes);
        Deadline { at, completes }
    }

    /// Gives the time at which each is due.
    fn reminders(&mut self, command: &mut Value, registered: Ms, at: Ms) -> Vec<Ms> {
        let wait = (at - registered).max(2);
        // The edges also make for repeats: at the registration, just after it, and the last moment.
        let edges = [wait, wait - 1, 1];
        let before: Vec<_> = (0..self.rng.usize(0..=3))
            .map(|_| match self.one_in(5) {
                true => self.rng.choice(edges).unwrap(),
                false => self.rng.i64(1..=wait * 5 / 4),
            })
            .collect();
        command["deadline"]["reminders"] = before.iter().map(|span| format!("{span}ms")).collect();
        before.iter().map(|span| at - span).collect()
    }

    fn add_commands(&mut self, activity: &Activity, command: Value) {
        let first = activity.registered;
        // These share the first one's key and so its partition: it stays the first.
        self.workload.records.push(Record::command(command.clone()).at(first));
        if self.one_in(8) {
            let again = self.around(first).max(first);
            self.workload.records.push(Record::command(command).at(again));
        }
        if activity.conflicts {
            // Can never be met, and so is refused whether or not the first one was.
            let other = input::register(&activity.id, &["Other/Never/0"]);
            let other = if activity.is_refused() { other.with("need", 2) } else { other };
            let time = self.around(first).max(first);
            self.workload.records.push(Record::command(other).at(time));
        }
        if let Some(time) = activity.cancelled {
            let cancel =
                Record::command(input::cancel(&activity.id).with("reason", "asked")).at(time);
            self.add_anywhere(cancel);
        }
    }

    fn add_events(&mut self, activity: &Activity) {
        let deadline = activity.deadline.map_or(activity.since, |deadline| deadline.at);
        let edges = [activity.since - 1, activity.since, deadline, deadline + 1];
        for name in activity.waits.iter().chain(&activity.cancel_on) {
            for _ in 0..self.rng.choice([0, 1, 1, 1, 2]).unwrap() {
                let time = if self.one_in(8) {
                    self.rng.choice(edges).unwrap().clamp(self.start, self.start + self.span)
                } else {
                    self.around(activity.registered)
                };
                let partition = self.rng.i32(0..PARTITIONS);
                self.add_event(name, time, partition);
            }
        }
    }

    fn add_event(&mut self, name: &str, time: Ms, partition: i32) {
        let (id, amount) = (format!("event-{}", self.workload.events.len()), self.rng.u8(0..10));
        let data =
            json!({"amount": amount, "text": "x".repeat(self.rng.usize(..=self.sizes.padding))});
        let event = input::event(name).with("id", &*id).with("data", data);
        let record = Record::event(event).partition(partition);
        // As from a producer that tries again: later, and to the same partition.
        let again = time + self.rng.i64(1..=self.span / 6);
        if self.one_in(6) && again <= self.start + self.span {
            self.workload.records.push(record.clone().at(again));
        }
        self.workload.records.push(record.at(time));
        self.workload.events.push(Event { id, name: name.to_owned(), partition, time, amount });
    }

    fn add_anywhere(&mut self, record: Record) {
        self.workload.records.push(record.partition(self.rng.i32(0..PARTITIONS)));
    }

    /// Mostly from a pool in which some activities meet by chance; sometimes one that many share.
    fn key(&mut self) -> String {
        let pool = if self.one_in(10) { 2 } else { self.sizes.keys };
        let kind = self.rng.choice(["Task/Close", "Task/Open", "Case/Close"]).unwrap();
        format!("{kind}/{}{}", self.label, self.rng.usize(0..pool))
    }

    /// Usually after `time`, and sometimes before it.
    fn around(&mut self, time: Ms) -> Ms {
        (time + self.rng.i64(-self.span / 10..=self.span / 3)).max(self.start)
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(0..n) == 0
    }
}
