//! Telling which values are numbers, and making a [`Fraction`] one of them.
//!
//! To a filter, a fraction is a `double` that happens to be exact. The library would take a value of
//! its own `double` type for an `f64`, so this is another type with the same name.

use std::any::Any;
use std::sync::LazyLock;

use cel::common::traits::{Negator, Zeroer};
use cel::common::types::{CelDouble, CelInt, CelString, CelUInt, Type};
use cel::common::value::{StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use super::error::failure;
use super::fraction::{Arithmetic, Fraction};

/// The value of an `int` or a `uint`.
pub fn whole(value: &dyn Val) -> Option<i128> {
    let int = value.downcast_ref::<CelInt>().map(|int| i128::from(*int.inner()));
    int.or_else(|| value.downcast_ref::<CelUInt>().map(|uint| i128::from(*uint.inner())))
}

/// The `double` nearest to an `int`, a `uint` or one of the library's `double`s.
pub fn double(value: &dyn Val) -> Option<f64> {
    let any = value.as_any()?;
    (any.downcast_ref::<CelInt>().map(|int| *int.inner() as f64))
        .or_else(|| any.downcast_ref::<CelDouble>().map(|double| *double.inner()))
        .or_else(|| any.downcast_ref::<CelUInt>().map(|uint| *uint.inner() as f64))
}

/// The `double` nearest to `text`, if that is a number in decimal notation, such as `-12.50` or `1e3`.
pub fn numeral(text: &str) -> Option<f64> {
    let text = text.trim();
    let is_of_numeral = |byte: u8| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E');
    text.bytes().all(is_of_numeral).then(|| text.parse().ok())?
}

/// Whether `text` is a number with no space, plus sign, exponent or leading zero. Text with one of
/// those may well be a code, such as `042` or `12e3`.
pub fn is_plain_numeral(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match unsigned.split_at(digits) {
        ([] | [b'0', _, ..], _) => false,
        (_, [b'.', places @ ..]) => !places.is_empty() && places.iter().all(u8::is_ascii_digit),
        (_, rest) => rest.is_empty(),
    }
}

impl Val for Fraction {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("double"));
        &TYPE
    }

    fn as_negator<'b, 'v>(&'b self) -> Option<&'b (dyn Negator + 'v)> {
        Some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Fraction {}

impl Negator for Fraction {
    fn negate<'v>(&self) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        Ok(Box::new(Self::from(0).apply(Arithmetic::Subtract, self)?))
    }
}

impl Zeroer for Fraction {
    fn is_zero_value(&self) -> bool {
        self.is_zero()
    }
}

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    // The ids that the library would derive are those of its own `double`.
    cel::add_overload!(env, fn fraction_to_string: (Fraction) -> Result<CelString>, name = "string", id = "fraction")?;
    cel::add_overload!(env, fn fraction_to_double: (Fraction) -> Result<CelDouble>, name = "double", id = "fraction")?;
    cel::add_overload!(env, fn fraction_to_int: (Fraction) -> Result<CelInt>, name = "int", id = "fraction")?;
    cel::add_overload!(env, fn fraction_to_uint: (Fraction) -> Result<CelUInt>, name = "uint", id = "fraction")
}

pub fn fraction_to_string(number: &Fraction) -> Result<CelString<'static>, ExecutionError> {
    Ok(number.to_decimal()?.to_plain_string().into())
}

fn fraction_to_double(number: &Fraction) -> Result<CelDouble, ExecutionError> {
    number.to_double().map(CelDouble::from)
}

fn fraction_to_int(number: &Fraction) -> Result<CelInt, ExecutionError> {
    truncated::<i64>(number, "an int").map(CelInt::from)
}

fn fraction_to_uint(number: &Fraction) -> Result<CelUInt, ExecutionError> {
    truncated::<u64>(number, "a uint").map(CelUInt::from)
}

fn truncated<T: TryFrom<i128>>(number: &Fraction, name: &str) -> Result<T, ExecutionError> {
    let whole = number.truncate()?.and_then(|(whole, _)| whole.try_into().ok());
    whole.ok_or_else(|| failure(format!("a number is too large or too small for {name}")))
}
