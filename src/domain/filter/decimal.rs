//! `decimal(x)`: exact numbers, for money.

use std::any::Any;
use std::fmt;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, ToPrimitive};
use cel::common::traits::{Comparer, Negator, Zeroer};
use cel::common::types::{CelBytes, CelDouble, CelInt, CelString, CelUInt, DYN_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use super::error::{failure, mismatch};
use super::steps::spend;

/// The most digits, and the furthest that they may be from the point. Every `double` fits.
const DIGITS: usize = 400;

/// A `double` keeps any number of this many significant digits.
pub const DOUBLE_DIGITS: usize = f64::DIGITS as usize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl Decimal {
    pub fn new(number: BigDecimal) -> Result<Self, ExecutionError> {
        let (digits, scale) = (number.digits(), number.fractional_digit_count().unsigned_abs());
        if digits.max(scale) > DIGITS as u64 {
            return Err(too_long());
        }
        spend(8 + digits + scale).map(|()| Self(number))
    }

    pub fn into_inner(self) -> BigDecimal {
        self.0
    }

    /// `value` if it is a number or a string.
    pub fn of(value: &dyn Val) -> Option<Result<Self, ExecutionError>> {
        let text = value.downcast_ref::<CelString>().map(|text| Self::parse(text.inner()));
        text.or_else(|| Self::of_number(value))
    }

    /// `value` if it is a number. A `double` stands for the digits that it was written with.
    pub fn of_number(value: &dyn Val) -> Option<Result<Self, ExecutionError>> {
        if let Some(decimal) = value.downcast_ref::<Self>() {
            return Some(Self::new(decimal.0.clone()));
        }
        if let Some(double) = value.downcast_ref::<CelDouble>() {
            let written = format!("{value:?}");
            return Some(Self::parse(&match is_number(&written) {
                true => written,
                false => format!("{:e}", double.inner()),
            }));
        }
        whole(value).map(|whole| Self::new(whole.into()))
    }

    fn parse(text: &str) -> Result<Self, ExecutionError> {
        if !is_number(text) {
            return Err(failure(format!("decimal() cannot read {text:?} as a number")));
        }
        let short = Some(text.trim()).filter(|text| text.len() <= 2 * DIGITS);
        Self::new(short.and_then(|text| text.parse().ok()).ok_or_else(too_long)?)
    }
}

fn too_long() -> ExecutionError {
    failure(format!("a decimal has at most {DIGITS} digits"))
}

/// Whether `text` is a number in decimal notation, such as `-12.50` or `1e3`.
pub fn is_number(text: &str) -> bool {
    let text = text.trim();
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
        && text.parse::<f64>().is_ok()
}

/// The value of an `int` or a `uint`.
pub fn whole(value: &dyn Val) -> Option<i128> {
    let int = value.downcast_ref::<CelInt>().map(|int| i128::from(*int.inner()));
    int.or_else(|| value.downcast_ref::<CelUInt>().map(|uint| i128::from(*uint.inner())))
}

impl Val for Decimal {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("decimal"));
        &TYPE
    }

    fn as_negator<'b, 'v>(&'b self) -> Option<&'b (dyn Negator + 'v)> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        Self::of_number(other).is_some_and(|other| other.is_ok_and(|other| other == *self))
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Decimal {}

impl Negator for Decimal {
    fn negate<'v>(&self) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        Ok(Box::new(Self(-&self.0)))
    }
}

/// A JSON number with more digits than a `double` keeps. It is that `double` to everything but
/// `decimal()`. A value can be cast to only one type, so the digits are read through `Debug`.
#[derive(Clone)]
pub struct LongDouble {
    pub nearest: CelDouble,
    pub digits: std::sync::Arc<str>,
}

impl fmt::Debug for LongDouble {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.digits)
    }
}

impl Val for LongDouble {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelDouble::cel_type()
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.nearest.as_comparer()
    }

    fn as_negator<'b, 'v>(&'b self) -> Option<&'b (dyn Negator + 'v)> {
        self.nearest.as_negator()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.nearest.as_zeroer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.nearest.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        self.nearest.as_any()
    }
}

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload("decimal", "to_decimal", vec![DYN_TYPE], decimal)?;
    env.add_overload("decimal", "unscaled_to_decimal", vec![DYN_TYPE, DYN_TYPE], unscaled)?;
    cel::add_overload!(env, fn decimal_to_string: (Decimal) -> CelString, name = "string")?;
    cel::add_overload!(env, fn decimal_to_double: (Decimal) -> CelDouble, name = "double")?;
    cel::add_overload!(env, fn decimal_to_int: (Decimal) -> Result<CelInt>, name = "int")
}

fn decimal<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = args[0].as_ref();
    let unfit = || Err(failure(mismatch("decimal", &[value.get_type().name()])));
    Decimal::of(value).unwrap_or_else(unfit).map(CowVal::owned)
}

/// Kafka Connect's form: the digits as a big-endian two's complement integer, and a scale.
fn unscaled<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let bytes = match args[0].downcast_ref::<CelString>() {
        Some(text) => BASE64_STANDARD.decode(text.inner()).ok(),
        None => args[0].downcast_ref::<CelBytes>().map(|bytes| bytes.inner().to_vec()),
    };
    let scale = args[1].downcast_ref::<CelInt>().map(|scale| *scale.inner());
    let Some((bytes, scale)) = bytes.filter(|bytes| !bytes.is_empty()).zip(scale) else {
        return Err(failure("decimal() with a scale takes base64 or bytes, and an int"));
    };
    if bytes.len() > DIGITS {
        return Err(too_long());
    }
    Decimal::new(BigDecimal::new(BigInt::from_signed_bytes_be(&bytes), scale)).map(CowVal::owned)
}

fn decimal_to_string(decimal: &Decimal) -> CelString<'static> {
    decimal.0.to_plain_string().into()
}

fn decimal_to_double(decimal: &Decimal) -> CelDouble {
    decimal.0.to_string().parse().unwrap_or(f64::NAN).into()
}

fn decimal_to_int(decimal: &Decimal) -> Result<CelInt, ExecutionError> {
    decimal.0.to_i64().map(CelInt::from).ok_or_else(|| failure("a decimal is too large for an int"))
}
