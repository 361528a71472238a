//! What an activity keeps for each of its wait records.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::cursor::{KeyHash, key_hash};
use crate::base::{Digest, EventKey, Occurrence, Source, Text, Timestamp};
use crate::rules::Membership;

/// An activity with no more slots than this is searched without an index.
const UNINDEXED: usize = 16;

/// The slots that are loaded, in order of their numbers.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    list: Vec<Slot>,
    /// Numbers by the hash of their key. It is made when a long list is first searched.
    index: OnceCell<HashMap<KeyHash, SlotNumbers>>,
}

pub type SlotNumbers = SmallVec<[u32; 4]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub number: u32,
    pub key: EventKey,
    /// Its place in [`Activity::filters`](crate::rules::Activity::filters).
    pub filter: Option<u16>,
    /// The events that may still matter, in order. A plain record keeps only the earliest.
    pub marks: SmallVec<[Mark; 1]>,
    /// The earliest event that would have been a mark, had an expression not failed on it.
    pub error: Option<Box<FilterError>>,
    /// Absent unless an amendment has added or changed it.
    pub membership: Option<Box<Membership>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub event: Occurrence,
    pub reading: Reading,
}

/// What a record made of an event, so that its expressions run only once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reading {
    Counts,
    /// The hash of its `distinct` value.
    Value(Digest),
    /// Under `latest`, whether it passed `where`.
    Verdict {
        passes: bool,
        value: Digest,
    },
    Amount(Box<Amount>),
    /// Under `quiet`, it is the last of a run of events with no quiet period between them.
    Run {
        from: Timestamp,
    },
}

/// Decimals, as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub amount: Text,
    pub at_least: Text,
    /// How many earlier events `amount` includes. None of those is kept.
    pub folded: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterError {
    pub time: Timestamp,
    pub source: Source,
    pub message: String,
}

/// A place in the order of all events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment<'a> {
    pub time: Timestamp,
    tie: Tie<'a>,
}

/// Where among the events of one millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tie<'a> {
    Before,
    /// With [`Occurrence::item`].
    At(&'a Source, u16),
    After,
}

/// A [`Moment`] that is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedMoment {
    pub time: Timestamp,
    tie: StoredTie,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum StoredTie {
    Before,
    At(Source),
    After,
    AtItem(Source, u16),
}

impl<'a> Moment<'a> {
    pub const fn before(time: Timestamp) -> Self {
        Self { time, tie: Tie::Before }
    }

    pub const fn after(time: Timestamp) -> Self {
        Self { time, tie: Tie::After }
    }

    pub const fn at(time: Timestamp, source: &'a Source, item: u16) -> Self {
        Self { time, tie: Tie::At(source, item) }
    }

    pub const fn of(event: &'a Occurrence) -> Self {
        Self::at(event.time, &event.source, event.item)
    }

    pub fn to_owned(self) -> OwnedMoment {
        let tie = match self.tie {
            Tie::Before => StoredTie::Before,
            Tie::At(source, 0) => StoredTie::At(source.clone()),
            Tie::At(source, item) => StoredTie::AtItem(source.clone(), item),
            Tie::After => StoredTie::After,
        };
        OwnedMoment { time: self.time, tie }
    }
}

impl OwnedMoment {
    pub fn borrowed(&self) -> Moment<'_> {
        match &self.tie {
            StoredTie::Before => Moment::before(self.time),
            StoredTie::At(source) => Moment::at(self.time, source, 0),
            StoredTie::AtItem(source, item) => Moment::at(self.time, source, *item),
            StoredTie::After => Moment::after(self.time),
        }
    }
}

impl Mark {
    pub fn moment(&self) -> Moment<'_> {
        Moment::of(&self.event)
    }

    /// The time of the first event that it stands for.
    pub fn run_start(&self) -> Timestamp {
        if let Reading::Run { from } = self.reading { from } else { self.event.time }
    }
}

impl From<Occurrence> for Mark {
    fn from(event: Occurrence) -> Self {
        Self { event, reading: Reading::Counts }
    }
}

impl Slot {
    pub fn new(key: EventKey, filter: Option<u16>) -> Self {
        Self { number: 0, key, filter, marks: SmallVec::new(), error: None, membership: None }
    }

    /// Whether it counts towards the top of a flat activity.
    pub fn is_met(&self) -> bool {
        let membership = Membership::of(&self.membership);
        membership.is_present() && (membership.waived.is_some() || !self.marks.is_empty())
    }

    /// From when its events count, if an amendment added it.
    pub fn since(&self) -> Option<Timestamp> {
        Some(self.membership.as_ref()?.added?.since)
    }

    /// How many of its marks are not after `moment`.
    pub fn marks_through(&self, moment: Moment) -> usize {
        self.marks.partition_point(|mark| mark.moment() <= moment)
    }

    /// Bytes of event data in its marks.
    pub fn data_size(&self) -> u64 {
        self.marks.iter().map(|mark| mark.event.data.size() as u64).sum()
    }
}

impl FilterError {
    /// That of its record's first event.
    pub fn moment(&self) -> Moment<'_> {
        Moment::at(self.time, &self.source, 0)
    }
}

impl Reading {
    /// Whether the two may be of one event, which is since merged with others.
    pub(in crate::rules) fn is_like(&self, new: &Self) -> bool {
        match self {
            Self::Run { .. } => true,
            Self::Amount(amount) if amount.folded > 0 => true,
            _ => self == new,
        }
    }
}

impl PartialEq for Slots {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl From<Vec<Slot>> for Slots {
    fn from(mut list: Vec<Slot>) -> Self {
        if !list.is_sorted_by_key(|slot| slot.number) {
            list.sort_by_cached_key(|slot| slot.number);
        }
        Self { list, index: OnceCell::new() }
    }
}

impl Slots {
    fn place(&self, number: u32) -> Option<usize> {
        match self.list.get(number as usize) {
            Some(slot) if slot.number == number => Some(number as usize),
            _ => self.list.binary_search_by_key(&number, |slot| slot.number).ok(),
        }
    }

    pub fn get(&self, number: u32) -> Option<&Slot> {
        self.list.get(self.place(number)?)
    }

    /// Its key and its number must stay as they are.
    pub fn get_mut(&mut self, number: u32) -> Option<&mut Slot> {
        self.place(number).map(|place| &mut self.list[place])
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Slot> {
        self.list.iter()
    }

    pub fn marks_mut(&mut self) -> impl Iterator<Item = &mut Mark> {
        self.list.iter_mut().flat_map(|slot| &mut slot.marks)
    }

    pub fn with_key(&self, key: &EventKey) -> SlotNumbers {
        if self.list.len() <= UNINDEXED {
            return self.iter().filter(|slot| slot.key == *key).map(|slot| slot.number).collect();
        }
        let index = self.index.get_or_init(|| {
            let mut index = HashMap::<_, SlotNumbers>::default();
            self.iter()
                .for_each(|one| index.entry(key_hash(&one.key)).or_default().push(one.number));
            index
        });
        let alike = index.get(&key_hash(key)).into_iter().flatten().copied();
        alike.filter(|&number| self.get(number).is_some_and(|slot| slot.key == *key)).collect()
    }

    /// Adds one whose number is above all others.
    pub fn push(&mut self, slot: Slot) {
        assert!(self.list.last().is_none_or(|last| last.number < slot.number));
        if let Some(index) = self.index.get_mut() {
            index.entry(key_hash(&slot.key)).or_default().push(slot.number);
        }
        self.list.push(slot);
    }

    /// Adds those that have been loaded.
    pub fn extend(&mut self, mut loaded: Vec<Slot>) {
        loaded.append(&mut self.list);
        *self = loaded.into();
    }

    /// Drops those from the number `first` on.
    pub fn truncate(&mut self, first: u32) {
        while let Some(slot) = self.list.pop_if(|slot| slot.number >= first) {
            let numbers = self.index.get_mut().and_then(|all| all.get_mut(&key_hash(&slot.key)));
            numbers.into_iter().for_each(|numbers| numbers.retain(|own| *own != slot.number));
        }
    }
}
