//! Operations as Redis commands, and their replies.

use std::sync::LazyLock;

use redis::{Cmd, Script, Value};

use super::layout::ShardKeys;
use crate::base::{Millis, Timestamp};
use crate::store::backend::operations::INBOX_BYTES;
use crate::store::backend::packed::{Bytes, PACKED_SIZE, clamped, timed, unpack};
use crate::store::{Edit, Guard, Key, Op, Queue, Raise, RawStatus, Reply, StoreError};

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
    WRITE = "lua/write.lua";
    PUSH = "lua/push.lua";
    APPEND = "lua/listing.lua" "lua/append.lua";
    REMOVE = "lua/listing.lua" "lua/prune.lua" "lua/remove.lua";
    EXPIRE = "lua/prune.lua" "lua/expire.lua";
    DUE = "lua/due.lua";
}

impl Lua {
    fn call(&self, cmd: &mut Cmd, keys: &ShardKeys, others: &[Key], token: &str) {
        cmd.arg("EVALSHA").arg(&*self.hash).arg(others.len() + 1);
        for &key in [&Key::META].into_iter().chain(others) {
            cmd.arg(keys.name(key));
        }
        cmd.arg(token);
    }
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

/// How many arguments an operation has, and about how many bytes.
fn size(op: &Op) -> (usize, usize) {
    let of = |values: &[Bytes]| (values.len(), values.iter().map(Vec::len).sum());
    let of_pairs = |pairs: &[(Bytes, Bytes)]| {
        (2 * pairs.len(), pairs.iter().map(|(field, value)| field.len() + value.len()).sum())
    };
    let of_edit = |edit: &Edit| match edit {
        Edit::Set(_, pairs) => of_pairs(pairs),
        Edit::Delete(_, values) | Edit::Remove(_, values) => of(values),
        Edit::Add(_, all) => (2 * all.len(), all.iter().map(|(_, one)| one.len() + 14).sum()),
        Edit::Consume(..) | Edit::Unlink(_) => (0, 0),
    };
    match op {
        Op::Get { fields, .. } => of(fields),
        Op::Append { entries, .. } | Op::Remove { entries, .. } => of_pairs(entries),
        Op::Push { element, .. } => (1, element.len()),
        Op::Write { edits, .. } => {
            edits.iter().map(of_edit).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
        }
        _ => (0, 0),
    }
}

pub fn command(keys: &ShardKeys, token: &str, op: &Op) -> Cmd {
    // With room made first, a large command is copied only once.
    let (count, bytes) = size(op);
    let mut command = Cmd::with_capacity(64 + count, 1024 + bytes);
    let cmd = &mut command;
    match op {
        Op::SetToken { expect, token: new } => {
            STATUS.call(cmd, keys, &[Key::INBOX], expect.as_deref().unwrap_or(""));
            cmd.arg(new);
        }
        Op::Status { queues } => {
            let queues = Queue::ALL.into_iter().filter(|_| *queues).map(Queue::key);
            STATUS.call(cmd, keys, &Vec::from_iter([Key::INBOX].into_iter().chain(queues)), token);
            cmd.arg("");
        }
        Op::Get { hash, fields } => args(cmd.arg("HMGET").arg(keys.name(*hash)), fields),
        Op::Fields { hash, cursor, count } => {
            cmd.arg("HSCAN").arg(keys.name(*hash)).arg(cursor).arg("COUNT").arg(count);
        }
        Op::Scan { set, from, to, limit } => {
            cmd.arg("ZRANGEBYLEX").arg(keys.name(*set));
            cmd.arg([b"[", &from[..]].concat()).arg([b"(", &to[..]].concat());
            cmd.arg("LIMIT").arg(0).arg(limit);
        }
        Op::Due { queue, through, limit, budget } => {
            DUE.call(cmd, keys, &[*queue], token);
            cmd.arg(score(*through)).arg(limit).arg(budget);
        }
        Op::Elements { list, skip, count } => {
            cmd.arg("LRANGE").arg(keys.name(*list)).arg(skip).arg(skip + count.get() - 1);
        }
        Op::Write { guard, edits } => write(cmd, keys, token, guard.as_ref(), edits),
        Op::Push { raises, element } => {
            PUSH.call(cmd, keys, &[Key::INBOX], token);
            cmd.arg(element);
            for Raise { field, least, to } in raises {
                cmd.arg(field).arg(least).arg(to);
            }
        }
        Op::Append { entries, expires } => {
            let queue = expires.map_or(Queue::Held, |(queue, _)| queue);
            APPEND.call(cmd, keys, &[Key::KEYS, Key::SPILL, queue.key()], token);
            match expires {
                Some((_, time)) => cmd.arg(PACKED_SIZE).arg(clamped(*time)),
                None => cmd.arg(PACKED_SIZE).arg(""),
            };
            args(cmd, entries.iter().flat_map(|(field, new)| [field, new]));
        }
        Op::Remove { entries, through } => {
            REMOVE.call(cmd, keys, &[Key::KEYS, Key::SPILL, Queue::Held.key()], token);
            cmd.arg(score(*through)).arg(entries.len());
            args(cmd, entries.iter().map(|(field, _)| field));
            args(cmd, entries.iter().map(|(_, gone)| gone));
        }
        Op::Expire { fields, through, queue, members } => {
            EXPIRE.call(cmd, keys, &[Key::KEYS, Key::SPILL, queue.key()], token);
            cmd.arg(&timed(*through + Millis(1))[..]).arg(fields.len());
            args(cmd, fields.iter().chain(members));
        }
    }
    command
}

fn write(cmd: &mut Cmd, keys: &ShardKeys, token: &str, guard: Option<&Guard>, edits: &[Edit]) {
    let edits = edits.iter().filter(|edit| match edit {
        Edit::Set(_, pairs) => !pairs.is_empty(),
        Edit::Delete(_, values) | Edit::Remove(_, values) => !values.is_empty(),
        Edit::Add(_, members) => !members.is_empty(),
        Edit::Consume(count, _) => *count > 0,
        Edit::Unlink(_) => true,
    });
    let mut used = vec![guard.map_or(Key::META, |guard| guard.hash)];
    for edit in edits.clone() {
        match edit {
            Edit::Consume(..) => used.extend([Key::INBOX, Key::META]),
            Edit::Set(key, _) | Edit::Delete(key, _) | Edit::Unlink(key) => used.push(*key),
            Edit::Add(key, _) | Edit::Remove(key, _) => used.push(*key),
        }
    }
    WRITE.call(cmd, keys, &used, token);
    match guard {
        Some(Guard { field, start, .. }) => cmd.arg(field).arg(start),
        None => cmd.arg("").arg(""),
    };
    for edit in edits {
        match edit {
            Edit::Set(_, pairs) => {
                cmd.arg("HSET").arg(2 * pairs.len());
                args(cmd, pairs.iter().flat_map(|(field, value)| [field, value]));
            }
            Edit::Delete(_, fields) => args(cmd.arg("HDEL").arg(fields.len()), fields),
            Edit::Add(_, members) => {
                cmd.arg("ZADD").arg(2 * members.len());
                for (time, member) in members {
                    cmd.arg(score(*time)).arg(member);
                }
            }
            Edit::Remove(_, members) => args(cmd.arg("ZREM").arg(members.len()), members),
            Edit::Consume(count, bytes) => {
                cmd.arg("LTRIM").arg(2).arg(count).arg(-1);
                cmd.arg("HINCRBY").arg(2).arg(INBOX_BYTES).arg(-(*bytes as i64));
            }
            Edit::Unlink(_) => {
                cmd.arg("UNLINK").arg(0);
            }
        }
    }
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

/// The fields and values in a MessagePack array.
fn pairs(mut array: &[u8]) -> Option<Vec<(Bytes, Bytes)>> {
    let count = rmp::decode::read_array_len(&mut array).ok()?;
    let mut next = || {
        let length = rmp::decode::read_str_len(&mut array).ok()?;
        array.split_off(..length as usize).map(<[u8]>::to_vec)
    };
    (0..count / 2).map(|_| Some((next()?, next()?))).collect()
}

/// Reads the reply to `op`, and the server's time if it has that.
pub fn reply(op: &Op, value: Value) -> Result<(Reply, Option<Timestamp>), StoreError> {
    let reply = match op {
        Op::SetToken { .. } | Op::Status { .. } => {
            let (meta, inbox, scores, time): (Bytes, _, Vec<Option<f64>>, _) = parse(value)?;
            let meta = pairs(&meta).ok_or(Reply::UNEXPECTED)?;
            let due = std::array::from_fn(|place| Some(Timestamp((*scores.get(place)?)? as i64)));
            return Ok((Reply::Status(RawStatus { meta, inbox, due }.into()), Some(instant(time))));
        }
        Op::Append { entries, .. } => Reply::Values(split(&parse::<Bytes>(value)?, entries.len())),
        Op::Get { .. } | Op::Scan { .. } | Op::Due { .. } | Op::Elements { .. } => {
            Reply::Values(parse(value)?)
        }
        Op::Fields { .. } => {
            let (cursor, page): (Bytes, Vec<Option<Bytes>>) = parse(value)?;
            Reply::Values([Some(cursor)].into_iter().chain(page).collect())
        }
        Op::Write { .. } if value == Value::Int(0) => Reply::Refused,
        Op::Push { .. } => Reply::Number(parse(value)?),
        Op::Write { .. } | Op::Remove { .. } | Op::Expire { .. } => Reply::Done,
    };
    Ok((reply, None))
}

/// Reads the reply to `TIME`.
pub fn instant((seconds, micros): (i64, i64)) -> Timestamp {
    Timestamp(seconds * 1000 + micros / 1000)
}
