//! Operations as Redis commands, and their replies.

use std::sync::LazyLock;

use redis::{Cmd, Script, Value};

use super::layout::ShardKeys;
use crate::domain::{Millis, Partition, Timestamp};
use crate::store::packed::{PACKED_SIZE, clamped, timed, unpack};
use crate::store::shared::{count_field, data_field};
use crate::store::{
    Bytes, Checkpoint, Legacy, Marker, Op, Queue, Reply, Set, ShardStatus, Share, StoreError, Swap,
    Table, Write,
};

pub struct Lua {
    pub source: &'static str,
    hash: LazyLock<String>,
}

macro_rules! scripts {
    ($($name:ident = $($file:literal)+;)+) => {
        $(static $name: Lua = Lua {
            source: concat!(include_str!("lua/prelude.lua"), $(include_str!($file)),+),
            hash: LazyLock::new(|| Script::new($name.source).get_hash().to_owned()),
        };)+
        pub static SCRIPTS: &[&Lua] = &[$(&$name),+];
    };
}

scripts! {
    STATUS = "lua/status.lua";
    CLEAR = "lua/clear.lua";
    SWAP = "lua/swap.lua";
    APPEND = "lua/listing.lua" "lua/append.lua";
    REMOVE = "lua/listing.lua" "lua/prune.lua" "lua/remove.lua";
    ENQUEUE = "lua/enqueue.lua";
    EXPIRE = "lua/prune.lua" "lua/expire.lua";
    DUE = "lua/due.lua";
    OUTBOX = "lua/outbox.lua";
    TRIM = "lua/trim.lua";
    DRAIN = "lua/drain.lua";
}

impl Lua {
    fn call(&self, cmd: &mut Cmd, keys: &ShardKeys, others: &[&String], token: &str) {
        cmd.arg("EVALSHA").arg(&*self.hash).arg(others.len() + 1);
        cmd.arg(&keys.meta).arg(others).arg(token);
    }
}

/// The first word of a checkpoint's field in the meta hash, for each of [`Marker::ALL`].
const MARKER_NAMES: [&str; Marker::ALL.len()] =
    ["offset", "watermark", "decided", "full", "clock", "queued", "subscriptions"];

fn checkpoint_field(marker: Marker, partition: &Partition) -> String {
    format!("{} {} {}", MARKER_NAMES[marker as usize], partition.number, partition.topic)
}

fn parse_checkpoint_field(field: &str) -> Option<(Marker, Partition)> {
    let (name, rest) = field.split_once(' ')?;
    let (number, topic) = rest.split_once(' ')?;
    let marker = Marker::ALL[MARKER_NAMES.iter().position(|known| *known == name)?];
    Some((marker, Partition { topic: topic.into(), number: number.parse().ok()? }))
}

/// Scores are doubles, which hold whole numbers up to this exactly.
fn score(time: Timestamp) -> i64 {
    time.0.clamp(-(1 << 53), 1 << 53)
}

fn args<'a>(cmd: &mut Cmd, values: impl IntoIterator<Item = &'a Bytes>) {
    for value in values {
        cmd.arg(value);
    }
}

fn scored(cmd: &mut Cmd, members: &[(Timestamp, Bytes)]) {
    for (time, member) in members {
        cmd.arg(score(*time)).arg(member);
    }
}

/// An empty command with about the room that `op` takes, so that a large one is copied only once.
fn with_room_for(op: &Op) -> Cmd {
    let (items, bytes) = match op {
        Op::Get { fields, .. } => (fields.len(), fields.iter().map(Vec::len).sum()),
        Op::Append { entries, .. } | Op::Remove { entries, .. } => {
            (2 * entries.len(), entries.iter().map(|(field, new)| field.len() + new.len()).sum())
        }
        Op::Swap(Swap { writes, enqueue, dequeue, list, unlist, outbox, .. }) => {
            let size = |w: &Write| w.expect.len() + w.field.len() + w.value.len();
            let members = [dequeue, list, unlist, outbox].into_iter().flatten();
            let (count, bytes) = members.fold((0, 0), |(n, bytes), m| (n + 1, bytes + m.len() + 1));
            let timers = enqueue.iter().map(|(_, member)| member.len() + 16);
            (
                2 * (writes.len() + enqueue.len()) + list.len() + count,
                writes.iter().map(size).chain(timers).sum::<usize>() + bytes,
            )
        }
        _ => (0, 0),
    };
    Cmd::with_capacity(64 + items, 1024 + bytes)
}

pub fn command(keys: &ShardKeys, token: &str, op: &Op) -> Cmd {
    let mut cmd = with_room_for(op);
    write(&mut cmd, keys, token, op);
    cmd
}

fn write(cmd: &mut Cmd, keys: &ShardKeys, token: &str, op: &Op) {
    match op {
        Op::SetToken { expect, token: new } => {
            status(cmd, keys, expect.as_deref().unwrap_or(""), new, &[], false)
        }
        Op::Clear { expect } => {
            let tables =
                [&keys.activities, &keys.keys, &keys.spill, &keys.index, &keys.outbox, &keys.hours];
            CLEAR.call(cmd, keys, &Vec::from_iter(tables.into_iter().chain(&keys.queues)), expect);
        }
        Op::Status { checkpoints, queues } => status(cmd, keys, token, "", checkpoints, *queues),
        Op::Get { table, fields } => {
            cmd.arg("HMGET");
            cmd.arg(if *table == Table::Keys { &keys.keys } else { &keys.activities });
            args(cmd, fields);
        }
        Op::Swap(changes) => swap(cmd, keys, token, changes),
        Op::Append { entries, expires } => {
            let queue = keys.queue(expires.map(|(queue, _)| queue).unwrap_or_default());
            APPEND.call(cmd, keys, &[&keys.keys, &keys.spill, queue], token);
            match expires {
                Some((_, time)) => cmd.arg(PACKED_SIZE).arg(clamped(*time)),
                None => cmd.arg(PACKED_SIZE).arg(""),
            };
            args(cmd, entries.iter().flat_map(|(field, new)| [field, new]));
        }
        Op::Remove { entries, through, members } => {
            REMOVE.call(cmd, keys, &[&keys.keys, &keys.spill, keys.queue(Queue::Held)], token);
            cmd.arg(score(*through)).arg(entries.len());
            args(cmd, entries.iter().map(|(field, _)| field));
            args(cmd, entries.iter().map(|(_, gone)| gone));
            args(cmd, members);
        }
        Op::Enqueue { queue, time, member } => {
            ENQUEUE.call(cmd, keys, &[keys.queue(*queue)], token);
            cmd.arg(score(*time)).arg(member);
        }
        Op::Expire { fields, through, queue, members } => {
            EXPIRE.call(cmd, keys, &[&keys.keys, &keys.spill, keys.queue(*queue)], token);
            cmd.arg(&timed(*through + Millis(1))[..]).arg(fields.len());
            args(cmd, fields.iter().chain(members));
        }
        Op::Scan { set, from, to, limit } => {
            cmd.arg("ZRANGEBYLEX");
            cmd.arg(if *set == Set::Spill { &keys.spill } else { &keys.index });
            cmd.arg([b"[", &from[..]].concat()).arg([b"(", &to[..]].concat());
            cmd.arg("LIMIT").arg(0).arg(limit);
        }
        Op::Due { queue, through, limit, budget } => {
            DUE.call(cmd, keys, &[keys.queue(*queue)], token);
            cmd.arg(score(*through)).arg(limit).arg(budget);
        }
        Op::Outbox { after, budget } => {
            OUTBOX.call(cmd, keys, &[&keys.outbox], token);
            cmd.arg(after).arg(budget);
        }
        Op::Hours => {
            cmd.arg("HKEYS");
            cmd.arg(&keys.hours);
        }
        Op::Drain { legacy, cursor, done } => {
            DRAIN.call(cmd, keys, &[&keys.legacy[*legacy as usize]], token);
            cmd.arg(if *legacy == Legacy::Keys { "hash" } else { "set" }).arg(cursor);
            args(cmd, done);
        }
        Op::Trim { to, history } => {
            TRIM.call(cmd, keys, &[&keys.outbox, &keys.queues[2]], token);
            cmd.arg(to.count).arg(to.digest).arg(to.at.0);
            scored(cmd, history);
        }
    }
}

fn status(
    cmd: &mut Cmd,
    keys: &ShardKeys,
    expect: &str,
    token: &str,
    checkpoints: &[Checkpoint],
    queues: bool,
) {
    let [timers, held, history, ids, commands] = &keys.queues;
    let all = [commands, &keys.outbox, timers, held, history, ids];
    STATUS.call(cmd, keys, if queues { &all } else { &all[..1] }, expect);
    cmd.arg(token);
    for checkpoint in checkpoints {
        cmd.arg(checkpoint_field(checkpoint.marker, &checkpoint.partition))
            .arg(checkpoint.seen.unwrap_or(-1));
        cmd.arg(checkpoint.next).arg(checkpoint.force);
    }
}

/// The named arguments of `swap.lua`, which describes each.
#[derive(serde::Serialize)]
struct SwapHeader {
    guards: usize,
    hours: usize,
    writes: usize,
    independent: usize,
    deletes: usize,
    enqueues: usize,
    dequeues: usize,
    lists: usize,
    unlists: usize,
    shares: usize,
    counts: u8,
    as_of: Option<u64>,
    /// As text, since Lua would round a large number when it makes text of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued_at: Option<String>,
}

fn swap(cmd: &mut Cmd, keys: &ShardKeys, token: &str, swap: &Swap) {
    let (queue, commands) = (keys.queue(swap.queue), keys.queue(Queue::Commands));
    let used = [&keys.activities, queue, &keys.outbox, &keys.hours, &keys.index, commands];
    SWAP.call(cmd, keys, &used, token);
    let header = SwapHeader {
        guards: swap.guards.len(),
        hours: swap.waiting.len(),
        writes: swap.writes.len(),
        independent: swap.independent,
        deletes: swap.writes.iter().filter(|write| write.value.is_empty()).count(),
        enqueues: swap.enqueue.len(),
        dequeues: swap.dequeue.len(),
        lists: swap.list.len(),
        unlists: swap.unlist.len(),
        shares: swap.shares.len(),
        counts: (!swap.uncounted).into(),
        as_of: swap.as_of,
        queued_at: swap.queued_at.map(|time| score(time).to_string()),
    };
    cmd.arg(serde_json::to_vec(&header).expect("numbers can be encoded"));
    cmd.arg(swap.writes.iter().flat_map(|write| write.expect).collect::<Bytes>());
    for (marker, partition, _) in &swap.guards {
        cmd.arg(checkpoint_field(*marker, partition));
    }
    for (.., offset) in &swap.guards {
        cmd.arg(offset);
    }
    for (hour, change) in &swap.waiting {
        cmd.arg(hour).arg(change);
    }
    args(cmd, swap.writes.iter().flat_map(|write| [&write.field, &write.value]));
    scored(cmd, &swap.enqueue);
    args(cmd, &swap.dequeue);
    for member in &swap.list {
        cmd.arg(0).arg(member);
    }
    args(cmd, &swap.unlist);
    for Share { digest, change, data } in &swap.shares {
        cmd.arg(count_field(digest)).arg(change).arg(data_field(digest)).arg(data);
    }
    args(cmd, &swap.outbox);
}

fn parse<T: redis::FromRedisValue>(value: Value) -> Result<T, StoreError> {
    redis::from_redis_value(value).or(Err(Reply::UNEXPECTED))
}

/// The `count` packed values that `append.lua` has joined.
fn split(mut joined: &[u8], count: usize) -> Vec<Option<Bytes>> {
    let next = |_| {
        let (value, rest) = joined.split_at(unpack(joined).map(|entry| 4 + entry.len()).sum());
        joined = rest.get(4..).unwrap_or_default();
        (!value.is_empty()).then(|| value.to_vec())
    };
    (0..count).map(next).collect()
}

/// Reads the reply to `op`, and the server's time if it has that.
pub fn reply(op: &Op, value: Value) -> Result<(Reply, Option<Timestamp>), StoreError> {
    let reply = match op {
        Op::SetToken { .. } | Op::Status { .. } => {
            let (meta, outbox, due, time) = parse(value)?;
            let status = parse_status(meta, outbox, due)
                .ok_or(StoreError::Corrupt("a shard's meta hash"))?;
            return Ok((Reply::Status(status.into()), Some(instant(time))));
        }
        Op::Append { entries, .. } => Reply::Values(split(&parse::<Bytes>(value)?, entries.len())),
        Op::Get { .. } | Op::Scan { .. } | Op::Due { .. } | Op::Drain { .. } | Op::Hours => {
            Reply::Values(parse(value)?)
        }
        Op::Swap(_) => {
            let (swaps, stale) = parse(value)?;
            Reply::Swapped { swaps, stale }
        }
        Op::Outbox { .. } => {
            let (before, elements) = parse(value)?;
            Reply::Outbox { before, elements }
        }
        Op::Clear { .. }
        | Op::Remove { .. }
        | Op::Enqueue { .. }
        | Op::Expire { .. }
        | Op::Trim { .. } => Reply::Done,
    };
    Ok((reply, None))
}

/// Reads the reply to `TIME`.
pub fn instant((seconds, micros): (i64, i64)) -> Timestamp {
    Timestamp(seconds * 1000 + micros / 1000)
}

fn parse_status(
    meta: Vec<(String, String)>,
    outbox: u64,
    due: [Option<f64>; 5],
) -> Option<ShardStatus> {
    let due = due.map(|score| score.map(|score| Timestamp(score as i64)));
    let mut status = ShardStatus { outbox, due, ..ShardStatus::default() };
    for (field, value) in meta {
        match field.as_str() {
            // The token's field has this name in every format.
            "stamp" => status.token = Some(value),
            "waiting" => status.waiting = value.parse().ok()?,
            "trimmed" => status.trimmed.count = value.parse().ok()?,
            "trimmed_digest" => status.trimmed.digest = value.parse().ok()?,
            "trimmed_at" => status.trimmed.at = Timestamp(value.parse().ok()?),
            // A later format may add fields, and must still be told by its token.
            other => {
                if let Some((marker, partition)) = parse_checkpoint_field(other) {
                    status.checkpoints[marker].insert(partition, value.parse().ok()?);
                }
            }
        }
    }
    Some(status)
}
