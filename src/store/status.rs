//! What each shard says of itself: how far input has been pushed and applied, and what is due.

use serde::{Deserialize, Serialize};

use super::backend::operations::{INBOX_BYTES, TOKEN};
use super::encoding::codec;
use super::{Bytes, Op, Queue, Raise, RawStatus, Reply, Shard, Store, StoreError};
use crate::base::{Offsets, Partition, Timestamp};

/// The first word of a field of `meta` that is about one partition.
pub(super) const PUSHED: &str = "pushed";
pub(super) const APPLIED: &str = "applied";
pub(super) const WATERMARK: &str = "reached";
/// The other fields.
pub(super) const OWNER: &str = "owner";
pub(super) const INTENT: &str = "intent";
pub(super) const POSITION: &str = "log";
const WRITTEN: &str = "written";
const RELIED_ON: &str = "relied";

pub(super) fn partition_field(word: &str, partition: &Partition) -> String {
    format!("{word} {} {}", partition.number, partition.topic)
}

/// Numbers about a shard's state, which each commit carries. This is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub waiting: i64,
    /// About how many bytes the state has, and how many of changes its log has had since its snapshot began.
    pub live: i64,
    pub logged: i64,
    /// These three are times in milliseconds. The first is when that snapshot began.
    pub snapshot_at: i64,
    pub latest_event: i64,
    /// No event up to this time need be held.
    pub expired_through: i64,
}

/// How much of its log a shard has. This is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    pub generation: u64,
    /// Of the last commit.
    pub number: u64,
    /// No later commit is before this offset.
    pub offset: i64,
    /// Of the owner that made it.
    pub owner: u64,
    pub totals: Totals,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardStatus {
    pub token: Option<String>,
    /// The inbox has, or has had, all input before these offsets.
    pub pushed: Offsets,
    /// The state has had all input before these.
    pub applied: Offsets,
    /// Times in milliseconds. All that Kafka held of the partition at that time is applied.
    pub watermarks: Offsets,
    pub position: LogPosition,
    /// A number that grows with each takeover.
    pub owner: u64,
    /// This owner's commit with this number may be in the log. Its subscriptions have been made, unlike
    /// those of a later owner's with the same number.
    pub intent: (u64, u64),
    pub inbox: u64,
    pub inbox_bytes: u64,
    /// See [`Store::make_dependable`].
    written: i64,
    relied_on: i64,
    /// The earliest time in each of [`Queue::ALL`].
    pub due: [Option<Timestamp>; Queue::ALL.len()],
}

impl ShardStatus {
    fn parse(RawStatus { meta, inbox, due }: RawStatus) -> Option<Self> {
        let mut status = Self { inbox, due, ..Self::default() };
        for (field, value) in &meta {
            let text = || str::from_utf8(value).ok();
            let number = || text()?.trim().parse::<i64>().ok();
            let mut words = str::from_utf8(field).ok()?.splitn(3, ' ');
            let offsets = match words.next()? {
                PUSHED => &mut status.pushed,
                APPLIED => &mut status.applied,
                WATERMARK => &mut status.watermarks,
                name => {
                    match name {
                        TOKEN => status.token = Some(text()?.to_owned()),
                        OWNER => status.owner = number()? as u64,
                        INTENT => status.intent = codec::decode(value, "an intent").ok()?,
                        INBOX_BYTES => status.inbox_bytes = number()? as u64,
                        WRITTEN => status.written = number()?,
                        RELIED_ON => status.relied_on = number()?,
                        POSITION => status.position = codec::decode(value, "a position").ok()?,
                        // A later format may add fields, and must still be told by its token.
                        _ => {}
                    }
                    continue;
                }
            };
            let (partition, topic) = (words.next()?.parse().ok()?, words.next()?.into());
            offsets.insert(Partition { topic, number: partition }, number()?);
        }
        Some(status)
    }
}

#[derive(Clone, Debug, Default)]
pub struct StoreStatus {
    pub shards: Vec<ShardStatus>,
    /// These three are the least that any shard has.
    pub pushed: Offsets,
    pub applied: Offsets,
    pub watermarks: Offsets,
}

/// For each partition that all have, the least.
pub fn least<'a>(mut all: impl Iterator<Item = &'a Offsets>) -> Offsets {
    let mut least = all.next().cloned().unwrap_or_default();
    for other in all {
        least.retain(|partition, own| {
            other.get(partition).map(|&its| *own = its.min(*own)).is_some()
        });
    }
    least
}

/// For each partition that any has, the greatest.
pub fn greatest<'a>(all: impl Iterator<Item = &'a Offsets>) -> Offsets {
    let mut greatest = Offsets::new();
    all.flatten().for_each(|(partition, &next)| raise(&mut greatest, partition, next));
    greatest
}

pub fn raise(offsets: &mut Offsets, partition: &Partition, next: i64) {
    match offsets.get_mut(partition) {
        Some(known) => *known = next.max(*known),
        None => drop(offsets.insert(partition.clone(), next)),
    }
}

impl StoreStatus {
    /// The earliest time in any shard's `queue`.
    pub fn first_due(&self, queue: Queue) -> Option<Timestamp> {
        self.shards.iter().filter_map(|shard| shard.due[queue as usize]).min()
    }

    pub fn waiting(&self) -> i64 {
        self.shards.iter().map(|shard| shard.position.totals.waiting).sum()
    }

    /// The last of the writes that some shard relies on.
    pub fn relied_on(&self) -> i64 {
        self.shards.iter().map(|shard| shard.relied_on).max().unwrap_or(0)
    }

    /// Whether every shard has the writes up to that one.
    pub fn has_written(&self, relied_on: i64) -> bool {
        self.shards.iter().all(|shard| shard.written >= relied_on)
    }
}

impl Store {
    /// Leaves out the queues, which cost the most.
    pub async fn read_status(&mut self) -> Result<StoreStatus, StoreError> {
        self.status(false).await
    }

    pub async fn read_status_with_queues(&mut self) -> Result<StoreStatus, StoreError> {
        self.status(true).await
    }

    async fn status(&mut self, queues: bool) -> Result<StoreStatus, StoreError> {
        let shards = self.shard_statuses(self.shards(), queues).await?;
        Ok(StoreStatus {
            pushed: least(shards.iter().map(|shard| &shard.pushed)),
            applied: least(shards.iter().map(|shard| &shard.applied)),
            watermarks: least(shards.iter().map(|shard| &shard.watermarks)),
            shards,
        })
    }

    /// Fails unless each still has this connection's token.
    pub async fn shard_statuses(
        &mut self,
        shards: impl IntoIterator<Item = Shard>,
        queues: bool,
    ) -> Result<Vec<ShardStatus>, StoreError> {
        let ops = Vec::from_iter(shards.into_iter().map(|shard| (shard, Op::Status { queues })));
        let replies = self.call(&ops).await?;
        let parse = |reply: Reply| {
            let status = reply.status()?;
            if status.token().as_ref() != Some(&self.token_text) {
                return Err(StoreError::TokenChanged);
            }
            ShardStatus::parse(status).ok_or(StoreError::Corrupt("a shard's meta hash"))
        };
        replies.into_iter().map(parse).collect()
    }

    /// Call it between writing to keys, and a write to another shard that relies on those.
    ///
    /// One node of a cluster can go back alone, and nothing else would show what its keys have lost. So
    /// every shard gets a number as `written`, and once that is durable, as `relied`. If any shard relies
    /// on more than some shard has written, one of them went back.
    pub async fn make_dependable(&mut self) -> Result<(), StoreError> {
        if !self.backend.is_split() {
            return self.make_durable().await;
        }
        let written = self.read_status().await?.shards.iter().map(|shard| shard.written).max();
        // It follows the clock, so that a store which went back does not use a number again.
        let to = self.now().0.max(written.unwrap_or(0) + 1);
        self.raise_everywhere(WRITTEN, to).await?;
        self.make_durable().await?;
        self.raise_everywhere(RELIED_ON, to).await
    }

    async fn raise_everywhere(&mut self, field: &str, to: i64) -> Result<(), StoreError> {
        let raises = vec![Raise { field: field.to_owned(), least: i64::MIN, to }];
        let op = |shard| (shard, Op::Push { raises: raises.clone(), element: Bytes::new() });
        self.call(&Vec::from_iter(self.shards().map(op))).await.map(drop)
    }
}
