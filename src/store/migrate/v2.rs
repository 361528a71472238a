//! Format 2, in which heads, slots and events each began with flags that said which parts follow.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{OldActivity, OldEntry, OldState, Restored, StagedQueue};
use super::v1;
use crate::base::{Data, Digest, LargeData, Millis, Occurrence, Offsets, Refusal, Text, Timestamp};
use crate::rules::{
    AmendmentProgress, AmendmentRecord, Amount, AppliedChanges, CommandPlace, Firing, Mark,
    Outcome, Reading, Slot, Triggered, key_hash,
};
use crate::store::encoding::{Symbols, ValueDecoder, codec};
use crate::store::{Bytes, StoreError};

/// The first byte of an entry. In format 1 it was below these.
const CANCELLED: u8 = 4;
const RESTORED: u8 = 5;
const EARLY_COMMANDS: u8 = 6;
/// An activity has the highest bit, and with it those that apply.
const ACTIVITY: u8 = 0x80;
const PARTED: u8 = 1;
const TIMER: u8 = 1 << 1;
const CONTEXT: u8 = 1 << 2;

/// The first byte of a page. In format 1 it was the number of slots.
const SLOTS: u8 = 0x80;
const SLOTS_PER_PAGE: u32 = 16;

/// A head's lowest three bits are its state. Bits 14 and 20 mean nothing any more.
const STATE: u32 = 7;
const MARKED: u32 = 1 << 3;
const SATISFIED_BY: u32 = 1 << 4;
const DEADLINE: u32 = 1 << 5;
const NEEDS_FEWER: u32 = 1 << 6;
const COMPLETION: u32 = 1 << 7;
const LOOKBACK: u32 = 1 << 8;
const DEFINITION: u32 = 1 << 9;
const MORE_SLOTS: u32 = 1 << 10;
const CANCELLATION: u32 = 1 << 11;
const FILTERED: u32 = 1 << 12;
const TRACE: u32 = 1 << 13;
const WARNINGS: u32 = 1 << 15;
const TREE: u32 = 1 << 16;
const OTHER_NEED: u32 = 1 << 17;
const LABELS: u32 = 1 << 18;
const AMENDMENTS: u32 = 1 << 19;
const DEFINITION_VERSION: u32 = 1 << 21;
const TRIGGERED: u32 = 1 << 22;
const TRIGGERED_BY_ITEM: u32 = 1 << 23;

/// Of a slot.
const MARK: u32 = 1;
const FILTER: u32 = 1 << 2;
const FILTER_ERROR: u32 = 1 << 3;
const MARKS: u32 = 1 << 4;
const MEMBERSHIP: u32 = 1 << 5;

/// Of an event.
const ID: u32 = 1;
const RAISED_BY: u32 = 1 << 1;
const DATA: u32 = 1 << 2;
const DATA_DIGEST: u32 = 1 << 3;
const DATA_OMITTED: u32 = 1 << 4;
const ORIGIN: u32 = 1 << 5;
const ITEM: u32 = 1 << 6;

#[derive(Clone, Copy, Serialize)]
pub enum OldPart {
    Context,
    Page(u32),
    Staged,
    Log(u8),
}

#[derive(Deserialize)]
struct ProgressV2 {
    first_added: u32,
    members: u32,
    is_open: bool,
    applied_at: Timestamp,
    deadline_set_at: Option<Timestamp>,
    _next: Option<(Timestamp, bool)>,
    count: u32,
    bytes: u64,
    buckets: [u64; 4],
}

#[derive(Deserialize)]
struct RecordV2 {
    id: Text,
    by: Option<Text>,
    reason: Option<Text>,
    time: Timestamp,
    place: CommandPlace,
    firing: Option<Firing>,
    slots: Range<u32>,
    result: Result<AppliedChanges, Refusal>,
}

#[derive(Deserialize)]
enum ReadingV2 {
    Counts,
    Value(Digest),
    Verdict { passes: bool, value: Digest },
    Amount { amount: Text, at_least: Text, folded: u64, ids: Vec<[u8; 8]>, _last: Offsets },
    Run { from: Timestamp },
}

/// `body` is a value without its version.
pub fn entry(body: &[u8], symbols: &Symbols) -> Result<OldEntry, StoreError> {
    let corrupt = StoreError::Corrupt("an activity of an earlier format");
    let (&first, rest) = body.split_first().ok_or(corrupt.clone())?;
    let mut decoder = ValueDecoder(rest);
    Ok(match first {
        ..CANCELLED => v1::entry(body)?,
        CANCELLED => OldEntry::Early { cancels: Some(decoder.take()?), amendments: Vec::new() },
        EARLY_COMMANDS => OldEntry::Early { cancels: decoder.take()?, amendments: decoder.take()? },
        RESTORED => {
            let (restored, _timer): (_, Option<Timestamp>) = decoder.take()?;
            let details = decoder.take_if(!decoder.0.is_empty())?.unwrap_or_default();
            OldEntry::Restored(Box::new(Restored { details, ..restored }))
        }
        ACTIVITY.. => {
            let mut old = head(&mut decoder, symbols)?;
            old.has_parts = first & PARTED != 0;
            decoder.take_if::<i64>(first & TIMER != 0)?;
            if first & CONTEXT != 0 {
                context(&mut decoder, &mut old)?;
            }
            slots(&mut decoder, &mut old, symbols)?;
            OldEntry::Activity(Box::new(old))
        }
        _ => return Err(corrupt),
    })
}

pub fn head(decoder: &mut ValueDecoder, symbols: &Symbols) -> Result<OldActivity, StoreError> {
    let (flags, registration, base, total, digest): (u32, _, _, _, _) = decoder.take()?;
    let has = |flag: u32| flags & flag != 0;
    let state = match flags & STATE {
        0 => OldState::Opening,
        1 => OldState::Open,
        ended @ 2..=4 => OldState::Closed {
            outcome: Outcome::ALL[ended as usize - 2],
            decided_at: decoder.time(base)?,
            closed_at: decoder.time(base)?,
        },
        _ => return Err(StoreError::Corrupt("an activity's state")),
    };
    let mut old = OldActivity::new(state, (registration, base, digest), total);
    let head = &mut old.activity.head;
    (head.marked, head.data_size) = decoder.take_if(has(MARKED))?.unwrap_or_default();
    decoder.take_if::<i64>(has(SATISFIED_BY))?;
    head.deadline = decoder.take_if(has(DEADLINE))?;
    head.need = decoder.take_if(has(NEEDS_FEWER))?.unwrap_or(total);
    head.needs_all = (head.need == total) != has(OTHER_NEED);
    head.completion = has(COMPLETION).then(|| decoder.source(symbols).map(Box::new)).transpose()?;
    head.lookback = decoder.take_if(has(LOOKBACK))?.unwrap_or_default();
    head.definition = has(DEFINITION).then(|| decoder.name(symbols)).transpose()?.map(|n| n.0);
    head.slots = decoder.take_if(has(MORE_SLOTS))?.unwrap_or(total);
    head.cancellation = decoder.take_if(has(CANCELLATION))?;
    head.filtered = has(FILTERED);
    head.trace = decoder.take_if(has(TRACE))?;
    head.warnings = decoder.take_if(has(WARNINGS))?.unwrap_or_default();
    if let Some((_cancels_at, settled)) = decoder.take_if::<(Option<Timestamp>, _)>(has(TREE))? {
        (head.is_tree, old.settled) = (true, settled);
    }
    head.labels = decoder.take_if(has(LABELS))?.unwrap_or_default();
    if let Some(stored) = decoder.take_if::<ProgressV2>(has(AMENDMENTS))? {
        let ProgressV2 { applied_at, deadline_set_at, count, bytes, .. } = stored;
        let new = AmendmentProgress::new(stored.first_added, stored.members, stored.is_open);
        let progress = AmendmentProgress { applied_at, deadline_set_at, count, bytes, ..new };
        (head.amendments, old.buckets) = (Some(Box::new(progress)), stored.buckets);
    }
    head.definition_version = decoder.take_if(has(DEFINITION_VERSION))?;
    if let Some((firing, rearms, after, end)) = decoder.take_if(has(TRIGGERED))? {
        let item = decoder.take_if(has(TRIGGERED_BY_ITEM))?.unwrap_or(0);
        head.triggered = Some(Box::new(Triggered { firing, item, rearms, after, end }));
    }
    Ok(old)
}

pub fn context(decoder: &mut ValueDecoder, old: &mut OldActivity) -> Result<(), StoreError> {
    (old.activity.context, old.activity.filters) = decoder.take()?;
    if old.activity.head.is_tree {
        (old.activity.condition, old.staged_members) = (Some(decoder.take()?), decoder.take()?);
    }
    Ok(())
}

/// Adds the slots that fill the rest of the value.
pub fn slots(
    decoder: &mut ValueDecoder,
    old: &mut OldActivity,
    symbols: &Symbols,
) -> Result<(), StoreError> {
    while !decoder.0.is_empty() {
        let flags: u32 = decoder.take()?;
        let has = |flag: u32| flags & flag != 0;
        let mut slot = Slot::new(decoder.key(symbols)?, decoder.take_if(has(FILTER))?);
        slot.number = old.next_slot();
        slot.error = decoder.take_if(has(FILTER_ERROR))?;
        slot.membership = decoder.take_if(has(MEMBERSHIP))?;
        for _ in 0..decoder.take_if(has(MARKS))?.unwrap_or(usize::from(has(MARK))) {
            let event = event(decoder, old.activity.head.registered_at, symbols)?;
            let reading = match decoder.take_if(has(MARKS))?.unwrap_or(ReadingV2::Counts) {
                ReadingV2::Counts => Reading::Counts,
                ReadingV2::Value(value) => Reading::Value(value),
                ReadingV2::Verdict { passes, value } => Reading::Verdict { passes, value },
                ReadingV2::Run { from } => Reading::Run { from },
                ReadingV2::Amount { amount, at_least, folded, ids, .. } => {
                    // The times of these were not kept. With a time that no event which counts can
                    // have, any event with such an id is a repeat.
                    let never = old.activity.head.since() - Millis(1);
                    let key = u64::from_le_bytes(key_hash(&slot.key));
                    let hashes = ids.into_iter().map(|id| u64::from_le_bytes(id) ^ key);
                    old.activity.ids.extend(hashes.map(|hash| (hash, never)));
                    Reading::Amount(Box::new(Amount { amount, at_least, folded }))
                }
            };
            slot.marks.push(Mark { event, reading });
        }
        old.activity.slots.push(slot);
    }
    Ok(())
}

/// Large data has only its digest, which is not the hash that is used now.
fn event(
    decoder: &mut ValueDecoder,
    base: Timestamp,
    symbols: &Symbols,
) -> Result<Occurrence, StoreError> {
    let (time, source) = (decoder.time(base)?, decoder.source(symbols)?);
    let flags: u32 = decoder.take()?;
    let has = |flag: u32| flags & flag != 0;
    let (id, raised_by) = (decoder.text_if(has(ID))?, decoder.text_if(has(RAISED_BY))?);
    let data = match flags & (DATA | DATA_DIGEST | DATA_OMITTED) {
        0 => Data::Absent,
        DATA => Data::new(decoder.take()?),
        DATA_DIGEST => {
            let (digest, size) = decoder.take()?;
            Data::Large(Arc::new(LargeData { digest, size, json: None }))
        }
        _ => Data::Omitted,
    };
    let origin = decoder.take_if(has(ORIGIN))?.map_or(0, u32::from_le_bytes);
    let item = decoder.take_if(has(ITEM))?.unwrap_or(0);
    Ok(Occurrence { time, source, item, id, origin, raised_by, data, is_sole: false })
}

impl OldPart {
    /// Those that `old` keeps apart, each with its field, in the order in which they must be loaded.
    pub fn all(old: &OldActivity) -> Vec<(Self, Bytes)> {
        let head = &old.activity.head;
        let pages = (0..head.slots.div_ceil(SLOTS_PER_PAGE)).map(Self::Page);
        let is_used =
            |&bucket: &u8| old.buckets[usize::from(bucket / 64)] >> (bucket % 64) & 1 == 1;
        let log = (0..=u8::MAX).filter(is_used).map(Self::Log);
        let staged = head.amendments.is_some().then_some(Self::Staged);
        let parts = [Self::Context].into_iter().chain(pages).chain(staged).chain(log);
        let field =
            |part: Self| codec::encode(b"p", &(head.registration, head.registered_at, part));
        parts.filter(|_| old.has_parts).map(|part| (part, field(part))).collect()
    }

    pub fn load(
        self,
        old: &mut OldActivity,
        bytes: &[u8],
        symbols: &Symbols,
    ) -> Result<(), StoreError> {
        let mut decoder = ValueDecoder(bytes);
        match (self, bytes) {
            (Self::Context, _) => context(&mut decoder, old)?,
            (Self::Page(_), [SLOTS, rest @ ..]) => slots(&mut ValueDecoder(rest), old, symbols)?,
            (Self::Page(_), _) => v1::page(old, bytes)?,
            (Self::Staged, _) => {
                let queue: Option<StagedQueue> = decoder.take()?;
                old.staged = queue.unwrap_or_default().into_values().collect();
            }
            (Self::Log(_), _) => {
                let record = |RecordV2 { id, by, reason, time, place, firing, slots, result }| {
                    AmendmentRecord {
                        number: 0,
                        id,
                        by,
                        reason,
                        time,
                        place,
                        firing,
                        slots,
                        result,
                    }
                };
                old.log.extend(decoder.take::<Vec<_>>()?.into_iter().map(record));
            }
        }
        Ok(())
    }
}
