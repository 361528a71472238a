//! Where the next round of a loop goes on, for each key.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::base::{EventKey, Millis, Occurrence, Partition, Source, Timestamp};

/// Users keep cursors, so their encoding is a stored format.
const VERSION: u8 = 1;

pub type KeyHash = [u8; 8];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopCursor {
    /// When the first round began. The other times count from it, to be short.
    base: Timestamp,
    /// Where the last round began, and so where a key without a point goes on.
    began: Millis,
    ended: Millis,
    /// In order of their keys' hashes.
    points: Vec<ResumePoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct ResumePoint {
    key: KeyHash,
    /// Events count from here, or from just after the event at `after`.
    from: Millis,
    after: Option<(Partition, ItemOffset)>,
    /// The time, partition and offset of later events that are used already. Those before them in
    /// their partition were read, and passed over.
    used: Vec<(Millis, [u8; 4], ItemOffset)>,
    /// No earlier event is known that could count, so only those from here on must still be held.
    needed_from: Millis,
    /// If not 0, that holds only under the expressions with this hash.
    judged_by: u32,
}

/// An event's offset and [`Occurrence::item`]. It is encoded as one number, which for the item 0
/// has the bytes of the offset alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "i128", into = "i128")]
struct ItemOffset(i64, u16);

impl ItemOffset {
    fn of(event: &Occurrence) -> Self {
        Self(event.source.offset, event.item)
    }
}

impl From<ItemOffset> for i128 {
    fn from(ItemOffset(offset, item): ItemOffset) -> Self {
        Self::from(item) << 64 | Self::from(offset)
    }
}

impl From<i128> for ItemOffset {
    fn from(both: i128) -> Self {
        Self(both as i64, (both >> 64) as u16)
    }
}

/// What a round knows of one key.
pub struct KeyUse<'a> {
    pub key: KeyHash,
    pub used: SmallVec<[&'a Occurrence; 2]>,
    /// No event counted before this time, if that is known.
    pub none_before: Option<Timestamp>,
    /// No event counted for this long after the last one used.
    pub quiet_for: Millis,
    /// A hash of the expressions that an event had to pass to count, or 0.
    pub judged_by: u32,
}

/// In order of their hashes, and each key once.
pub struct KeyUses<'a>(Vec<KeyUse<'a>>);

impl<'a> KeyUses<'a> {
    /// `uses` may have a key several times. The hashes of its expressions are then chained.
    pub fn new(mut uses: Vec<KeyUse<'a>>) -> Self {
        uses.sort_by_cached_key(|one| u64::from_be_bytes(one.key));
        uses.dedup_by(|other, first| {
            let is_same = other.key == first.key;
            if is_same {
                first.used.append(&mut other.used);
                first.none_before = first.none_before.min(other.none_before);
                first.quiet_for = first.quiet_for.min(other.quiet_for);
                if other.judged_by != 0 {
                    first.judged_by = chain(first.judged_by, &other.judged_by.to_le_bytes());
                }
            }
            is_same
        });
        Self(uses)
    }

    pub fn of(&self, key: &EventKey) -> Option<&KeyUse<'a>> {
        let place = self.0.binary_search_by_key(&key_hash(key), |one| one.key).ok()?;
        self.0.get(place)
    }
}

/// Adds to a hash of expressions, which is then never 0.
pub fn chain(judged_by: u32, bytes: &[u8]) -> u32 {
    xxh3_64_with_seed(bytes, judged_by.into()) as u32 | 1
}

pub fn key_hash(key: &EventKey) -> KeyHash {
    let parts = [&key.event_class, &key.event_type, &key.match_key];
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)).to_le_bytes()
}

fn partition_hash(Source { partition, .. }: &Source) -> [u8; 4] {
    (xxh3_64_with_seed(partition.topic.as_bytes(), partition.number as u64) as u32).to_le_bytes()
}

impl ResumePoint {
    fn needed_from(&self, judged_by: u32) -> Millis {
        if [0, judged_by].contains(&self.judged_by) { self.needed_from } else { self.from }
    }
}

impl LoopCursor {
    /// That of a first round which counts events from `since`.
    pub fn new(since: Timestamp) -> Self {
        Self { base: since, began: Millis(0), ended: Millis(0), points: Vec::new() }
    }

    /// Quiet periods count from the end of the last round.
    pub fn ended(&self) -> Timestamp {
        self.base + self.ended
    }

    pub fn keys(&self) -> usize {
        self.points.len()
    }

    /// The key's point, and its place or else where that would go.
    fn point(&self, key: KeyHash) -> (Cow<'_, ResumePoint>, Result<usize, usize>) {
        let from = self.began;
        let place = match self.points.last() {
            // As for each key of a first round.
            Some(last) if last.key < key => Err(self.points.len()),
            _ => self.points.binary_search_by_key(&key, |point| point.key),
        };
        let new =
            |_| Cow::Owned(ResumePoint { key, from, needed_from: from, ..ResumePoint::default() });
        (place.map_or_else(new, |place| Cow::Borrowed(&self.points[place])), place)
    }

    /// The time from which a key's events count, and that from which they must be held.
    pub fn reach(&self, &KeyUse { key, judged_by, .. }: &KeyUse) -> (Timestamp, Timestamp) {
        let (point, _) = self.point(key);
        (self.base + point.from, self.base + point.needed_from(judged_by))
    }

    /// Tells the events with `key` that no earlier round has used or passed.
    pub fn admits(&self, key: &EventKey) -> impl Fn(&Occurrence) -> bool + use<'_> {
        let (point, _) = self.point(key_hash(key));
        move |event| {
            let (time, own) = (event.time.since(self.base), ItemOffset::of(event));
            let after = point.after.as_ref().map(|(partition, offset)| (partition, *offset));
            let has_passed = |&(used_at, partition, offset): &(Millis, _, ItemOffset)| {
                time <= used_at && own <= offset && partition == partition_hash(&event.source)
            };
            (time, Some((&event.source.partition, own))) > (point.from, after)
                && !point.used.iter().any(has_passed)
        }
    }

    /// Moves past a round. It `is_exact` if every earlier event had been read when it `ended`.
    pub fn advance(&mut self, keys: KeyUses, ended: Timestamp, is_exact: bool) {
        self.points.reserve(keys.0.len());
        for KeyUse { key, used, none_before, quiet_for, judged_by } in keys.0 {
            let (base, (point, place)) = (self.base, self.point(key));
            let mut point = point.into_owned();
            match used.iter().max_by_key(|event| event.order()) {
                None => {
                    let none_before = none_before.map(|time| time.since(base));
                    point.needed_from =
                        point.needed_from(judged_by).max(none_before.unwrap_or(point.from));
                    point.judged_by = judged_by;
                }
                Some(last) => {
                    point.needed_from = (last.time + quiet_for).since(base);
                    point.judged_by = if quiet_for > Millis(0) { judged_by } else { 0 };
                    if is_exact {
                        point.from = last.time.since(base);
                        point.after = Some((last.source.partition.clone(), ItemOffset::of(last)));
                    } else {
                        // An earlier event of another partition may have been unread, and is the next round's.
                        let name = |e: &&Occurrence| {
                            (e.time.since(base), partition_hash(&e.source), ItemOffset::of(e))
                        };
                        point.used.extend(used.iter().map(name));
                    }
                    point.used.retain(|&(time, ..)| time >= point.from);
                }
            }
            match place {
                Ok(place) => self.points[place] = point,
                Err(place) => self.points.insert(place, point),
            }
        }
        (self.began, self.ended) = (self.ended, self.ended.max(ended.since(self.base)));
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

impl fmt::Display for LoopCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = postcard::to_extend(&(VERSION, self), Vec::with_capacity(128));
        let mut bytes = bytes.expect("plain values can be encoded");
        bytes.extend(checksum(&bytes));
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for LoopCursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let decode = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok()?;
            let (body, sum) = bytes.split_last_chunk()?;
            let (version, cursor): (u8, Self) = postcard::from_bytes(body).ok()?;
            (version == VERSION && *sum == checksum(body)).then_some(cursor)
        };
        decode().ok_or_else(|| "expected the whole next_cursor of a completion".to_owned())
    }
}
