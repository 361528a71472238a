//! Conditions that are not flat: the events are sorted, and the tree is tried at each instant.
//!
//! The service waits until all input that could matter is read, so nothing here may go either way.

use std::collections::{BTreeMap, BTreeSet};

use super::{Activity, Event, Verdict};
use crate::support::output::Output;
use crate::support::time::{Ms, instant};

#[derive(Clone, Debug)]
pub struct Tree {
    pub top: Member,
    pub cancel_on: Member,
    /// Every quiet period is a multiple of the first, and all together at most the second of those.
    pub quiet: (Ms, i64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: Option<String>,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// An event passes if it has at least the amount `least`.
    Record {
        key: String,
        least: u8,
        rule: Rule,
    },
    Group(usize, Vec<Member>),
    Sequence(Vec<Member>),
    Quiet(Ms, Vec<String>),
}

/// With `distinct`, an event's value is its amount modulo 3.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Count {
        count: usize,
        distinct: bool,
    },
    Latest {
        count: usize,
        distinct: bool,
    },
    /// An event adds its amount less 2.
    Sum(i64),
}

/// A time, and a place among its events, of which no two share a partition.
type Instant = (Ms, i32);
const FIRST: i32 = -1;
const LAST: i32 = i32::MAX;

fn instant_of(event: &Event) -> Instant {
    (event.time, event.partition)
}

/// Since when a member is met, and by which events.
type Met<'a> = (Instant, Vec<&'a Event>);

struct History<'a> {
    /// Sorted.
    events: Vec<&'a Event>,
    /// All at which anything can change, sorted.
    instants: BTreeSet<Instant>,
}

impl<'a> History<'a> {
    fn first(&self, member: &Member, start: Instant, end: Instant) -> Option<Met<'a>> {
        let mut instants = self.instants.range(start..).take_while(|&&at| at <= end);
        instants.find_map(|&at| Some((at, self.met(member, start, at)?.1)))
    }

    fn met(&self, member: &Member, start: Instant, at: Instant) -> Option<Met<'a>> {
        let of = |keys: &[String]| {
            let counts =
                |e: &&Event| keys.contains(&e.name) && instant_of(e) > start && instant_of(e) <= at;
            Vec::from_iter(self.events.iter().copied().filter(counts))
        };
        match &member.form {
            Form::Record { key, least, rule } => {
                let used = rule.met_by(of(std::slice::from_ref(key)), *least)?;
                Some((instant_of(used.last()?), used))
            }
            Form::Group(need, members) => {
                let mut met = Vec::from_iter(members.iter().filter_map(|m| self.met(m, start, at)));
                met.sort_by_key(|(since, _)| *since);
                let needed = met.get(..*need)?;
                let events = needed.iter().flat_map(|(_, events)| events.clone());
                Some((needed.last().map_or(start, |(since, _)| *since), events.collect()))
            }
            Form::Sequence(steps) => {
                steps.iter().try_fold((start, Vec::new()), |(start, before), step| {
                    let (end, events) = self.first(step, start, at)?;
                    Some((end, [before, events].concat()))
                })
            }
            Form::Quiet(length, keys) => {
                let (mut end, mut last) = ((start.0 + length, LAST), None);
                for event in of(keys) {
                    if instant_of(event) < end {
                        (end, last) = ((event.time + length, LAST), Some(event));
                    }
                }
                (end <= at).then(|| (end, Vec::from_iter(last)))
            }
        }
    }

    /// Adds the names of the members that are met, and the keys of the records that are not.
    fn survey(
        &self,
        member: &Member,
        start: Option<Instant>,
        at: Instant,
        found: &mut [Vec<String>; 2],
    ) {
        match (start.and_then(|start| self.met(member, start, at)), &member.form) {
            (Some(_), _) => found[0].extend(member.name.clone()),
            (None, Form::Record { key, .. }) => found[1].push(key.clone()),
            (None, _) => {}
        }
        match &member.form {
            Form::Group(_, members) => {
                members.iter().for_each(|m| self.survey(m, start, at, found))
            }
            Form::Sequence(steps) => drop(steps.iter().fold(start, |start, step| {
                let end = start.and_then(|start| self.first(step, start, at)).map(|(end, _)| end);
                self.survey(step, start, end.unwrap_or(at), found);
                end
            })),
            Form::Record { .. } | Form::Quiet(..) => {}
        }
    }
}

impl Rule {
    fn met_by(self, mut events: Vec<&Event>, least: u8) -> Option<Vec<&Event>> {
        let passes = |event: &&Event| event.amount >= least;
        match self {
            Self::Count { count, distinct } => {
                let mut values = BTreeSet::new();
                events.retain(|e| passes(e) && (!distinct || values.insert(e.amount % 3)));
                events.get(..count).map(<[_]>::to_vec)
            }
            Self::Latest { count, distinct } => {
                let newest = BTreeMap::from_iter(
                    events.iter().map(|e| (distinct.then_some(e.amount % 3), &e.id)),
                );
                events.retain(|event| passes(event) && newest.values().any(|id| **id == event.id));
                events.get(..count).map(<[_]>::to_vec)
            }
            Self::Sum(at_least) => {
                events.retain(passes);
                let total =
                    |events: &[&Event]| events.iter().map(|e| i64::from(e.amount) - 2).sum::<i64>();
                (1..=events.len())
                    .map(|n| events[..n].to_vec())
                    .find(|first| total(first) >= at_least)
            }
        }
    }
}

impl Tree {
    pub(super) fn judge(
        &self,
        activity: &Activity,
        events: &[&Event],
        slack: Ms,
        completions: &[&Output],
    ) -> Verdict {
        require!(completions.len() <= 1, "more than one completion");
        let (start, completion) = ((activity.since, FIRST), completions.first());
        if let Some(time) = activity.cancelled.filter(|&time| time <= activity.registered) {
            // Only this race is open: the cancel may be unread when a lookback decides.
            let by_it = completion
                .is_some_and(|c| c.outcome() == "cancelled" && c.json["reason"] == "asked");
            if by_it {
                return Ok(());
            }
            require!(
                time + slack >= activity.registered && completion.is_some(),
                "an early cancel was ignored"
            );
        }
        let mut events = events.to_vec();
        events.sort_by_key(|event| instant_of(event));
        let timers = |time: Ms| (1..=self.quiet.1).map(move |n| (time + n * self.quiet.0, LAST));
        let starts = events.iter().map(|event| instant_of(event)).chain([start]);
        let instants = starts.flat_map(|at| timers(at.0).chain([at])).collect();
        let history = History { events, instants };

        let until = (activity.completing_deadline().unwrap_or(Ms::MAX), LAST);
        let [satisfied, cancelled] =
            [&self.top, &self.cancel_on].map(|m| history.first(m, start, until));
        let commanded =
            activity.cancelled.filter(|&time| time > activity.registered && time <= until.0);
        // Of equal times, the first listed wins.
        let endings = [
            commanded.map(|time| ("cancelled", (time, FIRST))),
            cancelled.as_ref().map(|(at, _)| ("cancelled", (at.0, FIRST))),
            satisfied.as_ref().map(|(at, _)| ("satisfied", *at)),
            activity.completing_deadline().map(|_| ("deadline", until)),
        ];
        let ending = endings.into_iter().flatten().min_by_key(|(_, at)| at.0);
        let expected = ending.map(|(outcome, at)| (outcome, at.0.max(activity.registered)));
        let ended = completion.map(|c| (c.outcome(), instant(&c.json["completed_at"])));
        require!(ended == expected, "it ended as {ended:?}, not as {expected:?}");
        let Some(((outcome, at), completion)) = ending.zip(completion) else { return Ok(()) };

        let mut found = [Vec::new(), Vec::new()];
        history.survey(&self.top, Some(start), at, &mut found);
        let cancel_at = cancelled.map_or((at.0, LAST), |(met, _)| met.min((at.0, LAST)));
        let mut in_cancel_on = [Vec::new(), Vec::new()];
        history.survey(&self.cancel_on, Some(start), cancel_at, &mut in_cancel_on);
        found[0].append(&mut in_cancel_on[0]);
        let texts =
            |field| completion.list(field).iter().map(|name| name.as_str().unwrap().to_owned());
        let mut given = [texts("met").collect(), completion.missing()];
        found.iter_mut().chain(&mut given).for_each(|list| list.sort());
        require!(given == found, "`met` and `missing` are not {found:?}");
        if let Some((_, mut events)) = satisfied.filter(|_| outcome == "satisfied") {
            events.sort_by_key(|event| instant_of(event));
            let given = completion.list("events").iter().map(|event| event["id"].as_str().unwrap());
            require!(given.eq(events.iter().map(|event| &event.id)), "`events` are not {events:?}");
        }
        Ok(())
    }
}
