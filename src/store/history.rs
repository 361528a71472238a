//! Completed activities: keeping little of them while Kafka has the rest, and then forgetting them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::codec::{self, Stored, decode};
use super::format::Symbols;
use super::shared::{Shares, large_data};
use super::{
    Bytes, Change, Document, Op, OutboxBatch, OutboxMessage, Queue, ReadProgress, Shard, Store,
    StoreError, Swap, Trimmed, Write, parts,
};
use crate::domain::{
    Activity, Entry, Frontier, Head, MessageKind, Offsets, Outcome, Partition, RegistrationId,
    Rules, Source, State, Text, Timestamp,
};

/// Parts that one step deletes from a shard.
const PARTS: usize = 4096;

/// A published activity.
#[derive(Serialize, Deserialize)]
struct HistoryItem {
    activity_id: Text,
    registration: RegistrationId,
    /// The encoded entry, if there is more to remove than the entry: parts, or subscriptions that
    /// a slow second run of the registration made after the close.
    remains: Option<Bytes>,
}

impl HistoryItem {
    fn new(&OutboxMessage { ref activity_id, ref activity, parted, .. }: &OutboxMessage) -> Self {
        let remains = (parted || activity.head.repeated).then(|| {
            let pages = if parted { BTreeMap::new() } else { activity.pages.clone() };
            let entry =
                Entry::Activity(Activity { pages, ..Activity::of_head(activity.head.clone()) });
            let mut bytes = Bytes::new();
            Stored { entry, timer: None, parted }.encode(&mut bytes, &Symbols::default());
            bytes
        });
        Self { activity_id: activity_id.clone(), registration: activity.head.registration, remains }
    }
}

/// The members of [`Queue::History`] for these completions.
fn lists(ended: &[&OutboxMessage]) -> impl Iterator<Item = Bytes> {
    let items = |list: &[&OutboxMessage]| Vec::from_iter(list.iter().map(|m| HistoryItem::new(m)));
    ended.chunks(256).map(move |list| codec::encode(b"", &items(list)))
}

/// What tells a repeat from a conflict, and what a listing shows.
fn short_head(head: &Head, completion: &Source) -> Head {
    let mut head = Head {
        completion: Some(completion.clone().into()),
        satisfied_by: None,
        cancellation: None,
        data_size: 0,
        trace: None,
        ..head.clone()
    };
    head.deadline.iter_mut().for_each(|deadline| deadline.reminders.clear());
    head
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

impl Store {
    /// Clears away published batches of distinct shards: removes the subscriptions of the activities
    /// that ended, moves those from the outbox to the history, and drops what Kafka keeps of them.
    pub async fn clear(
        &mut self,
        batches: &[OutboxBatch],
        rules: &Rules,
    ) -> Result<(), StoreError> {
        let ended: Vec<Vec<&OutboxMessage>> = batches
            .iter()
            .map(|batch| {
                batch
                    .messages
                    .iter()
                    .filter(|message| message.kind == MessageKind::Completion)
                    .collect()
            })
            .collect();
        self.unsubscribe_all(
            ended.iter().flatten().map(|m| (&m.activity_id, &m.activity)).collect(),
            self.now() - rules.event_window,
        )
        .await?;
        self.make_durable().await?;

        let now = self.now();
        let mut ops = Vec::new();
        for (batch, ended) in batches.iter().zip(ended) {
            let closed_at = ended.iter().filter_map(|message| message.activity.head.closed_at());
            let due = rules.forgets(closed_at.max().unwrap_or(now));
            let history = lists(&ended).map(|list| (due, list)).collect();
            let to = Trimmed { count: batch.position, digest: batch.digest, at: now };
            ops.push((batch.shard, Op::Trim { to, history }));
        }
        self.call(&ops).await?;
        self.shrink(batches).await
    }

    /// Leaves only the heads of the cleared activities whose completions Kafka keeps. One that is
    /// missed here, as after a crash, just stays whole.
    async fn shrink(&mut self, batches: &[OutboxBatch]) -> Result<(), StoreError> {
        let mut ops = Vec::new();
        for OutboxBatch { shard, messages, .. } in batches {
            let (symbols, mut shares) = (self.symbols.of(*shard), Shares::default());
            let (mut writes, mut together) = (Vec::new(), Vec::new());
            for OutboxMessage { activity_id, activity, kept_at, parted, version, .. } in messages {
                let (head, Some(kept_at), Some(version)) = (&activity.head, kept_at, version)
                else {
                    continue;
                };
                // Stray subscriptions are found by the slots, and so are the near misses that
                // explain a deadline. A completion does not show a tree, or a refused amendment.
                if head.repeated
                    || head.tree.is_some()
                    || head.amendments.is_some()
                    || matches!(head.state, State::Closed { outcome: Outcome::Deadline, .. })
                {
                    continue;
                }
                let entry = Entry::Activity(Activity::of_head(short_head(head, kept_at)));
                let encode =
                    |bytes: &mut _| Stored { entry, ..Stored::default() }.encode(bytes, &symbols);
                let write = codec::versioned(codec::entry_field(activity_id), *version, encode);
                if *parted {
                    together.extend([write].into_iter().chain(parts::deletions(head)));
                    shares.add(-1, large_data(activity));
                } else {
                    writes.push(write);
                }
            }
            let (independent, uncounted) = (writes.len(), together.is_empty());
            writes.append(&mut together);
            let swap = Swap {
                writes,
                independent,
                uncounted,
                shares: shares.finish()?,
                ..Swap::default()
            };
            ops.extend((!swap.writes.is_empty()).then_some((*shard, Op::Swap(swap))));
        }
        self.call(&ops).await?;
        self.add_symbols().await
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
            let (mut writes, mut members, mut shares) = (Vec::new(), Vec::new(), Shares::default());
            // Two relays may both have listed an activity.
            let mut seen = BTreeSet::new();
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
                    if let Some(remains) = item.remains.filter(|_| seen.insert(item.registration)) {
                        let id = &item.activity_id;
                        writes.extend(self.remove_remains(shard, id, &remains, &mut shares).await?);
                    }
                    ids.entry(item.activity_id).or_default().push(item.registration);
                }
                members.push(member);
            }
            let (queue, shares) = (Queue::History, shares.finish()?);
            let swap = Swap { writes, shares, queue, dequeue: members, ..Swap::default() };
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
        // A trigger's command has left its queue, or the frontier would not have passed it.
        let registrations = items.iter().map(|item| item.registration);
        for RegistrationId { partition, offset } in registrations.filter(|id| !id.is_of_trigger()) {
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
        shares: &mut Shares,
    ) -> Result<Vec<Write>, StoreError> {
        let Stored { entry: Entry::Activity(mut activity), parted, .. } =
            Stored::decode(remains, &Symbols::default())?
        else {
            return Err(StoreError::Corrupt("a closed activity"));
        };
        let (repeated, mut writes) = (activity.head.repeated, Vec::new());
        if parted {
            writes = self.delete_parts(shard, &mut activity, repeated, shares).await?;
        }
        if repeated {
            self.unsubscribe_all(vec![(id, &activity)], Timestamp::MAX).await?;
        }
        Ok(writes)
    }
}
