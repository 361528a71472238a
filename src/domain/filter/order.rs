//! Keeping the order in which a map is hashed out of a filter's outcome.
//!
//! That order differs from run to run. The library shows it in three places: a loop over a map, a
//! map added to a list, and an error that prints a map.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cel::common::types::{CelList, CelMap};
use cel::common::value::CowVal;
use cel::objects::{Opaque, OptionalValue};
use cel::{ExecutionError, Value};

/// A map's keys as a sorted list. Any other value is returned as it is.
pub fn items<'b, 'v>(value: CowVal<'b, 'v>) -> CowVal<'b, 'v> {
    let Some(map) = value.downcast_ref::<CelMap>() else { return value };
    let mut keys = Vec::from_iter(map.keys());
    keys.sort_unstable();
    CowVal::owned(CelList::from(Vec::from_iter(
        keys.iter().map(|key| key.inner().clone_as_boxed()),
    )))
}

/// The library's `+`, except that a list takes a map's keys in sorted order.
pub fn add<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let (right, left) = (args.remove(1), args.remove(0));
    let right = if left.downcast_ref::<CelList>().is_some() { items(right) } else { right };
    let Some(adder) = left.as_adder() else {
        let [left, right] =
            [&left, &right].map(|side| Value::try_from(side.as_ref()).unwrap_or(Value::Null));
        return Err(ExecutionError::UnsupportedBinaryOperator("add", left, right));
    };
    Ok(CowVal::Owned(adder.add(right.as_ref())?.into_owned()))
}

/// The text of an error, with each map in it sorted.
pub fn message(mut error: ExecutionError) -> String {
    use ExecutionError::*;
    // The other errors hold only names, types, numbers and times.
    match &mut error {
        UnsupportedKeyType(value)
        | UnsupportedTargetType { target: value }
        | NotSupportedAsMethod { target: value, .. } => *value = sorted(value),
        UnsupportedBinaryOperator(_, left, right)
        | UnsupportedIndex(left, right)
        | ValuesNotComparable(left, right) => (*left, *right) = (sorted(left), sorted(right)),
        _ => {}
    }
    error.to_string()
}

fn sorted(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(Arc::new(items.iter().map(sorted).collect())),
        Value::Map(map) => {
            let entries = map.map.iter().map(|(key, value)| (key, sorted(value)));
            Value::Opaque(Arc::new(PrintedMap(format!("{:?}", BTreeMap::from_iter(entries)))))
        }
        Value::Opaque(opaque) => {
            match opaque.downcast_ref::<OptionalValue>().and_then(OptionalValue::value) {
                Some(inner) => Value::Opaque(Arc::new(OptionalValue::of(sorted(inner)))),
                None => value.clone(),
            }
        }
        _ => value.clone(),
    }
}

/// Stands for a map in an error, since the library's own cannot hold an order.
#[derive(PartialEq, Eq)]
struct PrintedMap(String);

impl fmt::Debug for PrintedMap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Opaque for PrintedMap {
    fn runtime_type_name(&self) -> &str {
        "map"
    }
}
