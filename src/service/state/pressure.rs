//! How full Redis is, and with what.
//!
//! Held events go by themselves once the window has passed, so input can wait for that. Waiting
//! activities may stay for months, so only they are a reason to refuse a registration.

use super::config::Config;
use crate::base::Timestamp;
use crate::store::{Hint, Memory, Store, StoreError};

/// Workers report held events in this many portions of `maxmemory`.
const PORTIONS: u64 = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    memory: Memory,
    /// The `memory_limit` setting.
    percent: u64,
    /// About how many of the fullest node's bytes are held events. Unknown while there is room.
    held: u64,
}

impl Pressure {
    pub async fn read(store: &mut Store, config: &Config) -> Result<Self, StoreError> {
        let mut pressure =
            Self { memory: store.memory().await?, percent: config.memory_limit, held: 0 };
        if pressure.memory.exceeds(pressure.percent) {
            let most = 4 * PORTIONS * (1 + pressure.memory.other_nodes);
            let portions =
                store.read_hints::<u64>(&Hint::HeldBytes, Timestamp::MIN, most as usize).await?;
            pressure.held = portions.iter().sum::<u64>() / (1 + pressure.memory.other_nodes);
        }
        Ok(pressure)
    }

    /// The bytes of held events that are worth a hint. Absent if Redis has no limit.
    pub fn portion(&self) -> Option<u64> {
        self.memory.limit.map(|limit| limit / PORTIONS)
    }

    /// The bytes of input that one step may apply, so that it cannot overshoot by much.
    pub fn step_bytes(&self) -> usize {
        self.memory.limit.map_or(usize::MAX, |limit| (limit / 100) as usize)
    }

    /// The limit is near, so a backlog must not be read ahead.
    pub fn is_tight(&self) -> bool {
        self.memory.exceeds(self.percent * 3 / 4)
    }

    /// Activities alone take more than `memory_limit`.
    pub fn refuses_registrations(&self) -> bool {
        Memory { used: self.memory.used.saturating_sub(self.held), ..self.memory }
            .exceeds(self.percent)
    }

    /// Events that would have to be held must wait, halfway from `memory_limit` to `maxmemory`.
    pub fn pauses_events(&self) -> bool {
        let is_cause = self.memory.limit.is_some_and(|limit| self.held > limit / 20);
        is_cause && self.memory.exceeds(self.percent.midpoint(100))
    }

    /// Registrations would fit but for held events, and have taken the room that was left.
    pub fn pauses_commands(&self) -> bool {
        self.pauses_events() && self.is_above_maxmemory() && !self.refuses_registrations()
    }

    /// A rebuild stops here. The store that it restores may itself have been a little above.
    pub fn is_far_above_maxmemory(&self) -> bool {
        self.memory.exceeds(110)
    }

    pub fn is_above_maxmemory(&self) -> bool {
        self.memory.exceeds(100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activities_are_a_reason_to_refuse_and_held_events_a_reason_to_wait() {
        // Used and held, in percent; then refuses, pauses events, pauses commands.
        for (used, held, expected) in [
            (80, 0, [false, false, false]),
            (81, 0, [true, false, false]),
            (150, 5, [true, false, false]),
            (90, 60, [false, false, false]),
            (91, 60, [false, true, false]),
            (101, 60, [false, true, true]),
            (101, 10, [true, true, false]),
        ] {
            let memory = Memory { used, limit: Some(100), other_nodes: 0 };
            let pressure = Pressure { memory, percent: 80, held };
            let found = [
                pressure.refuses_registrations(),
                pressure.pauses_events(),
                pressure.pauses_commands(),
            ];
            assert_eq!(found, expected, "{used} used, {held} held");
        }
    }
}
