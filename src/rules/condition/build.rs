//! Laying out a registration's members as slots, and a tree over them.

use std::ops::Range;

use foldhash::{HashSet, HashSetExt};

use super::tree::{Condition, Member, MemberKind, tallies};
use crate::base::{Code, Millis, Refusal, Text};
use crate::expr::MAX_FILTERS;
use crate::rules::activity::slot::Slot;
use crate::rules::{Amend, MemberForm, MemberSpec, Membership, Need, Register, WaitRecord, Waits};

/// Of the members of a condition that is not flat. Each event evaluates all of it.
pub const MAX_TREE_SIZE: usize = 1000;
/// Levels of `events` inside `events`.
pub const MAX_DEPTH: usize = 8;
/// The most that a record may count, and the most values that it keeps for `latest`.
pub const MAX_COUNT: u32 = 1000;
/// Of all the counts of an activity together, since it keeps that many events.
const MAX_COUNTED: u64 = 10_000;

pub struct Layout {
    /// The top's wait records, then those of its quiet periods, and then those of `cancel_on`.
    pub slots: Vec<Slot>,
    pub filters: Vec<Text>,
    /// Of the top.
    pub members: u32,
    /// The top's wait records.
    pub total: u32,
    /// A flat activity needs none.
    pub condition: Option<Box<Condition>>,
    /// Some list has a member twice.
    pub has_repeats: bool,
}

#[derive(Default)]
struct LayoutBuilder {
    slots: Vec<Slot>,
    /// Those of quiet periods, which are numbered apart until the wait records are all known.
    quiet_slots: Vec<Slot>,
    filters: Vec<Text>,
    has_repeats: bool,
}

fn past_limit(message: String) -> Refusal {
    Refusal::new(Code::LimitExceeded, message)
}

impl Layout {
    pub fn new(register: &Register, waits: &Waits) -> Result<Self, Refusal> {
        let mut builder = LayoutBuilder::default();
        let is_flat = waits.nested.is_empty()
            && register.cancel_on_nested.is_empty()
            && register.cursor.is_none();
        let mut top = builder.members(&waits.records, &waits.nested, "events")?;
        let members = top.iter().map(Member::width).sum();
        if !register.open {
            check_need(waits.need, &top, if is_flat { "" } else { "events" })?;
        }
        let total = builder.slots.len() as u32;
        builder.place_quiet_slots(&mut top);
        let cancel_from = builder.slots.len() as u32;
        let has_repeats = builder.has_repeats;
        let mut cancels =
            builder.members(&register.cancel_on, &register.cancel_on_nested, "cancel_on")?;
        builder.place_quiet_slots(&mut cancels);

        let LayoutBuilder { mut slots, filters, .. } = builder;
        slots.iter_mut().zip(0..).for_each(|(slot, number)| slot.number = number);
        let condition = (!is_flat).then(|| {
            let (top, cancel_on) =
                (Member::group(waits.need, top), Member::group(Need::Any, cancels));
            let cursor = register.cursor.clone();
            Box::new(Condition { top, cancel_on, cancel_from, cursor })
        });
        condition.as_deref().map_or(Ok(()), check_size)?;
        Ok(Self { slots, filters, members, total, condition, has_repeats })
    }
}

/// What an amendment adds.
pub struct AddedMembers {
    pub slots: Vec<Slot>,
    /// All of the activity's.
    pub filters: Vec<Text>,
    pub members: Vec<Member>,
}

impl AddedMembers {
    /// Its slots are numbered from `first`.
    pub fn new(
        amend: &Amend,
        first: u32,
        filters: Vec<Text>,
        membership: &Membership,
    ) -> Result<Self, Refusal> {
        let mut builder = LayoutBuilder { filters, ..LayoutBuilder::default() };
        let mut members = builder.members(&amend.add, &amend.add_nested, "add")?;
        builder.place_quiet_slots(&mut members);
        shift(&mut members, [first, first]);
        let LayoutBuilder { mut slots, filters, .. } = builder;
        let groups =
            members.iter_mut().filter(|one| !matches!(one.kind, MemberKind::Records { .. }));
        let all = groups.map(|group| &mut group.membership);
        (all.chain(slots.iter_mut().map(|slot| &mut slot.membership)))
            .for_each(|own| *own = Some(Box::new(*membership)));
        slots.iter_mut().zip(first..).for_each(|(slot, number)| slot.number = number);
        Ok(Self { slots, filters, members })
    }
}

impl LayoutBuilder {
    /// The members of a group, each once. `path` leads to its list.
    fn members(
        &mut self,
        records: &[WaitRecord],
        nested: &[MemberSpec],
        path: &str,
    ) -> Result<Vec<Member>, Refusal> {
        let plain = self.add_slots(records, false)?;
        let mut members = Vec::from_iter((!plain.is_empty()).then(|| Member::plain(plain)));
        let mut seen = HashSet::new();
        for spec in nested {
            if seen.insert((&spec.name, &spec.form)) {
                members.push(self.member(spec, path)?);
            } else {
                self.has_repeats = true;
            }
        }
        Ok(members)
    }

    fn member(&mut self, spec: &MemberSpec, list: &str) -> Result<Member, Refusal> {
        let path = spec.place.map_or(list.to_owned(), |place| format!("{list}[{place}].events"));
        let kind = match &spec.form {
            MemberForm::Record(record, tally) => {
                let slots = self.add_slots(std::slice::from_ref(record), false)?;
                MemberKind::Records { slots, tally: tally.clone() }
            }
            MemberForm::Group { need, records, nested } => {
                let members = self.members(records, nested, &path)?;
                check_need(*need, &members, &path)?;
                MemberKind::Group { need: *need, members }
            }
            MemberForm::Sequence(steps) => {
                let steps = steps.iter().map(|step| self.member(step, &path));
                MemberKind::Sequence(steps.collect::<Result<_, _>>()?)
            }
            MemberForm::Quiet(length, records) => {
                MemberKind::Quiet { length: *length, slots: self.add_slots(records, true)? }
            }
        };
        Ok(Member { name: spec.name.clone(), kind, membership: None })
    }

    /// Adds a slot for each distinct one of `records`.
    fn add_slots(&mut self, records: &[WaitRecord], is_quiet: bool) -> Result<Range<u32>, Refusal> {
        let Self { filters, .. } = self;
        let slots = if is_quiet { &mut self.quiet_slots } else { &mut self.slots };
        let (first, mut seen) = (slots.len(), HashSet::with_capacity(records.len()));
        slots.reserve_exact(if first == 0 { records.len() } else { 0 });
        for entry in records.chunk_by(|a, b| a.filter == b.filter) {
            let filter = entry[0].filter.as_deref().map(|source| {
                filters.iter().position(|known| known == source).unwrap_or_else(|| {
                    filters.push(source.into());
                    filters.len() - 1
                }) as u16
            });
            if filters.len() > MAX_FILTERS {
                return Err(past_limit(format!(
                    "the activity has more than {MAX_FILTERS} different `where` filters; move what \
                     differs between them into the context"
                )));
            }
            let new = entry.iter().filter(|record| seen.insert((&record.key, filter)));
            slots.extend(new.map(|record| Slot::new(record.key.clone(), filter)));
        }
        self.has_repeats |= !is_quiet && seen.len() < records.len();
        Ok(first as u32..slots.len() as u32)
    }

    /// Moves the slots of the quiet periods among `members` after the others.
    fn place_quiet_slots(&mut self, members: &mut [Member]) {
        shift(members, [0, self.slots.len() as u32]);
        self.slots.append(&mut self.quiet_slots);
    }
}

/// Adds to the numbers of the slots of wait records, and of those of quiet periods.
fn shift(members: &mut [Member], by @ [records, quiet]: [u32; 2]) {
    for member in members {
        match &mut member.kind {
            MemberKind::Records { slots, .. } => {
                *slots = slots.start + records..slots.end + records
            }
            MemberKind::Quiet { slots, .. } => *slots = slots.start + quiet..slots.end + quiet,
            MemberKind::Group { members, .. } | MemberKind::Sequence(members) => shift(members, by),
        }
    }
}

/// `path` leads to the group's list, or is empty for a flat activity.
fn check_need(need: Need, members: &[Member], path: &str) -> Result<(), Refusal> {
    let total = members.iter().map(Member::width).sum();
    let count = need.of(total);
    if count > total {
        let needs = match path {
            "" => format!("the activity needs {count} of {total} distinct wait records"),
            _ => format!("{path} has {total} distinct members and needs {count}"),
        };
        let remedy = "add events, or need \"all\" to complete at once on an empty list";
        return Err(Refusal::new(
            Code::Invalid,
            format!("{needs}, which can never be met; {remedy}"),
        ));
    }
    Ok(())
}

pub fn check_size(condition: &Condition) -> Result<(), Refusal> {
    let mut size = 0;
    for member in condition.members() {
        member.visit(&mut |member| {
            size += member.width() as usize;
            if let MemberKind::Quiet { slots, .. } = &member.kind {
                size += slots.len();
            }
        });
    }
    if size > MAX_TREE_SIZE {
        return Err(past_limit(format!(
            "the activity has {size} members; with a cursor, or anything but plain wait records, it \
             may have {MAX_TREE_SIZE}; split it"
        )));
    }
    let counted: u64 =
        tallies(condition.members()).iter().map(|tally| u64::from(tally.count())).sum();
    if counted > MAX_COUNTED {
        return Err(past_limit(format!(
            "the activity's counts add up to {counted}, and may be {MAX_COUNTED} in all; split it"
        )));
    }
    Ok(())
}

impl Member {
    /// The least time from its start in which it can be met.
    pub fn shortest(&self) -> Millis {
        match &self.kind {
            MemberKind::Records { .. } => Millis(0),
            MemberKind::Quiet { length, .. } => *length,
            MemberKind::Sequence(steps) => {
                Millis(steps.iter().fold(0, |sum, step| step.shortest().0.saturating_add(sum)))
            }
            MemberKind::Group { need, members } => {
                let each =
                    |member: &Self| std::iter::repeat_n(member.shortest(), member.width() as usize);
                let mut times = Vec::from_iter(members.iter().flat_map(each));
                times.sort_unstable();
                let need = need.of(times.len() as u32);
                times.into_iter().take(need as usize).next_back().unwrap_or_default()
            }
        }
    }
}
