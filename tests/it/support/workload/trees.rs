//! Random conditions that are not flat.

use serde_json::{Value, json};

use super::Generator;
use crate::support::input::{self, With};
use crate::support::namespace::PARTITIONS;
use crate::support::oracle::tree::{Form, Member, Rule, Tree};
use crate::support::oracle::{Activity, Need};
use crate::support::time::Ms;

/// Of the span. All quiet periods of one activity together have at most [`QUIET_UNITS`] of these.
const QUIET_UNIT: Ms = 48;
const QUIET_UNITS: i64 = 8;

struct TreeMaker<'a> {
    generator: &'a mut Generator,
    keys: Vec<String>,
    names: usize,
    quiet_units: i64,
}

impl Generator {
    pub(super) fn add_tree_activity(&mut self, id: String) {
        let registered = self.start + self.rng.i64(0..=self.span / 3);
        // Neighbours share keys. Flat activities do not, as their events may tie in any way.
        let first = self.rng.usize(..self.sizes.trees);
        let keys =
            (first..first + self.rng.usize(1..=4)).map(|n| format!("Step/Done/{}{n}", self.label));
        let keys = Vec::from_iter(keys);
        let mut maker = TreeMaker { generator: self, keys: keys.clone(), names: 0, quiet_units: 0 };
        let (top, count) = (maker.named(2), usize::from(maker.generator.one_in(3)));
        let cancels = Vec::from_iter((0..count).map(|_| maker.member(1)));
        let units = maker.quiet_units;
        let mut command = input::register(&id, &[]).with("events", [to_json(&top)]);
        command["cancel_on"] = cancels.iter().map(to_json).collect();

        let (since, unit) = (self.since(&mut command, registered), self.span / QUIET_UNIT);
        let deadline = self
            .one_in(2)
            .then(|| self.deadline(&mut command, registered + units * unit + self.span / 10));
        deadline.iter().for_each(|deadline| {
            command["deadline"] =
                json!({"at": super::rfc3339(deadline.at), "complete": deadline.completes});
        });
        let reminders =
            deadline.map_or(Vec::new(), |d| self.reminders(&mut command, registered, d.at));
        let cancel_on = Member { name: None, form: Form::Group(1, cancels) };
        let activity = Activity {
            id,
            registered,
            since,
            need: Need::All,
            waits: keys.clone(),
            cancel_on: Vec::new(),
            least: None,
            deadline,
            reminders,
            cancelled: self.one_in(6).then(|| self.around(registered)),
            conflicts: false,
            tree: Some(Tree { top, cancel_on, quiet: (unit, units) }),
        };
        self.add_commands(&activity, command);
        self.workload.activities.push(activity);

        for _ in 0..self.rng.usize(2..=12) {
            // On a grid, events tie with each other and with the ends of quiet periods.
            let time = match self.rng.bool() {
                true => (since + unit * self.rng.i64(-1..12)).max(self.start),
                false => self.around(registered),
            };
            let (key, partition) = (self.rng.choice(&keys).unwrap(), self.rng.i32(0..PARTITIONS));
            let mut others =
                self.workload.events.iter().rev().take_while(|e| e.name.starts_with("Step"));
            if others.all(|event| (event.time, event.partition) != (time, partition)) {
                self.add_event(key, time, partition);
            }
        }
    }
}

impl TreeMaker<'_> {
    fn key(&mut self) -> String {
        self.generator.rng.choice(&self.keys).unwrap().clone()
    }

    fn member(&mut self, depth: u8) -> Member {
        if self.generator.one_in(3) {
            let rule = Rule::Count { count: 1, distinct: false };
            return Member { name: None, form: Form::Record { key: self.key(), least: 0, rule } };
        }
        self.named(depth)
    }

    fn named(&mut self, depth: u8) -> Member {
        self.names += 1;
        Member { name: Some(format!("m{}", self.names)), form: self.form(depth) }
    }

    fn form(&mut self, depth: u8) -> Form {
        let mut rng = self.generator.rng.fork();
        // Sometimes there are more records than a page has.
        let width = if depth == 2 && rng.u8(..12) == 0 { 12 } else { rng.usize(1..=3) };
        let (count, distinct, units) = (rng.usize(1..=3), rng.bool(), rng.i64(1..=3));
        let rule = match rng.u8(..if depth > 0 { 4 + 4 * depth } else { 4 }) {
            0 if self.quiet_units + units <= QUIET_UNITS => {
                self.quiet_units += units;
                let keys = Vec::from_iter((0..rng.usize(..=2)).map(|_| self.key()));
                return Form::Quiet(units * (self.generator.span / QUIET_UNIT), keys);
            }
            0 | 1 => Rule::Count { count, distinct },
            2 => Rule::Latest { count: if distinct { count.min(2) } else { 1 }, distinct },
            3 => Rule::Sum(rng.i64(1..10)),
            kind if kind % 2 == 0 => {
                return Form::Sequence((0..width.min(3)).map(|_| self.member(depth - 1)).collect());
            }
            _ => {
                let mut members = Vec::new();
                for _ in 0..width - usize::from(rng.u8(..20) == 0) {
                    let member = self.member(depth - 1);
                    members.extend((!members.contains(&member)).then_some(member));
                }
                // Of members that are met together, the service takes the plain ones first.
                members.sort_by_key(|member| member.name.is_some());
                return Form::Group(rng.usize(members.len().min(1)..=members.len()), members);
            }
        };
        Form::Record { key: self.key(), least: rng.choice([0, 3, 5]).unwrap(), rule }
    }
}

fn to_json(member: &Member) -> Value {
    let all = |members: &[Member]| Value::from_iter(members.iter().map(to_json));
    let json = match &member.form {
        Form::Group(0, _) => json!({"events": []}),
        Form::Group(need, members) => json!({"need": need, "events": all(members)}),
        Form::Sequence(steps) => json!({"need": "sequence", "events": all(steps)}),
        Form::Quiet(length, keys) => {
            json!({"quiet": format!("{length}ms"), "events": Value::from_iter(keys.iter().map(|key| input::event(key)))})
        }
        Form::Record { key, least, rule } => {
            let filter = (*least > 0).then(|| format!("event.data.amount >= {least}"));
            let record = input::event(key).with("where", filter);
            match *rule {
                Rule::Sum(at_least) => {
                    record.with("sum", "event.data.amount - 2").with("at_least", at_least)
                }
                Rule::Count { count, distinct } | Rule::Latest { count, distinct } => record
                    .with("count", count)
                    .with("distinct", distinct.then_some("event.data.amount % 3"))
                    .with("latest", matches!(rule, Rule::Latest { .. })),
            }
        }
    };
    json.with("name", member.name.clone())
}
