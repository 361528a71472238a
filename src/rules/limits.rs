//! The settings that shape outcomes. Instances of one namespace must agree on them.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::base::{Code, Millis, Refusal, Timestamp};

/// Bounds on input. Each field is the setting of the same name with `max_` before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub wait_records: usize,
    /// Bytes in an `activity_id`, class, type or match key.
    pub id_size: usize,
    pub context_size: usize,
    pub event_data_size: usize,
    pub activity_data_size: usize,
    pub clock_ahead: Millis,
    pub definition_size: usize,
    pub nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            wait_records: 50_000,
            id_size: 512,
            context_size: 64 << 10,
            event_data_size: 64 << 10,
            activity_data_size: 1 << 20,
            clock_ahead: Millis::seconds(5 * 60),
            definition_size: 16 << 20,
            nesting: 64,
        }
    }
}

impl Limits {
    /// Refuses a record's timestamp if it is absent or too far in the future.
    pub fn check_time(
        &self,
        time: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<Timestamp, Refusal> {
        match time {
            Some(time) if time <= now + self.clock_ahead => Ok(time),
            Some(time) => Err(Refusal::new(
                Code::LimitExceeded,
                format!(
                    "the record's timestamp {time} is {} ahead of the service's clock, and \
                     max_clock_ahead is {}; correct the producer's clock, and give timestamps \
                     in milliseconds",
                    time.since(now),
                    self.clock_ahead
                ),
            )),
            None => {
                Err(Refusal::new(Code::Invalid, "the record has no timestamp; produce it with one"))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// How long after its timestamp a record may reach Kafka and still be ordered rightly.
    pub tolerance: Millis,
    /// How far back a registration may look, and so how long events are held.
    pub event_window: Millis,
    pub default_lookback: Millis,
    /// How long a closed activity, or a cancel without a registration, is remembered.
    pub history: Millis,
    pub limits: Limits,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            tolerance: Millis::seconds(2),
            event_window: Millis::seconds(3600),
            default_lookback: Millis(0),
            history: Millis::seconds(24 * 3600),
            limits: Limits::default(),
        }
    }
}
