//! `decimal(x)`: exact numbers, for money.

use std::any::Any;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, ToPrimitive};
use cel::common::traits::Negator;
use cel::common::types::{CelBytes, CelDouble, CelInt, CelString, DYN_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use super::error::{failure, mismatch};
use super::fraction::{DIGITS, Fraction, nearest_double, read_digits, too_long};
use super::numbers::{numeral, whole};
use super::steps::spend;

#[derive(Clone, Debug)]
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
        if let Some(fraction) = value.downcast_ref::<Fraction>() {
            return Some(fraction.to_decimal().and_then(Self::new));
        }
        if let Some(double) = value.downcast_ref::<CelDouble>() {
            return Some(Self::parse(&format!("{:e}", double.inner())));
        }
        whole(value).map(|whole| Self::new(whole.into()))
    }

    fn parse(text: &str) -> Result<Self, ExecutionError> {
        if numeral(text).is_none() {
            return Err(failure(format!("decimal() cannot read {text:?} as a number")));
        }
        Self::new(read_digits(text).ok_or_else(too_long)?)
    }
}

/// `value` if it is a finite number, of whatever type.
pub fn exact(value: &dyn Val) -> Option<Fraction> {
    let any = value.as_any()?;
    if let Some(double) = any.downcast_ref::<CelDouble>() {
        return Fraction::of_double(*double.inner());
    }
    (any.downcast_ref::<Fraction>().cloned())
        .or_else(|| whole(value).map(Fraction::from))
        .or_else(|| Fraction::of_decimal(&any.downcast_ref::<Decimal>()?.0))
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

/// Kafka Connect's form: the digits as a big-endian two's complement integer, and a scale. Where the
/// record has a schema, the same value arrives as a number, which has its scale already.
fn unscaled<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let scale = args[1].downcast_ref::<CelInt>().map(|scale| *scale.inner());
    // A whole number is refused where the scale is above 0, since `decimal(12050, 2)` reads as 120.50.
    if let Some((Ok(Decimal(number)), places)) = Decimal::of_number(args[0].as_ref()).zip(scale)
        && (number.fractional_digit_count()..=DIGITS as i64).contains(&places.max(0))
        && (places <= 0 || whole(args[0].as_ref()).is_none())
    {
        return Decimal::new(number.with_scale(places.max(0))).map(CowVal::owned);
    }
    let bytes = match args[0].downcast_ref::<CelString>() {
        Some(text) => BASE64_STANDARD.decode(text.inner()).ok(),
        None => args[0].downcast_ref::<CelBytes>().map(|bytes| bytes.inner().to_vec()),
    };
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
    nearest_double(&decimal.0).into()
}

fn decimal_to_int(decimal: &Decimal) -> Result<CelInt, ExecutionError> {
    decimal.0.to_i64().map(CelInt::from).ok_or_else(|| failure("a decimal is too large for an int"))
}
