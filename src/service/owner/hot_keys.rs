//! Bounding the time that filters take in one step, and telling every instance which keys take it.

use std::collections::BTreeSet;

use tracing::warn;

use crate::base::{EventKey, Millis, Timestamp};
use crate::service::state::InstanceState;
use crate::store::{Hint, Queue, Store, StoreError, StoreStatus};

/// How often a key is reported while it stays hot, and how long it is shown after that.
const REPORT_EVERY: Millis = Millis::seconds(5);
const SHOWN_FOR: Millis = Millis::seconds(15);
const SHOWN: usize = 20;
/// Putting a timeline off costs about as much as this many steps, so a visit within them is free.
const STEPS_PER_VISIT: u64 = 300;

#[derive(Default)]
pub struct Budget {
    left: u64,
    /// The key that used up the last of it.
    hot: Option<EventKey>,
    reported_at: Option<Timestamp>,
}

impl Budget {
    pub fn renew(&mut self, steps: u64) {
        self.left = steps;
    }

    pub fn spend(&mut self, key: &EventKey, steps: u64) {
        let before = self.left;
        self.left = before.saturating_sub(steps.saturating_sub(STEPS_PER_VISIT.min(before / 1000)));
        if self.left == 0 && before > 0 {
            self.hot = Some(key.clone());
        }
    }

    pub fn is_spent(&self) -> bool {
        self.left == 0
    }

    pub async fn report(&mut self, store: &mut Store) -> Result<(), StoreError> {
        let now = store.now();
        let is_due = self.reported_at.is_none_or(|at| now.since(at) >= REPORT_EVERY);
        let Some(key) = self.hot.take().filter(|_| is_due) else { return Ok(()) };
        self.reported_at = Some(now);
        warn!(
            "{:?} {:?} has a hot key, which `eventwait status` shows: many filters meet many events there, so \
             its activities fall behind. Put what the filters compare into the match key",
            key.event_class, key.event_type
        );
        store.add_hints(&[(Hint::HotKeys, now, key)]).await
    }
}

/// A hot key always leaves timelines with events to look through, so otherwise nobody need ask.
pub async fn refresh(
    state: &InstanceState,
    store: &mut Store,
    status: &StoreStatus,
) -> Result<(), StoreError> {
    if status.first_due(Queue::Lookups).is_some() || !state.hot_keys.lock().is_empty() {
        let keys = store
            .read_hints::<EventKey>(&Hint::HotKeys, store.now() - SHOWN_FOR, 4 * SHOWN)
            .await?;
        *state.hot_keys.lock() =
            BTreeSet::from_iter(keys).iter().take(SHOWN).map(ToString::to_string).collect();
    }
    Ok(())
}
