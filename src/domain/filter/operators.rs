//! Arithmetic and comparison.
//!
//! JSON has one kind of number, and CEL three that do not mix. Here they do: two whole numbers give
//! an exact whole number, anything with a decimal gives a decimal, and the rest give a `double`.

use std::cell::Cell;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, Zero};
use cel::common::ast::operators as names;
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelString, CelUInt, Kind};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, Value};

use super::decimal::{Decimal, is_number, whole};
use super::error::{failure, mismatch};
use super::order;
use super::steps::spend;

type Evaluated<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// A quotient of decimals is worked out to 100 digits.
const DIVISION_STEPS: u64 = 500;

thread_local! {
    /// Two strings that look like numbers were put in order as text.
    pub static COMPARED_TEXT: Cell<bool> = const { Cell::new(false) };
}

/// Each of the library's operators, with the name and the function that replace it.
pub const REPLACED: [(&str, &str, Function); 9] = [
    (names::ADD, "@+", |args| arithmetic(Arithmetic::Add, args)),
    (names::SUBSTRACT, "@-", |args| arithmetic(Arithmetic::Subtract, args)),
    (names::MULTIPLY, "@*", |args| arithmetic(Arithmetic::Multiply, args)),
    (names::DIVIDE, "@/", |args| arithmetic(Arithmetic::Divide, args)),
    (names::MODULO, "@%", |args| arithmetic(Arithmetic::Remainder, args)),
    (names::LESS, "@<", |args| compare("<", Ordering::is_lt, &args)),
    (names::LESS_EQUALS, "@<=", |args| compare("<=", Ordering::is_le, &args)),
    (names::GREATER, "@>", |args| compare(">", Ordering::is_gt, &args)),
    (names::GREATER_EQUALS, "@>=", |args| compare(">=", Ordering::is_ge, &args)),
];

/// The library asks only one side whether it equals the other, and its numbers know nothing of
/// decimals. These are slower than its own, so they replace those only in a filter that has decimals.
pub const REPLACED_FOR_DECIMALS: [(&str, &str, Function); 3] = [
    (names::EQUALS, "@==", |args| Ok(truth(equal(args[0].as_ref(), args[1].as_ref())))),
    (names::NOT_EQUALS, "@!=", |args| Ok(truth(!equal(args[0].as_ref(), args[1].as_ref())))),
    (names::IN, "@@in", contains),
];

#[derive(Clone, Copy)]
enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

fn truth<'b, 'v>(truth: bool) -> CowVal<'b, 'v> {
    CowVal::Borrowed(if truth { &CelBool::TRUE } else { &CelBool::FALSE })
}

fn unfit(operator: &str, left: &dyn Val, right: &dyn Val) -> ExecutionError {
    failure(mismatch(operator, &[left.get_type().name(), right.get_type().name()]))
}

fn double(value: &dyn Val) -> Option<f64> {
    let double = value.downcast_ref::<CelDouble>().map(|double| *double.inner());
    double.or_else(|| whole(value).map(|whole| whole as f64))
}

/// Both as decimals, if one is a decimal and the other a number.
fn decimals(left: &dyn Val, right: &dyn Val) -> Result<Option<[BigDecimal; 2]>, ExecutionError> {
    if left.downcast_ref::<Decimal>().or(right.downcast_ref()).is_none() {
        return Ok(None);
    }
    let both = Decimal::of_number(left).zip(Decimal::of_number(right));
    both.map(|(left, right)| Ok([left?.into_inner(), right?.into_inner()])).transpose()
}

fn arithmetic<'b, 'v>(operation: Arithmetic, mut args: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let (right, left) = (args.remove(1), args.remove(0));
    if let Some((a, b)) = whole(left.as_ref()).zip(whole(right.as_ref())) {
        let kinds = [&left, &right].map(|side| side.get_type().kind());
        return operation.on_whole_numbers(a, b, kinds);
    }
    if let Some((a, b)) = double(left.as_ref()).zip(double(right.as_ref())) {
        return Ok(CowVal::owned(CelDouble::from(operation.on_doubles(a, b))));
    }
    if let Some([a, b]) = decimals(left.as_ref(), right.as_ref())? {
        return operation.on_decimals(a, b).map(CowVal::owned);
    }
    let right = if left.downcast_ref::<CelList>().is_some() { order::items(right) } else { right };
    let result = match operation {
        Arithmetic::Add => left.as_adder().map(|adder| adder.add(right.as_ref())),
        Arithmetic::Subtract => left.as_subtractor().map(|minuend| minuend.sub(right.as_ref())),
        _ => None,
    };
    match result {
        Some(Ok(result)) => Ok(CowVal::Owned(result.into_owned())),
        Some(Err(error @ ExecutionError::Overflow(..))) => Err(error),
        _ => Err(unfit(REPLACED[operation as usize].0, left.as_ref(), right.as_ref())),
    }
}

impl Arithmetic {
    /// The result has the type of both sides, or if those differ, the type that it fits.
    fn on_whole_numbers<'b, 'v>(self, a: i128, b: i128, kinds: [Kind; 2]) -> Evaluated<'b, 'v> {
        let result = match self {
            Self::Divide | Self::Remainder if b == 0 => {
                return Err(ExecutionError::DivisionByZero(Value::Null));
            }
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => Some(a / b),
            Self::Remainder => Some(a % b),
        };
        let fitting = |kind| result.filter(|_| kinds.contains(&kind));
        let int = fitting(Kind::Int).and_then(|result| i64::try_from(result).ok());
        let uint = fitting(Kind::UInt).and_then(|result| u64::try_from(result).ok());
        (int.map(|int| CowVal::owned(CelInt::from(int))))
            .or_else(|| uint.map(|uint| CowVal::owned(CelUInt::from(uint))))
            .ok_or(ExecutionError::Overflow("", Value::Null, Value::Null))
    }

    fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }

    fn on_decimals(self, a: BigDecimal, b: BigDecimal) -> Result<Decimal, ExecutionError> {
        Decimal::new(match self {
            Self::Divide | Self::Remainder if b.is_zero() => {
                return Err(ExecutionError::DivisionByZero(Value::Null));
            }
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => spend(DIVISION_STEPS).map(|()| a / b)?,
            Self::Remainder => a % b,
        })
    }
}

fn compare<'b, 'v>(
    operator: &str,
    holds: fn(Ordering) -> bool,
    args: &[CowVal<'b, 'v>],
) -> Evaluated<'b, 'v> {
    let (left, right) = (args[0].as_ref(), args[1].as_ref());
    let is_numeral =
        |side: &dyn Val| side.downcast_ref::<CelString>().is_some_and(|s| is_number(s));
    if is_numeral(left) && is_numeral(right) {
        COMPARED_TEXT.set(true);
    }
    let ordering = match decimals(left, right)? {
        Some([a, b]) => Some(a.cmp(&b)),
        None => left.as_comparer().and_then(|comparer| comparer.compare(right).ok()),
    };
    Ok(truth(holds(ordering.ok_or_else(|| unfit(operator, left, right))?)))
}

fn equal(left: &dyn Val, right: &dyn Val) -> bool {
    match (left.downcast_ref::<CelList>(), right.downcast_ref::<CelList>()) {
        (Some(left), Some(right)) => {
            left.len() == right.len()
                && left.iter().zip(right.inner()).all(|(a, b)| equal(a.as_ref(), b.as_ref()))
        }
        _ => left.equals(right) || right.equals(left),
    }
}

fn contains<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let (item, all) = (args[0].as_ref(), args[1].as_ref());
    let found = match all.downcast_ref::<CelList>() {
        Some(list) => Some(list.inner().iter().any(|other| equal(other.as_ref(), item))),
        None => all.as_container().and_then(|container| container.contains(item).ok()),
    };
    found.map(truth).ok_or_else(|| unfit("in", item, all))
}
