//! An old entry as a timeline.
//!
//! The earlier releases marked events as they read them, so an activity may have marks from after its
//! pending commands. Those stay, since a condition is evaluated by the times of its marks.

use std::ops::Range;

use super::commands::QueuedCommand;
use super::entry::{OldActivity, OldCancel, OldEntry, ReadAmendment, StagedAmendment};
use crate::base::Data;
use crate::rules::{
    Action, Activity, CommandPlace, Entry, KeyedEvent, Labels, Member, MemberForm, MemberKind,
    MemberSpec, Rank, Reading, Rules, Slot, State, Tally, TimedCommand, Timeline, Timer,
    WaitRecord, event_hash,
};

/// The timeline of one id, and its timer. An activity must have its parts, and cannot still be `Restored`.
pub fn timeline(
    entry: Option<OldEntry>,
    queued: Vec<QueuedCommand>,
    commands_topic: &str,
    rules: &Rules,
) -> (Timeline, Option<Timer>) {
    let mut timeline = Timeline::default();
    let amendments = match entry {
        None => Vec::new(),
        Some(OldEntry::Early { cancels, amendments }) => {
            let cancels = cancels.map(|both| early_cancels(both, commands_topic));
            timeline.entry = cancels.map_or(Entry::Free, Entry::Early);
            amendments
        }
        Some(OldEntry::Activity(old)) => settle(*old, &mut timeline, rules),
        Some(OldEntry::Restored(_)) => unreachable!("its completion is read first"),
    };
    for ReadAmendment { amend, time, place } in amendments {
        let source = place.source(amend.firing.as_ref(), commands_topic);
        let (firing, action) = (amend.firing.clone().map(Box::new), Action::Amend(Box::new(amend)));
        timeline.receive_command(TimedCommand { time, source, firing, action });
    }
    for queued in queued {
        if !is_for_earlier_activity(&queued, &timeline.entry) {
            timeline.receive_command(queued.command);
        }
    }

    // A command is given the held events of its keys as it arrives, which these never do.
    let mut lookups = Vec::new();
    for command in &timeline.commands {
        let reach = command.reach(rules);
        lookups.extend(command.keys().into_iter().filter_map(|key| Some((key.clone(), reach?))));
    }
    lookups.into_iter().for_each(|(key, from)| timeline.look_up(&key, from));
    timeline.tidy(rules);

    // One that is too early does no harm, since the owner then works out the right one.
    let first_command = timeline.commands.first().map(|command| command.time);
    let time = timeline.entry.due(rules).into_iter().chain(first_command).min();
    (timeline, time.map(|time| Timer { time, is_prompt: false }))
}

fn early_cancels(both: [OldCancel; 2], commands_topic: &str) -> Vec<TimedCommand> {
    // Their records were not kept, so each gets a place that no record has.
    let command = |((time, reason), offset)| TimedCommand {
        time,
        source: CommandPlace { partition: 0, offset }.source(None, commands_topic),
        firing: None,
        action: Action::Cancel { reason, labels: Labels::default() },
    };
    let mut cancels = Vec::from_iter(both.into_iter().zip([-2, -1]).map(command));
    cancels.dedup_by_key(|cancel| cancel.time);
    cancels
}

/// Commands left their queue only after they were applied, so some may be from before the last start.
fn is_for_earlier_activity(queued: &QueuedCommand, entry: &Entry) -> bool {
    let QueuedCommand { command, is_late } = queued;
    entry.activity().is_some_and(|Activity { head, .. }| {
        let is_before = (command.time, command.rank()) < (head.registered_at, Rank::Registration);
        head.triggered.is_some() && is_before && !is_late
    })
}

/// Makes `old` the timeline's entry, and returns the amendments that it has yet to apply.
fn settle(mut old: OldActivity, timeline: &mut Timeline, rules: &Rules) -> Vec<ReadAmendment> {
    let amendments = unstage(&mut old, timeline);
    let (is_opening, settled) = (old.is_opening, old.settled);
    let mut activity = old.into_activity();

    if let State::Closed { forget_at, .. } = &mut activity.head.state {
        *forget_at = forget_at.map(|closed_at| closed_at + rules.history);
    } else {
        // Any later event may be given to it again, since it knows those by their marks.
        activity.head.applied_through = settled;
        remember_ids(&mut activity);
        let registered_at = activity.head.registered_at;
        activity.review(registered_at);
        activity.head.ends_at = activity.head.ends_at.map(|time| time.max(registered_at));
        for slot in activity.slots.iter().filter(|_| is_opening) {
            timeline.look_up(&slot.key, activity.head.since() - rules.tolerance);
        }
    }
    activity.head.remembered = (activity.log.len() + activity.ids.len()) as u32;
    timeline.entry = Entry::Activity(Box::new(activity));
    amendments
}

/// A tree may drop any of its marks later.
fn remember_ids(activity: &mut Activity) {
    for Slot { key, marks, .. } in activity.slots.iter().filter(|_| activity.head.is_tree) {
        let known = marks.iter().filter_map(|m| Some((event_hash(key, &m.event)?, m.event.time)));
        activity.ids.extend(known);
    }
}

impl OldActivity {
    /// All that a message about it needs. It must have its parts.
    pub fn into_activity(self) -> Activity {
        let Self { mut activity, mut log, .. } = self;
        log.sort_by_key(|record| (record.time, record.place));
        let refused = log.iter().filter(|record| record.result.is_err()).count() as u32;
        let mut applied = 0;
        for mut record in log {
            record.number = applied;
            applied += u32::from(record.result.is_ok());
            activity.log.insert(record.key(), record);
        }
        if let Some(progress) = &mut activity.head.amendments {
            (progress.count, progress.refused) = (applied, refused);
        }
        activity
    }
}

/// Makes the staged amendments whole commands again, and the marks of their slots pending events.
fn unstage(old: &mut OldActivity, timeline: &mut Timeline) -> Vec<ReadAmendment> {
    let mut staged = std::mem::take(&mut old.staged);
    staged.sort_by_key(|one| std::cmp::Reverse(one.slots.start));
    let (activity, mut amendments) = (&mut old.activity, Vec::new());
    for StagedAmendment { mut read, number, slots, .. } in staged {
        let members = old.staged_members.iter().filter(|(own, _)| *own == number);
        let members = Vec::from_iter(members.map(|(_, member)| member.clone()));
        // An activity that was flat when it read the amendment has no members for it.
        (read.amend.add, read.amend.add_nested) = match members.is_empty() {
            true => (records(activity, slots.clone()), Vec::new()),
            false => group(activity, &members),
        };
        amendments.push(read);

        for number in slots.clone() {
            let Some(slot) = activity.slots.get_mut(number) else { continue };
            activity.head.data_size -= slot.data_size();
            slot.error = None;
            for mark in std::mem::take(&mut slot.marks) {
                // An expression cannot judge an event without its data. A lookup finds that one.
                let is_judged = slot.filter.is_some() || mark.reading != Reading::Counts;
                if !(is_judged && mark.event.data == Data::Omitted) {
                    let (key, is_applied) = (slot.key.clone(), mark.event.time <= old.settled);
                    timeline.events.push(KeyedEvent { key, event: mark.event, is_applied });
                }
            }
        }
        // The amendment gets new slots as it is applied. Old ones that cannot go stay, as no member's.
        if slots.end == activity.head.slots && slots.start >= slots_in_tree(activity) {
            activity.slots.truncate(slots.start);
            activity.head.slots = slots.start;
        }
    }
    amendments
}

/// The number after that of the last slot which a tree names.
fn slots_in_tree(activity: &Activity) -> u32 {
    let mut end = 0;
    for member in activity.condition.iter().flat_map(|condition| condition.members()) {
        member.visit(&mut |member| {
            if let MemberKind::Records { slots, .. } | MemberKind::Quiet { slots, .. } =
                &member.kind
            {
                end = slots.end.max(end);
            }
        });
    }
    end
}

fn records(activity: &Activity, slots: Range<u32>) -> Vec<WaitRecord> {
    let record = |slot: &Slot| WaitRecord {
        key: slot.key.clone(),
        filter: activity.filter(slot).map(Into::into),
    };
    slots.filter_map(|number| activity.slot(number)).map(record).collect()
}

/// The plain wait records among `members`, and the others, as a command gives them.
fn group(activity: &Activity, members: &[Member]) -> (Vec<WaitRecord>, Vec<MemberSpec>) {
    let (mut plain, mut nested) = (Vec::new(), Vec::new());
    for member in members {
        match &member.kind {
            MemberKind::Records { slots, tally: Tally::FIRST } if member.name.is_none() => {
                plain.extend(records(activity, slots.clone()));
            }
            _ => nested.extend(spec(activity, member)),
        }
    }
    (plain, nested)
}

fn spec(activity: &Activity, member: &Member) -> Option<MemberSpec> {
    let form = match &member.kind {
        MemberKind::Records { slots, tally } => {
            MemberForm::Record(records(activity, slots.clone()).pop()?, tally.clone())
        }
        MemberKind::Group { need, members } => {
            let (records, nested) = group(activity, members);
            MemberForm::Group { need: *need, records, nested }
        }
        MemberKind::Sequence(steps) => {
            MemberForm::Sequence(steps.iter().filter_map(|step| spec(activity, step)).collect())
        }
        MemberKind::Quiet { length, slots } => {
            MemberForm::Quiet(*length, records(activity, slots.clone()))
        }
    };
    Some(MemberSpec { name: member.name.clone(), form, place: None })
}
