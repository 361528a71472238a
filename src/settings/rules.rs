//! The settings that shape outcomes, which `check` takes too.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, value_parser};

use super::error::SettingsError;
use crate::base::Millis;
use crate::rules::{Limits, Rules};

const LEAST_TOLERANCE: Millis = Millis(200);

#[derive(Args, Clone)]
#[command(next_help_heading = "Time and limits")]
pub struct RuleSettings {
    /// A TOML file of settings; flags and variables win over it
    #[arg(long, env = "EVENTWAIT_CONFIG", value_name = "FILE", help_heading = None)]
    pub config: Option<PathBuf>,

    /// How long after its timestamp a record may reach Kafka and still be ordered rightly
    #[arg(long, env = "EVENTWAIT_TOLERANCE", default_value = "2s", value_name = "DURATION")]
    tolerance: Millis,

    /// How far lookback and since may reach; every event is held this long
    #[arg(long, env = "EVENTWAIT_EVENT_WINDOW", default_value = "1h", value_name = "DURATION")]
    event_window: Millis,

    /// The lookback of a registration that gives neither lookback nor since
    #[arg(long, env = "EVENTWAIT_DEFAULT_LOOKBACK", default_value = "0s", value_name = "DURATION")]
    default_lookback: Millis,

    /// How long a completed activity, or an early cancel, is remembered
    #[arg(long, env = "EVENTWAIT_HISTORY", default_value = "24h", value_name = "DURATION")]
    history: Millis,

    /// Wait records in one activity, with those of cancel_on
    #[arg(long, env = "EVENTWAIT_MAX_WAIT_RECORDS", default_value = "50000", value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    max_wait_records: u32,

    /// An activity_id, class, type or match key
    #[arg(long, env = "EVENTWAIT_MAX_ID_SIZE", default_value = "512", value_name = "SIZE")]
    max_id_size: ByteSize,

    /// A registration's context
    #[arg(long, env = "EVENTWAIT_MAX_CONTEXT_SIZE", default_value = "64KiB", value_name = "SIZE")]
    max_context_size: ByteSize,

    /// The data of one event that a completion reports
    #[arg(
        long,
        env = "EVENTWAIT_MAX_EVENT_DATA_SIZE",
        default_value = "64KiB",
        value_name = "SIZE"
    )]
    max_event_data_size: ByteSize,

    /// The data of all events kept for one activity
    #[arg(
        long,
        env = "EVENTWAIT_MAX_ACTIVITY_DATA_SIZE",
        default_value = "1MiB",
        value_name = "SIZE"
    )]
    max_activity_data_size: ByteSize,

    /// How far a record's timestamp may be ahead of Redis's clock
    #[arg(long, env = "EVENTWAIT_MAX_CLOCK_AHEAD", default_value = "5m", value_name = "DURATION")]
    max_clock_ahead: Millis,

    /// A definition file
    #[arg(
        long,
        env = "EVENTWAIT_MAX_DEFINITION_SIZE",
        default_value = "16MiB",
        value_name = "SIZE"
    )]
    max_definition_size: ByteSize,

    /// Levels of XML or JSON
    #[arg(long, env = "EVENTWAIT_MAX_NESTING", default_value = "64", value_name = "N", value_parser = value_parser!(u32).range(4..=256))]
    max_nesting: u32,
}

impl RuleSettings {
    pub fn rules(&self) -> Result<Rules, SettingsError> {
        if self.tolerance < LEAST_TOLERANCE {
            return Err(SettingsError::Invalid(format!(
                "tolerance must be at least {LEAST_TOLERANCE}"
            )));
        }
        if self.default_lookback > self.event_window {
            return Err(SettingsError::Invalid(format!(
                "default_lookback ({}) reaches past the event_window ({}); shorten it, or widen the window",
                self.default_lookback, self.event_window
            )));
        }
        let bytes = |size: ByteSize| usize::try_from(size.0).unwrap_or(usize::MAX);
        Ok(Rules {
            tolerance: self.tolerance,
            event_window: self.event_window,
            default_lookback: self.default_lookback,
            history: self.history,
            limits: Limits {
                wait_records: self.max_wait_records as usize,
                id_size: bytes(self.max_id_size),
                context_size: bytes(self.max_context_size),
                event_data_size: bytes(self.max_event_data_size),
                activity_data_size: bytes(self.max_activity_data_size),
                clock_ahead: self.max_clock_ahead,
                definition_size: bytes(self.max_definition_size),
                nesting: self.max_nesting as usize,
            },
        })
    }
}
