//! Format 1, in which every value was a postcard encoding of these types.
//!
//! The release of format 2 left an activity like this until it next changed, so either store may have them.

use serde::Deserialize;

use super::entry::{OldActivity, OldCancel, OldEntry, OldState, Restored};
use crate::base::{Data, Digest, EventKey, Json, Millis, Occurrence, Source, Text, Timestamp};
use crate::rules::{Cancellation, Deadline, RegistrationId, Slot, Trace};
use crate::store::StoreError;
use crate::store::encoding::ValueDecoder;

#[derive(Deserialize)]
enum EntryV1 {
    Whole(HeadV1, Option<Json>, Vec<Text>, Vec<SlotV1>),
    Parted(HeadV1),
    Cancelled([OldCancel; 2]),
    Restored(Box<Restored>),
}

#[derive(Deserialize)]
struct HeadV1 {
    state: OldState,
    identity: (RegistrationId, Timestamp, Digest),
    definition: Option<Text>,
    lookback: Millis,
    need: u32,
    total: u32,
    slots: u32,
    marked: u32,
    _satisfied_by: Option<Timestamp>,
    cancellation: Option<Cancellation>,
    deadline: Option<Deadline>,
    data_size: u64,
    _repeated: bool,
    filtered: bool,
    trace: Option<Trace>,
}

#[derive(Deserialize)]
struct SlotV1 {
    key: EventKey,
    filter: Option<u16>,
    mark: Option<EventV1>,
    _alone: bool,
}

#[derive(Deserialize)]
struct EventV1 {
    time: Timestamp,
    source: Source,
    id: Option<Text>,
    raised_by: Option<Text>,
    data: DataV1,
}

#[derive(Deserialize)]
enum DataV1 {
    Absent,
    Kept(Json),
    Omitted,
}

pub fn entry(body: &[u8]) -> Result<OldEntry, StoreError> {
    Ok(match ValueDecoder(body).take()? {
        EntryV1::Whole(head, context, filters, slots) => {
            let mut old = activity(head);
            (old.activity.context, old.activity.filters) = (context, filters);
            add_slots(&mut old, slots);
            OldEntry::Activity(Box::new(old))
        }
        EntryV1::Parted(head) => {
            OldEntry::Activity(Box::new(OldActivity { has_parts: true, ..activity(head) }))
        }
        EntryV1::Cancelled(both) => OldEntry::Early { cancels: Some(both), amendments: Vec::new() },
        EntryV1::Restored(restored) => OldEntry::Restored(restored),
    })
}

/// Adds the next page of slots.
pub fn page(old: &mut OldActivity, bytes: &[u8]) -> Result<(), StoreError> {
    ValueDecoder(bytes).take().map(|slots| add_slots(old, slots))
}

fn activity(stored: HeadV1) -> OldActivity {
    let mut old = OldActivity::new(stored.state, stored.identity, stored.total);
    let head = &mut old.activity.head;
    head.definition = stored.definition;
    head.lookback = stored.lookback;
    head.need = stored.need;
    head.needs_all = stored.need == stored.total;
    head.slots = stored.slots;
    head.marked = stored.marked;
    head.cancellation = stored.cancellation;
    head.deadline = stored.deadline;
    head.data_size = stored.data_size;
    head.filtered = stored.filtered;
    head.trace = stored.trace;
    old
}

fn add_slots(old: &mut OldActivity, slots: Vec<SlotV1>) {
    for SlotV1 { key, filter, mark, .. } in slots {
        let marks = mark.into_iter().map(|event| occurrence(event).into()).collect();
        old.activity.slots.push(Slot { number: old.next_slot(), marks, ..Slot::new(key, filter) });
    }
}

fn occurrence(EventV1 { time, source, id, raised_by, data }: EventV1) -> Occurrence {
    let data = match data {
        DataV1::Absent => Data::Absent,
        DataV1::Kept(json) => Data::new(json),
        DataV1::Omitted => Data::Omitted,
    };
    Occurrence { time, source, item: 0, id, origin: 0, raised_by, data, is_sole: false }
}
