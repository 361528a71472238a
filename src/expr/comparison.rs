//! Whether two values are equal, and which comes first.
//!
//! If a side depends on the input, numbers are compared exactly, and text may stand for a number or
//! an instant. Two texts are still equal only if they are the same, since `1.10` and `1.1` may be
//! two versions or two codes.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::types::{CelList, CelMap, CelString, CelTimestamp, Kind};
use cel::common::value::Val;
use chrono::{DateTime, FixedOffset};

use super::decimal::{Decimal, exact};
use super::fraction::{Fraction, too_long};
use super::index::{entry, is_key};
use super::numbers::{double, is_plain_numeral, numeral};
use super::provenance::Provenance;
use super::steps::{held, spend};

fn text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

pub fn instant(text: &str) -> Option<DateTime<FixedOffset>> {
    DateTime::parse_from_rfc3339(text).ok()
}

/// Whether a value that is no text could be equal to `text`.
pub fn stands_for_another_type(text: &str) -> bool {
    is_plain_numeral(text) || instant(text).is_some()
}

/// Nothing, if the two have no order.
pub fn order(
    left: &dyn Val,
    right: &dyn Val,
    provenance: Provenance,
) -> Result<Option<Ordering>, ExecutionError> {
    let as_cel = || left.as_comparer().and_then(|comparer| comparer.compare(right).ok());
    let kinds = [left, right].map(|side| side.get_type().kind());
    match (provenance, kinds) {
        (_, [Kind::Int, Kind::Int] | [Kind::Double, Kind::Double]) => Ok(as_cel()),
        (Provenance::Literals, [Kind::String, _] | [_, Kind::String]) => Ok(as_cel()),
        (Provenance::Literals, _) if !has_decimal(left, right) => Ok(as_cel()),
        (_, [Kind::String, Kind::String]) => {
            text(left).zip(text(right)).map(order_texts).transpose()
        }
        (_, [Kind::Timestamp, Kind::String] | [Kind::String, Kind::Timestamp]) => {
            Ok(order_instants(left, right))
        }
        _ => Ok(order_numbers(left, right)?.or_else(as_cel)),
    }
}

fn has_decimal(left: &dyn Val, right: &dyn Val) -> bool {
    left.downcast_ref::<Decimal>().or(right.downcast_ref()).is_some()
}

fn order_texts((left, right): (&str, &str)) -> Result<Ordering, ExecutionError> {
    if let Some((a, b)) = instant(left).and_then(|a| Some((a, instant(right)?))) {
        return Ok(a.cmp(&b));
    }
    match numeral(left).and_then(|a| a.partial_cmp(&numeral(right)?)) {
        Some(Ordering::Equal) if left != right => read_number(left)?.compare(&read_number(right)?),
        Some(ordering) => Ok(ordering),
        None => Ok(left.cmp(right)),
    }
}

fn order_instants(left: &dyn Val, right: &dyn Val) -> Option<Ordering> {
    let read = |side: &dyn Val| match side.downcast_ref::<CelTimestamp>() {
        Some(timestamp) => Some(*timestamp.inner()),
        None => instant(text(side)?),
    };
    Some(read(left)?.cmp(&read(right)?))
}

fn read_number(numeral: &str) -> Result<Fraction, ExecutionError> {
    Fraction::parse(numeral).ok_or_else(too_long)
}

/// Nothing, unless each side is a number or the text of one.
fn order_numbers(left: &dyn Val, right: &dyn Val) -> Result<Option<Ordering>, ExecutionError> {
    // Rounding keeps the order, so only numbers with the same nearest `double` need their digits.
    let nearest = |side: &dyn Val| double(side).or_else(|| numeral(text(side)?));
    let roughly = nearest(left).and_then(|a| a.partial_cmp(&nearest(right)?));
    if roughly.is_some_and(Ordering::is_ne) {
        return Ok(roughly);
    }
    let read = |side: &dyn Val| match text(side) {
        Some(text) => numeral(text).map(|_| read_number(text)).transpose(),
        None => Ok(exact(side)),
    };
    // An infinity has no digits, and is beyond every number that has.
    let infinite = |side: &dyn Val| double(side).filter(|double| double.is_infinite());
    Ok(match (read(left)?, read(right)?) {
        (Some(a), Some(b)) => Some(a.compare(&b)?),
        (Some(_), None) => infinite(right).and_then(|far| 0.0.partial_cmp(&far)),
        (None, Some(_)) => infinite(left).and_then(|far| far.partial_cmp(&0.0)),
        (None, None) => roughly,
    })
}

/// It fails only by running out of steps.
pub fn equal(
    left: &dyn Val,
    right: &dyn Val,
    provenance: Provenance,
) -> Result<bool, ExecutionError> {
    let reads_text = provenance == Provenance::Input;
    let may_be_number = |kind| matches!(kind, Kind::Int | Kind::UInt | Kind::Double | Kind::Opaque);
    match [left.get_type().kind(), right.get_type().kind()] {
        [Kind::String, Kind::String] | [Kind::Int, Kind::Int] | [Kind::Double, Kind::Double] => {
            Ok(left.equals(right))
        }
        [Kind::String, _] => Ok(reads_text && stands_for(left, right)?),
        [_, Kind::String] => Ok(reads_text && stands_for(right, left)?),
        [Kind::List, Kind::List] => equal_lists(left, right, provenance),
        [Kind::Map, Kind::Map] => equal_maps(left, right, provenance),
        [a, b] if !may_be_number(a) || !may_be_number(b) => Ok(left.equals(right)),
        _ if let Some((a, b)) = held(left).zip(held(right)) => equal(a, b, provenance),
        _ if reads_text || has_decimal(left, right) => {
            Ok(order_numbers(left, right)?.map_or_else(|| left.equals(right), Ordering::is_eq))
        }
        _ => Ok(left.equals(right)),
    }
}

/// Whether the string `written` is the plain text of a number or an instant that equals `value`.
fn stands_for(written: &dyn Val, value: &dyn Val) -> Result<bool, ExecutionError> {
    let text = text(written).unwrap_or_default();
    if !text.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        return Ok(false);
    }
    // `in` reads one text again for each item of a list.
    spend(text.len() as u64 / 16)?;
    if !is_plain_numeral(text) {
        let is_timestamp = value.get_type().kind() == Kind::Timestamp;
        return Ok(is_timestamp && order_instants(written, value) == Some(Ordering::Equal));
    }
    if double(value).is_some_and(|double| numeral(text) != Some(double)) {
        return Ok(false);
    }
    // A text with more digits than any number has is equal to none.
    let both = exact(value).and_then(|value| Some((value, Fraction::parse(text)?)));
    both.map_or(Ok(false), |(a, b)| a.compare(&b).map(Ordering::is_eq))
}

fn equal_lists(
    left: &dyn Val,
    right: &dyn Val,
    provenance: Provenance,
) -> Result<bool, ExecutionError> {
    let both = left.downcast_ref::<CelList>().zip(right.downcast_ref::<CelList>());
    let Some((left, right)) = both.filter(|(a, b)| a.len() == b.len()) else { return Ok(false) };
    for (a, b) in left.iter().zip(right.inner()) {
        if !equal(a.as_ref(), b.as_ref(), provenance)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_maps(
    left: &dyn Val,
    right: &dyn Val,
    provenance: Provenance,
) -> Result<bool, ExecutionError> {
    let both = left.downcast_ref::<CelMap>().zip(right.downcast_ref::<CelMap>());
    let Some((left, right)) = both.filter(|(a, b)| a.len() == b.len()) else { return Ok(false) };
    // Stopping at the first difference would make the steps depend on the order of the hashes.
    let mut are_equal = true;
    for (key, a) in left.iter() {
        let b = entry(right, key.inner(), provenance)?;
        are_equal &= b.map_or(Ok(false), |b| equal(a.as_ref(), b, provenance))?;
    }
    // The keys 42 and '42' find the same entry, which leaves another unvisited.
    if left.keys().any(|key| text(key.inner()).is_none()) {
        for key in right.keys() {
            are_equal &= entry(left, key.inner(), provenance)?.is_some();
        }
    }
    Ok(are_equal)
}

/// Nothing, if `all` is neither a list nor a map, or if `item` could be no key of a map.
pub fn contains(
    all: &dyn Val,
    item: &dyn Val,
    provenance: Provenance,
) -> Result<Option<bool>, ExecutionError> {
    if let Some(map) = all.downcast_ref::<CelMap>() {
        return Ok(is_key(item).then_some(entry(map, item, provenance)?.is_some()));
    }
    let Some(list) = all.downcast_ref::<CelList>() else { return Ok(None) };
    for other in list.iter() {
        if equal(other.as_ref(), item, provenance)? {
            return Ok(Some(true));
        }
    }
    Ok(Some(false))
}
