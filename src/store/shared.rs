//! Large event data, which a shard keeps once however many of its activities were marked with it.
//!
//! A mark has only the digest. The shard counts the marks that name each digest, in the swap that
//! writes or deletes their pages, and drops the data with the last of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Bytes, Shard, Share, Store, StoreError, Table};
use crate::domain::{Activity, Data, Digest, LargeData, Text};

/// The large data of the loaded marks.
pub fn large_data(activity: &Activity) -> impl Iterator<Item = &Arc<LargeData>> {
    activity
        .pages
        .values()
        .flatten()
        .flat_map(|slot| &slot.marks)
        .filter_map(|mark| mark.event.data.large())
}

pub fn data_field(digest: &Digest) -> Bytes {
    [&b"L"[..], digest].concat()
}

pub fn count_field(digest: &Digest) -> Bytes {
    [&b"N"[..], digest].concat()
}

/// How the number of marks with each piece of data changes.
#[derive(Default)]
pub struct Shares(BTreeMap<Digest, (i64, Arc<LargeData>)>);

impl Shares {
    pub fn add<'a>(&mut self, change: i64, data: impl IntoIterator<Item = &'a Arc<LargeData>>) {
        for data in data {
            let (count, known) = self.0.entry(data.digest).or_insert_with(|| (0, data.clone()));
            *count += change;
            if known.json.is_none() {
                known.clone_from(data);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.values().for_each(|(change, data)| self.add(*change, [data]));
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(|(change, _)| *change == 0)
    }

    pub fn finish(self) -> Result<Vec<Share>, StoreError> {
        let changed = self.0.into_iter().filter(|(_, (change, _))| *change != 0);
        let share = |(digest, (change, data)): (Digest, (i64, Arc<LargeData>))| {
            let json = if change > 0 { data.json.as_deref() } else { Some("") };
            let json = json.ok_or(StoreError::Corrupt("a mark without its data"))?;
            Ok(Share { digest, change, data: json.into() })
        };
        changed.map(share).collect()
    }
}

impl Store {
    /// Loads the large data of these activities' marks. False if some is gone.
    pub(super) async fn load_large_data(
        &mut self,
        activities: &mut [(Shard, &mut Activity)],
    ) -> Result<bool, StoreError> {
        let mut shards = BTreeMap::new();
        for (shard, activity) in &*activities {
            shards.extend(large_data(activity).map(|data| (data.digest, *shard)));
        }
        let fields = shards.iter().map(|(digest, &shard)| (shard, data_field(digest)));
        let mut loaded = BTreeMap::new();
        for (&digest, value) in shards.keys().zip(self.get(Table::Activities, fields).await?) {
            let Some(value) = value else { return Ok(false) };
            let json = Text::from_utf8(value).or(Err(StoreError::Corrupt("an event's data")))?;
            loaded
                .insert(digest, Arc::new(LargeData { digest, size: json.len(), json: Some(json) }));
        }
        let slots = activities.iter_mut().flat_map(|(_, a)| a.pages.values_mut().flatten());
        for mark in slots.flat_map(|slot| &mut slot.marks) {
            if let Data::Large(data) = &mut mark.event.data {
                *data = loaded[&data.digest].clone();
            }
        }
        Ok(true)
    }
}
