//! A member of a condition, which is given events and the passing of time in order.

use serde_json::{Value, json};

use super::{Moment, Ms, Rank, Step, has_key, items, millis};

#[derive(Clone)]
pub struct Member<'a> {
    pub json: &'a Value,
    /// Only what is after this counts. It is absent while it waits for its turn.
    pub start: Option<Moment>,
    /// When an amendment added it, and when one last removed a member that it needed. It is met before neither.
    pub added: Option<Moment>,
    pub reduced: Option<Moment>,
    pub waived: Option<Moment>,
    /// The number of the amendment that added it, from 1, or else 0.
    pub added_by: usize,
    pub form: Form<'a>,
    /// It heeds the events after this, even before its turn.
    heeds_from: Moment,
    /// No step of a sequence comes before it.
    pub is_first: bool,
}

#[derive(Clone)]
pub enum Form<'a> {
    /// With the events that it has taken.
    Record(Vec<Step<'a>>),
    /// Without a number, it needs all.
    Group(Option<usize>, Vec<Member<'a>>),
    /// With the ends of the steps that are over.
    Sequence(Vec<Moment>, Vec<Member<'a>>),
    Quiet {
        last: Option<Step<'a>>,
        is_over: bool,
    },
}

fn amount(event: &Step) -> i64 {
    event.json["data"]["amount"].as_i64().unwrap()
}

/// The number at the end of an expression.
fn operand(expression: &Value) -> Option<i64> {
    Some(expression.as_str()?.rsplit(' ').next().unwrap().parse().unwrap())
}

fn passes(record: &Value, event: &Step) -> bool {
    operand(&record["where"]).is_none_or(|least| amount(event) >= least)
}

pub fn is_plain(member: &Value) -> bool {
    ["name", "events", "quiet", "count", "sum", "latest"]
        .iter()
        .all(|field| member[field].is_null())
}

/// The order in which a group takes members that one event meets.
pub fn plain_first(members: &Value) -> Vec<&Value> {
    let mut members = Vec::from_iter(items(members));
    members.sort_by_key(|member| !is_plain(member));
    members
}

/// Its class, type, match key and filter.
pub fn wait_record(json: &Value) -> Value {
    let fields = ["event_class", "event_type", "match_key", "where"];
    fields.iter().map(|&field| (field, json[field].clone())).collect()
}

impl<'a> Member<'a> {
    pub fn new(json: &'a Value) -> Self {
        let members = || plain_first(&json["events"]).into_iter().map(Self::new).collect();
        let form = match (json["need"].as_str(), json["need"].as_u64()) {
            _ if json["quiet"].is_string() => Form::Quiet { last: None, is_over: false },
            _ if json["events"].is_null() => Form::Record(Vec::new()),
            (Some("sequence"), _) => {
                Form::Sequence(Vec::new(), items(&json["events"]).iter().map(Self::new).collect())
            }
            (Some("any"), _) => Form::Group(Some(1), members()),
            (_, number) => Form::Group(number.map(|number| number as usize), members()),
        };
        Self {
            json,
            start: None,
            added: None,
            reduced: None,
            waived: None,
            added_by: 0,
            form,
            heeds_from: (0, Rank::Cancel, 0),
            is_first: true,
        }
    }

    pub fn group(need: Option<usize>, members: Vec<Self>) -> Self {
        Self { form: Form::Group(need, members), ..Self::new(&Value::Null) }
    }

    pub fn members(&self) -> &[Self] {
        match &self.form {
            Form::Group(_, members) | Form::Sequence(_, members) => members,
            Form::Record(_) | Form::Quiet { .. } => &[],
        }
    }

    pub fn begin(&mut self, start: Moment) {
        self.start = Some(start);
        if let Form::Group(_, members) = &mut self.form {
            members.iter_mut().for_each(|member| member.begin(start));
        }
        self.take(start, None);
    }

    /// Call it on a new member, before it begins.
    pub fn place(&mut self, heeds_from: Moment, is_first: bool) {
        (self.heeds_from, self.is_first) = (heeds_from, is_first);
        let is_sequence = matches!(self.form, Form::Sequence(..));
        if let Form::Group(_, members) | Form::Sequence(_, members) = &mut self.form {
            for (place, member) in members.iter_mut().enumerate() {
                member.place(heeds_from, is_first && (place == 0 || !is_sequence));
            }
        }
    }

    /// Whether the activity is to remember the id of an event that it has yet to take. A copy of an event
    /// that came before its step's turn must not meet that step.
    pub fn heeds(&self, event: Step<'a>) -> bool {
        let json = self.json;
        match &self.form {
            _ if self.waived.is_some() => false,
            Form::Group(_, members) | Form::Sequence(_, members) => {
                members.iter().any(|member| member.heeds(event))
            }
            _ if event.at <= self.heeds_from => false,
            Form::Quiet { .. } => items(&json["events"]).iter().any(|one| has_key(one, event.json)),
            Form::Record(_) if !has_key(json, event.json) => false,
            Form::Record(_) if json["latest"] == true => true,
            Form::Record(taken) if self.is_first && json["sum"].is_null() => {
                let with_it = [&taken[..], &[event]].concat();
                self.met().is_none() && self.counted(&with_it).len() > self.counted(taken).len()
            }
            Form::Record(_) => passes(json, &event),
        }
    }

    /// Time has reached `now`, at which there may be an event. Says whether it heeded that event.
    pub fn take(&mut self, now: Moment, event: Option<Step<'a>>) -> bool {
        let is_heeded = event.is_some_and(|event| self.heeds(event));
        self.go_on(now, event);
        is_heeded
    }

    fn go_on(&mut self, now: Moment, event: Option<Step<'a>>) {
        let Some(start) = self.start.filter(|_| self.waived.is_none()) else { return };
        let (json, event) = (self.json, event.filter(|event| event.at > start));
        let (is_final, timer) = (self.met().is_some() && json["latest"] != true, self.timer());
        match &mut self.form {
            Form::Record(_) | Form::Quiet { .. } if is_final => {}
            Form::Record(taken) => taken.extend(event.filter(|event| has_key(json, event.json))),
            Form::Quiet { last, is_over } => {
                let is_its = |event: &Step| {
                    items(&json["events"]).iter().any(|one| has_key(one, event.json))
                };
                *last = event.filter(is_its).or(*last);
                *is_over = timer.is_some_and(|end| end <= now);
            }
            Form::Group(_, members) => members.iter_mut().for_each(|one| one.go_on(now, event)),
            Form::Sequence(ends, steps) => {
                // What an amendment lets go on does so from the start of its millisecond.
                let is_amended = now.2 == usize::MAX;
                let now = if is_amended { (now.0, Rank::Cancel, 0).max(start) } else { now };
                while let Some(step) = steps.get_mut(ends.len()) {
                    if step.start.is_none() {
                        step.begin(now);
                    }
                    step.go_on(now, event);
                    if step.met().is_none() {
                        break;
                    }
                    ends.push(now);
                }
            }
        }
    }

    fn quiet_end(&self, last: Option<Step>) -> Option<Moment> {
        let from: Ms = last.map_or(self.start?.0, |last| last.at.0);
        Some((from + millis(&self.json["quiet"])?, Rank::Timer, 0))
    }

    /// When its next quiet period ends.
    pub fn timer(&self) -> Option<Moment> {
        match &self.form {
            _ if self.waived.is_some() => None,
            Form::Record(_) | Form::Quiet { is_over: true, .. } => None,
            Form::Quiet { last, .. } => self.quiet_end(*last),
            Form::Group(_, members) => members.iter().filter_map(Self::timer).min(),
            Form::Sequence(ends, steps) => steps.get(ends.len())?.timer(),
        }
    }

    /// Those of a wait record's events that count towards it.
    fn counted(&self, taken: &[Step<'a>]) -> Vec<Step<'a>> {
        let passes = |event: &Step| passes(self.json, event);
        let value =
            |event: &Step| operand(&self.json["distinct"]).map(|modulus| amount(event) % modulus);
        let counts = |&(place, event): &(usize, &Step)| {
            let is_alike = |other: &Step| value(other) == value(event);
            let gives_way = match self.json["latest"] == true {
                true => taken[place + 1..].iter().any(is_alike),
                false => {
                    value(event).is_some()
                        && taken[..place].iter().any(|one| passes(one) && is_alike(one))
                }
            };
            passes(event) && !gives_way
        };
        taken.iter().enumerate().filter(counts).map(|(_, event)| *event).collect()
    }

    fn sum(&self, counted: &[Step]) -> Option<i64> {
        let less = operand(&self.json["sum"])?;
        Some(counted.iter().map(|event| amount(event) - less).sum())
    }

    /// Since when it is met, and by which events.
    pub fn met(&self) -> Option<(Moment, Vec<Step<'a>>)> {
        let met = self.met_by_events().map(|(since, events)| {
            (self.added.max(self.reduced).map_or(since, |at| at.max(since)), events)
        });
        met.or_else(|| Some((self.waived?.max(self.start?), self.events_of_members())))
    }

    fn met_by_events(&self) -> Option<(Moment, Vec<Step<'a>>)> {
        let start = self.start?;
        match &self.form {
            Form::Record(taken) => {
                let counted = self.counted(taken);
                let used = match self.sum(&counted) {
                    Some(sum) => {
                        (Some(sum) >= self.json["at_least"].as_i64()).then_some(&counted[..])?
                    }
                    None => counted.get(..self.json["count"].as_u64().unwrap_or(1) as usize)?,
                };
                Some((used.last()?.at, used.to_vec()))
            }
            Form::Quiet { last, is_over } => {
                Some((self.quiet_end(*last).filter(|_| *is_over)?, Vec::from_iter(*last)))
            }
            Form::Group(need, members) => {
                let met = self.met_members();
                let needed = met.get(..need.unwrap_or(members.len()))?;
                let since = needed.last().map_or(start, |(since, _)| *since);
                Some((since, needed.iter().flat_map(|(_, member)| member.events()).collect()))
            }
            Form::Sequence(ends, steps) => {
                let end = ends.last().copied().unwrap_or(start);
                (ends.len() == steps.len()).then(|| (end, self.events_of_members()))
            }
        }
    }

    /// In the order in which they were met. Of those that an amendment met, one that it added counts from when
    /// it would have been met had it been there.
    pub fn met_members(&self) -> Vec<(Moment, &Self)> {
        let mut met =
            Vec::from_iter(self.members().iter().filter_map(|one| Some((one.met()?.0, one))));
        met.sort_by_key(|(since, member)| {
            let by_events = member.met_by_events().map_or(*since, |met| met.0);
            (*since, member.reduced.map_or(by_events, |at| at.max(by_events)))
        });
        met
    }

    /// The events that met it, or else those that met its members.
    pub fn events(&self) -> Vec<Step<'a>> {
        self.met().map_or_else(|| self.events_of_members(), |met| met.1)
    }

    pub fn events_of_members(&self) -> Vec<Step<'a>> {
        self.members().iter().flat_map(Self::events).collect()
    }

    pub fn records(&self) -> usize {
        let own = usize::from(matches!(self.form, Form::Record(_)));
        own + self.members().iter().map(Self::records).sum::<usize>()
    }

    pub fn missing(&self) -> Vec<Value> {
        match &self.form {
            _ if self.waived.is_some() => Vec::new(),
            Form::Record(taken) if self.met().is_none() => {
                let (mut record, counted) = (wait_record(self.json), self.counted(taken));
                let needs_several = self.json["count"].as_u64() > Some(1)
                    || ["sum", "latest", "distinct"]
                        .iter()
                        .any(|field| !self.json[field].is_null());
                record["seen"] = json!(needs_several.then_some(counted.len()));
                record["sum"] = json!(self.sum(&counted).map(|sum| sum.to_string()));
                vec![record]
            }
            _ => self.members().iter().flat_map(Self::missing).collect(),
        }
    }

    /// A group follows its members.
    pub fn names_met(&self) -> Vec<(Moment, &'a str)> {
        let own = self.met().map(|met| met.0).zip(self.json["name"].as_str());
        self.members().iter().flat_map(Self::names_met).chain(own).collect()
    }
}
