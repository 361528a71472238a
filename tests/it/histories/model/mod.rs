//! The rules, written a second time: sort the input, apply it, and give every message whole.
//!
//! It has no slack. Of arrival it knows only what the judge tells it: that some records reached an
//! activity after its end. It reads the JSON that users send, but understands only the few
//! expressions that the generator writes.

mod activity;
mod amendment;
mod ending;
mod member;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::activity::Activity;

pub use self::ending::{Ending, Sureness};
use crate::support::time::Ms;

/// Each trigger's name, and the field of an event's data that has its command.
pub const TRIGGERS: [(&str, &str); 4] =
    [("cancel", "cancel"), ("once", "register"), ("rounds", "register"), ("amend", "amend")];

#[derive(Clone, Copy, Debug)]
pub struct Periods {
    pub tolerance: Ms,
    pub event_window: Ms,
    pub history: Ms,
}

/// A record of the events topic or of the commands topic.
#[derive(Clone, Debug)]
pub struct Input {
    pub time: Ms,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub json: Value,
}

impl Input {
    /// The order of records. Among those with one time, a step's rank comes before this.
    pub fn order(&self) -> (Ms, &str, i32, i64) {
        (self.time, &self.topic, self.partition, self.offset)
    }

    pub fn source(&self) -> Value {
        json!({"topic": self.topic, "partition": self.partition, "offset": self.offset})
    }

    /// The record itself if it is a command, or else what triggers make of it.
    pub fn commands(&self) -> impl Iterator<Item = &Value> {
        let own = self.json.get("command").map(|_| &self.json);
        own.into_iter().chain(TRIGGERS.iter().filter_map(|(name, _)| self.json["data"].get(name)))
    }
}

/// Whether a command names this activity, or is a cancel by label and so might reach it.
pub fn may_concern(command: &Value, id: &str) -> bool {
    command.get("activity_id").is_none_or(|named| named == id)
}

/// What comes first among things with one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Cancel,
    Register,
    Amend,
    Event,
    Timer,
}

/// A place in the one order. Its last part is the record's place among all, once they are sorted.
type Moment = (Ms, Rank, usize);

/// An event, or a command from a record or from a trigger.
#[derive(Clone, Copy)]
struct Step<'a> {
    at: Moment,
    json: &'a Value,
    input: &'a Input,
    trigger: Option<&'static str>,
}

impl Step<'_> {
    fn id(&self) -> &str {
        self.json["activity_id"].as_str().unwrap()
    }

    fn source(&self) -> Value {
        self.input.source()
    }

    /// A cancel by label reaches a registration of its own millisecond only from behind it in its partition.
    fn is_cancel_behind(&self, registration: Step) -> bool {
        let [own, other] =
            [self.input, registration.input].map(|one| (one.time, &one.topic, one.partition));
        let is_behind = own == other && self.input.offset > registration.input.offset;
        self.at.1 == Rank::Cancel && is_behind && registration.trigger.is_none()
    }

    fn refusal(&self, error: &str) -> Value {
        json!({"type": "command-refused", "activity_id": self.id(), "amendment_id": self.json["id"],
               "trigger": self.trigger, "error": error, "source": self.source()})
    }
}

pub fn has_key(record: &Value, other: &Value) -> bool {
    ["event_class", "event_type", "match_key"].iter().all(|part| record[part] == other[part])
}

fn is_same_event(event: &Value, other: &Value) -> bool {
    !event["id"].is_null() && event["id"] == other["id"] && has_key(event, other)
}

fn millis(duration: &Value) -> Option<Ms> {
    Some(duration.as_str()?.strip_suffix("ms").unwrap().parse().unwrap())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Without the `unread` places and repeated events, and with the commands of triggers.
fn steps<'a>(sorted: &[&'a Input], unread: &[usize], window: Ms) -> Vec<Step<'a>> {
    let rank = |verb: Option<&str>| match verb {
        Some("cancel") => Rank::Cancel,
        Some("register") => Rank::Register,
        Some("amend") => Rank::Amend,
        _ => Rank::Event,
    };
    let mut steps = Vec::new();
    let read = Vec::from_iter((0..sorted.len()).filter(|place| !unread.contains(place)));
    for (count, &place) in read.iter().enumerate() {
        let input = sorted[place];
        let step = |verb, json, trigger| Step {
            at: (input.time, rank(verb), place),
            json,
            input,
            trigger,
        };
        let verb = input.json["command"].as_str();
        let earlier = read[..count].iter().rev().map(|&place| sorted[place]);
        let mut recent = earlier.take_while(|one| input.time - one.time <= window);
        if verb.is_none() && recent.any(|earlier| is_same_event(&input.json, &earlier.json)) {
            continue;
        }
        steps.push(step(verb, &input.json, None));
        for (name, verb) in TRIGGERS {
            let command = input.json["data"].get(name);
            steps.extend(command.map(|command| step(Some(verb), command, Some(name))));
        }
    }
    steps.sort_by_key(|step| step.at);
    steps
}

/// The steps that an activity knows of.
struct View<'a> {
    steps: Vec<Step<'a>>,
    events: Vec<Step<'a>>,
}

impl<'a> View<'a> {
    fn new(steps: Vec<Step<'a>>) -> Self {
        let events = steps.iter().copied().filter(|step| step.at.1 == Rank::Event).collect();
        Self { steps, events }
    }
}

/// An `end` that is after every timer.
pub const NEVER: Ms = Ms::MAX / 2;

pub fn is_completion(message: &Value) -> bool {
    message["type"] == "activity-completed"
}

/// Every completion and notice up to the time `end`, each activity's in their order. They lack
/// the fields that are opaque: `id`, `next_cursor` and `message`.
pub fn messages<'a>(
    inputs: impl IntoIterator<Item = &'a Input>,
    periods: Periods,
    end: Ms,
) -> Vec<Value> {
    let mut sorted = Vec::from_iter(inputs);
    sorted.sort_by_key(|one| one.order());
    let view = View::new(steps(&sorted, &[], periods.event_window));
    Model::new(&view, periods).finish(None, end)
}

/// Every message about `id`, if the records at the places `unread[n]` of `sorted` arrive just after
/// the end of the `n`th activity with that id. Also tells how the last of those activities ended.
pub fn messages_without(
    sorted: &[&Input],
    id: &str,
    unread: &[Vec<usize>],
    periods: Periods,
) -> (Vec<Value>, Option<Ending>) {
    let view = |unread: &[usize]| {
        let mut steps = steps(sorted, unread, periods.event_window);
        steps.retain(|step| step.at.1 == Rank::Event || may_concern(step.json, id));
        View::new(steps)
    };
    let (whole, partial) = (view(&[]), Vec::from_iter(unread.iter().map(|places| view(places))));
    let mut model = Model::new(&whole, periods);
    let (mut done, mut ending) = (None, None);
    for (view, unread) in partial.iter().zip(unread) {
        let from = done;
        model.view = view;
        ending = model.run_to_ending(&mut done);
        model.view = &whole;
        let passed =
            whole.steps.iter().filter(|step| Some(step.at) > from && Some(step.at) <= done);
        for &step in passed.filter(|step| unread.contains(&step.at.2)) {
            model.apply(step);
        }
    }
    (model.finish(done, NEVER), ending)
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

struct Model<'a> {
    periods: Periods,
    view: &'a View<'a>,
    /// Those that wait, and those that are remembered.
    activities: BTreeMap<String, Activity<'a>>,
    /// The last that gave way to a new round.
    replaced: Option<Activity<'a>>,
    /// Cancels and amendments whose id no activity had.
    early: Vec<Step<'a>>,
    messages: Vec<Value>,
}

impl<'a> Model<'a> {
    fn new(view: &'a View<'a>, periods: Periods) -> Self {
        Self {
            periods,
            view,
            activities: BTreeMap::new(),
            replaced: None,
            early: vec![],
            messages: vec![],
        }
    }

    fn apply(&mut self, step: Step<'a>) {
        match step.at.1 {
            Rank::Cancel => self.cancel(step),
            Rank::Register => self.register(step, step.at),
            Rank::Amend => self.amend(step),
            Rank::Event | Rank::Timer => self.raise(step),
        }
    }

    /// Applies the steps after `done`, and then lets time pass until `end`.
    fn finish(mut self, done: Option<Moment>, end: Ms) -> Vec<Value> {
        for &step in self.view.steps.iter().filter(|step| Some(step.at) > done) {
            self.advance(step.at);
            self.apply(step);
        }
        self.advance((end + 1, Rank::Cancel, 0));
        self.messages.iter_mut().for_each(drop_nulls);
        self.messages
    }

    /// Applies the steps after `done` until one more activity has ended, and moves `done` along.
    /// The view must have the commands of one id only.
    fn run_to_ending(&mut self, done: &mut Option<Moment>) -> Option<Ending> {
        let (from, known) = (*done, self.messages.iter().filter(|one| is_completion(one)).count());
        for &step in self.view.steps.iter().filter(|step| Some(step.at) > from) {
            if let Some(ending) = self.advance_to_ending(step.at, known) {
                return Some(ending);
            }
            self.advance(step.at);
            self.apply(step);
            *done = Some(step.at);
        }
        self.advance_to_ending((NEVER, Rank::Cancel, 0), known)
    }

    /// Looks for a completion after the first `known`. Unlike `advance`, it forgets nothing.
    fn advance_to_ending(&mut self, to: Moment, known: usize) -> Option<Ending> {
        let activity = self.activities.values_mut().next()?;
        activity.advance(to, &mut self.messages);
        let completion = self.messages.iter().filter(|one| is_completion(one)).nth(known)?;
        // One step can end a round and start the next.
        let ended = if activity.ended.is_some() { &*activity } else { self.replaced.as_ref()? };
        Some(ended.ending(completion))
    }

    fn advance(&mut self, to: Moment) {
        for activity in self.activities.values_mut() {
            activity.advance(to, &mut self.messages);
        }
        let is_forgotten = |ended: Moment| to.0 - ended.0 > self.periods.history;
        self.activities.retain(|_, activity| !activity.ended.is_some_and(is_forgotten));
    }

    fn cancel(&mut self, cancel: Step<'a>) {
        if cancel.json["activity_id"].as_str().is_some_and(|id| !self.activities.contains_key(id)) {
            self.early.push(cancel);
        }
        for activity in self.activities.values_mut() {
            if activity.is_named_by(cancel) {
                activity.cancel(cancel, &mut self.messages);
            }
        }
    }

    /// `now` is after the command's own place if a round starts where the last one ended.
    fn register(&mut self, command: Step<'a>, now: Moment) {
        let is_round = command.trigger == Some("rounds");
        if let Some(earlier) = self.activities.get_mut(command.id()).filter(|_| is_round) {
            earlier.try_cancel_on(now, &mut self.messages);
        }
        let earlier = self.activities.get(command.id());
        let after = earlier.and_then(|earlier| earlier.ended);
        if let Some(earlier) = earlier {
            let own_event = (now.0, Rank::Event, now.2);
            if command.trigger.is_none() && earlier.registration.json != command.json {
                return self.messages.push(command.refusal("conflict"));
            } else if !is_round || after.is_none_or(|end| end >= own_event) {
                return;
            }
        }
        let mut activity = Activity::new(command, after, &self.view.events);
        let early = Vec::from_iter(self.early.extract_if(.., |one| one.id() == command.id()));
        let within = |rank, span| {
            early
                .iter()
                .filter(move |one| !is_round && one.at.1 == rank && now.0 - one.at.0 <= span)
        };
        let by_label = self.view.steps.iter().filter(|step| {
            step.json["labels"].is_object()
                && step.is_cancel_behind(command)
                && activity.is_named_by(**step)
        });
        let cancel = within(Rank::Cancel, self.periods.history).chain(by_label).next().copied();
        activity.look_back(cancel, now, &mut self.messages);
        for &amendment in within(Rank::Amend, self.periods.tolerance) {
            activity.amend(amendment, now, &mut self.messages);
        }
        self.replaced = self.activities.insert(command.id().to_owned(), activity);
    }

    fn amend(&mut self, command: Step<'a>) {
        if let Some(activity) = self.activities.get_mut(command.id()) {
            return activity.amend(command, command.at, &mut self.messages);
        }
        self.early.push(command);
        let soon = command.at.0..=command.at.0 + self.periods.tolerance;
        let is_its_registration = |step: &Step| {
            step.at.1 == Rank::Register
                && step.trigger != Some("rounds")
                && soon.contains(&step.at.0)
                && step.id() == command.id()
        };
        if !self.view.steps.iter().any(is_its_registration) {
            self.messages.push(command.refusal("not-found"));
        }
    }

    fn raise(&mut self, event: Step<'a>) {
        let own = |step: &&Step| step.at.2 == event.at.2 && step.trigger == Some("rounds");
        if let Some(&round) = self.view.steps.iter().find(own) {
            self.register(round, event.at);
        }
        for activity in self.activities.values_mut() {
            activity.raise(event, &mut self.messages);
        }
    }
}
