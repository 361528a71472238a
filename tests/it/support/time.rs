//! Instants and durations as Kafka has them: milliseconds.

use jiff::Timestamp;
use serde_json::Value;

pub type Ms = i64;

pub const SECOND: Ms = 1000;
pub const MINUTE: Ms = 60 * SECOND;

pub fn now() -> Ms {
    Timestamp::now().as_millisecond()
}

/// In the form that the service writes: UTC, with three decimals.
pub fn rfc3339(time: Ms) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time).unwrap())
}

#[track_caller]
pub fn instant(field: &Value) -> Ms {
    let parsed = field.as_str().and_then(|text| text.parse::<Timestamp>().ok());
    parsed.unwrap_or_else(|| panic!("{field} is not an instant")).as_millisecond()
}

/// Returns once the clock shows `time` or later.
pub fn await_clock(time: Ms) {
    while let Ok(ahead @ 1..) = u64::try_from(time - now()) {
        std::thread::sleep(std::time::Duration::from_millis(ahead));
    }
}
