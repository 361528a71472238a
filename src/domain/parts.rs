//! The pieces in which a large activity is loaded, so that an input costs the same in any size.
//!
//! A page is chosen by a hash, and not by a slot's number. Whoever has an event's key or an
//! amendment's id then knows its page, without an index to keep.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cursor::key_hash;
use super::{Action, Activity, EventKey, Head, KeyedEvent, MAX_TREE_SIZE, Slot, TimedCommand};
use super::{amendment_hash, event_hash};

/// About how many slots, or remembered items, a page has.
pub const PAGE: u32 = 16;

/// The order of the variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Part {
    /// With the filters and the condition.
    Context,
    Slots(u32),
    /// Amendments and event ids.
    Memory(u32),
}

/// The parts that are to be loaded before the rules can go on. Nothing has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lacking(pub BTreeSet<Part>);

impl Lacking {
    /// About how many bytes they will take in memory.
    pub fn weight(&self) -> usize {
        self.0.len() * PAGE as usize * size_of::<Slot>()
    }
}

/// How an activity is stored. What has no page is kept with its head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paging {
    pub has_context: bool,
    pub slot_pages: u32,
    pub memory_pages: u32,
}

/// The paging of an activity that has parts, and which of them are loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub paging: Paging,
    pub loaded: BTreeSet<Part>,
}

impl Paging {
    pub fn parts(self) -> impl Iterator<Item = Part> {
        let context = self.has_context.then_some(Part::Context);
        let slots = (0..self.slot_pages).map(Part::Slots);
        context.into_iter().chain(slots).chain((0..self.memory_pages).map(Part::Memory))
    }

    fn len(self) -> usize {
        usize::from(self.has_context) + (self.slot_pages + self.memory_pages) as usize
    }

    pub fn page_of_key(self, key: &EventKey) -> Option<Part> {
        let hash = || u64::from_le_bytes(key_hash(key));
        (self.slot_pages > 0).then(|| Part::Slots((hash() % u64::from(self.slot_pages)) as u32))
    }

    pub fn page_of_memory(self, hash: u64) -> Option<Part> {
        Some(Part::Memory(hash.checked_rem(self.memory_pages.into())? as u32))
    }

    /// Whether its pages have come to hold twice what they should.
    pub fn is_outgrown_by(self, head: &Head) -> bool {
        let has_outgrown = |pages: u32, items: u32| items > 2 * PAGE * pages.max(1);
        has_outgrown(self.slot_pages, head.slots)
            || has_outgrown(self.memory_pages, head.remembered)
    }
}

impl Activity {
    pub fn is_whole(&self) -> bool {
        self.parts.as_ref().is_none_or(|parts| parts.loaded.len() == parts.paging.len())
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        let context = self.context.as_ref().map_or(0, |context| context.len());
        size_of::<Self>() + self.slots.iter().len() * size_of::<Slot>() + context
    }

    pub fn require_whole(&self) -> Result<(), Lacking> {
        match &self.parts {
            Some(parts) if !self.is_whole() => self.require(parts.paging.parts()),
            _ => Ok(()),
        }
    }

    fn require(&self, wanted: impl IntoIterator<Item = Part>) -> Result<(), Lacking> {
        let is_lacking = |part: &Part| self.parts.iter().any(|own| !own.loaded.contains(part));
        let lacking = BTreeSet::from_iter(wanted.into_iter().filter(is_lacking));
        if lacking.is_empty() { Ok(()) } else { Err(Lacking(lacking)) }
    }

    /// Asks for what judging the events of `key` takes.
    pub fn require_key(&self, key: &EventKey) -> Result<(), Lacking> {
        let Some(Parts { paging, .. }) = self.parts.as_deref() else { return Ok(()) };
        let context = (paging.has_context && self.head.filtered).then_some(Part::Context);
        self.require(paging.page_of_key(key).into_iter().chain(context))
    }

    pub fn require_amendment(&self, id: &str) -> Result<(), Lacking> {
        self.require(
            self.parts.as_ref().and_then(|own| own.paging.page_of_memory(amendment_hash(id))),
        )
    }

    /// Asks for what these inputs touch, all at once. Only an end or a notice needs more.
    pub(super) fn require_for(
        &self,
        commands: &[TimedCommand],
        events: &[KeyedEvent],
    ) -> Result<(), Lacking> {
        let Some(&Parts { paging, .. }) = self.parts.as_deref() else { return Ok(()) };
        let head = &self.head;
        if head.is_closed() && commands.is_empty() {
            return Ok(());
        } else if paging.is_outgrown_by(head) {
            return self.require_whole();
        }
        let (mut wanted, mut needs_every_slot) = (Vec::new(), head.is_tree);
        let mut needs_context = head.filtered;
        for KeyedEvent { key, event, .. } in events {
            wanted.extend(paging.page_of_key(key));
            wanted.extend(event_hash(key, event).and_then(|hash| paging.page_of_memory(hash)));
        }
        for command in commands {
            let Action::Amend(amend) = &command.action else { continue };
            let keys = amend.named_keys().chain(amend.added_keys());
            wanted.extend(keys.filter_map(|key| paging.page_of_key(key)));
            wanted.extend(paging.page_of_memory(amendment_hash(&amend.id)));
            needs_every_slot |= amend.needs_tree() && head.slots as usize <= MAX_TREE_SIZE;
            needs_context |= amend.adds();
        }
        wanted.extend((needs_context && paging.has_context).then_some(Part::Context));
        wanted.extend((0..paging.slot_pages).filter(|_| needs_every_slot).map(Part::Slots));
        self.require(wanted)
    }
}
