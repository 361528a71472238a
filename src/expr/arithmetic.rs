//! `+`, `-`, `*`, `/` and `%`.
//!
//! JSON has one kind of number, and CEL three that do not mix. Here they do: two whole numbers give
//! a whole number, anything with a decimal gives a decimal, and the rest give a `double`. If a side
//! depends on the input, that `double` is exact, and a division keeps its remainder.

use bigdecimal::{BigDecimal, Zero};
use cel::common::types::{CelDouble, CelInt, CelList, CelUInt, Kind};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, Value};

use super::decimal::{Decimal, exact};
use super::fraction::{Arithmetic, Fraction};
use super::numbers::{double, whole};
use super::order;
use super::provenance::Provenance;
use super::steps::spend;

/// A quotient of decimals is worked out to 100 digits.
const DIVISION_STEPS: u64 = 500;

/// Nothing, if the operation does not take values of these types.
pub fn calculate<'b, 'v>(
    operation: Arithmetic,
    provenance: Provenance,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    let is_exact = provenance == Provenance::Input;
    if let Some((a, b)) = whole(left).and_then(|a| Some((a, whole(right)?))) {
        let keeps_remainder = is_exact && operation == Arithmetic::Divide && b != 0 && a % b != 0;
        return Ok(Some(match keeps_remainder {
            true => CowVal::owned(Fraction::from(a).apply(operation, &b.into())?),
            false => on_whole_numbers(operation, a, b, [left, right].map(|v| v.get_type().kind()))?,
        }));
    }
    if let Some([a, b]) = decimals(left, right)? {
        return Ok(Some(CowVal::owned(on_decimals(operation, a, b)?)));
    }
    if is_exact && let Some((a, b)) = exact(left).and_then(|a| Some((a, exact(right)?))) {
        return Ok(Some(CowVal::owned(a.apply(operation, &b)?)));
    }
    if let Some((a, b)) = rounded(left)?.zip(rounded(right)?) {
        return Ok(Some(CowVal::owned(CelDouble::from(on_doubles(operation, a, b)))));
    }
    on_other_values(operation, left, right)
}

fn rounded(value: &dyn Val) -> Result<Option<f64>, ExecutionError> {
    value.downcast_ref::<Fraction>().map_or_else(|| Ok(double(value)), |n| n.to_double().map(Some))
}

/// Both as decimals, if one is a decimal and the other a number.
fn decimals(left: &dyn Val, right: &dyn Val) -> Result<Option<[BigDecimal; 2]>, ExecutionError> {
    if left.downcast_ref::<Decimal>().or(right.downcast_ref()).is_none() {
        return Ok(None);
    }
    let both = Decimal::of_number(left).zip(Decimal::of_number(right));
    both.map(|(left, right)| Ok([left?.into_inner(), right?.into_inner()])).transpose()
}

/// The result has the type of both sides, or if those differ, the type that it fits.
fn on_whole_numbers<'b, 'v>(
    operation: Arithmetic,
    a: i128,
    b: i128,
    kinds: [Kind; 2],
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let result = match operation {
        _ if operation.divides() && b == 0 => {
            return Err(ExecutionError::DivisionByZero(Value::Null));
        }
        Arithmetic::Add => Some(a + b),
        Arithmetic::Subtract => Some(a - b),
        Arithmetic::Multiply => a.checked_mul(b),
        Arithmetic::Divide => Some(a / b),
        Arithmetic::Remainder => Some(a % b),
    };
    let fitting = |kind| result.filter(|_| kinds.contains(&kind));
    let int = fitting(Kind::Int).and_then(|result| i64::try_from(result).ok());
    let uint = fitting(Kind::UInt).and_then(|result| u64::try_from(result).ok());
    (int.map(|int| CowVal::owned(CelInt::from(int))))
        .or_else(|| uint.map(|uint| CowVal::owned(CelUInt::from(uint))))
        .ok_or(ExecutionError::Overflow("", Value::Null, Value::Null))
}

fn on_doubles(operation: Arithmetic, a: f64, b: f64) -> f64 {
    match operation {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Divide => a / b,
        Arithmetic::Remainder => a % b,
    }
}

fn on_decimals(
    operation: Arithmetic,
    a: BigDecimal,
    b: BigDecimal,
) -> Result<Decimal, ExecutionError> {
    Decimal::new(match operation {
        _ if operation.divides() && b.is_zero() => {
            return Err(ExecutionError::DivisionByZero(Value::Null));
        }
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Divide => spend(DIVISION_STEPS).map(|()| a / b)?,
        Arithmetic::Remainder => a % b,
    })
}

/// Strings, lists, times and the like, as the library has them.
fn on_other_values<'b, 'v>(
    operation: Arithmetic,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    let right = CowVal::Borrowed(right);
    let right = if left.downcast_ref::<CelList>().is_some() { order::items(right) } else { right };
    let result = match operation {
        Arithmetic::Add => left.as_adder().map(|adder| adder.add(right.as_ref())),
        Arithmetic::Subtract => left.as_subtractor().map(|minuend| minuend.sub(right.as_ref())),
        _ => None,
    };
    match result {
        Some(Ok(result)) => Ok(Some(CowVal::Owned(result.into_owned()))),
        Some(Err(error @ ExecutionError::Overflow(..))) => Err(error),
        _ => Ok(None),
    }
}
