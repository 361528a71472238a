//! How entries are laid out in [`Table::Activities`](super::Table::Activities).
//!
//! A small activity is one value. A large one keeps its context and each page of slots in a part
//! of its own, named after the registration, so that parts outlive a reuse of the id.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bytes, StoreError, Write};
use crate::domain::{Activity, EarlyCancels, Entry, Head, Json, Restored, Slot, Text, Timestamp};

/// A larger context would make every mark slow.
const INLINE_CONTEXT: usize = 1024;
/// More event data would make reading a batch of activities unbounded.
const INLINE_DATA: u64 = 4096;
pub const HOUR: i64 = 3_600_000;

/// Lets postcard write straight to the end of a vector.
struct Tail<'a>(&'a mut Bytes);

impl postcard::ser_flavors::Flavor for Tail<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            // Most numbers and lengths, for which a call to copy memory would be the main cost.
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn append<T: Serialize + ?Sized>(bytes: &mut Bytes, value: &T) {
    postcard::serialize_with_flavor(value, Tail(bytes)).expect("a vector can grow");
}

pub fn encode<T: Serialize + ?Sized>(prefix: &[u8], value: &T) -> Bytes {
    let mut bytes = Vec::with_capacity(48);
    bytes.extend(prefix);
    append(&mut bytes, value);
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

/// The write that replaces version `expect` with `body`, or deletes it if that is empty.
/// Versions are chained hashes, so one does not come back after a change.
pub fn versioned(field: Bytes, expect: [u8; 8], body: &[u8]) -> Write {
    let version = xxhash_rust::xxh3::xxh3_64_with_seed(body, u64::from_le_bytes(expect));
    let value = if body.is_empty() { Vec::new() } else { [&version.to_le_bytes(), body].concat() };
    Write { field, expect, value }
}

pub fn entry_field(activity_id: &str) -> Bytes {
    [b"a", activity_id.as_bytes()].concat()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Part {
    Context,
    Page(u32),
}

impl Part {
    pub fn all(head: &Head) -> impl Iterator<Item = Self> + use<> {
        [Self::Context].into_iter().chain((0..head.pages()).map(Self::Page))
    }

    pub fn field(self, head: &Head) -> Bytes {
        encode(b"p", &(head.registration, head.registered_at, self))
    }

    pub fn encode(self, activity: &Activity) -> Bytes {
        match self {
            Self::Context => encode(b"", &(&activity.context, &activity.filters)),
            Self::Page(page) => encode(b"", &activity.pages[&page]),
        }
    }

    pub fn load(self, activity: &mut Activity, bytes: &[u8]) -> Result<(), StoreError> {
        match self {
            Self::Context => (activity.context, activity.filters) = decode(bytes, "a context")?,
            Self::Page(page) => drop(activity.pages.insert(page, decode(bytes, "a page")?)),
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
enum Layout<'a> {
    Whole(Cow<'a, Head>, Cow<'a, Option<Json>>, Cow<'a, [Text]>, Cow<'a, [Slot]>),
    Parted(Cow<'a, Head>),
    Cancelled(Cow<'a, EarlyCancels>),
    Restored(Cow<'a, Restored>),
}

/// An entry with what the store must remember beside it.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub entry: Entry,
    /// Its place in the timers' queue.
    pub timer: Option<Timestamp>,
    /// It is an activity whose context and pages are parts.
    pub parted: bool,
}

impl Stored {
    pub fn needs_parts(activity: &Activity) -> bool {
        let texts = activity.context.iter().chain(&activity.filters);
        activity.head.pages() > 1
            || activity.head.data_size > INLINE_DATA
            || texts.map(|text| text.len()).sum::<usize>() > INLINE_CONTEXT
    }

    pub fn encode(&self) -> Bytes {
        let layout = match &self.entry {
            Entry::Free => return Vec::new(),
            Entry::Activity(activity) if self.parted => {
                Layout::Parted(Cow::Borrowed(&activity.head))
            }
            Entry::Activity(activity) => Layout::Whole(
                Cow::Borrowed(&activity.head),
                Cow::Borrowed(&activity.context),
                Cow::Borrowed(&activity.filters),
                Cow::Borrowed(activity.pages.get(&0).map_or(&[], Vec::as_slice)),
            ),
            Entry::Cancelled(cancels) => Layout::Cancelled(Cow::Borrowed(cancels)),
            Entry::Restored(restored) => Layout::Restored(Cow::Borrowed(restored)),
        };
        let mut bytes = Vec::with_capacity(384);
        append(&mut bytes, &(layout, self.timer));
        bytes
    }

    pub fn decode(body: &[u8]) -> Result<Self, StoreError> {
        if body.is_empty() {
            return Ok(Self::default());
        }
        let (layout, timer) = decode(body, "an activity")?;
        let parted = matches!(layout, Layout::Parted(_));
        let entry = match layout {
            Layout::Whole(head, context, filters, slots) => Entry::Activity(Activity {
                head: head.into_owned(),
                context: context.into_owned(),
                filters: filters.into_owned(),
                pages: (!slots.is_empty()).then(|| (0, slots.into_owned())).into_iter().collect(),
            }),
            Layout::Parted(head) => Entry::Activity(Activity {
                head: head.into_owned(),
                context: None,
                filters: Vec::new(),
                pages: BTreeMap::new(),
            }),
            Layout::Cancelled(cancels) => Entry::Cancelled(cancels.into_owned()),
            Layout::Restored(restored) => Entry::Restored(restored.into_owned()),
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
        head.map_or(0, |head| 4096 + head.slots as usize * 64 + head.data_size as usize)
    }
}
