//! What ended activities leave behind: subscriptions to remove, and ids to forget one day.
//!
//! A commit queues these in its own shard, so that it is one write. A later sweep removes what can go
//! at once, and queues the rest of many commits as one member, which takes far less memory.
//!
//! Most keys only ever have one subscriber and then one event. Such an event is in no list to expire.
//! Whatever removes the subscriber deals with it, so a removal that waits until the event is old clears
//! the key in one visit where it would have taken two.

use std::collections::BTreeMap;

use super::entries::write_subscriber;
use crate::base::{EventKey, Text, Timestamp};
use crate::rules::{Activity, CommandPlace};
use crate::store::backend::packed::{FIELD_SIZE, pack, timed, unpack, untimed};
use crate::store::encoding::{ValueDecoder, codec};
use crate::store::{Bytes, Edit, Op, Queue, Shard, Store, StoreError};

/// Ids in one member of [`Queue::History`], and bytes in one of [`Queue::Removals`].
const LISTED_IDS: usize = 256;
const LISTED_BYTES: usize = 64 << 10;
/// A commit that ends this many activities has nothing to gain from being merged with others.
const MANY: usize = 128;
const CORRUPT: StoreError = StoreError::Corrupt("a list of removals");

/// Queues what one commit leaves.
pub(in crate::store) fn queue_leftovers(
    ended: Vec<(Timestamp, Text)>,
    removals: &[u8],
    edits: &mut Vec<Edit>,
) -> Result<(), StoreError> {
    let mut rest = Bytes::new();
    if ended.len() >= MANY {
        let mut now = Vec::new();
        edits.extend(sort(ended, unpack(removals), Timestamp::MIN, &mut now)?);
        if !now.is_empty() {
            rest = codec::encode(b"", &Vec::<(Timestamp, Text)>::new());
            now.into_iter().for_each(|removal| pack(&mut rest, |bytes| bytes.extend(removal)));
        }
    } else if !ended.is_empty() || !removals.is_empty() {
        rest = [&codec::encode(b"", &ended), removals].concat();
    }
    let members = Vec::from_iter((!rest.is_empty()).then_some((Timestamp(0), rest)));
    edits.push(Edit::Add(Queue::Leftovers.key(), members));
    Ok(())
}

/// Queues the ids to forget, and the removals whose events are after the time `old`. The others go to `now`.
fn sort<'a>(
    mut ended: Vec<(Timestamp, Text)>,
    removals: impl Iterator<Item = &'a [u8]>,
    old: Timestamp,
    now: &mut Vec<&'a [u8]>,
) -> Result<[Edit; 2], StoreError> {
    let mut later = Vec::<(_, Bytes)>::new();
    for removal in removals {
        let time = split(removal)?.time;
        if time <= old.max(Timestamp(0)) {
            now.push(removal);
            continue;
        } else if later.last().is_none_or(|(_, list)| list.len() >= LISTED_BYTES) {
            later.push((time, Bytes::new()));
        }
        let (latest, list) = later.last_mut().expect("there is one");
        *latest = time.max(*latest);
        pack(list, |bytes| bytes.extend(removal));
    }
    ended.sort_by_key(|(time, _)| *time);
    let history = ended.chunks(LISTED_IDS).map(|list| {
        // The time tells apart two lists of the same ids.
        let time = list[list.len() - 1].0;
        (time, codec::encode(b"", &(time, Vec::from_iter(list.iter().map(|(_, id)| id)))))
    });
    Ok([
        Edit::Add(Queue::History.key(), history.collect()),
        Edit::Add(Queue::Removals.key(), later),
    ])
}

/// One subscription that is to go.
struct Removal<'a> {
    /// The time of the event that it may wait for.
    time: Timestamp,
    shard: Shard,
    field: &'a [u8],
    entry: &'a [u8],
}

fn split(removal: &[u8]) -> Result<Removal<'_>, StoreError> {
    let (time, rest) = untimed(removal).ok_or(CORRUPT)?;
    let (&shard, rest) = rest.split_first().ok_or(CORRUPT)?;
    let (field, entry) = rest.split_at_checked(FIELD_SIZE).ok_or(CORRUPT)?;
    Ok(Removal { time, shard: shard.into(), field, entry })
}

impl Store {
    /// Adds to a commit's `removals` the subscription of a command.
    pub fn release(
        &self,
        removals: &mut Bytes,
        (activity_id, place): (&str, CommandPlace),
        (key, sole_event): (&EventKey, Option<Timestamp>),
    ) {
        let (shard, field) = self.locate(key);
        pack(removals, |bytes| {
            bytes.extend(timed(sole_event.unwrap_or(Timestamp(0))));
            bytes.push(shard as u8);
            bytes.extend(field);
            write_subscriber(bytes, activity_id, place);
        });
    }

    /// The same for every subscription of an activity that is whole.
    pub fn release_all(&self, removals: &mut Bytes, activity_id: &str, activity: &Activity) {
        for (place, key) in activity.subscriptions() {
            let slot =
                activity.slots.with_key(key).first().and_then(|&number| activity.slot(number));
            let event = slot.and_then(|slot| slot.marks.first()).map(|mark| &mark.event);
            let sole_event = event.filter(|event| event.is_sole).map(|event| event.time);
            self.release(removals, (activity_id, place), (key, sole_event));
        }
    }

    /// Removes subscriptions, and with each any lone event up to the time `through`.
    async fn remove(&mut self, removals: &[&[u8]], through: Timestamp) -> Result<(), StoreError> {
        // An operation may name a field only once.
        let mut fields = BTreeMap::<_, Bytes>::new();
        for removal in removals {
            let Removal { shard, field, entry, .. } = split(removal)?;
            pack(fields.entry((shard, field)).or_default(), |bytes| bytes.extend(entry));
        }
        let items = fields.into_iter().map(|((shard, field), all)| (shard, (field.to_vec(), all)));
        self.scatter(items, |entries| Op::Remove { entries, through }).await.map(drop)
    }

    /// Carries out members of [`Queue::Removals`], whose events are no later than `through`.
    pub async fn remove_due(
        &mut self,
        owner: u64,
        due: Vec<(Shard, Vec<Bytes>)>,
        through: Timestamp,
    ) -> Result<(), StoreError> {
        let members = due.iter().flat_map(|(_, members)| members);
        self.remove(&Vec::from_iter(members.flat_map(|member| unpack(member))), through).await?;
        self.make_durable().await?;
        let dequeue = |(shard, all)| (shard, owner, vec![Edit::Remove(Queue::Removals.key(), all)]);
        self.edit_as_owner(due.into_iter().map(dequeue)).await
    }

    /// Sorts out members of [`Queue::Leftovers`]. Events up to the time `old` are no longer needed.
    /// Returns how many activities had ended in each shard.
    pub async fn sort_leftovers(
        &mut self,
        owner: u64,
        due: Vec<(Shard, Vec<Bytes>)>,
        old: Timestamp,
    ) -> Result<Vec<(Shard, usize)>, StoreError> {
        let (mut now, mut all, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for (shard, members) in &due {
            let (mut ended, mut removals) = (Vec::<(Timestamp, Text)>::new(), Vec::new());
            for mut decoder in members.iter().map(|member| ValueDecoder(member)) {
                ended.extend(decoder.take::<Vec<_>>()?);
                removals.extend(unpack(decoder.0));
            }
            counts.push((*shard, ended.len()));
            let mut edits = Vec::from(sort(ended, removals.into_iter(), old, &mut now)?);
            edits.push(Edit::Remove(Queue::Leftovers.key(), members.clone()));
            all.push((*shard, owner, edits));
        }
        if !now.is_empty() {
            self.remove(&now, old).await?;
            self.make_durable().await?;
        }
        self.edit_as_owner(all).await.map(|()| counts)
    }
}

/// The ids in a member of [`Queue::History`].
pub fn ids_to_forget(member: &[u8]) -> Result<Vec<Text>, StoreError> {
    Ok(codec::decode::<(Timestamp, _)>(member, "a list of ended activities")?.1)
}
