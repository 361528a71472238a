//! What the value of an expression is taken for.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cel::ExecutionError;
use cel::common::types::{
    CelBool, CelBytes, CelDuration, CelList, CelMap, CelString, CelTimestamp, Kind,
};
use cel::common::value::Val;
use xxhash_rust::xxh3::xxh3_128;

use super::decimal::Decimal;
use super::error::failure;
use super::steps::held;
use crate::base::{Digest, Text};

pub type Conversion<T> = fn(&dyn Val) -> Result<T, ExecutionError>;

fn not_a(wanted: &str, value: &dyn Val) -> ExecutionError {
    failure(format!("its result is of type {}, not {wanted}", value.get_type().name()))
}

pub fn truth(value: &dyn Val) -> Result<bool, ExecutionError> {
    value.downcast_ref::<CelBool>().map(|truth| *truth.inner()).ok_or_else(|| not_a("bool", value))
}

/// A number, or a string that is one, in plain decimal notation.
pub fn amount(value: &dyn Val) -> Result<Text, ExecutionError> {
    let decimal = Decimal::of(value).ok_or_else(|| not_a("a number", value))??;
    Ok(decimal.into_inner().to_plain_string().into())
}

/// Equal for values that `distinct` takes for one. As with identifiers, 7, 7.0 and "7" are.
pub fn identity(value: &dyn Val) -> Result<Digest, ExecutionError> {
    let value = held(value).unwrap_or(value);
    let bytes: Vec<u8> = if let Some(number) = Decimal::of_number(value) {
        number?.into_inner().normalized().to_plain_string().into()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        let items = list.iter().map(|item| identity(item.as_ref()));
        items.collect::<Result<Vec<_>, _>>()?.concat()
    } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        time.inner().to_utc().to_rfc3339().into()
    } else if matches!(value.get_type().kind(), Kind::NullType | Kind::Opaque) {
        Vec::new()
    } else {
        (value.downcast_ref::<CelString>().map(|text| text.inner().into()))
            .or_else(|| value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().into()))
            .or_else(|| truth(value).ok().map(|truth| truth.to_string().into()))
            .ok_or_else(|| not_a("a string, a number or a list of those", value))?
    };
    if bytes.is_empty() {
        return Err(failure("the event has no value for distinct"));
    }
    Ok(xxh3_128(&bytes).to_le_bytes())
}

/// As JSON text, with the members of each object in order of their names.
pub fn json(value: &dyn Val) -> Result<String, ExecutionError> {
    let value = held(value).unwrap_or(value);
    let string = |text: &str| serde_json::Value::from(text).to_string();
    Ok(if let Some(number) = Decimal::of_number(value) {
        number?.into_inner().to_plain_string()
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        string(text.inner())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        let items: Result<Vec<_>, _> = list.iter().map(|item| json(item.as_ref())).collect();
        format!("[{}]", items?.join(","))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let mut members = BTreeMap::new();
        for (name, member) in map.iter() {
            let name = json(name.inner())?;
            let name = if name.starts_with('"') { name } else { string(&name) };
            members.insert(name, json(member.as_ref())?);
        }
        let members = members.iter().map(|(name, member)| format!("{name}:{member}"));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        string(&time.inner().to_utc().to_rfc3339().replace("+00:00", "Z"))
    } else if let Some(span) = value.downcast_ref::<CelDuration>() {
        string(&format!("{}ms", span.inner().num_milliseconds()))
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        string(&BASE64_STANDARD.encode(bytes.inner()))
    } else if matches!(value.get_type().kind(), Kind::NullType | Kind::Opaque) {
        "null".to_owned()
    } else {
        truth(value).map_err(|_| not_a("one that JSON has", value))?.to_string()
    })
}
