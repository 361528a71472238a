//! Instants and lengths of time, in the milliseconds that Kafka uses.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970-01-01T00:00:00Z. Arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Before every record.
    pub const MIN: Self = Self(i64::MIN);
    /// After every record.
    pub const MAX: Self = Self(i64::MAX);

    /// How long after `earlier` this is; negative if it is before.
    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<jiff::Timestamp>() {
            Ok(instant) => Ok(Self(instant.as_millisecond())),
            Err(_) => {
                Err("expected an RFC 3339 instant with an offset, such as \"2026-03-01T10:00:00Z\""
                    .to_owned())
            }
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nearest = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).unwrap_or(nearest))
    }
}

/// A length of time in milliseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Millis(pub i64);

impl Millis {
    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }
}

impl From<Millis> for Duration {
    fn from(span: Millis) -> Self {
        Self::from_millis(span.0.max(0).unsigned_abs())
    }
}

/// A unit may have capitals, apart from a lone `M`. Only ISO 8601 says by its place what that means.
fn in_lower_case(duration: &str) -> Result<Cow<'_, str>, &'static str> {
    let is_iso = duration.trim_start_matches(['+', '-']).starts_with(['P', 'p']);
    if is_iso || !duration.contains(char::is_uppercase) {
        Ok(duration.into())
    } else if duration.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        Err("M may mean minutes or months; write m for minutes, or use days, such as \"30d\"")
    } else {
        Ok(duration.to_lowercase().into())
    }
}

impl FromStr for Millis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = in_lower_case(text.trim())?;
        let span: jiff::Span = text.parse().map_err(|_| {
            // If it parses with each long number cut short, then its size was the fault.
            let mut digits = 0;
            let shortened = text.chars().filter(|character| {
                digits = if character.is_ascii_digit() { digits + 1 } else { 0 };
                digits <= 4
            });
            match shortened.collect::<String>().parse::<jiff::Span>() {
                Ok(_) => "a duration can be at most 7304484d, which is about 20,000 years",
                Err(_) => {
                    "expected a duration with a unit, such as \"90s\", \"2h 30m\", \"14d\" or \"PT90S\""
                }
            }
        })?;
        if span.is_negative() {
            return Err("a duration cannot be negative".to_owned());
        }
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
            .ok()
            .and_then(|duration| i64::try_from(duration.as_millis()).ok())
            .map(Self)
            .ok_or_else(|| "months and years vary in length; use days, such as \"30d\"".to_owned())
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u64, &str); 5] =
            [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0.unsigned_abs();
        let mut before = if self.0 < 0 { "-" } else { "" };
        for (length, unit) in UNITS {
            if rest >= length {
                write!(f, "{before}{}{unit}", rest / length)?;
                rest %= length;
                before = " ";
            }
        }
        Ok(())
    }
}

impl Add<Millis> for Timestamp {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Millis> for Timestamp {
    type Output = Self;

    fn sub(self, span: Millis) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_every_documented_form() {
        for (text, millis) in [
            ("90s", 90_000),
            ("2h 30m", 9_000_000),
            ("2h30m", 9_000_000),
            (" 14d ", 1_209_600_000),
            ("1.5h", 5_400_000),
            ("250ms", 250),
            ("2 weeks", 1_209_600_000),
            ("P1DT1S", 86_401_000),
            ("PT1M", 60_000),
            ("1D", 86_400_000),
            ("2 Days 1 Min", 172_860_000),
        ] {
            assert_eq!(text.parse(), Ok(Millis(millis)), "{text}");
            assert_eq!(Millis(millis).to_string().parse(), Ok(Millis(millis)));
        }
    }

    #[test]
    fn ambiguous_durations_are_refused_with_the_cause() {
        for (text, cause) in [
            ("90", "unit"),
            ("P1M", "months"),
            ("1y", "years"),
            ("1M", "minutes or months"),
            ("-5s", "negative"),
        ] {
            assert!(text.parse::<Millis>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_duration_that_is_too_long_is_refused_with_the_limit() {
        assert_eq!("7304484d".parse(), Ok(Millis::seconds(7_304_484 * 86_400)));
        for text in ["7304485d", "99999999999d", "1d 999999999999999999999999s", "PT99999999999H"] {
            assert!(text.parse::<Millis>().unwrap_err().contains("at most 7304484d"), "{text}");
        }
        assert!("99999999999".parse::<Millis>().unwrap_err().contains("unit"));
    }

    #[test]
    fn durations_print_in_their_largest_units() {
        for (millis, text) in
            [(0, "0s"), (1000, "1s"), (90_061_001, "1d 1h 1m 1s 1ms"), (-61_000, "-1m 1s")]
        {
            assert_eq!(Millis(millis).to_string(), text);
        }
    }

    #[test]
    fn a_negative_length_of_time_is_no_time_to_wait() {
        assert_eq!(Duration::from(Millis(1500)), Duration::from_millis(1500));
        assert_eq!(Duration::from(Millis(-1)), Duration::ZERO);
    }

    #[test]
    fn instants_beyond_the_calendar_print_as_its_nearest_end() {
        assert!(Timestamp::MIN.to_string().starts_with("-009999-"));
        assert!(Timestamp::MAX.to_string().starts_with("9999-"));
    }

    #[test]
    fn instants_need_an_offset_and_print_in_utc() {
        let instant: Timestamp = "2026-03-01T11:00:00.5+01:00".parse().unwrap();
        assert_eq!(instant.to_string(), "2026-03-01T10:00:00.500Z");
        assert!("2026-03-01T11:00:00".parse::<Timestamp>().is_err());
    }
}
