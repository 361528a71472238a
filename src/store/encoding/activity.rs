//! An activity as bytes: flags that say which parts follow, its head, and whatever has no page.

use super::{Symbols, ValueDecoder, ValueEncoder, flags};
use crate::base::{Millis, Timestamp};
use crate::rules::RegistrationId;
use crate::rules::{Activity, AmendmentRecord, Head, LoadedParts, Outcome, Paging, State};
use crate::store::StoreError;

/// The lowest two bits are its state. The usual parts come next, to fit in one byte.
const STATE: u32 = 3;
const MARKED: u32 = 1 << 2;
const APPLIED: u32 = 1 << 3;
const DEADLINE: u32 = 1 << 4;
const COMPLETION: u32 = 1 << 5;
const CONTEXT: u32 = 1 << 6;
const NEEDS_FEWER: u32 = 1 << 7;
const LOOKBACK: u32 = 1 << 8;
const DEFINITION: u32 = 1 << 9;
const MORE_SLOTS: u32 = 1 << 10;
const FILTERED: u32 = 1 << 11;
const TREE: u32 = 1 << 12;
const LABELS: u32 = 1 << 13;
const CANCELLATION: u32 = 1 << 14;
const TRACE: u32 = 1 << 15;
const WARNINGS: u32 = 1 << 16;
/// Otherwise it needs all its members if it needs as many as it has wait records.
const OTHER_NEED: u32 = 1 << 17;
const AMENDMENTS: u32 = 1 << 18;
const DEFINITION_VERSION: u32 = 1 << 19;
const TRIGGERED: u32 = 1 << 20;
const ENDS_AT: u32 = 1 << 21;
const REMEMBERED: u32 = 1 << 22;
const EXACT: u32 = 1 << 23;
const PAGING: u32 = 1 << 24;

impl ValueEncoder<'_> {
    /// Leaves out what `paging` keeps apart. All the rest must be loaded.
    pub fn activity(&mut self, activity: &Activity, paging: Paging, symbols: &Symbols) {
        let Activity { head, context, filters, condition, slots, log, ids, .. } = activity;
        let has_context = context.is_some() || !filters.is_empty() || condition.is_some();
        let state = match head.state {
            State::Waiting => 0,
            State::Closed { outcome, .. } => 1 + outcome as u32,
        };
        let flags = flags([
            (MARKED, head.marked > 0 || head.data_size > 0),
            (APPLIED, !head.is_closed() && head.applied_through > Timestamp::MIN),
            (DEADLINE, head.deadline.is_some()),
            (COMPLETION, head.completion.is_some()),
            (CONTEXT, has_context && !paging.has_context),
            (NEEDS_FEWER, head.need != head.total),
            (LOOKBACK, head.lookback != Millis(0)),
            (DEFINITION, head.definition.is_some()),
            (MORE_SLOTS, head.slots != head.total),
            (FILTERED, head.filtered),
            (TREE, head.is_tree),
            (LABELS, !head.labels.is_empty()),
            (CANCELLATION, head.cancellation.is_some()),
            (TRACE, head.trace.is_some()),
            (WARNINGS, !head.warnings.is_empty()),
            (OTHER_NEED, head.needs_all != (head.need == head.total)),
            (AMENDMENTS, head.amendments.is_some()),
            (DEFINITION_VERSION, head.definition_version.is_some()),
            (TRIGGERED, head.triggered.is_some()),
            (ENDS_AT, head.ends_at.is_some()),
            (REMEMBERED, head.remembered > 0),
            (EXACT, head.is_exact),
            (PAGING, paging != Paging::default()),
        ]);
        self.put(&(flags | state));
        self.head(head, flags, symbols);
        if flags & PAGING != 0 {
            self.put(&paging);
        }
        if flags & CONTEXT != 0 {
            self.context(activity);
        }
        if paging.slot_pages == 0 && head.completion.is_none() {
            self.slots(slots.iter(), head.registered_at, symbols);
        }
        if paging.memory_pages == 0 && head.remembered > 0 {
            self.memory(&Vec::from_iter(log.values()), &Vec::from_iter(ids), head.registered_at);
        }
    }

    fn head(&mut self, head: &Head, flags: u32, symbols: &Symbols) {
        let (has, base) = (|flag: u32| flags & flag != 0, head.registered_at);
        self.put(&(head.registration, base, head.total));
        self.0.extend(head.digest);
        if let State::Closed { decided_at, forget_at, .. } = head.state {
            self.time(decided_at, base);
            self.time(forget_at.unwrap_or(Timestamp::MIN), base);
        }
        self.put_if(has(MARKED), &(head.marked, head.data_size));
        self.put_if(has(APPLIED), &head.applied_through.0.wrapping_sub(base.0));
        head.deadline.iter().for_each(|deadline| self.put(deadline));
        head.completion.iter().for_each(|source| self.source(source, symbols));
        self.put_if(has(NEEDS_FEWER), &head.need);
        self.put_if(has(LOOKBACK), &head.lookback);
        head.definition.iter().for_each(|name| self.name(name, "", symbols));
        self.put_if(has(MORE_SLOTS), &head.slots);
        self.put_if(has(LABELS), &head.labels);
        head.cancellation.iter().for_each(|cancellation| self.put(cancellation));
        head.trace.iter().for_each(|trace| self.put(trace));
        self.put_if(has(WARNINGS), &head.warnings);
        head.amendments.iter().for_each(|progress| self.put(progress));
        head.definition_version.iter().for_each(|version| self.put(version));
        head.triggered.iter().for_each(|triggered| self.put(triggered));
        head.ends_at.iter().for_each(|&time| self.time(time, base));
        self.put_if(has(REMEMBERED), &head.remembered);
    }

    fn put_if(&mut self, is_present: bool, value: &impl serde::Serialize) {
        if is_present {
            self.put(value);
        }
    }

    pub fn context(&mut self, activity: &Activity) {
        self.put(&(&activity.context, &activity.filters));
        activity.condition.iter().for_each(|condition| self.put(condition));
    }

    pub fn memory(
        &mut self,
        log: &[&AmendmentRecord],
        ids: &[(&u64, &Timestamp)],
        base: Timestamp,
    ) {
        self.put(&(log, ids.len()));
        for &(hash, &time) in ids {
            self.put(&hash.to_le_bytes());
            self.time(time, base);
        }
    }
}

impl ValueDecoder<'_> {
    /// If it has parts, none of them is loaded.
    pub fn activity(&mut self, symbols: &Symbols) -> Result<Box<Activity>, StoreError> {
        let flags: u32 = self.take()?;
        let mut activity = Box::new(Activity::of_head(self.head(flags, symbols)?));
        let paging: Option<Paging> = self.take_if(flags & PAGING != 0)?;
        activity.parts =
            paging.map(|paging| Box::new(LoadedParts { paging, ..LoadedParts::default() }));
        let paging = paging.unwrap_or_default();
        if flags & CONTEXT != 0 {
            self.context(&mut activity)?;
        }
        if paging.slot_pages == 0 && activity.head.completion.is_none() {
            let mut slots = Vec::new();
            self.slots(&mut slots, activity.head.registered_at, symbols)?;
            activity.slots = slots.into();
        }
        if paging.memory_pages == 0 && activity.head.remembered > 0 {
            self.memory(&mut activity)?;
        }
        Ok(activity)
    }

    /// Reads only so much of an activity.
    pub fn registered_at(&mut self) -> Result<Timestamp, StoreError> {
        Ok(self.take::<(u32, RegistrationId, _)>()?.2)
    }

    fn head(&mut self, flags: u32, symbols: &Symbols) -> Result<Head, StoreError> {
        let has = |flag: u32| flags & flag != 0;
        let (registration, base, total, digest) = self.take()?;
        let state = match (flags & STATE).checked_sub(1) {
            None => State::Waiting,
            Some(outcome) => State::Closed {
                outcome: Outcome::ALL[outcome as usize],
                decided_at: self.time(base)?,
                forget_at: Some(self.time(base)?).filter(|&time| time > Timestamp::MIN),
            },
        };
        let (marked, data_size) = self.take_if(has(MARKED))?.unwrap_or_default();
        let applied_through = if has(APPLIED) { self.time(base)? } else { Timestamp::MIN };
        let deadline = self.take_if(has(DEADLINE))?;
        let completion = has(COMPLETION).then(|| self.source(symbols).map(Box::new)).transpose()?;
        let need = self.take_if(has(NEEDS_FEWER))?.unwrap_or(total);
        Ok(Head {
            state,
            registration,
            registered_at: base,
            digest,
            total,
            marked,
            data_size,
            applied_through,
            deadline,
            completion,
            need,
            needs_all: (need == total) != has(OTHER_NEED),
            lookback: self.take_if(has(LOOKBACK))?.unwrap_or_default(),
            definition: has(DEFINITION).then(|| self.name(symbols)).transpose()?.map(|name| name.0),
            slots: self.take_if(has(MORE_SLOTS))?.unwrap_or(total),
            labels: self.take_if(has(LABELS))?.unwrap_or_default(),
            cancellation: self.take_if(has(CANCELLATION))?,
            trace: self.take_if(has(TRACE))?,
            warnings: self.take_if(has(WARNINGS))?.unwrap_or_default(),
            amendments: self.take_if(has(AMENDMENTS))?,
            definition_version: self.take_if(has(DEFINITION_VERSION))?,
            triggered: self.take_if(has(TRIGGERED))?,
            ends_at: has(ENDS_AT).then(|| self.time(base)).transpose()?,
            remembered: self.take_if(has(REMEMBERED))?.unwrap_or(0),
            filtered: has(FILTERED),
            is_tree: has(TREE),
            is_exact: has(EXACT),
        })
    }

    pub fn context(&mut self, activity: &mut Activity) -> Result<(), StoreError> {
        (activity.context, activity.filters) = self.take()?;
        activity.condition = self.take_if(activity.head.is_tree)?;
        Ok(())
    }

    pub fn memory(&mut self, activity: &mut Activity) -> Result<(), StoreError> {
        let (log, ids): (Vec<AmendmentRecord>, usize) = self.take()?;
        activity.log.extend(log.into_iter().map(|record| (record.key(), record)));
        for _ in 0..ids {
            let hash = u64::from_le_bytes(self.take()?);
            activity.ids.insert(hash, self.time(activity.head.registered_at)?);
        }
        Ok(())
    }
}
