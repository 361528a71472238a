//! Timelines that an owner has read since its last commit, and has had no need to decode.
//!
//! Most events are not the last that their activity needs. Adding those to the stored bytes takes a tenth of
//! the time that decoding, advancing and encoding would.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::commit::Commit;
use super::draft::add_events;
use super::fields::timeline_field;
use crate::base::{EventKey, Occurrence, Text};
use crate::store::{Bytes, Draft, Key, Shard, Store, StoreError};

/// What an entry takes besides its value.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Shelf {
    all: HashMap<Text, Shelved>,
    /// About how many bytes they take.
    pub weight: usize,
}

struct Shelved {
    shard: Shard,
    value: Bytes,
    /// How many of those bytes the store lacks.
    added: usize,
}

impl Shelf {
    /// Reads the timelines that it lacks.
    pub async fn read<'i>(
        &mut self,
        store: &mut Store,
        ids: impl Iterator<Item = &'i Text>,
    ) -> Result<(), StoreError> {
        let lacking = ids.filter(|id| !self.all.contains_key(*id));
        let lacking = Vec::from_iter(lacking.map(|id| (store.shard_of_activity(id), id)));
        let values = store
            .get(Key::STATE, lacking.iter().map(|&(shard, id)| (shard, timeline_field(id))))
            .await?;
        self.all.reserve(lacking.len());
        for ((shard, id), value) in lacking.into_iter().zip(values) {
            let value = value.unwrap_or_default();
            self.weight += OVERHEAD + value.len();
            self.all.insert(id.clone(), Shelved { shard, value, added: 0 });
        }
        Ok(())
    }

    /// Adds events to a timeline, if it is here and has room for them. Returns whether it did.
    pub fn add_events(
        &mut self,
        store: &Store,
        id: &str,
        events: (&EventKey, &[Occurrence]),
    ) -> bool {
        let Some(Shelved { shard, value, added }) = self.all.get_mut(id) else { return false };
        let before = value.len();
        let had_room = add_events(value, events, &store.state_symbols.of(*shard));
        *added += value.len() - before;
        had_room
    }

    /// Takes out the first of these timelines and decodes them, until they take `most` bytes in memory.
    pub async fn take(
        &mut self,
        store: &mut Store,
        ids: &[&Text],
        most: usize,
    ) -> Result<Vec<Draft>, StoreError> {
        self.read(store, ids.iter().copied()).await?;
        let (mut drafts, mut weight) = (Vec::with_capacity(ids.len()), 0);
        for &id in ids {
            let Shelved { shard, mut value, added } =
                self.all.remove(id).expect("it has been read");
            let draft = drafts
                .push_mut(store.decode_state(shard, |all| Draft::decode(&mut value, all)).await?);
            draft.lacks_last(added);
            weight += draft.weight();
            if weight >= most {
                break;
            }
        }
        Ok(drafts)
    }

    /// Empties it into the commits of the shards that have had events added.
    pub fn save(&mut self, commits: &mut BTreeMap<Shard, Commit>) {
        for (id, Shelved { shard, value, added }) in
            self.all.drain().filter(|(_, one)| one.added > 0)
        {
            let changes = &mut commits.get_mut(&shard).expect("it has had input").changes;
            changes.fields.push((timeline_field(&id), value));
            changes.totals.live += added as i64;
        }
        self.weight = 0;
    }
}
