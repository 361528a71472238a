//! Taking an activity as far as the frontier allows: its amendments in order, its notices, its end.

use super::amendment::SlotIndex;
use super::decide::NextStep;
use super::{Activity, MessageKind, Part, Progress, RefusedCommand, Rules, Timestamp};

/// What a change to one `activity_id` leaves to be published.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Messages {
    /// About the activity as it then stands.
    pub reports: Vec<MessageKind>,
    pub refusals: Vec<RefusedCommand>,
}

impl Messages {
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.refusals.is_empty()
    }
}

impl Activity {
    /// What [`Self::advance`] needs. Loading these, or advancing, may show that it needs more.
    pub fn parts_to_advance(&self, progress: Progress, rules: &Rules) -> Vec<Part> {
        let parts =
            |step| self.parts_for(step, usize::MAX, progress.frontier.all + rules.tolerance);
        self.head.next_step(progress, rules).map(parts).unwrap_or_default()
    }

    /// The same for the first `most` amendments, of those up to the time `read`.
    fn parts_for(&self, step: NextStep, most: usize, read: Timestamp) -> Vec<Part> {
        let (head, may_end) = (&self.head, step == NextStep::Decide);
        let mut parts = match head.next_amendment() {
            None => Vec::new(),
            Some(_) if may_end => self.parts_to_apply(Timestamp::MAX, usize::MAX),
            Some(next) => self.parts_to_apply(next.max(read), most),
        };
        if !self.is_whole() && (may_end || head.tree.is_some() || head.has_enough_marks()) {
            parts.extend(Part::pages(0..head.slots));
        }
        parts
    }

    /// Goes on until nothing more is due, or a part is lacking. It also stops at a notice, which
    /// must show the activity as it was before the next amendment.
    pub fn advance(&mut self, progress: Progress, rules: &Rules, messages: &mut Messages) {
        let (mut index, read) = (None, progress.frontier.all + rules.tolerance);
        self.settle(progress, rules);
        while messages.reports.is_empty()
            && let Some(mut step) = self.head.next_step(progress, rules)
            && !self.parts_for(step, 1, read).into_iter().any(|part| self.lacks(part))
        {
            if self.is_whole()
                && self.head.has_enough_marks()
                && self.head.next_amendment().is_some()
            {
                // Whether it was satisfied before the amendment decides which parts are needed.
                let bound = self.head.satisfied_by;
                self.find_when_satisfied();
                if self.head.satisfied_by != bound {
                    if self.head.next_step(progress, rules) == Some(NextStep::Decide) {
                        continue;
                    }
                    step = NextStep::Amend;
                }
            }
            if step == NextStep::Decide {
                messages.reports = self.decide(progress, rules);
            }
            if self.head.is_closed() {
                messages.refusals.append(&mut self.refuse_pending());
            } else if messages.reports.is_empty() && self.head.can_amend(progress, rules) {
                let index = index.get_or_insert_with(|| SlotIndex::new(self));
                messages.refusals.extend(self.apply_next(index));
                self.settle(progress, rules);
            } else {
                break;
            }
        }
        self.head.note_unread_lookback(progress, rules);
    }
}
