//! Giving producers more time, and less to send, while Kafka takes their messages slowly.
//!
//! A broker enforces a quota by leaving a connection unread, for a time that grows with the excess.
//! A batch that outlasts its timeout would do so at every try, and use up the quota again each time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

/// The longest transaction must end within the five minutes that a group allows between polls.
const MOST: u32 = 16;
/// How long after the last slow send the producers go back to normal.
const LASTS: Duration = Duration::from_secs(600);

/// The factor, and when it was last needed. All producers of an instance share a quota, and so this.
#[derive(Default)]
pub struct Slowdown(Mutex<Option<(u32, Instant)>>);

impl Slowdown {
    /// What multiplies a producer's timeouts, and divides its batches. Normally 1.
    pub fn factor(&self, now: Instant) -> u32 {
        self.0
            .lock()
            .filter(|&(_, needed_at)| now < needed_at + LASTS)
            .map_or(1, |(factor, _)| factor)
    }

    /// Records a slow send by a producer that had the factor `used`.
    pub fn record(&self, used: u32, succeeded: bool, now: Instant) {
        let before = self.factor(now);
        let factor = before.max(if succeeded { used } else { 2 * used }).min(MOST);
        *self.0.lock() = Some((factor, now));
        if factor > before {
            warn!(
                "Kafka took only part of a batch in time, so producers now wait {factor} times as \
                 long, and send less at once. If it throttles this client, raise producer_byte_rate"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failed_try_doubles_the_factor_up_to_a_limit() {
        let (slowdown, now) = (Slowdown::default(), Instant::now());
        let factors = [(); 6].map(|()| {
            let used = slowdown.factor(now);
            // Two producers that fail together count once.
            (0..2).for_each(|_| slowdown.record(used, false, now));
            used
        });
        assert_eq!(factors, [1, 2, 4, 8, 16, 16]);
    }

    #[test]
    fn the_factor_lasts_for_as_long_as_sends_are_slow() {
        let (slowdown, start) = (Slowdown::default(), Instant::now());
        slowdown.record(1, false, start);
        slowdown.record(2, true, start + LASTS / 2);
        assert_eq!(slowdown.factor(start + LASTS), 2);
        assert_eq!(slowdown.factor(start + LASTS / 2 + LASTS), 1);
    }
}
