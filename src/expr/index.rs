//! Finding an item of a list, or an entry of a map.
//!
//! The library knows neither fractions nor that a number and its text are one key. And given a
//! `double` that is no `int`, it copies the whole list into its error, which nothing has paid for.

use std::sync::Arc;

use cel::common::traits::Indexer;
use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelOptional, CelString, CelUInt, Kind};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, Value};

use super::decimal::exact;
use super::error::{failure, mismatch};
use super::fraction::Fraction;
use super::numbers::{double, fraction_to_string, is_plain_numeral, whole};
use super::provenance::Provenance;

/// `all[key]`. As in the library, that is an optional if `all` is one, or if it `is_optional`.
pub fn index<'b, 'v>(
    all: CowVal<'b, 'v>,
    key: &dyn Val,
    is_optional: bool,
    provenance: Provenance,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let optional = all.downcast_ref::<CelOptional>();
    if is_optional || optional.is_some() {
        let held = optional.map_or(Some(all.as_ref()), CelOptional::option);
        let found = held.and_then(|all| part(all, key, provenance).ok());
        return Ok(CowVal::owned(CelOptional::from(found.map(|part| part.clone_as_boxed()))));
    }
    Ok(match all {
        CowVal::Borrowed(all) => CowVal::Borrowed(part(all, key, provenance)?),
        CowVal::Owned(all) => CowVal::Owned(part(all.as_ref(), key, provenance)?.clone_as_boxed()),
    })
}

fn part<'b, 'v>(
    all: &'b (dyn Val + 'v),
    key: &dyn Val,
    provenance: Provenance,
) -> Result<&'b (dyn Val + 'v), ExecutionError> {
    if let Some(list) = all.downcast_ref::<CelList>()
        && let Some(place) = integer(key, provenance)?
    {
        let item = usize::try_from(place).ok().and_then(|place| list.inner().get(place));
        return item.map(Box::as_ref).ok_or(ExecutionError::IndexOutOfBounds(Value::Null));
    }
    match all.downcast_ref::<CelMap>().filter(|_| is_key(key)) {
        Some(map) => match entry(map, key, provenance)? {
            Some(found) => Ok(found),
            None => Err(ExecutionError::NoSuchKey(Arc::new(spelled(key)?))),
        },
        None => Err(failure(mismatch("_[_]", &[all.get_type().name(), key.get_type().name()]))),
    }
}

/// Whether a map could have an entry for `key`.
pub fn is_key(key: &dyn Val) -> bool {
    matches!(key.get_type().kind(), Kind::String | Kind::Boolean)
        || double(key).is_some()
        || exact(key).is_some()
}

/// The value for `key`. With [`Provenance::Input`], a number also finds its shortest plain text, and
/// such a text the whole number.
pub fn entry<'b, 'v>(
    map: &'b CelMap<'v>,
    key: &dyn Val,
    provenance: Provenance,
) -> Result<Option<&'b (dyn Val + 'v)>, ExecutionError> {
    let is_text_or_truth = matches!(key.get_type().kind(), Kind::String | Kind::Boolean);
    if is_text_or_truth && let Some(found) = get(map, key) {
        return Ok(Some(found));
    }
    let by_integer = integer(key, provenance)?.and_then(|whole| match i64::try_from(whole) {
        Ok(int) => get(map, &CelInt::from(int)),
        Err(_) => get(map, &CelUInt::from(u64::try_from(whole).ok()?)),
    });
    if by_integer.is_some() || is_text_or_truth || provenance == Provenance::Literals {
        return Ok(by_integer);
    }
    Ok(get(map, &CelString::from(spelled(key)?)))
}

/// The library's own search, in which an `int` and a `uint` find each other.
fn get<'b, 'v>(map: &'b CelMap<'v>, key: &dyn Val) -> Option<&'b (dyn Val + 'v)> {
    match Indexer::get(map, key) {
        Ok(CowVal::Borrowed(found)) => Some(found),
        _ => None,
    }
}

/// The whole number that `key` stands for.
fn integer(key: &dyn Val, provenance: Provenance) -> Result<Option<i128>, ExecutionError> {
    if let Some(whole) = whole(key) {
        return Ok(Some(whole));
    }
    let number = match key.downcast_ref::<CelString>() {
        Some(text) if provenance == Provenance::Input && is_plain_numeral(text) => {
            Fraction::parse(text)
        }
        Some(_) => None,
        None => exact(key),
    };
    let Some(number) = number else { return Ok(None) };
    Ok(number.truncate()?.and_then(|(whole, is_all)| is_all.then_some(whole)))
}

/// A key as text.
fn spelled(key: &dyn Val) -> Result<String, ExecutionError> {
    Ok(match key.downcast_ref::<CelString>() {
        Some(text) => text.inner().to_owned(),
        None if let Some(whole) = whole(key) => whole.to_string(),
        None if let Some(number) = exact(key) => fraction_to_string(&number)?.into_inner(),
        None if let Some(truth) = key.downcast_ref::<CelBool>() => truth.inner().to_string(),
        None => double(key).unwrap_or(f64::NAN).to_string(),
    })
}
