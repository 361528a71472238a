//! Crowded random histories, whose messages must be exactly those of the model.

mod backlog;
mod comparison;
mod coverage;
pub mod generator;
pub mod judge;
pub mod model;
mod offline;
pub mod traffic;

use self::generator::{Mix, TICK};
use self::model::{Periods, TRIGGERS};
use crate::support::namespace::TOLERANCE;
use crate::support::{MINUTE, SECOND};

pub const DEFAULTS: Periods =
    Periods { tolerance: 2 * SECOND, event_window: 60 * MINUTE, history: 24 * 60 * MINUTE };
/// Within one history, events leave the window and ids are forgotten.
pub const SHORT: Periods = Periods { event_window: 6 * TICK, history: 8 * TICK, ..DEFAULTS };
/// Those of an instance that a test starts without flags.
pub const SERVED: Periods = Periods { tolerance: TOLERANCE, ..DEFAULTS };

pub const FLAT: Mix = Mix {
    records: 24,
    ticks: 30,
    has_trees: false,
    has_amendments: false,
    has_triggers: false,
    has_exact: false,
    has_echoes: false,
};
const TREES: Mix = Mix { has_trees: true, ..FLAT };
pub const AMENDED: Mix = Mix { has_amendments: true, ..FLAT };
const TRIGGERED: Mix = Mix { has_triggers: true, ..FLAT };
pub const TRIGGERED_TREES: Mix = Mix { has_triggers: true, ..TREES };
pub const EVERYTHING: Mix = Mix { has_amendments: true, has_echoes: true, ..TRIGGERED_TREES };
pub const LONG: Mix = Mix { records: 40, ticks: 60, ..EVERYTHING };
pub const EXACT: Mix = Mix { has_exact: true, ..EVERYTHING };
/// That of the fault suite's load. Far more of its records share a millisecond.
pub const CROWDED: Mix = Mix { ticks: 12, ..EXACT };

/// The seeds are fixed, so a larger number tries the same histories and more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("EVENTWAIT_TEST_HISTORIES").map_or(500, |text| text.parse().expect("a number"))
}

/// A settings file with these periods, and the triggers that the mix needs.
pub fn settings(Periods { tolerance, event_window, history }: Periods, mix: Mix) -> String {
    let trigger = |&(name, verb): &(&str, &str)| {
        format!(
            "[[triggers]]\nname = '{name}'\non = 'Step/*'\nwhere = 'has(event.data.{name})'\n\
             {verb} = 'event.data.{name}'\n{}\n",
            if name == "rounds" { "rearm = true" } else { "" }
        )
    };
    let triggers = String::from_iter(TRIGGERS.iter().filter(|_| mix.has_triggers).map(trigger));
    format!(
        "tolerance = '{tolerance}ms'\nevent_window = '{event_window}ms'\nhistory = '{history}ms'\n{triggers}"
    )
}
