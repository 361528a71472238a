//! Random activities that are amended, and cancels by label.

use serde_json::{Value, json};

use super::Generator;
use crate::support::input::{self, With};
use crate::support::namespace::PARTITIONS;
use crate::support::oracle::Deadline;
use crate::support::oracle::amendments::{Amended, CROWDED, Change, Kind, Node, Step};
use crate::support::record::Record;
use crate::support::time::{Ms, rfc3339};

/// The span has this many instants for records and deadlines. With more than twice the tolerance
/// between them, nothing may go either way.
const INSTANTS: Ms = 24;

struct AmendedMaker<'a> {
    generator: &'a mut Generator,
    id: String,
    /// The keys and the names of groups that it has had, or that were to be added.
    keys: Vec<String>,
    groups: Vec<String>,
    /// The instants that nothing has taken yet.
    free: Vec<Ms>,
    is_flat: bool,
}

impl Generator {
    pub(super) fn add_amended_activities(&mut self) {
        let mut free =
            Vec::from_iter((0..INSTANTS).map(|n| self.start + n * (self.span / INSTANTS)));
        let mut cancels = Vec::new();
        for _ in 0..self.rng.usize(..=2) {
            let (time, mut labels) = (free.remove(self.rng.usize(1..free.len())), self.labels());
            labels.drain(..self.rng.usize(..2));
            let command = json!({"command": "cancel", "labels": Value::from_iter(labels.clone())});
            self.add_anywhere(Record::command(command).at(time));
            cancels.push((time, labels));
        }
        for number in 0..self.sizes.amended {
            let (labels, is_flat, is_crowded) = (self.labels(), self.rng.bool(), self.one_in(5));
            let id =
                format!("{}amended-{number}{}", self.label, if is_crowded { CROWDED } else { "" });
            let crowded = || (0..INSTANTS).map(|n| free[0] + n * (self.span / 400)).collect();
            let free = if is_crowded { crowded() } else { free.clone() };
            let (keys, groups) = Default::default();
            let maker = AmendedMaker { generator: self, id, keys, groups, free, is_flat };
            let mut activity = maker.activity(&labels, is_crowded);
            let own =
                cancels.iter().filter(|(_, wanted)| wanted.iter().all(|one| labels.contains(one)));
            activity.steps.extend(own.map(|(time, _)| (*time, Step::Cancel)));
            activity.steps.sort_by_key(|(time, _)| *time);
            self.workload.amended.push(activity);
        }
    }

    fn labels(&mut self) -> Vec<(String, String)> {
        ["site", "team"]
            .map(|name| (name.to_owned(), format!("{:.20}{}", self.label, self.rng.u8(..2))))
            .into()
    }
}

impl AmendedMaker<'_> {
    fn activity(mut self, labels: &[(String, String)], is_crowded: bool) -> Amended {
        let registered = self.free.remove(self.generator.rng.usize(..3));
        let open = self.generator.one_in(3);
        // Sometimes it has several pages, so that its records must be looked up.
        let count = if self.is_flat && self.generator.one_in(3) {
            50
        } else {
            self.generator.rng.usize(1..=3)
        };
        let members = Vec::from_iter((usize::from(open)..count).map(|_| self.member()));
        let kind = if count < 50 && self.generator.one_in(3) {
            Kind::AtLeast(count.min(2))
        } else {
            Kind::All
        };
        let top = Node::new(String::new(), kind, members);
        let cancel_on = self.generator.one_in(4).then(|| format!("Case/Dropped/0@{}", self.id));
        let deadline = self.deadline(registered).filter(|_| self.generator.rng.bool());
        let command =
            input::register(&self.id, &[]).with("labels", Value::from_iter(labels.to_vec()));
        let command = with_members(command, &top)
            .with("open", open)
            .with("deadline", deadline.map(deadline_json));
        let command = command
            .with("cancel_on", Value::from_iter(cancel_on.iter().map(|key| input::event(key))));
        self.generator.workload.records.push(Record::command(command).at(registered));

        let (mut steps, mut times) = (Vec::<(Ms, Step)>::new(), self.take(1..=6));
        times.sort_unstable();
        for time in times {
            let earlier = self.generator.rng.choice(&steps).filter(|_| self.generator.one_in(6));
            let change = match earlier {
                Some((_, Step::Amend(change))) if change.deadline.is_none() => change.clone(),
                _ => self.change(format!("change-{}", steps.len()), time, count),
            };
            let record = Record::command(amend_json(&self.id, &change)).at(time);
            match self.generator.rng.bool() {
                true => self.generator.add_anywhere(record),
                false => self.generator.workload.records.push(record),
            }
            steps.push((time, Step::Amend(change)));
        }
        // Events come last, so that some are for records that are added after them.
        for time in self.take(2..=8) {
            let key = match &cancel_on {
                Some(key) if self.generator.one_in(5) => key.clone(),
                _ => self.known_key(),
            };
            let partition = self.generator.rng.i32(0..PARTITIONS);
            self.generator.add_event(&key, time, partition);
        }
        Amended { id: self.id, registered, top, open, cancel_on, deadline, steps, is_crowded }
    }

    fn take(&mut self, count: std::ops::RangeInclusive<usize>) -> Vec<Ms> {
        let rng = &mut self.generator.rng;
        (0..rng.usize(count)).map(|_| self.free.remove(rng.usize(..self.free.len()))).collect()
    }

    fn deadline(&mut self, after: Ms) -> Option<Deadline> {
        let rng = &mut self.generator.rng;
        let place =
            rng.choice(self.free.partition_point(|&time| time <= after)..self.free.len())?;
        Some(Deadline { at: self.free.remove(place), completes: rng.u8(..4) > 0 })
    }

    fn record(&mut self) -> Node {
        self.keys.push(format!("Case/Approve/{}@{}", self.keys.len(), self.id));
        Node::new(self.keys[self.keys.len() - 1].clone(), Kind::Record, Vec::new())
    }

    /// One of the last few, so that events and amendments often meet.
    fn known_key(&mut self) -> String {
        let key = self.generator.rng.choice(self.keys.iter().rev().take(8)).cloned();
        key.unwrap_or_else(|| self.record().name)
    }

    fn member(&mut self) -> Node {
        if self.is_flat || self.generator.rng.bool() {
            return self.record();
        }
        let kind =
            self.generator.rng.choice([Kind::All, Kind::AtLeast(1), Kind::Sequence]).unwrap();
        self.groups.push(format!("group-{}", self.groups.len()));
        let name = self.groups[self.groups.len() - 1].clone();
        Node::new(name, kind, (0..self.generator.rng.usize(1..=3)).map(|_| self.record()).collect())
    }

    fn target(&mut self) -> Vec<String> {
        let group =
            self.generator.rng.choice(&self.groups).cloned().filter(|_| self.generator.one_in(3));
        vec![group.unwrap_or_else(|| self.known_key())]
    }

    fn change(&mut self, id: String, time: Ms, registered: usize) -> Change {
        let mut change = Change { id, seal: self.generator.one_in(3), ..Change::default() };
        match self.generator.rng.u8(..8) {
            0 => change.remove = self.target(),
            1 if registered > 16 => change.waive = self.keys[..registered - 3].to_vec(),
            1 | 2 => change.waive = self.target(),
            3 => change.deadline = Some(self.deadline(time).filter(|_| !self.generator.one_in(4))),
            kind => {
                change.remove = if kind == 4 { self.target() } else { Vec::new() };
                change.into =
                    self.generator.rng.choice(&self.groups).cloned().filter(|_| kind == 5);
                // An activity that was registered as flat may become a tree.
                self.is_flat &= !self.generator.one_in(8);
                let again = Node::new(self.known_key(), Kind::Record, Vec::new());
                change.add = vec![if self.generator.one_in(4) { again } else { self.member() }];
                change.lookback = self.generator.rng.choice([0, self.generator.span / 7]).unwrap();
            }
        }
        change
    }
}

fn with_members(json: Value, group: &Node) -> Value {
    let need = match group.kind {
        Kind::AtLeast(count) => json!(count),
        Kind::Sequence => json!("sequence"),
        Kind::All | Kind::Record => json!("all"),
    };
    json.with("need", need).with("events", Value::from_iter(group.members.iter().map(member_json)))
}

fn member_json(member: &Node) -> Value {
    match member.kind {
        Kind::Record => input::event(&member.name),
        _ => with_members(json!({"name": member.name}), member),
    }
}

fn deadline_json(Deadline { at, completes }: Deadline) -> Value {
    json!({"at": rfc3339(at), "complete": completes, "reminders": ["1s"]})
}

fn amend_json(activity: &str, change: &Change) -> Value {
    let target =
        |name: &String| if name.contains('/') { input::event(name) } else { json!({"name": name}) };
    input::amend(activity, &change.id)
        .with("add", Value::from_iter(change.add.iter().map(member_json)))
        .with("into", change.into.clone())
        .with("lookback", format!("{}ms", change.lookback))
        .with("remove", Value::from_iter(change.remove.iter().map(target)))
        .with("waive", Value::from_iter(change.waive.iter().map(target)))
        .with("deadline", change.deadline.map(|new| new.map_or(json!(false), deadline_json)))
        .with("seal", change.seal)
}
