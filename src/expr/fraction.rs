//! Exact arithmetic, on the quotient of two integers.
//!
//! A rounded quotient would make `x / 3 * 3` less than `x`, and working out its digits costs as much
//! as a hundred evaluations. A library's rationals are reduced after each operation, which costs more
//! than the few operations of a filter gain from it. These are never reduced.

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::num_traits::{CheckedAdd, CheckedDiv, CheckedMul, CheckedSub};
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};
use cel::{ExecutionError, Value};

use super::error::failure;
use super::steps::spend;

/// The most digits of a number, and the furthest that they may be from the point. Every `double` fits.
pub const DIGITS: usize = 400;
/// Enough for an integer of that many digits.
const BITS: u64 = DIGITS as u64 * 10 / 3;
/// A `double` keeps any number of this many significant digits.
pub const DOUBLE_DIGITS: usize = f64::DIGITS as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Remainder)
    }
}

#[derive(Clone, Debug)]
pub struct Ratio<T> {
    numerator: T,
    /// It is above zero.
    denominator: T,
}

/// Each method gives nothing if `T` overflows.
impl<T: Clone + Ord + Signed + CheckedAdd + CheckedSub + CheckedMul + CheckedDiv> Ratio<T> {
    /// Both numerators over one denominator, and that denominator. Between powers of ten it is the
    /// larger, so a long sum of decimals does not grow.
    fn align(&self, other: &Self) -> Option<[T; 3]> {
        let (a, b) = (&self.denominator, &other.denominator);
        if a == b {
            return Some([self.numerator.clone(), other.numerator.clone(), a.clone()]);
        }
        let (smaller, larger) = (a.min(b), a.max(b));
        let is_multiple = (larger.clone() % smaller.clone()).is_zero();
        let common = if is_multiple { larger.clone() } else { a.checked_mul(b)? };
        let scaled =
            |side: &Self| side.numerator.checked_mul(&common.checked_div(&side.denominator)?);
        Some([scaled(self)?, scaled(other)?, common])
    }

    fn apply(&self, operation: Arithmetic, other: &Self) -> Option<Self> {
        let aligned = |combine: fn(&T, &T) -> Option<T>| {
            let [a, b, denominator] = self.align(other)?;
            Some(Self { numerator: combine(&a, &b)?, denominator })
        };
        let times = |numerator: &T, denominator: &T| {
            let numerator = self.numerator.checked_mul(numerator)?;
            Some(Self { numerator, denominator: self.denominator.checked_mul(denominator)? })
        };
        match operation {
            Arithmetic::Add => aligned(T::checked_add),
            Arithmetic::Subtract => aligned(T::checked_sub),
            Arithmetic::Remainder => {
                aligned(|a, b| a.checked_sub(&a.checked_div(b)?.checked_mul(b)?))
            }
            Arithmetic::Multiply => times(&other.numerator, &other.denominator),
            Arithmetic::Divide if other.numerator.is_negative() => {
                times(&-other.denominator.clone(), &T::zero().checked_sub(&other.numerator)?)
            }
            Arithmetic::Divide => times(&other.denominator, &other.numerator),
        }
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        let left = self.numerator.checked_mul(&other.denominator)?;
        Some(left.cmp(&other.numerator.checked_mul(&self.denominator)?))
    }
}

impl Ratio<BigInt> {
    fn bits(&self) -> u64 {
        self.numerator.bits().max(self.denominator.bits())
    }

    /// The number cut off far beyond what a `double` keeps, and whether that is all of it. One that
    /// ends has no more places than its denominator has bits.
    fn expand(&self) -> (BigDecimal, bool) {
        let places = self.denominator.bits() as u32 + 2 * f64::DIGITS;
        let scaled = &self.numerator * BigInt::from(10).pow(places);
        let digits = &scaled / &self.denominator;
        let ends = &digits * &self.denominator == scaled;
        (BigDecimal::new(digits, places.into()), ends)
    }
}

#[derive(Clone, Debug)]
pub enum Fraction {
    Small(Ratio<i128>),
    Large(Arc<Ratio<BigInt>>),
}

impl From<i128> for Fraction {
    fn from(whole: i128) -> Self {
        Self::Small(Ratio { numerator: whole, denominator: 1 })
    }
}

pub fn too_long() -> ExecutionError {
    failure(format!("a number has at most {DIGITS} digits"))
}

/// The number that is written in `text`, unless its digits are too many to be worth reading.
pub fn read_digits(text: &str) -> Option<BigDecimal> {
    Some(text.trim()).filter(|text| text.len() <= 2 * DIGITS)?.parse().ok()
}

pub fn nearest_double(number: &BigDecimal) -> f64 {
    number.to_string().parse().unwrap_or(f64::NAN)
}

impl Fraction {
    /// Reads a number in decimal notation, unless it is too long. It spends no steps, since JSON is
    /// read outside any evaluation.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_small(text).or_else(|| Self::of_decimal(&read_digits(text)?))
    }

    fn parse_small(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mut digits, mut places, mut is_after_point) = (0_u64, 0, false);
        for (place, byte) in unsigned.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => {
                    digits = digits.checked_mul(10)?.checked_add((byte - b'0').into())?;
                    places += i64::from(is_after_point);
                }
                b'.' => is_after_point = true,
                b'e' | b'E' => {
                    places -= i64::from(unsigned[place + 1..].parse::<i32>().ok()?);
                    break;
                }
                _ => return None,
            }
        }
        let sign = if text.starts_with('-') { -1 } else { 1 };
        Self::small(sign * i128::from(digits), places)
    }

    fn small(numerator: i128, places: i64) -> Option<Self> {
        let power = 10_i128.checked_pow(places.unsigned_abs().try_into().ok()?)?;
        Some(Self::Small(match places < 0 {
            true => Ratio { numerator: numerator.checked_mul(power)?, denominator: 1 },
            false => Ratio { numerator, denominator: power },
        }))
    }

    /// Nothing, if it is too long.
    pub fn of_decimal(number: &BigDecimal) -> Option<Self> {
        let (digits, places) = number.as_bigint_and_scale();
        digits.to_i128().and_then(|digits| Self::small(digits, places)).or_else(|| {
            let exponent = Some(places.unsigned_abs()).filter(|&far| far <= DIGITS as u64)?;
            let power = BigInt::from(10).pow(exponent as u32);
            Self::bounded(match places < 0 {
                true => Ratio { numerator: &*digits * power, denominator: 1.into() },
                false => Ratio { numerator: digits.into_owned(), denominator: power },
            })
        })
    }

    /// A `double` stands for the shortest digits that give it, which are those that it was written
    /// with. Nothing, if it is infinite or no number.
    pub fn of_double(double: f64) -> Option<Self> {
        // Printing is slow, and most have few places. No two numbers of 15 digits share a `double`.
        let with_places = |power: f64| {
            let digits = (double * power + 0.5_f64.copysign(double)) as i64;
            let is_short = digits.unsigned_abs() < 10_u64.pow(f64::DIGITS);
            let ratio = Ratio { numerator: digits.into(), denominator: (power as i64).into() };
            (is_short && digits as f64 / power == double).then_some(Self::Small(ratio))
        };
        let printed = || Self::parse(&double.to_string());
        [1e2, 1e6, 1e12].into_iter().find_map(with_places).or_else(printed)
    }

    /// In its smaller form, or nothing if it is too long.
    fn bounded(ratio: Ratio<BigInt>) -> Option<Self> {
        match ratio.numerator.to_i128().zip(ratio.denominator.to_i128()) {
            Some((numerator, denominator)) => Some(Self::Small(Ratio { numerator, denominator })),
            None => (ratio.bits() <= BITS).then(|| Self::Large(ratio.into())),
        }
    }

    /// In its larger form, having paid for working with that.
    fn large(&self) -> Result<Arc<Ratio<BigInt>>, ExecutionError> {
        let ratio = match self {
            Self::Large(ratio) => ratio.clone(),
            &Self::Small(Ratio { numerator, denominator }) => {
                Arc::new(Ratio { numerator: numerator.into(), denominator: denominator.into() })
            }
        };
        spend(8 + ratio.bits() / 3).map(|()| ratio)
    }

    pub fn is_zero(&self) -> bool {
        match self {
            Self::Small(ratio) => ratio.numerator == 0,
            Self::Large(ratio) => ratio.numerator.is_zero(),
        }
    }

    pub fn apply(&self, operation: Arithmetic, other: &Self) -> Result<Self, ExecutionError> {
        if operation.divides() && other.is_zero() {
            return Err(ExecutionError::DivisionByZero(Value::Null));
        }
        if let (Self::Small(a), Self::Small(b)) = (self, other)
            && let Some(result) = a.apply(operation, b)
        {
            return Ok(Self::Small(result));
        }
        self.large()?
            .apply(operation, &*other.large()?)
            .and_then(Self::bounded)
            .ok_or_else(too_long)
    }

    pub fn compare(&self, other: &Self) -> Result<Ordering, ExecutionError> {
        if let (Self::Small(a), Self::Small(b)) = (self, other)
            && let Some(ordering) = a.compare(b)
        {
            return Ok(ordering);
        }
        self.large()?.compare(&*other.large()?).ok_or_else(too_long)
    }

    /// What is before the point, if that fits, and whether nothing is after it.
    pub fn truncate(&self) -> Result<Option<(i128, bool)>, ExecutionError> {
        if let Self::Small(Ratio { numerator, denominator }) = self {
            return Ok(Some((numerator / denominator, numerator % denominator == 0)));
        }
        let Ratio { numerator, denominator } = &*self.large()?;
        Ok((numerator / denominator)
            .to_i128()
            .map(|whole| (whole, (numerator % denominator).is_zero())))
    }

    pub fn to_double(&self) -> Result<f64, ExecutionError> {
        let is_exact_as_double = |whole: i128| whole.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS;
        match self {
            &Self::Small(Ratio { numerator, denominator })
                if is_exact_as_double(numerator) && is_exact_as_double(denominator) =>
            {
                Ok(numerator as f64 / denominator as f64)
            }
            _ => Ok(nearest_double(&self.large()?.expand().0)),
        }
    }

    /// All of its digits, with no zeros at the end. If they never end, those of the nearest `double`.
    pub fn to_decimal(&self) -> Result<BigDecimal, ExecutionError> {
        match self.large()?.expand() {
            (digits, true) => Ok(digits.normalized()),
            _ => read_digits(&format!("{:e}", self.to_double()?)).ok_or_else(too_long),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::steps::within_budget;

    /// Of up to 45 digits, so that both forms and the overflow between them are met.
    fn numeral(random: &mut fastrand::Rng) -> String {
        let longest = random.choice([3, 18, 45]).unwrap();
        let mut digits =
            || String::from_iter((0..random.usize(1..longest)).map(|_| random.digit(10)));
        let (whole, places) = (digits(), digits());
        let exponent = random.choice(["", "", "e-7", "E+3", "e30"]).unwrap();
        format!("{}{whole}.{places}{exponent}", if random.bool() { "-" } else { "" })
    }

    #[test]
    fn arithmetic_agrees_with_that_of_decimals() {
        use Arithmetic::*;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let texts = [numeral(&mut random), numeral(&mut random)];
            let [a, b] = texts.each_ref().map(|text| Fraction::parse(text).unwrap());
            let [x, y] = texts.each_ref().map(|text| text.parse::<BigDecimal>().unwrap());
            let check = || {
                assert_eq!(a.compare(&b)?, x.cmp(&y), "{texts:?}");
                assert_eq!(Ok(a.to_double()?), texts[0].parse(), "{texts:?}");
                for (operation, expected) in
                    [(Add, &x + &y), (Subtract, &x - &y), (Multiply, &x * &y)]
                {
                    assert_eq!(a.apply(operation, &b)?.to_decimal()?, expected, "{texts:?}");
                }
                if !b.is_zero() {
                    assert_eq!(a.apply(Remainder, &b)?.to_decimal()?, &x % &y, "{texts:?}");
                    assert_eq!(
                        a.apply(Divide, &b)?.apply(Multiply, &b)?.to_decimal()?,
                        x,
                        "{texts:?}"
                    );
                }
                Ok::<_, ExecutionError>(())
            };
            within_budget(&mut 0, check).unwrap().unwrap();
        }
    }

    #[test]
    fn a_double_stands_for_its_shortest_digits() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut doubles = vec![f64::MAX, f64::MIN_POSITIVE, 5e-324, -0.0, 1e15, 0.1 + 0.2];
        doubles.extend((0..2000).map(|_| numeral(&mut random).parse::<f64>().unwrap()));
        for double in doubles {
            let digits = Fraction::of_double(double).unwrap().to_decimal().unwrap();
            assert_eq!(digits, double.to_string().parse::<BigDecimal>().unwrap());
        }
    }
}
