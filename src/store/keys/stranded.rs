//! Finding and removing subscriptions whose ids have no timeline.

use std::collections::BTreeSet;

use super::entries::subscriber;
use crate::base::{Text, Timestamp};
use crate::store::activities::fields::timeline_field;
use crate::store::backend::packed::{SUBSCRIBER, pack, unpack};
use crate::store::{Bytes, Key, KeyEntries, Op, Shard, Store, StoreError};

/// One subscription, as it is stored.
pub struct Suspect {
    activity_id: Text,
    shard: Shard,
    field: Bytes,
    entry: Bytes,
}

impl Store {
    /// Those of about `count` keys whose ids have no timeline now, and the cursor after them unless they are
    /// the last. Of a key's spilled subscribers it looks at the first `count`.
    pub async fn find_suspects(
        &mut self,
        shard: Shard,
        cursor: Option<Bytes>,
        count: usize,
    ) -> Result<(Vec<Suspect>, Option<Bytes>), StoreError> {
        let (fields, cursor) = self.scan_fields((shard, Key::KEYS), cursor, count).await?;
        let mut all = Vec::new();
        for (field, packed) in fields {
            let (found, mut spilled) = (KeyEntries { shard, packed }, Vec::new());
            if found.has_more() {
                let range = ((shard, field.clone()), vec![SUBSCRIBER]);
                spilled = self.scan_spilled(vec![range], count).await?.concat();
            }
            for entry in unpack(&found.packed).chain(spilled.iter().map(Vec::as_slice)) {
                if let Some(subscriber) = subscriber(entry) {
                    let (activity_id, field) = (subscriber?.activity_id, field.clone());
                    all.push(Suspect { activity_id, shard, field, entry: entry.into() });
                }
            }
        }
        Ok((self.without_timelines(all).await?, cursor))
    }

    /// Removes those whose ids still have no timeline, and with each any lone event up to the time `through`.
    pub async fn remove_suspects(
        &mut self,
        suspects: Vec<Suspect>,
        through: Timestamp,
    ) -> Result<(), StoreError> {
        let removal = |Suspect { shard, field, entry, .. }| {
            let mut packed = Bytes::new();
            pack(&mut packed, |bytes| bytes.extend(entry));
            (shard, Op::Remove { entries: vec![(field, packed)], through })
        };
        let stranded = self.without_timelines(suspects).await?;
        self.call(&Vec::from_iter(stranded.into_iter().map(removal))).await.map(drop)
    }

    async fn without_timelines(&mut self, all: Vec<Suspect>) -> Result<Vec<Suspect>, StoreError> {
        let ids = BTreeSet::from_iter(all.iter().map(|one| one.activity_id.clone()));
        let fields =
            Vec::from_iter(ids.iter().map(|id| (self.shard_of_activity(id), timeline_field(id))));
        let timelines = ids.into_iter().zip(self.get(Key::STATE, fields).await?);
        let lacking =
            BTreeSet::from_iter(timelines.filter_map(|(id, own)| own.is_none().then_some(id)));
        Ok(Vec::from_iter(all.into_iter().filter(|one| lacking.contains(&one.activity_id))))
    }
}
