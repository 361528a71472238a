//! Activities and events for the unit tests.
//!
//! Times are in milliseconds. An activity is usually registered at 10_000 under the default rules, so
//! the tolerance is 2_000. A key is named by its match key alone.

use serde_json::{Value, json};

use super::*;
use crate::base::*;
use crate::expr::*;
use crate::wire::read_command;

pub const REGISTERED: Timestamp = Timestamp(10_000);
pub const REGISTRATION: RegistrationId = RegistrationId { partition: 0, offset: 7 };
pub const DIGEST: Digest = [1; 16];

pub fn key(name: &str) -> EventKey {
    EventKey::new("Order", "Paid", name)
}

pub fn source(offset: i64) -> Source {
    Source { partition: Partition { topic: "events".into(), number: 2 }, offset }
}

pub fn event(time: i64) -> Occurrence {
    let time = Timestamp(time);
    Occurrence {
        time,
        source: source(0),
        item: 0,
        id: None,
        origin: 0,
        raised_by: None,
        data: Data::Absent,
        is_sole: false,
    }
}

pub fn event_with(time: i64, data: &str) -> Occurrence {
    Occurrence { data: Data::Kept(data.into()), ..event(time) }
}

/// A command in partition 0. Its offset is its time.
pub fn command(time: i64, action: Action) -> TimedCommand {
    let source = CommandPlace { partition: 0, offset: time }.source(None, "commands");
    TimedCommand { time: Timestamp(time), source, firing: None, action }
}

pub fn registration(activity: Activity) -> TimedCommand {
    let source = activity.head.registration.source(None, "commands");
    let time = activity.head.registered_at.0;
    TimedCommand { source, ..command(time, Action::Register(activity.into())) }
}

pub fn cancel(time: i64, reason: &str) -> TimedCommand {
    command(time, Action::Cancel { reason: Some(reason.into()), labels: Labels::default() })
}

/// Its id is its time, unless it has one.
pub fn amendment(time: i64, mut fields: Value) -> TimedCommand {
    fields["id"] = fields.get("id").cloned().unwrap_or(json!(time));
    let Ok(Command::Amend(amend)) = parse("amend", fields) else { panic!("it is not valid") };
    command(time, Action::Amend(amend))
}

pub fn parse(verb: &str, mut fields: Value) -> Result<Command, Refusal> {
    (fields["command"], fields["activity_id"]) = (json!(verb), json!("a"));
    read_command(fields.to_string().as_bytes(), &Limits::default()).map_err(|error| error.refusal)
}

/// The activity for a registration with these fields. Its offset is its time.
pub fn create_at(time: i64, fields: Value) -> Result<Activity, Refusal> {
    let Command::Register(register) = parse("register", fields)? else { unreachable!() };
    let Template::Inline(waits) = &register.template else { unreachable!() };
    let place = CommandPlace { partition: 0, offset: time };
    let activity = Activity::new(&register, waits, place, Timestamp(time), &Rules::default())?;
    activity.vet_filters().map(|()| activity)
}

/// A wait record as JSON, with `more` fields.
pub fn record(name: &str, more: Value) -> Value {
    let mut record = json!({"event_class": "Order", "event_type": "Paid", "match_key": name});
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

pub fn plain(name: &str) -> Value {
    record(name, json!({}))
}

/// Offsets after every record of the tests.
pub fn every_offset() -> Offsets {
    let partitions =
        |topic: &'static str| (0..8).map(move |number| Partition { topic: topic.into(), number });
    ["commands", "events"].into_iter().flat_map(partitions).map(|one| (one, i64::MAX)).collect()
}

/// A registration in the making.
pub struct Wait {
    pub register: Register,
    pub waits: Waits,
}

pub fn all(keys: &[&str]) -> Wait {
    need(Need::All, keys)
}

pub fn any(keys: &[&str]) -> Wait {
    need(Need::Any, keys)
}

pub fn need(need: Need, keys: &[&str]) -> Wait {
    let waits = Waits { need, records: records(keys), nested: Vec::new(), reminders: Vec::new() };
    let register = Register {
        activity_id: "order-1".into(),
        template: Template::Inline(waits.clone()),
        context: None,
        since: None,
        deadline: None,
        cursor: None,
        cancel_on_nested: Vec::new(),
        cancel_on: Vec::new(),
        labels: Labels::default(),
        open: false,
        exact: false,
        digest: DIGEST,
    };
    Wait { register, waits }
}

fn records(keys: &[&str]) -> Vec<WaitRecord> {
    keys.iter().map(|name| key(name).into()).collect()
}

impl Wait {
    /// Adds a wait record with a filter.
    pub fn and_where(mut self, name: &str, filter: &str) -> Self {
        self.waits.records.push(WaitRecord { key: key(name), filter: Some(filter.into()) });
        self
    }

    pub fn cancel_on(mut self, keys: &[&str]) -> Self {
        self.register.cancel_on = records(keys);
        self
    }

    pub fn context(mut self, json: &str) -> Self {
        self.register.context = Some(json.into());
        self
    }

    pub fn lookback(mut self, span: i64) -> Self {
        self.register.since = Some(Since::Lookback(Millis(span)));
        self
    }

    /// A deadline that completes the activity.
    pub fn deadline(self, at: i64) -> Self {
        self.due(Due::At(Timestamp(at)), true)
    }

    /// A deadline that only sends a notice.
    pub fn notice(self, at: i64) -> Self {
        self.due(Due::At(Timestamp(at)), false)
    }

    pub fn due(mut self, due: Due, complete: bool) -> Self {
        self.register.deadline = Some(DeadlineSpec { due, complete, reminders: Vec::new() });
        self
    }

    pub fn reminders(mut self, before: &[i64]) -> Self {
        let deadline = self.register.deadline.as_mut().expect("the deadline is given first");
        deadline.reminders = before.iter().copied().map(Millis).collect();
        self
    }

    pub fn create(&self, rules: &Rules) -> Result<Activity, Refusal> {
        let template = Template::Inline(self.waits.clone());
        Activity::new(
            &Register { template, ..self.register.clone() },
            &self.waits,
            REGISTRATION,
            REGISTERED,
            rules,
        )
    }

    pub fn activity(&self) -> Activity {
        self.create(&Rules::default()).unwrap()
    }

    /// It is read, and nothing is settled.
    pub fn case(&self) -> Case {
        Case::default().give(registration(self.activity()))
    }

    /// The same, with events that are each given as a key and a time, and read in that order.
    pub fn after(&self, events: &[(&str, i64)]) -> Case {
        events.iter().fold(self.case(), |case, &(name, time)| case.show(name, &[event(time)]))
    }
}

/// One id, treated as its shard's owner would. Input is read in the order of the calls.
#[derive(Clone, Debug, Default)]
pub struct Case {
    pub timeline: Timeline,
    pub rules: Rules,
    pub effects: Vec<Effect>,
    pub advanced: Advanced,
    held: std::collections::BTreeMap<EventKey, Vec<Occurrence>>,
}

impl Case {
    pub fn under(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn of(fields: Value) -> Self {
        Self::default().give(registration(create_at(REGISTERED.0, fields).unwrap()))
    }

    /// The command also gets the events that its keys hold.
    pub fn give(mut self, command: TimedCommand) -> Self {
        let keys = self.timeline.receive_command(command).map(TimedCommand::keys);
        for key in Vec::from_iter(keys.into_iter().flatten().cloned()) {
            self.timeline.look_up(&key, Timestamp::MIN);
        }
        self.look_up()
    }

    /// Holds and delivers sorted events.
    pub fn show(mut self, name: &str, events: &[Occurrence]) -> Self {
        let key = key(name);
        self.held.entry(key.clone()).or_default().extend_from_slice(events);
        self.timeline.receive_events(&KeyEvents::new(&key, events), None, &self.rules);
        self.timeline.tidy(&self.rules);
        self
    }

    /// Gives the news that an event with an id is a repeat.
    pub fn void(mut self, name: &str, event: &Occurrence) -> Self {
        let Occurrence { time, source, id, .. } = event.clone();
        self.held.entry(key(name)).or_default().retain(|held| held != event);
        self.timeline.receive_repeat(Repeat {
            time,
            source,
            number: 0,
            key: key(name),
            id: id.unwrap(),
        });
        self.look_up()
    }

    fn look_up(mut self) -> Self {
        for Lookup { key, from, .. } in std::mem::take(&mut self.timeline.lookups) {
            let mut held = self.held.get(&key).cloned().unwrap_or_default();
            held.retain(|event| event.time >= from);
            held.sort_by(|a, b| a.order().cmp(&b.order()));
            self.timeline.receive_events(
                &KeyEvents::new(&key, &held),
                Some(&every_offset()),
                &self.rules,
            );
        }
        self.timeline.tidy(&self.rules);
        self
    }

    pub fn advance(mut self, certainty: &Certainty) -> Self {
        let known = (certainty, &every_offset());
        self.advanced = self.timeline.advance(known, &self.rules, &mut self.effects).unwrap();
        self
    }

    /// Everything up to `time` has been read.
    pub fn through(self, time: i64) -> Self {
        self.advance(&Certainty::through(Timestamp(time)))
    }

    /// Everything has been read.
    pub fn settled(self) -> Self {
        self.through(900_000)
    }

    pub fn activity(&self) -> &Activity {
        self.timeline.entry.activity().expect("the id has an activity")
    }

    pub fn timer(&self) -> Option<i64> {
        self.advanced.timer.map(|timer| timer.time.0)
    }

    /// With the time that decided it.
    pub fn outcome(&self) -> Option<(Outcome, i64)> {
        match self.timeline.entry.activity()?.head.state {
            State::Closed { outcome, decided_at, .. } => Some((outcome, decided_at.0)),
            State::Waiting => None,
        }
    }

    /// Of the messages so far.
    pub fn reports(&self) -> Vec<Report<'_>> {
        let messages = self.effects.iter().filter_map(|effect| match effect {
            Effect::Message(kind, activity) => Some(activity.report("a", kind)),
            _ => None,
        });
        messages.collect()
    }

    pub fn sent(&self) -> Vec<MessageKind> {
        self.reports().iter().map(|report| report.kind.clone()).collect()
    }

    pub fn completion(&self) -> Report<'_> {
        self.reports().pop().filter(|last| last.outcome.is_some()).expect("it has completed")
    }

    /// The time of each refused command, and why.
    pub fn refusals(&self) -> Vec<(i64, Code)> {
        let refusals = self.effects.iter().filter_map(|effect| match effect {
            Effect::Refused(refused) => Some((refused.time.0, refused.refusal.code)),
            _ => None,
        });
        refusals.collect()
    }
}

pub fn reminder(before: i64) -> Reminder {
    Reminder { before: Millis(before), id: None }
}
