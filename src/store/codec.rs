//! How entries are laid out in [`Table::Activities`](super::Table::Activities).
//!
//! A small activity is one value. A large or amended one keeps each [`Part`] in a field of its own,
//! named after the registration, so that parts outlive a reuse of the id.

use serde::{Deserialize, Serialize};

use super::format::{Symbols, ValueDecoder, ValueEncoder, v1};
use super::{Bytes, StoreError, Write};
use crate::domain::{
    Activity, EarlyCommands, Entry, Head, LARGE_DATA, PAGE, Part, Restored, Timestamp,
};

/// A larger context would make every mark slow.
const INLINE_CONTEXT: usize = 1024;
/// More event data would make reading a batch of activities unbounded.
const INLINE_DATA: u64 = 4096;
pub const HOUR: i64 = 3_600_000;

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

pub fn encode<T: Serialize + ?Sized>(prefix: &[u8], value: &T) -> Bytes {
    let mut bytes = Vec::with_capacity(48);
    bytes.extend(prefix);
    ValueEncoder(&mut bytes).put(value);
    bytes
}

pub fn decode<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
    what: &'static str,
) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| StoreError::Corrupt(what))
}

/// Splits a stored value into its version and the rest.
pub fn split_version(value: Option<&[u8]>) -> Result<([u8; 8], &[u8]), StoreError> {
    match value {
        None => Ok((Write::ABSENT, &[])),
        Some(value) => {
            let (version, body) =
                value.split_first_chunk().ok_or(StoreError::Corrupt("a version"))?;
            Ok((*version, body))
        }
    }
}

/// The write that replaces version `expect` with the body that `encode` adds, or deletes it if that
/// is empty. Versions are chained hashes, so one does not come back after a change.
pub fn versioned(field: Bytes, expect: [u8; 8], encode: impl FnOnce(&mut Bytes)) -> Write {
    let mut value = Vec::with_capacity(192);
    value.extend(expect);
    encode(&mut value);
    let (version, body) = value.split_at_mut(8);
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(body, u64::from_le_bytes(expect));
    version.copy_from_slice(&hash.to_le_bytes());
    if body.is_empty() {
        value.clear();
    }
    Write { field, expect, value }
}

pub fn entry_field(activity_id: &str) -> Bytes {
    [b"a", activity_id.as_bytes()].concat()
}

impl Part {
    pub(super) fn field(self, head: &Head) -> Bytes {
        encode(b"p", &(head.registration, head.registered_at, self))
    }

    pub(super) fn encode(self, activity: &Activity, symbols: &Symbols) -> Bytes {
        let mut bytes = Vec::with_capacity(512);
        let (mut encoder, base) = (ValueEncoder(&mut bytes), activity.head.registered_at);
        match self {
            Self::Context => put_context(&mut encoder, activity),
            Self::Page(page) => {
                encoder.put(&SLOTS);
                encoder.slots(&activity.pages[&page], base, symbols);
            }
            Self::Pending => encoder.put(&activity.pending),
            Self::Log(bucket) => encoder.put(&activity.log[&bucket]),
        }
        bytes
    }

    pub(super) fn load(
        self,
        activity: &mut Activity,
        bytes: &[u8],
        symbols: &Symbols,
    ) -> Result<(), StoreError> {
        let (base, mut decoder) = (activity.head.registered_at, ValueDecoder(bytes));
        match (self, bytes) {
            (Self::Context, _) => take_context(&mut decoder, activity)?,
            (Self::Page(page), [SLOTS, slots @ ..]) => {
                activity.pages.insert(page, ValueDecoder(slots).slots(PAGE, base, symbols)?);
            }
            (Self::Page(page), _) => drop(activity.pages.insert(page, v1::page(bytes)?)),
            (Self::Pending, _) => activity.pending = decoder.take()?,
            (Self::Log(bucket), _) => drop(activity.log.insert(bucket, decoder.take()?)),
        }
        Ok(())
    }
}

pub fn put_context(encoder: &mut ValueEncoder, activity: &Activity) {
    encoder.put(&(&activity.context, &activity.filters));
    activity.condition.iter().for_each(|condition| encoder.put(condition));
}

pub fn take_context(decoder: &mut ValueDecoder, activity: &mut Activity) -> Result<(), StoreError> {
    (activity.context, activity.filters) = decoder.take()?;
    activity.condition = decoder.take_if(activity.head.tree.is_some())?;
    Ok(())
}

/// An entry with what the store must remember beside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    pub entry: Entry,
    /// Its place in the timers' queue.
    pub timer: Option<Timestamp>,
    /// It is an activity whose context and pages are parts.
    pub parted: bool,
}

impl Stored {
    pub fn needs_parts(activity: &Activity) -> bool {
        let (head, texts) = (&activity.head, activity.context.iter().chain(&activity.filters));
        // Only pages may name shared data, so that no copy in an outbox outlives it.
        let shares = || super::shared::large_data(activity).next().is_some();
        head.completion.is_none()
            && (head.pages() > 1
                || head.amendments.is_some()
                || head.data_size > INLINE_DATA
                || (head.data_size > LARGE_DATA as u64 && shares())
                || texts
                    .map(|text| text.len())
                    .chain(activity.condition.iter().map(|c| c.size()))
                    .sum::<usize>()
                    > INLINE_CONTEXT)
    }

    pub fn encode(&self, bytes: &mut Bytes, symbols: &Symbols) {
        let mut encoder = ValueEncoder(bytes);
        let activity @ Activity { head, context, filters, condition, pages, .. } = match &self.entry
        {
            Entry::Free => return,
            Entry::Early(EarlyCommands { cancels: Some(cancels), amendments, after: None })
                if amendments.is_empty() =>
            {
                return encoder.put(&(CANCELLED, cancels, self.timer));
            }
            Entry::Early(EarlyCommands { cancels, amendments, after }) => {
                return encoder.put(&(EARLY_COMMANDS, cancels, amendments, after, self.timer));
            }
            Entry::Restored(restored) => {
                encoder.put(&(RESTORED, restored, self.timer));
                let details = Some(&restored.details).filter(|&all| *all != Default::default());
                return details.into_iter().for_each(|details| encoder.put(details));
            }
            Entry::Activity(activity) => activity,
        };
        let has_context =
            !self.parted && (context.is_some() || !filters.is_empty() || condition.is_some());
        let flags = [(PARTED, self.parted), (TIMER, self.timer.is_some()), (CONTEXT, has_context)];
        encoder.put(&flags.iter().fold(ACTIVITY, |all, &(flag, on)| all | (flag * u8::from(on))));
        encoder.head(head, symbols);
        self.timer.iter().for_each(|&time| encoder.time(time, head.registered_at));
        if has_context {
            put_context(&mut encoder, activity);
        }
        if let Some(slots) = pages.get(&0).filter(|_| !self.parted) {
            encoder.slots(slots, head.registered_at, symbols);
        }
    }

    pub fn decode(body: &[u8], symbols: &Symbols) -> Result<Self, StoreError> {
        let Some((&first, rest)) = body.split_first() else { return Ok(Self::default()) };
        let mut decoder = ValueDecoder(rest);
        let (entry, timer, parted) = match first {
            ..CANCELLED => v1::entry(body)?,
            CANCELLED | EARLY_COMMANDS => {
                let (cancels, amendments, after) = match first {
                    CANCELLED => (Some(decoder.take()?), Vec::new(), None),
                    _ => decoder.take()?,
                };
                (Entry::Early(EarlyCommands { cancels, amendments, after }), decoder.take()?, false)
            }
            RESTORED => {
                let (restored, timer) = decoder.take()?;
                let details = decoder.take_if(!decoder.0.is_empty())?.unwrap_or_default();
                (Entry::Restored(Restored { details, ..restored }), timer, false)
            }
            ACTIVITY.. => {
                let mut activity = Activity::of_head(decoder.head(symbols)?);
                let (base, count) = (activity.head.registered_at, activity.head.slots.min(PAGE));
                let timer = (first & TIMER != 0).then(|| decoder.time(base)).transpose()?;
                if first & CONTEXT != 0 {
                    take_context(&mut decoder, &mut activity)?;
                }
                if !decoder.0.is_empty() {
                    activity.pages.insert(0, decoder.slots(count, base, symbols)?);
                }
                (Entry::Activity(activity), timer, first & PARTED != 0)
            }
            _ => return Err(StoreError::Corrupt("an activity")),
        };
        Ok(Self { entry, timer, parted })
    }

    pub fn activity(&self) -> Option<&Activity> {
        match &self.entry {
            Entry::Activity(activity) => Some(activity),
            _ => None,
        }
    }

    /// The hour since 1970 in which it was registered, if it is a waiting activity.
    pub fn waiting_since(&self) -> Option<i64> {
        let head = &self.activity().filter(|_| self.entry.is_waiting())?.head;
        Some(head.registered_at.0 / HOUR)
    }

    /// Roughly the bytes that loading every part would add.
    pub fn weight_of_parts(&self) -> usize {
        let head = self.activity().filter(|_| self.parted).map(|activity| &activity.head);
        head.map_or(0, |head| {
            let amendments = head.amendments.as_ref().map_or(0, |all| all.bytes);
            4096 + head.slots as usize * 64 + (head.data_size + amendments) as usize
        })
    }
}
