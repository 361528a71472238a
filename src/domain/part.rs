//! The pieces in which a large or amended activity is loaded.

use serde::Serialize;

use super::{Activity, Head, PAGE};

/// The order of the variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Part {
    /// With the filters and the condition.
    Context,
    Page(u32),
    /// The amendments that are read and not yet applied.
    Pending,
    /// One bucket of the other amendments.
    Log(u8),
}

impl Part {
    pub fn all(head: &Head) -> impl Iterator<Item = Self> + use<> {
        let amendments = head.amendments.as_deref().copied().into_iter();
        let amendments = amendments.flat_map(|progress| {
            let buckets = (0..=u8::MAX).filter(move |&bucket| progress.has_bucket(bucket));
            [Self::Pending].into_iter().chain(buckets.map(Self::Log))
        });
        [Self::Context].into_iter().chain(Self::pages(0..head.slots)).chain(amendments)
    }

    /// The pages that have these slots.
    pub fn pages(slots: std::ops::Range<u32>) -> impl Iterator<Item = Self> {
        let end = if slots.is_empty() { 0 } else { slots.end.div_ceil(PAGE) };
        (slots.start / PAGE..end).map(Self::Page)
    }
}

impl Activity {
    /// Whether it has such a part, and that is not loaded. Only the store knows this of the context.
    pub fn lacks(&self, part: Part) -> bool {
        let amendments = self.head.amendments.as_deref();
        match part {
            Part::Context => false,
            Part::Page(page) => page < self.head.pages() && !self.pages.contains_key(&page),
            Part::Pending => amendments.is_some() && self.pending.is_none(),
            Part::Log(bucket) => {
                amendments.is_some_and(|all| all.has_bucket(bucket))
                    && !self.log.contains_key(&bucket)
            }
        }
    }

    /// Those that are loaded, apart from the context.
    pub fn loaded_parts(&self) -> impl Iterator<Item = Part> {
        let pages = self.pages.keys().copied().map(Part::Page);
        let pending = self.pending.as_ref().map(|_| Part::Pending);
        pages.chain(pending).chain(self.log.keys().copied().map(Part::Log))
    }
}
