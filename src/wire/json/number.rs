//! The integer that a JSON number stands for, worked out on its digits.

use crate::base::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotInteger {
    Fraction,
    TooLong,
}

/// The decimal digits of a valid JSON number, if it is whole and they fit in `max_size` bytes.
/// The length is known before anything is written, so a huge exponent costs nothing.
pub fn integer(number: &str, max_size: usize) -> Result<Text, NotInteger> {
    if number.len() <= max_size && number.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(number.into());
    }
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = Text::from(whole);
    digits.push_str(fraction);
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Ok("0".into());
    }
    let overflow = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let zeros = (exponent.parse::<i64>().unwrap_or(overflow))
        .saturating_add(trailing_zeros as i64 - fraction.len() as i64);
    let zeros = u64::try_from(zeros).map_err(|_| NotInteger::Fraction)?;
    if zeros + (sign.len() + significant.len()) as u64 > max_size as u64 {
        return Err(NotInteger::TooLong);
    }
    let mut text = Text::from(sign);
    text.push_str(significant);
    text.extend(std::iter::repeat_n('0', zeros as usize));
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_its_digits_however_it_is_written() {
        for (number, digits) in [
            ("42", "42"),
            ("42.000", "42"),
            ("4.2e1", "42"),
            ("4200E-2", "42"),
            ("0.042e+3", "42"),
            ("1e3", "1000"),
            ("-7.0", "-7"),
            ("-0", "0"),
            ("0.0e99999999999999999999", "0"),
            ("9007199254740993", "9007199254740993"),
            ("9007199254740993.0", "9007199254740993"),
            ("340282366920938463463374607431768211457", "340282366920938463463374607431768211457"),
        ] {
            assert_eq!(integer(number, 512), Ok(digits.into()), "{number}");
        }
    }

    #[test]
    fn fractions_and_huge_exponents_are_refused_without_being_expanded() {
        for number in ["0.5", "42.0000000000000000001", "1e-1", "1e-99999999999999999999"] {
            assert_eq!(integer(number, 512), Err(NotInteger::Fraction), "{number}");
        }
        for number in ["1e512", "-1e511", "1e999999999", "10e99999999999999999999"] {
            assert_eq!(integer(number, 512), Err(NotInteger::TooLong), "{number}");
        }
        assert_eq!(integer("1e511", 512).unwrap().len(), 512);
    }

    #[test]
    fn moving_the_decimal_point_against_the_exponent_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let digits = (random.u128(1..) >> random.u32(..120)).max(1).to_string();
            let (whole, fraction) = digits.split_at(random.usize(1..=digits.len()));
            let number = format!("{whole}.{fraction}0e{}", fraction.len());
            assert_eq!(integer(&number, 512), Ok(digits.as_str().into()), "{number}");
        }
    }
}
