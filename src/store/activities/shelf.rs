//! Timelines that an owner has as bytes: those that it has had no need to decode, and those that it saved lately.
//!
//! Most events are not the last that their activity needs. Adding those to the stored bytes takes a tenth of
//! the time that decoding, advancing and encoding would. Nobody else writes a shard's state, so what an
//! owner saved is what Redis has, and need not be read again.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::base::{EventKey, Occurrence, Text};
use crate::store::activities::draft::add_events;
use crate::store::activities::fields::timeline_field;
use crate::store::encoding::Symbols;
use crate::store::{Bytes, Commit, Delivery, Draft, Key, Shard, Store, StoreError};

/// What an entry takes besides its value.
const OVERHEAD: usize = 96;
/// A larger value would take the room of many.
const LARGEST_KEPT: usize = 1024;

#[derive(Default)]
pub struct Shelf {
    shards: Vec<Shard>,
    all: HashMap<Text, Shelved>,
    /// Those that have had events added since the last commit, and perhaps have been taken since.
    changed: Vec<(Shard, Text)>,
    /// About how many bytes have been read or changed since the last commit, and how many there are in all.
    pub weight: usize,
    size: usize,
    commits: u32,
}

struct Shelved {
    shard: Shard,
    value: Bytes,
    /// How many of those bytes the store lacks.
    added: u32,
    /// The number of the commit before which it was last used.
    used: u32,
}

impl Shelved {
    fn size(&self) -> usize {
        OVERHEAD + self.value.capacity()
    }
}

impl Shelf {
    /// For the owner of these shards.
    pub fn new(shards: &[Shard]) -> Self {
        Self { shards: shards.into(), ..Self::default() }
    }

    /// Reads the timelines that it lacks. Returns whether there were any.
    pub async fn fill<'i>(
        &mut self,
        store: &mut Store,
        ids: impl Iterator<Item = &'i Text>,
    ) -> Result<bool, StoreError> {
        // A large timeline may get thousands of events in one step.
        let mut seen = HashSet::default();
        let lacking =
            Vec::from_iter(ids.filter(|id| !self.all.contains_key(*id) && seen.insert(*id)));
        let before = self.size;
        for (id, (shard, value)) in lacking.iter().zip(self.read(store, &lacking).await?) {
            self.put((*id).clone(), shard, value);
        }
        self.weight += self.size.saturating_sub(before);
        Ok(!lacking.is_empty())
    }

    /// The shard and the stored value of each.
    async fn read(
        &self,
        store: &mut Store,
        ids: &[&Text],
    ) -> Result<impl Iterator<Item = (Shard, Bytes)> + use<>, StoreError> {
        let shards = Vec::from_iter(ids.iter().map(|id| store.shard_of_activity(id)));
        // Reads need no token. So after a change of shards, an owner that has yet to notice finds others' ids.
        if !shards.iter().all(|shard| self.shards.contains(shard)) {
            return Err(StoreError::TokenChanged);
        }
        let fields = shards.iter().zip(ids).map(|(&shard, id)| (shard, timeline_field(id)));
        let values = store.get(Key::STATE, fields).await?;
        Ok(shards.into_iter().zip(values.into_iter().map(Option::unwrap_or_default)))
    }

    fn put(&mut self, id: Text, shard: Shard, value: Bytes) {
        let new = Shelved { shard, value, added: 0, used: self.commits };
        self.size += new.size();
        self.size -= self.all.insert(id, new).as_ref().map_or(0, Shelved::size);
    }

    /// Keeps a timeline that has just been committed, if it is likely to be wanted again.
    pub fn keep(&mut self, id: Text, shard: Shard, draft: &Draft) {
        if let Some(value) = draft.value_if_waiting().filter(|value| value.len() <= LARGEST_KEPT) {
            self.put(id, shard, value.to_vec());
        }
    }

    /// Adds events to the timelines that are here and have room for them, and leaves the rest in `deliveries`.
    pub fn add_events(&mut self, store: &Store, deliveries: &mut Vec<Delivery>) {
        let symbols = Vec::from_iter(store.shards().map(|shard| store.state_symbols.of(shard)));
        deliveries.retain_mut(|Delivery { key, events, activity_ids, .. }| {
            activity_ids.retain(|id| !self.add_to(id, (key, events), &symbols));
            !activity_ids.is_empty()
        });
    }

    /// Returns whether it did. There are `symbols` for each shard.
    fn add_to(
        &mut self,
        id: &Text,
        events: (&EventKey, &[Occurrence]),
        symbols: &[Arc<Symbols>],
    ) -> bool {
        let Some(one) = self.all.get_mut(id) else { return false };
        let (length, size) = (one.value.len(), one.size());
        if !add_events(&mut one.value, events, &symbols[usize::from(one.shard)]) {
            return false;
        }
        if one.added == 0 {
            self.changed.push((one.shard, id.clone()));
            self.weight += length;
        }
        (one.added, one.used) = (one.added + (one.value.len() - length) as u32, self.commits);
        (self.size, self.weight) =
            (self.size + one.size() - size, self.weight + one.value.len() - length);
        true
    }

    /// Takes out the first of these distinct timelines and decodes them, until they take `most` bytes in memory.
    pub async fn take(
        &mut self,
        store: &mut Store,
        ids: &[&Text],
        most: usize,
    ) -> Result<Vec<(Shard, Draft)>, StoreError> {
        let lacking = Vec::from_iter(ids.iter().copied().filter(|id| !self.all.contains_key(*id)));
        let mut others = self.read(store, &lacking).await?;
        let (mut drafts, mut weight) = (Vec::with_capacity(ids.len()), 0);
        for &id in ids {
            let (shard, mut value, added) = match self.all.remove(id) {
                Some(one) => {
                    self.size -= one.size();
                    (one.shard, one.value, one.added)
                }
                None => {
                    others.next().map(|(shard, value)| (shard, value, 0)).expect("it has been read")
                }
            };
            let draft = store.decode_state(shard, |all| Draft::decode(&mut value, all)).await?;
            let (_, draft) = drafts.push_mut((shard, draft));
            draft.lacks_last(added as usize);
            weight += draft.weight();
            if weight >= most {
                break;
            }
        }
        Ok(drafts)
    }

    /// The shard of each that has changed.
    pub fn changed_shards(&self) -> impl Iterator<Item = Shard> {
        self.changed.iter().map(|(shard, _)| *shard)
    }

    /// Adds those that have changed to the commits of their shards.
    pub fn save(&mut self, commits: &mut BTreeMap<Shard, Commit>) {
        for (_, id) in self.changed.drain(..) {
            let Some(Shelved { shard, value, added, .. }) = self.all.get_mut(&id) else { continue };
            let changes = &mut commits.get_mut(shard).expect("its shard has changed").changes;
            changes.fields.push((timeline_field(&id), value.clone()));
            changes.totals.live += i64::from(std::mem::take(added));
        }
    }

    /// Call it after a commit. If it has more than `most` bytes, those that were used longest ago make room.
    pub fn trim(&mut self, most: usize) {
        (self.weight, self.commits) = (0, self.commits.wrapping_add(1));
        if self.size <= most {
            return;
        }
        let age = |one: &Shelved| self.commits.wrapping_sub(one.used);
        let mut sizes = BTreeMap::<u32, usize>::new();
        self.all.values().for_each(|one| *sizes.entry(age(one)).or_default() += one.size());
        let mut too_old = u32::MAX;
        while self.size > most / 4 * 3
            && let Some((oldest, size)) = sizes.pop_last()
        {
            (too_old, self.size) = (oldest, self.size - size);
        }
        self.all.retain(|_, one| age(one) < too_old);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_were_used_longest_ago_make_room() {
        let (mut shelf, each) = (Shelf::default(), OVERHEAD + 4);
        let left = ["a", "b", "a", "c", "d", "e"].map(|id| {
            shelf.put(id.into(), 0, vec![0; 4]);
            shelf.trim(4 * each);
            assert_eq!(shelf.size, shelf.all.len() * each);
            std::collections::BTreeSet::from_iter(shelf.all.keys().map(Text::as_str))
                .into_iter()
                .collect::<String>()
        });
        assert_eq!(left, ["a", "ab", "ab", "abc", "abcd", "cde"]);
    }
}
