//! Taking an activity as far as the frontier allows: its amendments in order, its notices, its end.

use super::amendment::SlotIndex;
use super::{Activity, MessageKind, Part, Progress, RefusedAmendment, Rules, Timestamp};

/// What a change to one `activity_id` leaves to be published.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Messages {
    /// About the activity as it then stands.
    pub reports: Vec<MessageKind>,
    pub refusals: Vec<RefusedAmendment>,
}

impl Messages {
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.refusals.is_empty()
    }
}

impl Activity {
    /// What [`Self::advance`] needs. Loading these, or advancing, may show that it needs more.
    pub fn parts_to_advance(&self, progress: Progress, rules: &Rules) -> Vec<Part> {
        self.parts_for(usize::MAX, progress, rules)
    }

    /// The same for the first `most` amendments.
    fn parts_for(&self, most: usize, progress: Progress, rules: &Rules) -> Vec<Part> {
        let head = &self.head;
        if !head.is_decidable(progress, rules) {
            return Vec::new();
        }
        let may_end = head.has_news(progress, rules);
        let mut parts = match head.next_amendment() {
            None => Vec::new(),
            Some(_) if may_end => self.parts_to_apply(Timestamp::MAX, usize::MAX),
            Some(next) => {
                self.parts_to_apply(next.max(progress.frontier.all + rules.tolerance), most)
            }
        };
        if !self.is_whole() && (may_end || head.tree.is_some() || head.has_enough_marks()) {
            parts.extend(Part::pages(0..head.slots));
        }
        parts
    }

    /// Goes on until nothing more is due, or a part is lacking. It also stops at a notice, which
    /// must show the activity as it was before the next amendment.
    pub fn advance(&mut self, progress: Progress, rules: &Rules, messages: &mut Messages) {
        let mut index = None;
        self.settle(progress, rules);
        while messages.reports.is_empty()
            && self.head.is_decidable(progress, rules)
            && !self.parts_for(1, progress, rules).into_iter().any(|part| self.lacks(part))
        {
            if self.is_whole()
                && self.head.has_enough_marks()
                && self.head.next_amendment().is_some()
            {
                // Whether it was satisfied before the amendment decides which parts are needed.
                let bound = self.head.satisfied_by;
                self.find_when_satisfied();
                if self.head.satisfied_by != bound && self.head.has_news(progress, rules) {
                    continue;
                }
            }
            if self.head.has_news(progress, rules) {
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
