//! Counting the steps of the evaluation that this thread is running.

use std::cell::Cell;

use cel::ExecutionError;
use cel::common::types::{CelList, CelMap, CelOptional, CelString, Kind};
use cel::common::value::Val;

use super::error::failure;

/// A step is an operation, a value, 16 bytes of text, or a digit of a long number.
const STEPS: u64 = 1_000_000;

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

/// Adds what `evaluate` spent to `steps`. Fails if it ran out of steps, even where `||` or `exists`
/// swallowed that error.
pub fn within_budget<T>(steps: &mut u64, evaluate: impl FnOnce() -> T) -> Result<T, String> {
    SPENT.set(0);
    let result = evaluate();
    // A charge beyond the budget is for work that was then not done.
    *steps += SPENT.get().min(STEPS);
    spend(0).map(|()| result).map_err(|_| format!("it takes more than {STEPS} steps"))
}

pub fn spend(steps: u64) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(steps));
    if SPENT.get() > STEPS { Err(failure("out of steps")) } else { Ok(()) }
}

/// The bytes of a string, or the items of a list or a map.
pub fn size(value: &dyn Val) -> u64 {
    match value.downcast_ref::<CelString>() {
        Some(text) => text.inner().len() as u64,
        None => value.as_sizer().map_or(0, |sizer| sizer.size().inner().unsigned_abs()),
    }
}

/// What is in `value`, if that is an optional with something in it.
pub fn held<'b, 'v>(value: &'b (dyn Val + 'v)) -> Option<&'b (dyn Val + 'v)> {
    value.downcast_ref::<CelOptional>()?.option()
}

/// Pays for the whole of a value.
pub fn weigh(value: &dyn Val) -> Result<(), ExecutionError> {
    match value.get_type().kind() {
        Kind::String | Kind::Bytes => spend(1 + size(value) / 16),
        Kind::List if let Some(list) = value.downcast_ref::<CelList>() => {
            spend(1)?;
            list.iter().try_for_each(|item| weigh(item.as_ref()))
        }
        Kind::Map if let Some(map) = value.downcast_ref::<CelMap>() => {
            spend(1)?;
            map.iter()
                .try_for_each(|(key, item)| weigh(key.inner()).and_then(|()| weigh(item.as_ref())))
        }
        Kind::Opaque => spend(1).and_then(|()| held(value).map_or(Ok(()), weigh)),
        _ => spend(1),
    }
}
