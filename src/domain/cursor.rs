//! Where the next round of a loop goes on, for each key.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::slot::Moment;
use super::{EventKey, Millis, Occurrence, Source, Timestamp};

/// Users keep cursors, so their encoding is a stored format.
const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopCursor {
    /// Where a key without a point of its own goes on.
    pub began: Timestamp,
    /// Quiet periods count from the end of the last round.
    pub ended: Timestamp,
    /// In order of their keys' hashes.
    points: Vec<ResumePoint>,
}

/// Its times count from [`LoopCursor::began`], to be short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct ResumePoint {
    key: [u8; 8],
    /// Events count from here, or from just after `source`.
    from: Millis,
    source: Option<Source>,
    /// The times and hashes of later events that are used already.
    used: Vec<(Millis, [u8; 4])>,
    /// No unused event is known to be earlier, so only those from here on must still be held.
    needed_from: Millis,
}

/// What a round knows of one key.
pub struct KeyUse<'a> {
    pub used: Vec<&'a Occurrence>,
    /// The round kept some sign of every event with the key, and this is the time before which it
    /// had none but those used.
    pub none_before: Option<Timestamp>,
    /// Every earlier event had been read when the round ended.
    pub is_exact: bool,
}

fn key_hash(key: &EventKey) -> [u8; 8] {
    let parts = [&key.event_class, &key.event_type, &key.match_key];
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)).to_le_bytes()
}

fn source_hash(Source { partition, offset }: &Source) -> [u8; 4] {
    let seed = (*offset as u64) ^ ((partition.number as u64) << 48);
    (xxh3_64_with_seed(partition.topic.as_bytes(), seed) as u32).to_le_bytes()
}

impl LoopCursor {
    pub fn new(began: Timestamp) -> Self {
        Self { began, ended: began, points: Vec::new() }
    }

    pub fn keys(&self) -> usize {
        self.points.len()
    }

    fn place(&self, key: &EventKey) -> Result<usize, usize> {
        let hash = key_hash(key);
        self.points.binary_search_by_key(&hash, |point| point.key)
    }

    /// The time from which events with `key` count, and that from which they must be held.
    pub fn reach(&self, key: &EventKey) -> (Timestamp, Timestamp) {
        let point = self.place(key).ok().map(|place| &self.points[place]);
        let (from, needed) = point.map(|point| (point.from, point.needed_from)).unwrap_or_default();
        (self.began + from, self.began + needed)
    }

    /// Tells the events with `key` that no earlier round has used or passed.
    pub fn admits(&self, key: &EventKey) -> impl Fn(&Occurrence) -> bool + use<'_> {
        let point = self.place(key).ok().map(|place| &self.points[place]);
        move |event| {
            let Some(point) = point else { return event.time >= self.began };
            let from = self.began + point.from;
            let start = point.source.as_ref().map_or(Moment::before(from), |s| Moment::at(from, s));
            let name = (event.time.since(self.began), source_hash(&event.source));
            Moment::of(event) > start && !point.used.contains(&name)
        }
    }

    /// Moves `key` past a round.
    pub fn advance(&mut self, key: &EventKey, KeyUse { used, none_before, is_exact }: KeyUse) {
        let place = self.place(key).unwrap_or_else(|place| {
            self.points.insert(place, ResumePoint { key: key_hash(key), ..ResumePoint::default() });
            place
        });
        let (began, point) = (self.began, &mut self.points[place]);
        let Some(last) = used.iter().max_by_key(|event| event.order()) else {
            let empty_until = none_before.map(|time| time.since(began));
            point.needed_from = point.needed_from.max(empty_until.unwrap_or_default());
            return;
        };
        point.needed_from = last.time.since(began);
        if is_exact {
            (point.from, point.source) = (point.needed_from, Some(last.source.clone()));
        } else {
            // An earlier event may have been unread, and is the next round's. So the used ones are
            // named, and the point moves only if it must pass events that a filter turned down.
            point.used.extend(used.iter().map(|e| (e.time.since(began), source_hash(&e.source))));
            if none_before.is_none() {
                point.from = point.needed_from;
            }
        }
        point.used.retain(|&(time, _)| time >= point.from);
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
