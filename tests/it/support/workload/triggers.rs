//! Events that start, amend and cancel activities through triggers.

use serde_json::{Value, json};

use super::Generator;
use crate::support::input::{self, With};
use crate::support::namespace::PARTITIONS;
use crate::support::oracle::Event;
use crate::support::oracle::triggers::{Form, TriggerAmendment, Triggered};
use crate::support::record::Record;
use crate::support::time::Ms;

/// As the journal has them. Each event carries its command. For a tick whose amount is 0, `where` fails.
pub fn triggers(rearm: bool) -> Vec<Value> {
    let trigger = |name: &str, on: &str, verb: &str| json!({"name": name, "on": [on], "verb": verb, "expression": "event.data.command", "rearm": false});
    let start = |name, rearms: bool| {
        let filter = format!("event.data.rearms == {rearms} && 9 / event.data.amount < 9");
        trigger(name, "Beat/Tick", "register").with("where", filter).with("rearm", rearms)
    };
    let others =
        [trigger("stop", "Beat/Stop", "cancel"), trigger("change", "Beat/Change", "amend")];
    let all = [start("once", false)]
        .into_iter()
        .chain(others)
        .chain(rearm.then(|| start("rounds", true)));
    all.collect()
}

impl Generator {
    pub(super) fn add_triggered(&mut self, number: usize) {
        let (id, rearms) =
            (format!("{}triggered-{number}", self.label), self.sizes.rearms && !self.one_in(4));
        let form = self.rng.choice([Form::Quiet, Form::ThreeTicks, Form::Answer]).unwrap();
        // On a coarse grid, many times are equal. Each step must be a multiple of 4.
        let step = self.rng.choice([4, self.span / 120, self.span / 12]).unwrap();
        let length = self.on_grid(step, self.span / 5) + step;
        let mut case = Triggered {
            id,
            rearms,
            form,
            length,
            events: Vec::new(),
            cancels: Vec::new(),
            amendments: Vec::new(),
        };
        let time = |generator: &mut Self| {
            generator.start + generator.on_grid(step, generator.span * 2 / 3)
        };
        for _ in 0..self.rng.usize(1..=8) {
            let (at, name) = (time(self), format!("Beat/Tick/{}", case.id));
            self.add_beat(&mut case, &name, at, registration);
        }
        for _ in 0..self.rng.choice([0, 0, 1, 2]).unwrap() {
            let at = time(self);
            self.add_command(&case, "Beat/Stop", input::cancel(&case.id), at);
            case.cancels.push(at);
        }
        if let Form::Answer = form {
            for _ in 0..self.rng.usize(0..=3) {
                let (at, name) = (time(self), format!("Beat/Answer/{}", case.id));
                self.add_beat(&mut case, &name, at, |_, _| Value::Null);
            }
            let mut times = Vec::from_iter((0..self.rng.usize(..=3)).map(|_| time(self) + 2));
            times.sort_unstable();
            times.dedup();
            times.into_iter().filter(|_| rearms).for_each(|at| self.add_change(&mut case, at));
        }
        case.events.sort_by_key(|event| (event.time, event.partition));
        self.workload.triggered.push(case);
    }

    fn on_grid(&mut self, step: Ms, most: Ms) -> Ms {
        self.rng.i64(0..=most / step) * step
    }

    fn add_beat(
        &mut self,
        case: &mut Triggered,
        name: &str,
        time: Ms,
        command: fn(&Triggered, &str) -> Value,
    ) {
        let (id, amount) = (format!("beat-{}", self.workload.records.len()), self.rng.u8(0..10));
        let data = json!({"amount": amount, "rearms": case.rearms, "command": command(case, &id)});
        let partition = self.rng.i32(0..PARTITIONS);
        let record = Record::event(input::event(name).with("id", &*id).with("data", data))
            .partition(partition);
        if self.one_in(6) {
            self.workload.records.push(record.clone().at(time + self.rng.i64(1..=self.span / 6)));
        }
        self.workload.records.push(record.at(time));
        case.events.push(Event { id, name: name.to_owned(), partition, time, amount });
    }

    fn add_change(&mut self, case: &mut Triggered, time: Ms) {
        let id = format!("change-{}", case.amendments.len());
        let adds = self.rng.bool().then(|| format!("Beat/Extra/{}/{id}", case.id));
        let mut command = json!({"command": "amend", "activity_id": case.id, "id": id});
        match &adds {
            Some(name) => command["add"] = json!([input::event(name)]),
            None => command["deadline"] = json!({"after": format!("{}ms", case.length + 2)}),
        }
        self.add_command(case, "Beat/Change", command, time);
        if let Some(name) = &adds {
            let at = time - 2 + self.on_grid(4, case.length);
            self.add_beat(case, name, at, |_, _| Value::Null);
        }
        case.amendments.push(TriggerAmendment { id, time, adds });
    }

    /// Through a trigger, or on the commands topic.
    fn add_command(&mut self, case: &Triggered, on: &str, command: Value, time: Ms) {
        let record = match self.rng.bool() {
            true => Record::command(command),
            false => Record::event(
                input::event(&format!("{on}/{}", case.id))
                    .with("data", json!({"command": command})),
            ),
        };
        self.add_anywhere(record.at(time));
    }
}

/// Its context names the event. Without `rearm`, only a tree is decided exactly, and a name makes one.
fn registration(case: &Triggered, event_id: &str) -> Value {
    let event = |kind| input::event(&format!("Beat/{kind}/{}", case.id));
    let (length, mut command) =
        (format!("{}ms", case.length), json!({"activity_id": case.id, "context": event_id}));
    command["events"] = json!([match case.form {
        Form::Quiet => json!({"quiet": length, "events": [event("Tick")]}),
        Form::ThreeTicks => event("Tick").with("count", 3),
        Form::Answer if case.rearms => event("Answer"),
        Form::Answer => event("Answer").with("name", "answered"),
    }]);
    if let Form::Answer = case.form {
        command["deadline"] = json!({"after": length});
    }
    command
}
