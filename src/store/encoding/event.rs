//! Events, and the slots that keep them, as bytes. Each begins with flags that say which parts follow.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Symbols, ValueDecoder, ValueEncoder, flags};
use crate::base::{Data, EventKey, LargeData, Occurrence, Partition, Source, Timestamp};
use crate::rules::{Mark, Reading, Slot};
use crate::store::StoreError;

/// Of a slot.
const MARK: u32 = 1;
const FILTER: u32 = 1 << 1;
const FILTER_ERROR: u32 = 1 << 2;
/// In place of `MARK`, for anything but one mark without a reading.
const MARKS: u32 = 1 << 3;
const MEMBERSHIP: u32 = 1 << 4;
/// Its number is not the one after that of the slot before it.
const NUMBER: u32 = 1 << 5;

/// Of an event. Large data has its digest, and its text too unless that is kept elsewhere.
const ID: u32 = 1;
const RAISED_BY: u32 = 1 << 1;
const DATA: u32 = 1 << 2;
const DATA_DIGEST: u32 = 1 << 3;
const DATA_OMITTED: u32 = 1 << 4;
const ORIGIN: u32 = 1 << 5;
const SOLE: u32 = 1 << 6;
const ITEM: u32 = 1 << 7;

/// `next` is the number after that of the slot before it.
fn slot_flags(Slot { number, filter, marks, error, membership, .. }: &Slot, next: u32) -> u32 {
    let is_plain = matches!(marks[..], [Mark { reading: Reading::Counts, .. }]);
    flags([
        (MARK, is_plain),
        (MARKS, !is_plain && !marks.is_empty()),
        (FILTER, filter.is_some()),
        (FILTER_ERROR, error.is_some()),
        (MEMBERSHIP, membership.is_some()),
        (NUMBER, *number != next),
    ])
}

impl ValueEncoder<'_> {
    /// Large data is left out, for the shard keeps it once for all its activities.
    pub fn slots<'s>(
        &mut self,
        slots: impl ExactSizeIterator<Item = &'s Slot> + Clone,
        base: Timestamp,
        symbols: &Symbols,
    ) {
        // The lowest bit says that no slot has flags, as in most registrations.
        let are_bare = slots.clone().zip(0..).all(|(slot, next)| slot_flags(slot, next) == 0);
        self.put(&(slots.len() << 1 | usize::from(are_bare)));
        let mut next = 0;
        for slot @ Slot { number, key, filter, marks, error, membership } in slots {
            let flags = slot_flags(slot, next);
            let is_list = flags & MARKS != 0;
            if !are_bare {
                self.put(&flags);
            }
            if *number != next {
                self.put(&(number - next));
            }
            next = number + 1;
            self.key(key, symbols);
            filter.iter().for_each(|place| self.put(place));
            error.iter().for_each(|error| self.put(error));
            membership.iter().for_each(|membership| self.put(membership));
            if is_list {
                self.put(&marks.len());
            }
            for Mark { event, reading } in marks {
                self.time(event.time, base);
                self.event(event, false, symbols);
                if is_list {
                    self.put(reading);
                }
            }
        }
    }

    pub fn key(&mut self, key: &EventKey, symbols: &Symbols) {
        self.name(&key.event_class, &key.event_type, symbols);
        self.text(&key.match_key);
    }

    /// All of it but its time. Unless `with_large_data`, only the digest of such data is written.
    pub fn event(&mut self, event: &Occurrence, with_large_data: bool, symbols: &Symbols) {
        let large = event.data.large();
        let json = event.data.json().filter(|_| with_large_data || large.is_none());
        self.source(&event.source, symbols);
        self.put(&flags([
            (ID, event.id.is_some()),
            (RAISED_BY, event.raised_by.is_some()),
            (ORIGIN, event.origin != 0),
            (ITEM, event.item > 0),
            (SOLE, event.is_sole),
            (DATA, json.is_some()),
            (DATA_DIGEST, large.is_some()),
            (DATA_OMITTED, matches!(event.data, Data::Omitted)),
        ]));
        event.id.iter().chain(&event.raised_by).for_each(|text| self.text(text));
        json.iter().for_each(|json| self.put(json));
        large.iter().for_each(|large| self.put(&(large.digest, large.size)));
        if event.origin != 0 {
            self.put(&event.origin.to_le_bytes());
        }
        if event.item > 0 {
            self.put(&event.item);
        }
    }

    pub fn source(&mut self, Source { partition, offset }: &Source, symbols: &Symbols) {
        self.name(&partition.topic, "", symbols);
        self.put(&(partition.number, offset));
    }
}

impl ValueDecoder<'_> {
    /// Adds them to `slots`.
    pub fn slots(
        &mut self,
        slots: &mut Vec<Slot>,
        base: Timestamp,
        symbols: &Symbols,
    ) -> Result<(), StoreError> {
        let (header, mut next) = (self.take::<usize>()?, 0);
        let (count, are_bare) = (header >> 1, header & 1 == 1);
        slots.reserve(count.min(self.0.len()));
        for _ in 0..count {
            let flags: u32 = self.take_if(!are_bare)?.unwrap_or(0);
            let number = next + self.take_if(flags & NUMBER != 0)?.unwrap_or(0u32);
            next = number + 1;
            let key = self.key(symbols)?;
            let filter = self.take_if(flags & FILTER != 0)?;
            let error = self.take_if(flags & FILTER_ERROR != 0)?;
            let membership = self.take_if(flags & MEMBERSHIP != 0)?;
            let count = self.take_if(flags & MARKS != 0)?.unwrap_or(usize::from(flags & MARK != 0));
            // A slot is large, so its marks are added where it will stay.
            let slot = Slot { number, key, filter, marks: SmallVec::new(), error, membership };
            let marks = &mut slots.push_mut(slot).marks;
            for _ in 0..count {
                let event = self.time(base).and_then(|time| self.event(time, symbols))?;
                let reading = self.take_if(flags & MARKS != 0)?.unwrap_or(Reading::Counts);
                marks.push(Mark { event, reading });
            }
        }
        Ok(())
    }

    pub fn key(&mut self, symbols: &Symbols) -> Result<EventKey, StoreError> {
        let (event_class, event_type) = self.name(symbols)?;
        Ok(EventKey { event_class, event_type, match_key: self.text()? })
    }

    pub fn event(&mut self, time: Timestamp, symbols: &Symbols) -> Result<Occurrence, StoreError> {
        let (source, flags) = (self.source(symbols)?, self.take::<u32>()?);
        let has = |flag: u32| flags & flag != 0;
        let (id, raised_by) = (self.text_if(has(ID))?, self.text_if(has(RAISED_BY))?);
        let data = match (self.take_if(has(DATA))?, self.take_if(has(DATA_DIGEST))?) {
            (json, Some((digest, size))) => Data::Large(Arc::new(LargeData { digest, size, json })),
            (Some(json), None) => Data::Kept(json),
            (None, None) if has(DATA_OMITTED) => Data::Omitted,
            (None, None) => Data::Absent,
        };
        let origin = self.take_if(has(ORIGIN))?.map_or(0, u32::from_le_bytes);
        let item = self.take_if(has(ITEM))?.unwrap_or(0);
        Ok(Occurrence { time, source, item, id, origin, raised_by, data, is_sole: has(SOLE) })
    }

    pub fn source(&mut self, symbols: &Symbols) -> Result<Source, StoreError> {
        let ((topic, _), (number, offset)) = (self.name(symbols)?, self.take()?);
        Ok(Source { partition: Partition { topic, number }, offset })
    }
}
