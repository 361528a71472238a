//! An activity as one round of a loop: where it resumes, and what it tells the next round.

use smallvec::SmallVec;

use super::cursor::{KeyUse, KeyUses, chain, key_hash};
use crate::base::{Code, Millis, Refusal, Timestamp};
use crate::rules::condition::{MAX_TREE_SIZE, SlotRole};
use crate::rules::{Activity, LoopCursor, Rules, Slot, Tally};

/// Keys that earlier rounds waited for stay in the cursor.
const MOST_KEYS: usize = 4 * MAX_TREE_SIZE;

impl Activity {
    /// The `since` from which `cursor` finds the events of each key. Every page must be loaded.
    pub(in crate::rules) fn resume(
        &self,
        cursor: &LoopCursor,
        rules: &Rules,
    ) -> Result<Timestamp, Refusal> {
        let (oldest, uses) = (
            self.head.registered_at - rules.event_window,
            KeyUses::new(self.key_uses(Timestamp::MAX)),
        );
        let mut since = cursor.ended();
        for Slot { key, .. } in self.slots.iter() {
            let Some((from, needed_from)) = uses.of(key).map(|one| cursor.reach(one)) else {
                continue;
            };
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

    /// What each slot shows of its key up to the time `ended`, apart from the events that it used.
    pub(in crate::rules) fn key_uses(&self, ended: Timestamp) -> Vec<KeyUse<'_>> {
        let mut uses = Vec::with_capacity(self.head.slots as usize);
        let roles = SlotRole::all(&self.condition);
        for slot in self.slots.iter() {
            let role = roles.of(slot.number);
            let (quiet_for, tally) = match role {
                SlotRole::Quiet(length) => (length, None),
                SlotRole::Record { tally, .. } => (Millis(0), Some(tally)),
            };
            // Any other slot may have dropped its first marks, but then keeps one from before the end.
            let first = slot.marks.first().map_or(Timestamp::MAX, |mark| mark.run_start());
            // One that was added knows nothing of the time before that, and one that was excused of the time after.
            let has_seen_all = slot.since().is_none() && roles.excused_at(slot) == Timestamp::MAX;
            let is_known = (role.first_few().is_some() || first >= ended) && has_seen_all;
            let [value, target] = tally.map(Tally::expressions).unwrap_or_default();
            let expressions = [self.filter(slot), value, target].into_iter().flatten();
            let judged_by = expressions.fold(0, |hash, source| {
                let context = self.context.as_deref().filter(|_| source.contains("context"));
                chain(chain(hash, source.as_bytes()), context.unwrap_or_default().as_bytes())
            });
            let (key, none_before) = (key_hash(&slot.key), is_known.then_some(first.min(ended)));
            uses.push(KeyUse { key, used: SmallVec::new(), none_before, quiet_for, judged_by });
        }
        uses
    }
}
