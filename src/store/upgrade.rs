//! Taking over a shard of format 1, with nothing but what it holds.
//!
//! Only the entries of keys must be converted. They move to new Redis keys a page at a time, and a
//! page is deleted after it is written. A crash therefore repeats one page, and an entry that is
//! there twice does no harm.
//!
//! Meanwhile the shard's token has format 2, which stops the earlier release, and ends in a lease,
//! which keeps other instances out.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::info;

use super::format::{Symbols, ValueDecoder, v1};
use super::keys::{field_of, write_held};
use super::packed::{SUBSCRIBER, pack, unpack, untimed};
use super::token::LEASED;
use super::unsubscribe::{REMOVALS, by_field};
use super::{Backend, Bytes, Legacy, Op, Queue, Reply, Shard, StoreError, StoreToken, Subscriber};
use crate::domain::{Millis, Timestamp};

/// Another instance takes over from one that has not finished a page for this long.
const LEASE: Millis = Millis::seconds(5);

impl StoreToken {
    /// Whether [`Self::read`] would begin or go on with an upgrade of the first shard.
    pub async fn needs_upgrade(backend: &mut dyn Backend) -> Result<bool, StoreError> {
        let status = Op::Status { checkpoints: vec![], queues: false };
        let texts = Self::run(backend, &[(0, status)]).await?;
        Ok(texts.iter().flatten().any(|token| free_from(token).is_some()))
    }

    /// The tokens of the first `shards` shards. It first upgrades any that have an earlier format.
    pub async fn read(
        backend: &mut dyn Backend,
        shards: Shard,
    ) -> Result<Vec<Option<Self>>, StoreError> {
        let ops: Vec<_> = (0..shards)
            .map(|shard| (shard, Op::Status { checkpoints: vec![], queues: false }))
            .collect();
        loop {
            let texts = Self::run(backend, &ops).await?;
            if !advance(backend, &texts).await? {
                return Self::parse_all(&texts);
            }
        }
    }
}

/// When a shard with this token may be taken, if it needs an upgrade.
fn free_from(token: &str) -> Option<Timestamp> {
    match token.split_once(LEASED) {
        Some((_, lease)) if token.starts_with("2 ") => {
            lease.split(' ').next()?.parse().ok().map(Timestamp)
        }
        _ => token.starts_with("1 ").then_some(Timestamp::MIN),
    }
}

/// Upgrades the shards that need it and are free, or waits a moment. False if none needs it.
async fn advance(backend: &mut dyn Backend, tokens: &[Option<String>]) -> Result<bool, StoreError> {
    let (mut needed, mut worked) = (false, false);
    for (shard, token) in
        (0..).zip(tokens).filter_map(|(shard, token)| Some((shard, token.as_ref()?)))
    {
        let Some(free) = free_from(token) else { continue };
        needed = true;
        if free < backend.now() {
            worked = true;
            match (ShardUpgrade { backend, shard, token: token.clone() }).run().await {
                // Another instance has taken it.
                Ok(()) | Err(StoreError::TokenChanged) => {}
                Err(error) => return Err(error),
            }
        }
    }
    if needed && !worked {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(needed)
}

struct ShardUpgrade<'a> {
    backend: &'a mut dyn Backend,
    shard: Shard,
    token: String,
}

impl ShardUpgrade<'_> {
    async fn run(mut self) -> Result<(), StoreError> {
        let upgraded = StoreToken::parse(&self.token)?;
        // This fails without the permission, while the earlier release can still go on.
        self.drain(Legacy::Ids, b"0".into(), Vec::new()).await?;
        // Removals come after the subscribers that they remove.
        for legacy in [Legacy::Keys, Legacy::Spill, Legacy::Held, Legacy::Ids] {
            let (mut cursor, mut done, mut is_last) = (b"0".to_vec(), Vec::new(), false);
            while !is_last || !done.is_empty() {
                let until = self.backend.now() + LEASE;
                self.set_token(format!("{upgraded}{LEASED}{} {}", until.0, fastrand::u64(..)))
                    .await?;
                let page;
                (cursor, page) = self.drain(legacy, cursor, done).await?;
                is_last = cursor == b"0";
                let ops = convert(legacy, &page)?.into_iter().map(|op| (self.shard, op));
                self.backend.call(&self.token, &ops.collect::<Vec<_>>()).await?;
                done =
                    page.into_iter().step_by(if legacy == Legacy::Keys { 2 } else { 1 }).collect();
            }
        }
        self.set_token(upgraded.to_string()).await?;
        info!("upgraded shard {} of {} from stored format 1", self.shard, upgraded.shards);
        Ok(())
    }

    async fn set_token(&mut self, token: String) -> Result<(), StoreError> {
        let expect = Some(std::mem::replace(&mut self.token, token.clone()));
        let found =
            StoreToken::run(self.backend, &[(self.shard, Op::SetToken { expect, token })]).await?;
        (found[0].as_ref() == Some(&self.token)).then_some(()).ok_or(StoreError::TokenChanged)
    }

    async fn drain(
        &mut self,
        legacy: Legacy,
        cursor: Bytes,
        done: Vec<Bytes>,
    ) -> Result<(Bytes, Vec<Bytes>), StoreError> {
        let op = (self.shard, Op::Drain { legacy, cursor, done });
        let reply = self.backend.call(&self.token, &[op]).await?.pop().ok_or(Reply::UNEXPECTED)?;
        let mut members = reply.members()?.into_iter();
        Ok((members.next().ok_or(Reply::UNEXPECTED)?, members.collect()))
    }
}

/// What writes a page in format 2. Appending makes new lists of what is to expire, so the old go.
fn convert(legacy: Legacy, page: &[Bytes]) -> Result<Vec<Op>, StoreError> {
    match legacy {
        Legacy::Keys => {
            let (pairs, _) = page.as_chunks();
            append(
                pairs
                    .iter()
                    .flat_map(|[field, value]| unpack(value).map(move |entry| (&field[..], entry))),
            )
        }
        Legacy::Spill => {
            let split = page
                .iter()
                .map(|member| v1::split_field(member).map(|(_, field, entry)| (field, entry)));
            append(split.collect::<Result<Vec<_>, _>>()?)
        }
        Legacy::Held => {
            let mut removals = Vec::new();
            for list in page.iter().filter_map(|member| member.strip_prefix(REMOVALS)) {
                for &[field, entry] in Vec::from_iter(unpack(list)).as_chunks().0 {
                    removals
                        .push((field_of(field.into()), convert_entry(v1::Subject::Key, entry)?));
                }
            }
            let entries = by_field(removals).collect();
            Ok(vec![Op::Remove { entries, through: Timestamp::MIN, members: Vec::new() }])
        }
        Legacy::Ids => Ok(Vec::new()),
    }
}

fn append<'a>(
    entries: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<Vec<Op>, StoreError> {
    let mut fields = BTreeMap::<(v1::Subject, &[u8]), (Option<Timestamp>, Bytes)>::new();
    // An empty entry only said that others had spilled.
    for (field, entry) in entries.into_iter().filter(|(_, entry)| !entry.is_empty()) {
        let (subject, ..) = v1::split_field(field)?;
        let (latest, packed) = fields.entry((subject, field)).or_default();
        *latest = untimed(entry).map(|(time, _)| time).max(*latest);
        let converted = convert_entry(subject, entry)?;
        pack(packed, |bytes| bytes.extend(converted));
    }
    let mut queues = BTreeMap::<Option<Queue>, (Option<Timestamp>, Vec<_>)>::new();
    for ((subject, field), (time, packed)) in fields {
        let queue = if subject == v1::Subject::EventId { Queue::Ids } else { Queue::Held };
        let (latest, entries) = queues.entry(time.map(|_| queue)).or_default();
        *latest = time.max(*latest);
        entries.push((field_of(field.into()), packed));
    }
    let op = |(queue, (latest, entries)): (Option<_>, _)| Op::Append {
        entries,
        expires: queue.zip(latest),
    };
    Ok(queues.into_iter().map(op).collect())
}

fn convert_entry(subject: v1::Subject, entry: &[u8]) -> Result<Bytes, StoreError> {
    let mut bytes = Bytes::new();
    match (untimed(entry), entry) {
        (Some(_), _) if subject == v1::Subject::Hint => bytes.extend(entry),
        (Some((time, rest)), _) => {
            write_held(&mut bytes, &v1::held(time, rest)?, true, &Symbols::default())
        }
        (None, [SUBSCRIBER, rest @ ..]) => {
            let (activity_id, registration, slot, others) = ValueDecoder(rest).take()?;
            Subscriber { activity_id, registration, slot, others }.write(&mut bytes);
        }
        (None, _) => return Err(StoreError::Corrupt("a key's entry")),
    }
    Ok(bytes)
}
