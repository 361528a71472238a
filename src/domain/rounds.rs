//! An activity as one round of a loop: where it resumes, and what it tells the next round.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::condition::{MAX_TREE_SIZE, SlotRole};
use super::cursor::KeyUse;
use super::{Activity, Code, EventKey, LoopCursor, Millis, Refusal, Rules, Slot, Tally, Timestamp};

/// Keys that earlier rounds waited for stay in the cursor.
const MOST_KEYS: usize = 4 * MAX_TREE_SIZE;

impl Activity {
    /// The `since` from which `cursor` finds the events of each key. Every page must be loaded.
    pub(super) fn resume(&self, cursor: &LoopCursor, rules: &Rules) -> Result<Timestamp, Refusal> {
        let (oldest, uses) =
            (self.head.registered_at - rules.event_window, self.key_uses(Timestamp::MAX));
        let mut since = cursor.ended();
        for (_, Slot { key, .. }) in self.slots() {
            let (from, needed_from) = cursor.reach(key, uses[key].judged_by);
            if needed_from < oldest {
                let message = format!(
                    "the cursor resumes {key} at {needed_from}, and events are held only for the \
                     event_window of {}; register with since to go on without them, or raise the setting",
                    rules.event_window
                );
                return Err(Refusal::new(Code::LimitExceeded, message));
            }
            since = since.min(from);
        }
        if cursor.keys() > MOST_KEYS {
            let message = format!(
                "the cursor has gathered more than {MOST_KEYS} keys; start again with since"
            );
            return Err(Refusal::new(Code::LimitExceeded, message));
        }
        Ok(since.max(oldest))
    }

    /// What its slots show of each key up to the time `ended`, apart from the events that it used.
    pub(super) fn key_uses(&self, ended: Timestamp) -> HashMap<&EventKey, KeyUse<'_>> {
        let mut keys = HashMap::<&EventKey, KeyUse>::default();
        for (number, slot) in self.slots() {
            let role =
                self.condition.as_ref().map_or(SlotRole::PLAIN, |condition| condition.role(number));
            let (quiet_for, tally) = match role {
                SlotRole::Quiet(length) => (length, None),
                SlotRole::Record { tally, .. } => (Millis(0), Some(tally)),
            };
            let new =
                || KeyUse { used: Vec::new(), none_before: Some(ended), quiet_for, judged_by: 0 };
            let known = keys.entry(&slot.key).or_insert_with(new);
            // Any other slot may have dropped its first marks, but then keeps one from before the end.
            let keeps_first =
                matches!(role, SlotRole::Record { tally: Tally::Count { .. }, starts_first: true });
            let first = slot.marks.first().map_or(Timestamp::MAX, |mark| mark.run_start());
            known.none_before =
                known.none_before.min(Some(first).filter(|&time| keeps_first || time >= ended));
            known.quiet_for = known.quiet_for.min(quiet_for);
            let [value, target] = tally.map(Tally::expressions).unwrap_or_default();
            for source in [self.filter(slot), value, target].into_iter().flatten() {
                let context = self.context.as_deref().filter(|_| source.contains("context"));
                let hash = |seed, text: &str| xxh3_64_with_seed(text.as_bytes(), seed);
                known.judged_by =
                    hash(hash(known.judged_by.into(), source), context.unwrap_or_default()) as u32
                        | 1;
            }
        }
        keys
    }
}
