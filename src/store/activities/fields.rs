//! The fields of a shard's state. The first byte of each says what it has.

use crate::base::{Digest, Text, Timestamp};
use crate::rules::{Part, TimedCommand};
use crate::store::encoding::codec;
use crate::store::{Bytes, StoreError};

pub const SYMBOLS: &[u8] = b"Y";
pub const TRIGGER_COUNTS: &[u8] = b"T";
pub const WINDOW: &[u8] = b"W";
pub const VOID_CANCELS: &[u8] = b"V";
pub const UNSENT: &[u8] = b"U";
const TIMELINE: u8 = b'a';
const PART: u8 = b'p';
const LABEL_CANCEL: u8 = b'c';

pub fn timeline_field(activity_id: &str) -> Bytes {
    [&[TIMELINE], activity_id.as_bytes()].concat()
}

/// The id whose timeline this field has, if it has one.
pub fn activity_of_field(field: &[u8]) -> Option<Text> {
    Text::from_utf8(field.strip_prefix(&[TIMELINE])?).ok()
}

pub fn part_field(activity_id: &str, part: Part) -> Bytes {
    codec::encode(&[PART], &(activity_id, part))
}

/// Large event data is kept once in a shard, for as long as some mark or pending event names it.
pub fn data_field(digest: &Digest) -> Bytes {
    [&b"L"[..], digest].concat()
}

/// It has how many name that data.
pub fn count_field(digest: &Digest) -> Bytes {
    [&b"N"[..], digest].concat()
}

pub fn label_cancel_field(command: &TimedCommand) -> Bytes {
    codec::encode(&[LABEL_CANCEL], &(command.time, command.place()))
}

/// The time of the cancel by label that this field has, if it has one.
pub fn label_cancel_time(field: &[u8]) -> Option<Result<Timestamp, StoreError>> {
    Some(codec::decode(field.strip_prefix(&[LABEL_CANCEL])?, "the field of a cancel"))
}
