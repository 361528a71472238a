//! Carrying out an amendment, whole or not at all.

use super::edit::MemberEdit;
use super::{AmendmentProgress, AmendmentRecord, AppliedChanges, amendment_hash};
use crate::base::{Code, Millis, Refusal, Timestamp};
use crate::rules::activity::state::{deadline, lookback, vet_expressions};
use crate::rules::condition::{AddedMembers, check_size};
use crate::rules::{
    Activity, Addition, Amend, CommandPlace, Effect, Member, Membership, Rules, Since, Tick,
};

/// The log has this many refused amendments, for explanations.
const REFUSALS_KEPT: u32 = 1000;

impl Activity {
    /// The applied and the refused amendments with this id. Their page must be loaded.
    pub fn logged<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a AmendmentRecord> {
        let (hash, first) =
            (amendment_hash(id), CommandPlace { partition: i32::MIN, offset: i64::MIN });
        let alike = self.log.range((hash, first)..).take_while(move |((own, _), _)| *own == hash);
        alike.map(|(_, record)| record).filter(move |record| record.id == id)
    }

    pub fn has_applied(&self, id: &str) -> bool {
        self.logged(id).any(|record| record.result.is_ok())
    }

    /// That of its head, or of an activity that has had no amendment.
    pub(super) fn progress(&self) -> AmendmentProgress {
        let head = &self.head;
        let members = match &self.condition {
            Some(condition) => condition.top.members().iter().map(Member::width).sum(),
            None => head.total,
        };
        head.amendments
            .as_deref()
            .map_or(AmendmentProgress::new(head.slots, members, false), |own| *own)
    }

    /// A refusal changes nothing but the log.
    pub(in crate::rules) fn amend(
        &mut self,
        amend: &Amend,
        place: CommandPlace,
        tick: Tick,
        rules: &Rules,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Refusal> {
        let mut progress = self.progress();
        // One that is read after a later one has been applied takes effect with that.
        let time = tick.time.max(progress.applied_at).max(self.head.registered_at);
        let (first, filters, number) = (self.head.slots, self.filters.len(), progress.count);
        let result = self.try_to_amend(amend, time, &mut progress, rules);
        if result.is_err() {
            self.slots.truncate(first);
            self.filters.truncate(filters);
            self.head.slots = first;
            progress = self.progress();
            progress.refused += 1;
        }
        let outcome = result.as_ref().map(drop).map_err(Refusal::clone);
        if outcome.is_ok() || progress.refused <= REFUSALS_KEPT {
            let Amend { id, by, reason, firing, .. } = amend.clone();
            let slots = first..self.head.slots;
            let record =
                AmendmentRecord { number, id, by, reason, time, place, firing, slots, result };
            self.log.insert(record.key(), record);
            self.head.remembered += 1;
            self.head.amendments = Some(Box::new(progress));
        }
        if outcome.is_ok() {
            if self.head.slots > first {
                let from = time - amend.lookback - rules.tolerance;
                let earlier = tick.between(from..tick.time + Millis(1));
                self.take_all(
                    earlier.iter().chain(tick.overtaking_events()),
                    first,
                    rules,
                    effects,
                );
            }
            self.head.ends_at = None;
            self.review(time);
        }
        outcome
    }

    /// If it fails, it may have added slots and filters, but has changed nothing else.
    fn try_to_amend(
        &mut self,
        amend: &Amend,
        time: Timestamp,
        progress: &mut AmendmentProgress,
        rules: &Rules,
    ) -> Result<AppliedChanges, Refusal> {
        progress.check_room()?;
        // The new slots are not yet members of the condition.
        let (condition, first) = (self.condition().into_owned(), self.head.slots);
        let members = self.add_slots(amend, time, progress, rules)?;
        let mut edit = MemberEdit::new(self, condition, progress.members, time);
        let mut changes = AppliedChanges {
            waived: edit.end(("waive", &amend.waive), |membership| &mut membership.waived)?,
            removed: edit.end(("remove", &amend.remove), |membership| &mut membership.removed)?,
            added: edit.add(amend.into.as_ref(), members, first..self.head.slots)?,
            deadline: None,
            sealed: amend.seal && progress.is_open,
        };
        let is_tree = self.head.is_tree || !amend.add_nested.is_empty();
        if is_tree && amend.adds() {
            check_size(&edit.condition)?;
        }
        progress.is_open &= !amend.seal;
        progress.members = edit.check(progress.is_open)?;

        let MemberEdit { condition, slots, .. } = edit;
        let head = &mut self.head;
        self.condition = is_tree.then(|| Box::new(condition));
        (head.is_tree, head.filtered) =
            (is_tree, head.filtered || is_tree || !self.filters.is_empty());
        for (number, membership) in slots {
            let slot = self.slots.get_mut(number).expect("the edit found it");
            let was_met = slot.is_met();
            slot.membership = Some(Box::new(membership));
            if !is_tree {
                head.marked = head.marked + u32::from(slot.is_met()) - u32::from(was_met);
            }
        }
        if let Some(spec) = &amend.deadline {
            head.deadline = spec.as_ref().map(|spec| deadline(spec, &[], time));
            head.deadline.iter_mut().for_each(|deadline| deadline.at = deadline.at.max(time));
            changes.deadline = Some(head.deadline.as_ref().map(|deadline| deadline.at));
            progress.deadline_set_at = Some(time);
        }
        if head.needs_all {
            head.need = progress.members;
        }
        let stored = Amend { add: Vec::new(), add_nested: Vec::new(), ..amend.clone() };
        progress.bytes += postcard::experimental::serialized_size(&stored).unwrap_or(0) as u64;
        (progress.applied_at, progress.count) = (time, progress.count + 1);
        Ok(changes)
    }

    /// Gives slots to the records that it adds, and returns the members over those.
    fn add_slots(
        &mut self,
        amend: &Amend,
        time: Timestamp,
        progress: &AmendmentProgress,
        rules: &Rules,
    ) -> Result<Vec<Member>, Refusal> {
        if !amend.adds() {
            return Ok(Vec::new());
        }
        let since =
            time - lookback(Some(Since::Lookback(amend.lookback)), time, rules, "amendment")?;
        let added = Some(Addition { amendment: progress.count, since, joined: None });
        let membership = Membership { added, ..Membership::default() };
        let AddedMembers { slots, filters, members } =
            AddedMembers::new(amend, self.head.slots, self.filters.clone(), &membership)?;
        let count = (self.head.slots - progress.first_added) as usize + slots.len();
        if count > rules.limits.wait_records {
            let message = format!(
                "the activity's amendments add {count} wait records, and max_wait_records is {}; split \
                 it, or raise the setting",
                rules.limits.wait_records
            );
            return Err(Refusal::new(Code::LimitExceeded, message));
        }
        vet_expressions(&filters[self.filters.len()..], &members, self.context.as_deref())?;
        self.filters = filters;
        self.head.slots += slots.len() as u32;
        slots.into_iter().for_each(|slot| self.slots.push(slot));
        Ok(members)
    }
}
