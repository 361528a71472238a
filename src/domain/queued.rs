//! Commands that are applied in order of time, once every earlier record has been read.
//!
//! Which event starts an activity depends on events of other partitions, and on when the round before
//! it ended. So a trigger's command waits in a queue until the frontier has passed it. Applying some
//! commands again, in their order, changes nothing.

#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::slot::{Moment, OwnedMoment};
use super::{
    Activity, Amend, CommandPlace, EarlyCommands, Entry, Firing, Frontier, Head, Millis, Progress,
    ReadAmendment, Refusal, RefusedCommand, Rules, Source, Staging, Text, Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedCommand {
    pub activity_id: Text,
    pub time: Timestamp,
    pub origin: CommandOrigin,
    /// Those under which its record was read.
    pub rules: Rules,
    /// The frontier had passed its time when it was queued, so later commands may have gone before it.
    pub is_late: bool,
    pub action: QueuedAction,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommandOrigin {
    Trigger(Firing),
    /// A record of the commands topic.
    Record(Source),
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueuedAction {
    Cancel(Option<Text>),
    Start(Box<Activity>),
    Amend(Box<Amend>),
    /// It has had its effect, and is only to be counted.
    Count(TriggerResult),
}

/// What became of a trigger's command. The order is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TriggerResult {
    Started,
    /// It is an amendment or a cancel.
    Applied,
    /// Its id was taken.
    Ignored,
    Refused,
}

impl TriggerResult {
    pub const ALL: [Self; 4] = [Self::Started, Self::Applied, Self::Ignored, Self::Refused];

    pub fn as_str(self) -> &'static str {
        ["started", "applied", "ignored", "refused"][self as usize]
    }
}

/// What a queued command goes by, besides its entry.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    /// The entry has been advanced with everything read up to this time, and not changed since.
    pub decided_through: Timestamp,
    /// In a rebuild, that of the id's last published completion.
    pub published_end: Option<Moment<'a>>,
    /// In a rebuild, the command's refusal is published.
    pub withdrawn: bool,
    pub store_full: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueuedEffect {
    Finished(TriggerResult),
    /// The activity is this command's. It must subscribe, and open.
    Started,
    /// As [`Staging::Subscribe`].
    Staged(Range<u32>),
    /// The activity would not fit in the store.
    StoreFull,
    /// Nothing has changed. Advance the entry through [`QueuedCommand::follows`], and apply it again.
    Undecided,
}

impl QueuedCommand {
    pub fn source(&self) -> &Source {
        match &self.origin {
            CommandOrigin::Trigger(firing) => &firing.source,
            CommandOrigin::Record(source) => source,
        }
    }

    pub fn firing(&self) -> Option<&Firing> {
        if let CommandOrigin::Trigger(firing) = &self.origin { Some(firing) } else { None }
    }

    pub fn place(&self) -> CommandPlace {
        self.firing().map_or_else(|| CommandPlace::of(self.source()), CommandPlace::of_firing)
    }

    /// Within a millisecond, a cancel ends the old round, and an amendment is for the new one.
    pub fn order(&self) -> (Timestamp, u8, &Source, u16, u8) {
        let rank = match self.action {
            QueuedAction::Cancel(_) | QueuedAction::Count(_) => 0,
            QueuedAction::Start(_) => 1,
            QueuedAction::Amend(_) => 2,
        };
        let (event, number) = self.firing().map_or((0, 0), |one| (one.event, one.number));
        (self.time, rank, self.source(), event, number)
    }

    /// The time through which an activity must be decided, to show whether it still waits for this.
    pub fn follows(&self) -> Timestamp {
        if self.is_start() { self.time } else { self.time - Millis(1) }
    }

    pub fn is_start(&self) -> bool {
        matches!(self.action, QueuedAction::Start(_))
    }

    pub fn amendment(&self) -> Option<ReadAmendment> {
        let QueuedAction::Amend(amend) = &self.action else { return None };
        Some(ReadAmendment { amend: Amend::clone(amend), time: self.time, place: self.place() })
    }

    pub fn refused(&self, refusal: Refusal) -> RefusedCommand {
        let (time, place, firing) = (self.time, self.place(), self.firing().cloned());
        RefusedCommand { amendment_id: None, time, place, firing, refusal }
    }
}

impl Entry {
    /// Every record up to the command's time must be applied, and so must the queued commands before it.
    pub fn apply_queued(
        &mut self,
        command: &QueuedCommand,
        circumstances: Circumstances,
        refused: &mut Vec<RefusedCommand>,
    ) -> QueuedEffect {
        let applied = QueuedEffect::Finished(TriggerResult::Applied);
        match &command.action {
            QueuedAction::Count(result) => QueuedEffect::Finished(*result),
            QueuedAction::Start(new) => self.start(new, command, circumstances, refused),
            _ if self.is_past(command) => applied,
            _ if self.may_be_history(command, circumstances) => QueuedEffect::Undecided,
            QueuedAction::Cancel(reason) => {
                self.cancel(command.time, reason.as_ref(), &command.rules);
                applied
            }
            QueuedAction::Amend(amend) => {
                let (time, place) = (command.time, command.place());
                let read = ReadAmendment { amend: Amend::clone(amend), time, place };
                if circumstances.withdrawn {
                    if let Self::Activity(activity) = self {
                        activity.withdraw(&read);
                    }
                    return QueuedEffect::Finished(TriggerResult::Refused);
                }
                // Whoever applied the earlier commands of triggers has also made their subscriptions.
                match self.amend(&read, CommandPlace::is_of_trigger, &command.rules) {
                    Staging::Subscribe(slots) => QueuedEffect::Staged(slots),
                    Staging::Nothing => applied,
                    Staging::Refused(refusal) => {
                        refused.push(refusal);
                        QueuedEffect::Finished(TriggerResult::Refused)
                    }
                }
            }
        }
    }

    /// Whether a cancel or an amendment comes before what the entry shows, and so has been applied.
    fn is_past(&self, command: &QueuedCommand) -> bool {
        let is_cancel = matches!(command.action, QueuedAction::Cancel(_));
        match self {
            Self::Activity(Activity { head, .. })
                if head.triggered.is_some()
                    && (!command.is_late || (is_cancel && head.rearms())) =>
            {
                (command.time, command.order().1) < (head.registered_at, 1)
            }
            Self::Early(EarlyCommands { after: Some(end), .. }) if !command.is_late => {
                command.time <= end.time + command.rules.history
            }
            _ => false,
        }
    }

    /// Whether an activity that seems to wait may have ended a history period before `command`.
    fn may_be_history(&self, command: &QueuedCommand, circumstances: Circumstances) -> bool {
        let Self::Activity(Activity { head, .. }) = self else { return false };
        head.triggered.is_some()
            && !head.is_closed()
            && command.time > head.registered_at + command.rules.history
            && !still_waits(head, command, circumstances.decided_through)
    }

    fn start(
        &mut self,
        new: &Activity,
        command @ QueuedCommand { rules, .. }: &QueuedCommand,
        Circumstances { decided_through, published_end, withdrawn, store_full }: Circumstances,
        refused: &mut Vec<RefusedCommand>,
    ) -> QueuedEffect {
        let (ignored, head) = (QueuedEffect::Finished(TriggerResult::Ignored), &new.head);
        if self.rerun(head.registration) {
            return QueuedEffect::Started;
        }
        let is_taken_after = |end: Moment| {
            head.start() <= end
                || (!head.rearms() && head.registered_at <= end.time + rules.history)
        };
        let end = match &*self {
            Self::Activity(old) if !old.head.is_closed() => {
                let is_taken = is_taken_after(old.head.start())
                    || still_waits(&old.head, command, decided_through);
                return if is_taken { ignored } else { QueuedEffect::Undecided };
            }
            Self::Activity(old) => old.head.end(),
            Self::Restored(old) => Some(old.end()),
            Self::Early(early) => early.after.as_ref().map(OwnedMoment::borrowed),
            Self::Free => None,
        };
        let end = end.max(published_end);
        if withdrawn {
            return QueuedEffect::Finished(TriggerResult::Refused);
        } else if end.is_some_and(is_taken_after) {
            return ignored;
        } else if store_full {
            return QueuedEffect::StoreFull;
        }
        let mut activity = new.clone();
        if let Some(triggered) = activity.head.triggered.as_mut().filter(|own| own.rearms) {
            triggered.after = end.filter(|end| end.time >= head.since()).map(Moment::to_owned);
        }
        if let Self::Early(early) = self {
            // A cancel or an amendment is only for the round that waits at its time.
            match head.rearms() {
                true => refused.extend(early.amendments.iter().map(ReadAmendment::not_found)),
                false => early.apply_to(&mut activity, rules, refused),
            }
        }
        *self = Self::Activity(activity);
        QueuedEffect::Started
    }
}

/// Whether an activity that has not closed is sure to be waiting when `command` comes.
fn still_waits(head: &Head, command: &QueuedCommand, decided_through: Timestamp) -> bool {
    let at = command.rules.passes(command.follows());
    // With an earlier clock, a later amendment would seem to be from the future, and so to be due.
    let progress = Progress { frontier: Frontier { commands: at, all: at }, now: Timestamp::MAX };
    command.follows() <= decided_through && !head.is_decidable(progress, &command.rules)
}
