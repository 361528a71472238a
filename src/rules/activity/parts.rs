//! Which parts of a large activity an input needs.

use std::collections::BTreeSet;

use crate::base::EventKey;
use crate::rules::{
    Action, Activity, KeyedEvent, Lacking, LoadedParts, MAX_TREE_SIZE, Part, Slot, TimedCommand,
    amendment_hash, event_hash,
};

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
        let Some(LoadedParts { paging, .. }) = self.parts.as_deref() else { return Ok(()) };
        let context = (paging.has_context && self.head.filtered).then_some(Part::Context);
        self.require(paging.page_of_key(key).into_iter().chain(context))
    }

    pub fn require_amendment(&self, id: &str) -> Result<(), Lacking> {
        self.require(
            self.parts.as_ref().and_then(|own| own.paging.page_of_memory(amendment_hash(id))),
        )
    }

    /// Asks for what these inputs touch, all at once. Only an end or a notice needs more.
    pub(in crate::rules) fn require_for(
        &self,
        commands: &[TimedCommand],
        events: &[KeyedEvent],
    ) -> Result<(), Lacking> {
        let Some(&LoadedParts { paging, .. }) = self.parts.as_deref() else { return Ok(()) };
        let head = &self.head;
        if head.is_closed() && commands.is_empty() {
            return Ok(());
        } else if paging.is_outgrown_by(head.slots, head.remembered) {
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
