//! An amendment, which takes effect whole or not at all.

use serde_json::{Value, json};

use super::activity::{Activity, Deadline};
use super::member::{Form, Member, is_plain, plain_first, wait_record};
use super::{Moment, Rank, Step, has_key, items, millis};
use crate::support::time::rfc3339;

/// It is refused as `invalid`.
struct Invalid;

/// A wait record is listed by its key, even if it has a name.
fn reference(member: &Value) -> Value {
    if member["match_key"].is_null() {
        json!({"name": member["name"]})
    } else {
        wait_record(member)
    }
}

/// The wait records at any depth of `member`, with those of quiet periods.
fn inner_records(member: &Value) -> Vec<Value> {
    let with_inner = |one: &Value| {
        [Vec::from_iter(one.get("match_key").map(|_| wait_record(one))), inner_records(one)]
            .concat()
    };
    items(&member["events"]).iter().flat_map(with_inner).collect()
}

impl<'a> Member<'a> {
    fn is_meant_by(&self, target: &Value) -> bool {
        match target.get("name") {
            Some(name) => self.json["name"] == *name,
            None => {
                matches!(self.form, Form::Record(_))
                    && has_key(self.json, target)
                    && target.get("where").is_none_or(|filter| self.json["where"] == *filter)
            }
        }
    }

    /// Removes the members that `target` means, or else waives them. It lists each with the amendment
    /// that added it, or added a member around it.
    fn excuse(
        &mut self,
        target: &Value,
        waives: bool,
        now: Moment,
        (listed, added_by): (&mut Vec<(usize, Value)>, usize),
    ) -> bool {
        let (mut no_ends, mut found) = (Vec::new(), false);
        let (ends, members) = match &mut self.form {
            Form::Group(_, members) => (&mut no_ends, members),
            Form::Sequence(ends, steps) => (ends, steps),
            Form::Record(_) | Form::Quiet { .. } => return false,
        };
        let (mut place, before, mut reached) = (0, members.len(), None);
        members.retain_mut(|member| {
            let is_meant = member.is_meant_by(target);
            let added_by = added_by.max(member.added_by);
            found |= is_meant || member.excuse(target, waives, now, (listed, added_by));
            if is_meant && (!waives || member.waived.is_none()) {
                listed.push((added_by, reference(member.json)));
                member.waived = Some(now);
            }
            let is_kept = !is_meant || waives;
            if !is_kept {
                reached =
                    reached.max(Some(if place < ends.len() { ends.remove(place) } else { now }));
            }
            place += usize::from(is_kept);
            is_kept
        });
        if place < before && !matches!(self.form, Form::Group(Some(_), _)) {
            self.reduced = self.reduced.max(reached);
        }
        found
    }

    /// The member with this name, unless it is in a step that is over.
    fn named(&mut self, name: &Value) -> Option<&mut Self> {
        if self.json["name"] == *name {
            return Some(self);
        }
        let (over, members) = match &mut self.form {
            Form::Group(_, members) => (0, members),
            Form::Sequence(ends, steps) => (ends.len(), steps),
            Form::Record(_) | Form::Quiet { .. } => return None,
        };
        members[over..].iter_mut().find_map(|member| member.named(name))
    }

    /// A group that `may_grow` need not have enough members yet.
    fn can_be_met(&self, may_grow: bool) -> bool {
        let lacks_members = match &self.form {
            Form::Group(Some(need), members) => *need > members.len() && !may_grow,
            _ => false,
        };
        self.waived.is_some()
            || (!lacks_members && self.members().iter().all(|inner| inner.can_be_met(false)))
    }

    /// Gives a new member what has happened so far. Returns the events that it heeded.
    fn catch_up(
        &mut self,
        start: Option<Moment>,
        events: &[Step<'a>],
        now: Moment,
    ) -> Vec<Step<'a>> {
        let mut used = Vec::new();
        start.into_iter().for_each(|start| self.begin(start));
        for (at, event) in events.iter().map(|event| (event.at, Some(*event))).chain([(now, None)])
        {
            while let Some(timer) = self.timer().filter(|&timer| timer < at) {
                self.take(timer, None);
            }
            if self.take(at.max(start.unwrap_or(at)), event) {
                used.extend(event);
            }
        }
        used
    }
}

impl<'a> Activity<'a> {
    /// `now` is the registration's place, if the amendment was just before that.
    pub fn amend(&mut self, command: Step<'a>, now: Moment, out: &mut Vec<Value>) {
        self.try_cancel_on(now, out);
        if self.amendments.iter().any(|applied| applied["id"] == command.json["id"]) {
            return;
        } else if self.ended.is_some() {
            return out.push(command.refusal("already-completed"));
        }
        // It has heeded the events of this millisecond, even if the amendment removes their member.
        let mut ahead = self.top.clone();
        for &event in self.events.iter().filter(|event| event.at.0 == now.0 && event.at > now) {
            if self.is_new(event) && ahead.take(event.at, Some(event)) {
                self.used.push(event);
            }
        }
        let earlier = self.events.iter().filter(|event| event.at < now && self.is_new(**event));
        let mut changed = self.clone();
        changed.amended = Some(now.0);
        changed.amended_at.push(now);
        let is_with_registration = now.0 == self.registration.at.0;
        match changed.apply(command.json, now, &Vec::from_iter(earlier.copied())) {
            Ok(()) => {
                *self = changed;
                // The notice of a deadline that was already past is due now, and so after this.
                let (id, time) = (command.id(), rfc3339(now.0));
                let context = self.registration.json["context"].clone();
                let is_due_now = |one: &Value| {
                    one["activity_id"] == id
                        && one["registered_at"] == time
                        && one["context"] == context
                        && one["type"] == "deadline-passed"
                };
                if is_with_registration && command.json.get("deadline").is_some() {
                    out.retain(|one| !is_due_now(one));
                } else if is_with_registration && self.is_tree {
                    let of_flat =
                        out.iter_mut().filter(|one| is_due_now(one) && one["met"].is_null());
                    of_flat.for_each(|one| one["met"] = json!([]));
                }
            }
            Err(Invalid) => out.push(command.refusal("invalid")),
        }
    }

    fn apply(&mut self, json: &'a Value, now: Moment, events: &[Step<'a>]) -> Result<(), Invalid> {
        let mut record = json!({"id": json["id"], "by": json["by"], "reason": json["reason"], "time": rfc3339(now.0)});
        for (field, done, waives) in [("waive", "waived", true), ("remove", "removed", false)] {
            let mut listed = Vec::new();
            for target in items(&json[field]) {
                let mut meant = Vec::new();
                self.top
                    .excuse(target, waives, (now.0, Rank::Cancel, 0), (&mut meant, 0))
                    .then_some(())
                    .ok_or(Invalid)?;
                meant.sort_by_key(|(added_by, _)| *added_by);
                listed.extend(meant.into_iter().map(|(_, member)| member));
            }
            record[done] = json!((!listed.is_empty()).then_some(listed));
        }
        if json.get("add").is_some() {
            let added = self.add(json, now, events)?;
            record["added"] = json!((!added.is_empty()).then_some(added));
        }
        if let Some(deadline) = json.get("deadline") {
            self.deadline = Deadline::new(deadline, now.0, now.0);
            record["deadline"] =
                self.deadline.as_ref().map_or(false.into(), |new| rfc3339(new.at).into());
        }
        if json["seal"] == true && self.is_open {
            (self.is_open, record["sealed"]) = (false, true.into());
        }
        self.amendments.push(record);
        self.top.can_be_met(self.is_open).then_some(()).ok_or(Invalid)
    }

    fn add(
        &mut self,
        json: &'a Value,
        now: Moment,
        events: &[Step<'a>],
    ) -> Result<Vec<Value>, Invalid> {
        let first_start = self.top.start;
        let group = match json.get("into") {
            Some(name) => self.top.named(name).ok_or(Invalid)?,
            None => &mut self.top,
        };
        let Form::Group(_, members) = &mut group.form else { return Err(Invalid) };
        let since = (now.0 - millis(&json["lookback"]).unwrap_or(0), Rank::Cancel, 0);
        let since = self.after.map_or(since, |after| after.max(since));
        // In a later step of a sequence, they start no earlier than their group.
        let has_no_step_before = group.is_first || group.start == first_start;
        let start = group.start.map(|own| if has_no_step_before { since } else { own.max(since) });
        let mut added = Vec::new();
        for json in plain_first(&json["add"]) {
            if is_plain(json) && members.iter().any(|member| member.json == json) {
                continue;
            }
            let mut member = Member::new(json);
            member.added = Some((now.0, Rank::Cancel, 0));
            member.added_by = self.amendments.len() + 1;
            member.place(since, group.is_first);
            self.used.extend(member.catch_up(start, events, now));
            members.push(member);
            added.push(reference(json));
            added.extend(inner_records(json));
            self.is_tree |= !is_plain(json);
        }
        Ok(added)
    }
}
