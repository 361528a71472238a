//! Work that falls due as the frontier moves: timers, held events, and closed activities.
//! Each step is bounded, and returns the shards that had something to do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::codec::{self, Part, Stored, decode};
use super::packed::{unpack, untimed};
use super::unsubscribe::{self, REMOVALS};
use super::{
    Bytes, Change, Document, Op, Queue, ReadProgress, Shard, Store, StoreError, Swap, Updated,
    Write,
};
use crate::domain::{
    Activity, Entry, Frontier, Offsets, Partition, RegistrationId, Rules, Text, Timestamp,
};

/// What one step takes from all shards together.
const MEMBERS: usize = 1024;
const BYTES: usize = 64 << 10;
/// Parts that one step deletes from a shard.
const PARTS: usize = 4096;

/// A published activity.
#[derive(Serialize, Deserialize)]
pub struct HistoryItem {
    activity_id: Text,
    registration: RegistrationId,
    /// The encoded entry, if there is more to remove than the entry: parts, or subscriptions that
    /// a slow second run of the registration made after the close.
    remains: Option<Bytes>,
}

impl HistoryItem {
    pub fn new(activity_id: &Text, activity: &Activity, parted: bool) -> Self {
        let remains = (parted || activity.head.repeated).then(|| {
            let pages = if parted { BTreeMap::new() } else { activity.pages.clone() };
            let entry = Entry::Activity(Activity {
                head: activity.head.clone(),
                context: None,
                filters: Vec::new(),
                pages,
            });
            Stored { entry, timer: None, parted }.encode()
        });
        Self { activity_id: activity_id.clone(), registration: activity.head.registration, remains }
    }

    pub fn encode(items: Vec<Self>) -> Bytes {
        codec::encode(b"", &items)
    }
}

/// Frees an id, unless it has been registered again.
struct FreeId {
    activity_id: Text,
    registrations: Vec<RegistrationId>,
}

impl Change for FreeId {
    fn activity_id(&self) -> &Text {
        &self.activity_id
    }

    fn apply(&mut self, entry: &mut Entry) {
        if let Entry::Activity(activity) = entry
            && self.registrations.contains(&activity.head.registration)
        {
            *entry = Entry::Free;
        }
    }
}

/// Changes nothing, which leaves only the deciding that follows every change.
struct Recheck(Text);

impl Change for Recheck {
    fn activity_id(&self) -> &Text {
        &self.0
    }

    fn apply(&mut self, _: &mut Entry) {}
}

impl Store {
    async fn due(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<(Shard, Vec<Bytes>)>, StoreError> {
        let share = |total: usize| total.div_ceil(shards.len());
        let op = |&shard| {
            (shard, Op::Due { queue, through, limit: share(MEMBERS), budget: share(BYTES) })
        };
        let ops: Vec<_> = shards.iter().map(op).collect();
        let mut due = Vec::new();
        for (&shard, reply) in shards.iter().zip(self.call(&ops).await?) {
            let members: Vec<_> = reply.values()?.into_iter().flatten().collect();
            due.extend((!members.is_empty()).then_some((shard, members)));
        }
        Ok(due)
    }

    pub async fn fire_timers(
        &mut self,
        shards: &[Shard],
        frontier: Frontier,
        rules: &Rules,
    ) -> Result<(Vec<Shard>, Updated), StoreError> {
        let (busy, ids): (Vec<_>, Vec<_>) =
            self.due(shards, Queue::Timers, frontier.all).await?.into_iter().unzip();
        let look = |id| Text::from_utf8(id).map(Recheck).or(Err(StoreError::Corrupt("a timer")));
        let mut changes: Vec<_> = ids.into_iter().flatten().map(look).collect::<Result<_, _>>()?;
        Ok((busy, self.update(&mut changes, frontier, rules).await?))
    }

    /// Drops the held events, or the ids, with a timestamp up to `through`.
    pub async fn expire(
        &mut self,
        shards: &[Shard],
        queue: Queue,
        through: Timestamp,
    ) -> Result<Vec<Shard>, StoreError> {
        let (mut busy, mut ops) = (Vec::new(), Vec::new());
        for (shard, members) in self.due(shards, queue, through).await? {
            busy.push(shard);
            let (removals, members): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|member| member.starts_with(REMOVALS));
            if !removals.is_empty() {
                ops.push((shard, unsubscribe::carry_out(removals, through)?));
            }
            // Stopping at these lists' own time bounds what goes from a hot key in one step.
            let (mut through, mut fields) = (Timestamp::MIN, Vec::new());
            for member in &members {
                let (time, list) =
                    untimed(member).ok_or(StoreError::Corrupt("a list of held events"))?;
                through = through.max(time);
                fields.extend(unpack(list).map(<[u8]>::to_vec));
            }
            fields.sort_unstable();
            fields.dedup();
            if !members.is_empty() {
                ops.push((shard, Op::Expire { fields, through, queue, members }));
            }
        }
        self.call(&ops).await?;
        Ok(busy)
    }

    /// Forgets published activities whose history period is over. `applied` is the checkpoint of
    /// `commands_topic`, and maybe of others.
    pub async fn forget(
        &mut self,
        shards: &[Shard],
        frontier: Frontier,
        rules: &Rules,
        (commands_topic, applied): (&str, &Offsets),
    ) -> Result<Vec<Shard>, StoreError> {
        let mut ids = BTreeMap::<Text, Vec<RegistrationId>>::new();
        let mut ops = Vec::new();
        for (shard, due) in self.due(shards, Queue::History, frontier.all).await? {
            let (mut writes, mut members) = (Vec::new(), Vec::new());
            for member in due {
                // A short list can stand for many large activities.
                if writes.len() >= PARTS {
                    break;
                }
                let items: Vec<HistoryItem> = decode(&member, "a list of closed activities")?;
                if self.may_be_read_again(&items, commands_topic, applied).await? {
                    break;
                }
                for item in items {
                    if let Some(remains) = &item.remains {
                        writes
                            .extend(self.remove_remains(shard, &item.activity_id, remains).await?);
                    }
                    ids.entry(item.activity_id).or_default().push(item.registration);
                }
                members.push(member);
            }
            let swap = Swap { writes, queue: Queue::History, dequeue: members, ..Swap::default() };
            ops.extend((!swap.dequeue.is_empty()).then_some((shard, Op::Swap(swap))));
        }
        let free = |(activity_id, registrations)| FreeId { activity_id, registrations };
        self.update(&mut ids.into_iter().map(free).collect::<Vec<_>>(), frontier, rules).await?;
        self.call(&ops).await?;
        Ok(ops.into_iter().map(|(shard, _)| shard).collect())
    }

    /// Whether a worker that crashed now would read one of their registrations again, and so create
    /// a forgotten activity a second time. That is rare, since the frontier is a history period on.
    async fn may_be_read_again(
        &mut self,
        items: &[HistoryItem],
        topic: &str,
        applied: &Offsets,
    ) -> Result<bool, StoreError> {
        for &HistoryItem { registration: RegistrationId { partition, offset }, .. } in items {
            let partition = Partition { topic: topic.into(), number: partition };
            if applied.get(&partition) <= Some(&offset) {
                // An offset that nobody has started is from a topic that has since been replaced.
                let (_, reading) =
                    self.read_document::<ReadProgress>(Document::ReadProgress(&partition)).await?;
                if reading.is_some_and(|reading| offset < reading.started) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Removes stray subscriptions, and returns the writes that delete the parts.
    async fn remove_remains(
        &mut self,
        shard: Shard,
        id: &Text,
        remains: &[u8],
    ) -> Result<Vec<Write>, StoreError> {
        let Stored { entry: Entry::Activity(mut activity), parted, .. } = Stored::decode(remains)?
        else {
            return Err(StoreError::Corrupt("a closed activity"));
        };
        if activity.head.repeated {
            if parted {
                self.fill(vec![(shard, &mut activity)]).await?;
            }
            self.unsubscribe_all(vec![(id, &activity)], Timestamp::MAX).await?;
        }
        let delete = |part: Part| Write {
            field: part.field(&activity.head),
            expect: Write::ANY,
            value: Vec::new(),
        };
        Ok(Part::all(&activity.head).filter(|_| parted).map(delete).collect())
    }
}
