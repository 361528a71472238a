//! Activities that are amended, or cancelled by label. Their input is sorted, and carried out a step
//! at a time on a condition that really changes.

use std::collections::BTreeSet;

use super::{Deadline, Event, Verdict};
use crate::support::output::{self, Output};
use crate::support::time::{Ms, instant};

/// Ends the id of an activity that [`Amended::is_crowded`].
pub const CROWDED: &str = "-crowded";

#[derive(Clone, Debug)]
pub struct Amended {
    pub id: String,
    pub registered: Ms,
    pub top: Node,
    pub open: bool,
    pub cancel_on: Option<String>,
    pub deadline: Option<Deadline>,
    /// In order of time.
    pub steps: Vec<(Ms, Step)>,
    /// Its records are so close in time that any of them may come first.
    pub is_crowded: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Amend(Change),
    Cancel,
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub id: String,
    pub add: Vec<Node>,
    pub into: Option<String>,
    pub lookback: Ms,
    /// Keys, or the names of groups.
    pub remove: Vec<String>,
    pub waive: Vec<String>,
    pub deadline: Option<Option<Deadline>>,
    pub seal: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// A wait record's key, or the name of anything else.
    pub name: String,
    pub kind: Kind,
    pub members: Vec<Node>,
    /// An event has met this wait record.
    seen: bool,
    waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Record,
    All,
    AtLeast(usize),
    Sequence,
}

impl Node {
    pub fn new(name: String, kind: Kind, members: Vec<Self>) -> Self {
        Self { name, kind, members, seen: false, waived: false }
    }

    fn is_met(&self) -> bool {
        let met = self.members.iter().filter(|member| member.is_met()).count();
        self.waived
            || match self.kind {
                Kind::Record => self.seen,
                Kind::All | Kind::Sequence => met == self.members.len(),
                Kind::AtLeast(count) => met >= count,
            }
    }

    fn raise(&mut self, key: &str) {
        self.seen |= self.name == key;
        let is_sequence = self.kind == Kind::Sequence;
        let turn = self.members.iter_mut().filter(|member| !is_sequence || !member.is_met());
        turn.take(if is_sequence { 1 } else { usize::MAX }).for_each(|member| member.raise(key));
    }

    /// Calls `visit` on it and on all under it.
    fn each(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.members.iter_mut().for_each(|member| member.each(visit));
    }

    fn has(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.name == name || member.has(name))
    }

    fn can_be_met(&self) -> bool {
        let is_short = matches!(self.kind, Kind::AtLeast(count) if count > self.members.len());
        self.waived || (!is_short && self.members.iter().all(Self::can_be_met))
    }

    fn missing(&self) -> Vec<String> {
        match self.kind {
            _ if self.waived || self.seen => Vec::new(),
            Kind::Record => vec![self.name.clone()],
            _ => self.members.iter().flat_map(Self::missing).collect(),
        }
    }
}

/// An activity as it stands after some of its input.
#[derive(Clone, Debug)]
struct Standing {
    top: Node,
    open: bool,
    deadline: Option<Deadline>,
    applied: Vec<String>,
    waived: BTreeSet<String>,
    /// Ids with their codes.
    refused: BTreeSet<(String, String)>,
    /// The deadlines that only gave a notice.
    passed: Vec<Ms>,
    ended: Option<(&'static str, Ms)>,
}

impl Standing {
    /// Nothing, if the change is invalid.
    fn amended(&self, change: &Change, time: Ms, events: &[&Event]) -> Option<Self> {
        let mut next = self.clone();
        if !change.remove.iter().chain(&change.waive).all(|name| self.top.has(name)) {
            return None;
        }
        next.top.each(&mut |node| {
            node.waived |= change.waive.contains(&node.name);
            node.members.retain(|member| !change.remove.contains(&member.name));
        });
        let (mut added, mut groups) = (change.add.clone(), 0);
        for event in
            events.iter().filter(|event| (time - change.lookback..time).contains(&event.time))
        {
            added.iter_mut().for_each(|member| member.raise(&event.name));
        }
        next.top.each(&mut |node| {
            if node.name == change.into.clone().unwrap_or_default() && node.kind != Kind::Sequence {
                groups += 1;
                added.retain(|new| {
                    new.kind != Kind::Record || node.members.iter().all(|old| old.name != new.name)
                });
                node.members.append(&mut added);
            }
        });
        next.open &= !change.seal;
        next.deadline = change.deadline.unwrap_or(self.deadline);
        next.applied.push(change.id.clone());
        next.waived.extend(change.waive.iter().cloned());
        let is_possible =
            next.top.can_be_met() || (next.open && next.top.members.iter().all(Node::can_be_met));
        (groups == 1 && is_possible).then_some(next)
    }

    fn pass_to(&mut self, time: Ms) {
        match self.deadline.take_if(|deadline| deadline.at < time).filter(|_| self.ended.is_none())
        {
            Some(Deadline { at, completes: true }) => self.ended = Some(("deadline", at)),
            Some(Deadline { at, completes: false }) => self.passed.push(at),
            None => {}
        }
    }

    fn end_if_satisfied(&mut self, time: Ms) {
        self.ended =
            self.ended.or((!self.open && self.top.is_met()).then_some(("satisfied", time)));
    }
}

impl Amended {
    fn expected(&self, events: &[&Event]) -> Standing {
        let (top, open, deadline) = (self.top.clone(), self.open, self.deadline);
        let (applied, waived, refused, passed) = Default::default();
        let mut now =
            Standing { top, open, deadline, applied, waived, refused, passed, ended: None };
        now.end_if_satisfied(self.registered);
        let steps = self.steps.iter().map(|(time, step)| (*time, Ok(step)));
        let mut input =
            Vec::from_iter(steps.chain(events.iter().map(|event| (event.time, Err(event)))));
        input.sort_by_key(|(time, _)| *time);
        for (time, step) in input {
            now.pass_to(time);
            let is_waiting = time > self.registered && now.ended.is_none();
            match step {
                Ok(Step::Amend(change)) if now.applied.contains(&change.id) => {}
                Ok(Step::Amend(change)) => match now
                    .amended(change, time, events)
                    .filter(|_| is_waiting)
                {
                    Some(next) => now = next,
                    None => {
                        let late =
                            if time < self.registered { "not-found" } else { "already-completed" };
                        now.refused.insert((
                            change.id.clone(),
                            if is_waiting { "invalid" } else { late }.into(),
                        ));
                    }
                },
                _ if !is_waiting => {}
                Err(event) if self.cancel_on.as_ref() != Some(&event.name) => {
                    now.top.raise(&event.name)
                }
                Ok(Step::Cancel) | Err(_) => now.ended = Some(("cancelled", time)),
            }
            now.end_if_satisfied(time);
        }
        now.pass_to(Ms::MAX);
        now
    }

    /// After a rebuild, a refusal about an activity that is forgotten `may_be_lost`.
    pub fn judge(&self, events: &[Event], outputs: [&[Output]; 2], may_be_lost: bool) -> Verdict {
        let [completions, notices] =
            outputs.map(|all| Vec::from_iter(all.iter().filter(|o| o.activity() == self.id)));
        let mut events = Vec::from_iter(
            events.iter().filter(|event| event.name.ends_with(&format!("@{}", self.id))),
        );
        events.sort_by_key(|event| event.time);
        let expected = self.expected(&events);
        self.compare(&expected, &completions, &notices, may_be_lost).map_err(|broken| {
            format!("{broken}\n  {self:?}\n  {events:?}\n  {completions:?}\n  {notices:?}")
        })
    }

    fn compare(
        &self,
        expected: &Standing,
        completions: &[&Output],
        notices: &[&Output],
        may_be_lost: bool,
    ) -> Verdict {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let of_type =
            |kind: &'static str| notices.iter().filter(move |notice| notice.json["type"] == kind);
        let refusals = of_type("command-refused")
            .map(|n| (text(&n.json["amendment_id"]), text(&n.json["error"])));
        let refused = BTreeSet::from_iter(refusals);
        let timed = Vec::from_iter(of_type("reminder").chain(of_type("deadline-passed")));
        let ids = BTreeSet::from_iter(timed.iter().map(|notice| text(&notice.json["id"])));
        require!(ids.len() == timed.len(), "two notices have one id");
        require!(completions.len() <= 1, "more than one completion");
        let list =
            |field: &str| completions.first().and_then(|one| one.json[field].as_array().cloned());
        let applied = list("amendments").unwrap_or_default();
        let applied = Vec::from_iter(applied.iter().map(|amendment| text(&amendment["id"])));
        if self.is_crowded {
            require!(
                BTreeSet::from_iter(&applied).len() == applied.len(),
                "an amendment was applied twice"
            );
            for (_, step) in self.steps.iter().filter(|_| !completions.is_empty() && !may_be_lost) {
                let Step::Amend(Change { id, .. }) = step else { continue };
                require!(
                    applied.contains(id) || refused.iter().any(|(own, _)| own == id),
                    "{id} is lost"
                );
            }
            return Ok(());
        }

        let ids = |all: &BTreeSet<(String, String)>| {
            BTreeSet::from_iter(all.iter().map(|(id, _)| id.clone()))
        };
        let agrees = if may_be_lost {
            ids(&refused).is_subset(&ids(&expected.refused))
        } else {
            refused == expected.refused
        };
        require!(agrees, "the refusals are not {:?}", expected.refused);
        let passed = Vec::from_iter(
            of_type("deadline-passed").map(|notice| instant(&notice.json["due_at"])),
        );
        require!(
            passed == expected.passed,
            "the deadlines that passed are not {:?}",
            expected.passed
        );
        let ended =
            completions.first().map(|one| (one.outcome(), instant(&one.json["completed_at"])));
        // A plain `all` may report any event that counts, and so a later time.
        let needs_all = [Kind::All, Kind::AtLeast(self.top.members.len())].contains(&self.top.kind);
        let is_plain = needs_all && expected.applied.is_empty() && !self.open;
        let is_later =
            |((outcome, time), (due, first))| [outcome, due] == ["satisfied"; 2] && time > first;
        let agrees = ended == expected.ended
            || (is_plain && ended.zip(expected.ended).is_some_and(is_later));
        require!(agrees, "it ended as {ended:?}, not as {:?}", expected.ended);
        let Some(completion) = completions.first() else { return Ok(()) };

        require!(applied == expected.applied, "`amendments` are not {:?}", expected.applied);
        let name =
            |entry: &serde_json::Value| entry.get("name").map_or_else(|| output::name(entry), text);
        let waived = BTreeSet::from_iter(list("waived").unwrap_or_default().iter().map(name));
        require!(waived == expected.waived, "`waived` is not {:?}", expected.waived);
        // Where the top has more met members than it needs, the rest are shown as missing.
        if completion.outcome() != "satisfied" || self.top.kind == Kind::All {
            let mut missing = expected.top.missing();
            missing.sort();
            require!(completion.missing() == missing, "`missing` is not {missing:?}");
        }
        Ok(())
    }
}
