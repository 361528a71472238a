//! Removing subscriptions, at once or together with the event that satisfied them.
//!
//! Most keys only ever have one subscriber and then one event. Such an event is in no list to
//! expire. Whatever removes the subscriber deals with it, so a removal that waits until the event is
//! old clears the key in one visit where it would have taken two.

use std::collections::{BTreeMap, btree_map};

use super::packed::{FIELD_SIZE, pack, unpack};
use super::{Bytes, Op, Queue, Shard, Store, StoreError, Subscriber};
use crate::domain::{Activity, EventKey, Text, Timestamp};

/// Subscriptions removed in one round trip.
const AT_ONCE: usize = 8192;
/// Begins a member of [`Queue::Held`] that lists subscriptions to remove.
pub const REMOVALS: &[u8] = b"R";

impl Store {
    pub async fn unsubscribe(
        &mut self,
        subscriptions: &[(&EventKey, Subscriber)],
    ) -> Result<(), StoreError> {
        for chunk in subscriptions.chunks(AT_ONCE) {
            let entries = chunk.iter().map(|(key, subscriber)| {
                let mut entry = Bytes::with_capacity(48);
                subscriber.write(&mut entry);
                (self.locate(key), entry)
            });
            let items = by_field(entries).map(|((shard, field), packed)| (shard, (field, packed)));
            let op = |entries| Op::Remove { entries, through: Timestamp::MIN, members: Vec::new() };
            self.scatter(items, op).await?;
        }
        Ok(())
    }

    /// Removes every subscription of activities that are whole. One that was alone on its key when
    /// it met an event after `held_from` is only queued for removal.
    pub(super) async fn unsubscribe_all(
        &mut self,
        activities: Vec<(&Text, &Activity)>,
        held_from: Timestamp,
    ) -> Result<(), StoreError> {
        let (mut now, mut later) = (Vec::new(), Vec::new());
        for (id, activity) in activities {
            for (key, subscriber) in Subscriber::all(id, activity) {
                let slot = activity.slot(subscriber.slot).filter(|slot| slot.alone);
                match slot
                    .and_then(|slot| Some(&slot.marks.first()?.event))
                    .filter(|mark| mark.time > held_from)
                {
                    Some(mark) => later.push((key, subscriber, mark.time)),
                    None => now.push((key, subscriber)),
                }
            }
        }
        for chunk in later.chunks(AT_ONCE) {
            let mut lists: Vec<_> = self.shards().map(|_| (Timestamp::MIN, Bytes::new())).collect();
            for (key, subscriber, time) in chunk {
                let (shard, field) = self.locate(key);
                let (latest, list) = &mut lists[usize::from(shard)];
                *latest = (*time).max(*latest);
                pack(list, |bytes| {
                    bytes.extend(&field);
                    subscriber.write(bytes);
                });
            }
            let lists = self.shards().zip(lists).filter(|(_, (_, list))| !list.is_empty());
            let op = |(shard, (time, list)): (Shard, (_, Bytes))| {
                (
                    shard,
                    Op::Enqueue { queue: Queue::Held, time, member: [REMOVALS, &list].concat() },
                )
            };
            self.call(&lists.map(op).collect::<Vec<_>>()).await?;
        }
        self.unsubscribe(&now).await
    }
}

/// The operation that carries out lists of removals, and dequeues them.
pub fn carry_out(members: Vec<Bytes>, through: Timestamp) -> Result<Op, StoreError> {
    let mut removals = Vec::new();
    for member in &members {
        for entry in unpack(&member[REMOVALS.len()..]) {
            let (field, subscriber) = entry
                .split_at_checked(FIELD_SIZE)
                .ok_or(StoreError::Corrupt("a list of removals"))?;
            removals.push((field.to_vec(), subscriber));
        }
    }
    Ok(Op::Remove { entries: by_field(removals).collect(), through, members })
}

/// Packs together the entries of each field, since an operation may name a field only once.
pub fn by_field<F: Ord>(
    entries: impl IntoIterator<Item = (F, impl AsRef<[u8]>)>,
) -> btree_map::IntoIter<F, Bytes> {
    let mut fields = BTreeMap::<F, Bytes>::new();
    for (field, entry) in entries {
        pack(fields.entry(field).or_default(), |bytes| bytes.extend(entry.as_ref()));
    }
    fields.into_iter()
}
