//! Settling pending input, ending an activity promptly, and finding when to look at it again.

use serde::{Deserialize, Serialize};

use super::Timeline;
use crate::base::{Millis, Offsets, Source, Timestamp};
use crate::rules::Head;
use crate::rules::{
    Activity, Certainty, Effect, Entry, Lacking, MessageKind, Outcome, PAGE, Patience, Rules,
    State, Tick, is_before,
};

/// More pending input than this is settled by a timer, and not only when more comes.
const LONG: usize = 16;

/// When a timeline needs another look, even if no input concerns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub time: Timestamp,
    /// It is for an end with [`Patience::Commands`], which a stalled event topic must not hold up.
    pub is_prompt: bool,
}

/// An end that may be published as soon as [`Certainty::allows`] this input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    pub patience: Patience,
    pub time: Timestamp,
    pub source: Source,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advanced {
    pub timer: Option<Timer>,
    pub awaited: Option<Awaited>,
}

/// An id as all that is read so far would leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EntryView {
    /// An end is shown only once it is settled.
    pub entry: Entry,
    /// The activity ends with the pending input, unless an unread record changes that.
    pub is_ending: bool,
    /// Of the pending input.
    pub effects: Vec<Effect>,
}

/// An entry on its way through the pending input.
struct Run<'a> {
    timeline: &'a Timeline,
    rules: &'a Rules,
    entry: Entry,
    /// How many commands and events it has passed.
    commands: usize,
    events: usize,
    /// See [`Tick::last_applied`].
    last_applied: Timestamp,
    /// Some command has waited for a registration.
    has_kept_early: bool,
    effects: Vec<Effect>,
}

impl<'a> Run<'a> {
    fn new(timeline: &'a Timeline, entry: Entry, rules: &'a Rules) -> Self {
        let last_applied = timeline.events.iter().rfind(|one| one.is_applied);
        let last_applied = last_applied.map_or(Timestamp::MIN, |last| last.event.time);
        Self {
            timeline,
            rules,
            entry,
            commands: 0,
            events: 0,
            last_applied,
            has_kept_early: false,
            effects: Vec::new(),
        }
    }

    /// The time of the next input.
    fn next_input(&mut self) -> Option<Timestamp> {
        let Timeline { commands, events, .. } = self.timeline;
        self.events += events[self.events..].iter().take_while(|one| one.is_applied).count();
        let event = events.get(self.events).map(|next| next.event.time);
        commands.get(self.commands).map(|next| next.time).into_iter().chain(event).min()
    }

    /// Applies the next millisecond that has input or a timer, if that is not after `through`.
    fn step(&mut self, through: Timestamp) -> Result<Option<Timestamp>, Lacking> {
        let next = self.next_input().into_iter().chain(self.entry.due(self.rules)).min();
        let Some(time) = next.filter(|&time| time <= through) else { return Ok(None) };
        let Timeline { commands, events, .. } = self.timeline;
        let own = &commands[self.commands..];
        let own = &own[..own.partition_point(|one| one.time <= time)];
        let tick = Tick { time, commands: own, events, last_applied: self.last_applied };
        self.entry.apply(tick, self.rules, &mut self.effects)?;
        self.has_kept_early |= !self.entry.early_commands().is_empty();
        self.commands += own.len();
        self.events +=
            events[self.events..].iter().take_while(|one| one.event.time <= time).count();
        Ok(Some(time))
    }

    /// The activity that has ended on the way, if one has.
    fn ended(&self) -> Option<&Activity> {
        self.effects.iter().rev().find_map(|effect| match effect {
            Effect::Message(MessageKind::Completion, activity) => Some(&**activity),
            _ => None,
        })
    }

    /// How long what it has done so far must wait. Absent if it has finished nothing.
    fn patience(&self) -> Option<Patience> {
        let Some(activity) = self.ended() else {
            // A refusal that leaves nothing behind can make no unread record late. But a cancel or an
            // amendment lapses for want of a registration, which may still be unread.
            let leaves_nothing = self.entry == Entry::Free && self.timeline.entry == Entry::Free;
            let is_final = leaves_nothing && !self.effects.is_empty() && !self.has_kept_early;
            return is_final.then_some(Patience::Records);
        };
        let has_notice = |effect: &Effect| match effect {
            Effect::Message(kind, _) => *kind != MessageKind::Completion,
            other => matches!(other, Effect::Refused(_)),
        };
        let least = match activity.head.state {
            State::Closed { outcome: Outcome::Deadline, .. } => Patience::Tolerance,
            State::Closed { outcome: Outcome::Cancelled, .. } => Patience::Records,
            _ if self.effects.iter().any(has_notice) => Patience::Records,
            _ => Patience::Commands,
        };
        Some(least.max(self.subject_patience(activity)))
    }

    /// Which event starts a triggered activity is known only after the tolerance.
    fn subject_patience(&self, activity: &Activity) -> Patience {
        let settled = self.timeline.entry.activity().map(|settled| settled.head.registration);
        let is_unsettled = settled != Some(activity.head.registration);
        match activity.head.triggered {
            Some(_) if is_unsettled => Patience::Tolerance,
            _ => activity.patience(),
        }
    }
}

impl Timeline {
    /// The time and source of each input that has not had its turn. Commands come first.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (Timestamp, &Source)> {
        let events = self.events.iter().filter(|one| !one.is_applied).map(|one| &one.event);
        let commands = self.commands.iter().map(|one| (one.time, &one.source));
        commands.chain(events.map(|event| (event.time, &event.source)))
    }

    /// The time of its earliest input that is not before those offsets.
    pub fn first_unreceived(&self, received: &Offsets) -> Option<Timestamp> {
        let repeats = self.repeats.iter().map(|repeat| (repeat.time, &repeat.source));
        let unreceived = self.inputs().chain(repeats).filter(|(_, at)| !is_before(at, received));
        unreceived.map(|(time, _)| time).min()
    }

    /// Takes it as far as `certainty` allows. The shard has `received` all input before those offsets.
    ///
    /// After an error, load the parts and call it again. What it added to `effects` stands.
    pub fn advance(
        &mut self,
        (certainty, received): (&Certainty, &Offsets),
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> Result<Advanced, Lacking> {
        if !self.lookups.is_empty() {
            return Ok(Advanced::default());
        }
        // An input that the shard may be given again must stay, to be recognised.
        let limit = self.first_unreceived(received).map_or(Timestamp::MAX, |time| time - Millis(1));
        let read = certainty.all.through;
        self.settle(read.min(limit), rules, effects)?;
        let advanced = loop {
            if let Some(advanced) = self.look_ahead(certainty, limit, rules, effects)? {
                break advanced;
            }
        };
        self.forget_if_due(read, read.min(limit), rules)?;
        Ok(advanced)
    }

    fn settle(
        &mut self,
        through: Timestamp,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Lacking> {
        let first = self.inputs().map(|(time, _)| time).chain(self.entry.due(rules)).min();
        if first.is_none_or(|first| first > through) {
            self.drop_through(through, rules);
            return Ok(());
        }
        let entry = match self.entry.activity().filter(|activity| !activity.is_whole()) {
            Some(activity) => {
                let commands = self.commands.partition_point(|one| one.time <= through);
                let events = self.events.partition_point(|one| one.event.time <= through);
                activity.require_for(&self.commands[..commands], &self.events[..events])?;
                self.entry.clone()
            }
            None => std::mem::take(&mut self.entry),
        };
        let mut run = Run::new(self, entry, rules);
        while run.step(through)?.is_some() {}
        effects.append(&mut run.effects);
        self.entry = run.entry;
        self.drop_through(through, rules);
        Ok(())
    }

    /// Drops the input up to `time`, which has been applied, and the events that nothing can use.
    fn drop_through(&mut self, time: Timestamp, rules: &Rules) {
        self.commands.drain(..self.commands.partition_point(|one| one.time <= time));
        self.repeats.retain(|repeat| repeat.time > time);
        let reach = self.open_commands().filter_map(|command| command.reach(rules)).min();
        let is_waiting = self.entry.is_waiting();
        self.events.retain_mut(|one| {
            one.is_applied |= one.event.time <= time;
            (is_waiting && !one.is_applied) || reach.is_some_and(|reach| one.event.time >= reach)
        });
    }

    /// Finds when the pending input next has an effect. It gives nothing if it has settled a prompt end.
    fn look_ahead(
        &mut self,
        certainty: &Certainty,
        limit: Timestamp,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> Result<Option<Advanced>, Lacking> {
        let at = |times: &[Option<Timestamp>]| {
            let repeat = self.repeats.iter().map(|repeat| repeat.time).max();
            let time = times.iter().copied().chain([repeat]).flatten().min();
            time.map(|time| Timer { time, is_prompt: false })
        };
        let times = || self.inputs().map(|(time, _)| time);
        let (Some(first), Some(last)) = (times().min(), times().max()) else {
            return Ok(Some(Advanced { timer: at(&[self.entry.due(rules)]), awaited: None }));
        };
        let is_large = |activity: &Activity| activity.head.slots > PAGE;
        let is_long = self.commands.len() + self.events.len() > LONG
            || self.commands.iter().filter_map(|one| one.activity()).any(is_large)
            || self.events.iter().any(|one| one.event.data.size() > rules.limits.event_data_size);
        let is_patient = |activity: &Activity| activity.patience() == Patience::Tolerance;
        if is_long && self.candidates().next().is_some_and(is_patient) {
            let timer = at(&[Some(first), self.entry.due(rules)]);
            return Ok(Some(Advanced { timer, awaited: None }));
        } else if let Some(due) = self.due_if_uneventful() {
            let timer = at(&[due, is_long.then_some(last)]);
            return Ok(Some(Advanced { timer, awaited: None }));
        }
        if let Some(activity) = self.entry.activity() {
            activity.require_for(&self.commands, &self.events)?;
        }
        let (mut run, mut first_effect) = (Run::new(self, self.entry.clone(), rules), None);
        while let Some(time) = run.step(last)? {
            first_effect = first_effect.or((!run.effects.is_empty()).then_some(time));
            let subject = run.entry.activity().map(|one| run.subject_patience(one));
            match run.patience() {
                None if first_effect.is_none() || subject != Some(Patience::Tolerance) => continue,
                None | Some(Patience::Tolerance) => break,
                Some(patience) => {
                    let mut deciding = self.inputs().filter(|&(own, _)| own <= time);
                    let doubt = deciding.find(|&(own, at)| !certainty.allows(patience, own, at));
                    let awaited =
                        doubt.map(|(time, at)| Awaited { patience, time, source: at.clone() });
                    if awaited.is_some() || time > limit {
                        let is_prompt = patience == Patience::Commands;
                        let timer = match is_prompt {
                            true => Some(Timer { time, is_prompt }),
                            false => at(&[first_effect]),
                        };
                        return Ok(Some(Advanced { timer, awaited }));
                    }
                    drop(deciding);
                    effects.append(&mut run.effects);
                    self.entry = run.entry;
                    self.drop_through(time, rules);
                    return Ok(None);
                }
            }
        }
        // Only a waiting activity is sure to be looked at again.
        let tidy_at = (is_long || !run.entry.is_waiting()).then_some(last);
        let timer = at(&[first_effect.or(run.entry.due(rules)), tidy_at]);
        Ok(Some(Advanced { timer, awaited: None }))
    }

    /// The head of its one activity, if only that one's own events are pending, and each can meet one member at most.
    fn plain_head(&self) -> Option<&Head> {
        let head = match (&self.entry, &self.commands[..]) {
            (Entry::Activity(activity), []) => &activity.head,
            (Entry::Free, [only]) if only.firing.is_none() => &only.activity()?.head,
            _ => return None,
        };
        (!head.is_closed() && !head.filtered && !head.has_cancel_on()).then_some(head)
    }

    /// How many more events cannot end such an activity. Absent if those that are pending may.
    fn spare_events(&self, head: &Head) -> Option<usize> {
        let need = if head.is_open() { usize::MAX } else { head.need as usize };
        need.checked_sub(head.marked as usize + self.events.len() + 1)
    }

    /// The next timer of a plain activity that the pending input cannot end, without applying that.
    fn due_if_uneventful(&self) -> Option<Option<Timestamp>> {
        let head = self.plain_head().filter(|head| self.spare_events(head).is_some())?;
        let may_miss = self.events.first().is_some_and(|first| first.event.time < head.since());
        (!may_miss).then(|| head.due().map(|due| due.max(head.registered_at)))
    }

    /// How many more events it can be given without being advanced. Each must have no large data, and
    /// a time from that of its activity's registration on.
    pub fn room(&self) -> u8 {
        let is_simple = self.repeats.is_empty() && self.lookups.is_empty();
        let head = self.plain_head().filter(|head| is_simple && head.lookback >= Millis(0));
        let spare = head.and_then(|head| self.spare_events(head)).unwrap_or(0);
        spare.min(LONG.saturating_sub(self.commands.len() + self.events.len())) as u8
    }

    /// The history period of a record that was read late counts from when it was `read`, so that a
    /// resent copy of it is still recognised.
    fn forget_if_due(
        &mut self,
        read: Timestamp,
        settled: Timestamp,
        rules: &Rules,
    ) -> Result<(), Lacking> {
        let Entry::Activity(activity) = &mut self.entry else { return Ok(()) };
        let Some(end) = activity.head.end().map(|end| end.time) else { return Ok(()) };
        if let State::Closed { forget_at, .. } = &mut activity.head.state
            && *forget_at.get_or_insert(end.max(read) + rules.history) <= settled
        {
            self.entry.vacate()?;
        }
        Ok(())
    }

    /// Gives a new time to an activity that was due to be forgotten by the time `read`, and is still here. It
    /// is then queued again, and so does not depend on its next owner having read as far.
    pub fn put_off_forgetting(&mut self, read: Timestamp, rules: &Rules) {
        if let Entry::Activity(activity) = &mut self.entry
            && let State::Closed { forget_at: Some(time), .. } = &mut activity.head.state
            && *time <= read
        {
            *time = read + rules.tolerance + Millis(1);
        }
    }

    pub fn view(&self, rules: &Rules) -> Result<EntryView, Lacking> {
        if let Some(activity) = self.entry.activity() {
            activity.require_for(&self.commands, &self.events)?;
        }
        let last = self.inputs().map(|(time, _)| time).max().unwrap_or(Timestamp::MIN);
        let mut run = Run::new(self, self.entry.clone(), rules);
        while run.ended().is_none() && run.step(last)?.is_some() {}
        let ended = run.ended().cloned();
        let Run { mut entry, effects, .. } = run;
        let is_ending = ended.is_some();
        if let Some(mut activity) = ended {
            activity.head.state = State::Waiting;
            entry = Entry::Activity(Box::new(activity));
        } else if let Some(tree) = entry.waiting().filter(|activity| activity.head.is_tree) {
            tree.head.marked = tree.members_met_by_events();
        }
        Ok(EntryView { entry, is_ending, effects })
    }
}
