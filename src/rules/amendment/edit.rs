//! An amendment's changes to the members, kept apart from the activity until all are known to be valid.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ChangedMember;
use crate::base::wording::quote;
use crate::base::{Code, Refusal, Text, Timestamp};
use crate::rules::{
    Activity, Condition, MAX_DEPTH, Member, MemberKind, MemberState, MemberStatus, Membership,
    Moment, Need, Slot, Tally, Target, WaitRecord,
};

pub struct MemberEdit<'a> {
    activity: &'a Activity,
    time: Timestamp,
    /// Of the top, before the amendment.
    members: u32,
    pub condition: Condition,
    pub slots: BTreeMap<u32, Membership>,
}

fn invalid(message: String) -> Refusal {
    Refusal::new(Code::Invalid, message)
}

/// Visits `member` and those under it that are present, each with its depth.
fn visit_present(member: &mut Member, depth: usize, visit: &mut impl FnMut(&mut Member, usize)) {
    if Membership::of(&member.membership).is_present() {
        visit(member, depth);
        member.members_mut().iter_mut().for_each(|inner| visit_present(inner, depth + 1, visit));
    }
}

/// Whether the member with this name is in a step of a sequence that has been met.
fn is_over(status: &MemberStatus, name: &str, in_met_step: bool) -> bool {
    let is_sequence = matches!(status.state, MemberState::Sequence);
    let is_inside = |inner: &MemberStatus| {
        is_over(inner, name, in_met_step || (is_sequence && inner.met.is_some()))
    };
    (in_met_step && status.name.as_deref() == Some(name)) || status.members.iter().any(is_inside)
}

impl<'a> MemberEdit<'a> {
    pub fn new(
        activity: &'a Activity,
        condition: Condition,
        members: u32,
        time: Timestamp,
    ) -> Self {
        Self { activity, time, members, condition, slots: BTreeMap::new() }
    }

    fn membership(&self, slot: u32) -> Membership {
        let stored = || self.activity.slot(slot).map(|slot| Membership::of(&slot.membership));
        self.slots.get(&slot).copied().or_else(stored).unwrap_or_default()
    }

    /// Removes or waives what `targets` name. `field` gives the time to set.
    pub fn end(
        &mut self,
        (verb, targets): (&str, &[Target]),
        field: fn(&mut Membership) -> &mut Option<Timestamp>,
    ) -> Result<Vec<ChangedMember>, Refusal> {
        let (mut changed, mut records) = (Vec::new(), Vec::new());
        visit_present(&mut self.condition.top, 0, &mut |member, _| {
            if let MemberKind::Records { slots, .. } = &member.kind {
                records.push((member.name.clone(), slots.clone()));
            }
        });
        let was_present = |slot: &u32| {
            self.activity.slot(*slot).is_some_and(|s| Membership::of(&s.membership).is_present())
        };
        for target in targets {
            let (mut is_found, time) = (false, self.time);
            let slots: Vec<_> = match target {
                Target::Record(WaitRecord { key, filter }) => {
                    let has_filter = |slot: &Slot| {
                        filter.is_none() || filter.as_deref() == self.activity.filter(slot)
                    };
                    let is_it = |slot: &u32| {
                        records.iter().any(|(_, slots)| slots.contains(slot))
                            && self.activity.slot(*slot).is_some_and(has_filter)
                    };
                    self.activity
                        .slots
                        .with_key(key)
                        .into_iter()
                        .filter(is_it)
                        .filter(was_present)
                        .collect()
                }
                Target::Named(name) => {
                    let mut is_changed = false;
                    visit_present(&mut self.condition.top, 0, &mut |member, _| {
                        let is_record = matches!(member.kind, MemberKind::Records { .. });
                        if member.name.as_ref() == Some(name) && !is_record {
                            is_found = true;
                            let ended_at = field(member.membership.get_or_insert_default());
                            is_changed |= ended_at.is_none();
                            ended_at.get_or_insert(time);
                        }
                    });
                    changed.extend(is_changed.then(|| ChangedMember::Named(name.clone())));
                    let named = records.iter().filter(|(own, _)| own.as_ref() == Some(name));
                    named.flat_map(|(_, slots)| slots.clone()).filter(was_present).collect()
                }
            };
            if !is_found && slots.is_empty() {
                return Err(invalid(format!(
                    "{verb} names {target}, which the activity did not wait for at that time; see its \
                     explanation for what it has"
                )));
            }
            for slot in slots {
                let mut membership = self.membership(slot);
                if field(&mut membership).replace(time).is_none() {
                    self.slots.insert(slot, membership);
                    changed.push(ChangedMember::Slot(slot));
                }
            }
        }
        Ok(changed)
    }

    /// Moves the amendment's members into their group. A plain record that the group has already
    /// counts as one with it.
    pub fn add(
        &mut self,
        into: Option<&Text>,
        mut members: Vec<Member>,
        new_slots: Range<u32>,
    ) -> Result<Vec<ChangedMember>, Refusal> {
        let time = self.time;
        let join = |membership: &mut Membership, time| {
            membership.added.iter_mut().for_each(|added| added.joined = Some(time));
        };
        let (mut added, mut inner) = (Vec::new(), Vec::new());
        for member in &mut members {
            let Some(membership) = &mut member.membership else { continue };
            join(membership, time);
            added.extend(member.name.clone().map(ChangedMember::Named));
            member.visit(&mut |member| {
                if let MemberKind::Records { slots, .. } = &member.kind {
                    inner.push(slots.clone());
                }
            });
        }

        let (mut groups, mut plain) = (0, Vec::new());
        visit_present(&mut self.condition.top, 0, &mut |member, depth| {
            let is_it = into.map_or(depth == 0, |name| member.name.as_ref() == Some(name));
            if let (true, MemberKind::Group { members: own, .. }) = (is_it, &mut member.kind) {
                groups += 1;
                own.append(&mut members);
                plain.extend(own.iter().filter_map(|one| match &one.kind {
                    MemberKind::Records { slots, tally: Tally::FIRST } if one.name.is_none() => {
                        Some(slots.clone())
                    }
                    _ => None,
                }));
            }
        });
        if let Some(name) = into {
            let (activity, label) = (self.activity, quote(name));
            let (start, end) = (Moment::before(activity.head.since()), Moment::before(time));
            if groups != 1 {
                return Err(invalid(format!(
                    "into must name one group, and {groups} had the name {label} at that time; a \
                     sequence is not a group"
                )));
            } else if is_over(
                &activity.evaluation().status(&activity.condition().top, start, end),
                name,
                false,
            ) {
                return Err(invalid(format!(
                    "the group {label} is in a step that was already over; add to the top instead"
                )));
            }
        }
        let is_plain = |slot: u32| plain.iter().any(|slots| slots.contains(&slot));
        for (number, slot) in new_slots.filter_map(|n| Some((n, self.activity.slot(n)?))) {
            let is_equal = |other: u32| {
                is_plain(other)
                    && self.membership(other).is_present()
                    && self.activity.slot(other).is_some_and(|other| other.filter == slot.filter)
            };
            if !(is_plain(number)
                && self.activity.slots.with_key(&slot.key).into_iter().any(is_equal))
            {
                let mut membership = self.membership(number);
                // One inside a new group has been in that group all along.
                let is_inner = inner.iter().any(|slots| slots.contains(&number));
                join(&mut membership, if is_inner { Timestamp::MIN } else { time });
                self.slots.insert(number, membership);
                added.push(ChangedMember::Slot(number));
            }
        }
        Ok(added)
    }

    /// How many of a group's members are present. Its slots must be loaded.
    fn count(&self, group: &Member) -> u32 {
        let count = |member: &Member| match &member.kind {
            MemberKind::Records { slots, .. } => {
                slots.clone().filter(|&slot| self.membership(slot).is_present()).count() as u32
            }
            _ => Membership::of(&member.membership).is_present().into(),
        };
        group.members().iter().map(count).sum()
    }

    /// How many members the top now has. A flat activity may have few of its pages loaded.
    fn top_members(&self) -> u32 {
        let is_group = |member: &Member| !matches!(member.kind, MemberKind::Records { .. });
        if self.condition.top.members().iter().any(is_group) {
            return self.count(&self.condition.top);
        }
        let before = |slot| {
            self.activity.slot(slot).is_some_and(|s| Membership::of(&s.membership).is_present())
        };
        self.slots.iter().fold(self.members, |count, (&slot, after)| {
            count + u32::from(after.is_present()) - u32::from(before(slot))
        })
    }

    /// Returns how many members the top now has, if every group can still be met.
    pub fn check(&self, is_open: bool) -> Result<u32, Refusal> {
        self.check_group(&self.condition.top, 0, is_open).map(|()| self.top_members())
    }

    /// Refuses a group that needs more members than it has. An open top may still get them.
    fn check_group(&self, member: &Member, depth: usize, is_open: bool) -> Result<(), Refusal> {
        let Membership { waived, removed, .. } = Membership::of(&member.membership);
        if waived.or(removed).is_some() {
            return Ok(());
        } else if depth > MAX_DEPTH + 1 {
            let message =
                format!("events would be nested more than {MAX_DEPTH} deep; flatten them");
            return Err(Refusal::new(Code::LimitExceeded, message));
        }
        if let MemberKind::Group { need, .. } = member.kind
            && need != Need::All
            && !(depth == 0 && is_open)
        {
            let has = if depth == 0 { self.top_members() } else { self.count(member) };
            let needs = need.of(has);
            if has < needs {
                let group = member.name.as_deref().map_or("the condition".to_owned(), quote);
                return Err(invalid(format!(
                    "{group} would need {needs} of {has} members, which can never be met; waive \
                     instead of removing, or add others in the same amendment"
                )));
            }
        }
        member.members().iter().try_for_each(|inner| self.check_group(inner, depth + 1, is_open))
    }
}
