//! Running a wait record's expressions on an event.

use super::slot::{Amount, Reading};
use crate::base::Digest;
use crate::expr::{Filter, KeyEvents};
use crate::rules::Tally;
use crate::rules::condition::SlotRole;

pub struct EventReader<'a> {
    role: SlotRole<'a>,
    context: Option<&'a str>,
    events: &'a KeyEvents<'a>,
    /// `where`, then `distinct` or `sum`, then `at_least`. Each is set up when it is first run.
    expressions: [(Option<&'a str>, Option<Filter<'a>>); 3],
}

impl<'a> EventReader<'a> {
    pub fn new(
        filter: Option<&'a str>,
        role: SlotRole<'a>,
        context: Option<&'a str>,
        events: &'a KeyEvents<'a>,
    ) -> Self {
        let [value, target] = match role {
            SlotRole::Record { tally, .. } => tally.expressions(),
            SlotRole::Quiet(_) => [None, None],
        };
        Self {
            role,
            context,
            events,
            expressions: [filter, value, target].map(|text| (text, None)),
        }
    }

    fn expression(&mut self, which: usize) -> Option<&mut Filter<'a>> {
        let (source, filter) = &mut self.expressions[which];
        let source = (*source)?;
        Some(filter.get_or_insert_with(|| Filter::new(source, self.context, self.events)))
    }

    /// Nothing, if the event at `place` does not concern the record.
    pub fn read(&mut self, place: usize) -> Option<Reading> {
        let passes = self.expression(0).is_none_or(|filter| filter.passes(place));
        let SlotRole::Record { tally, .. } = self.role else {
            return passes.then(|| Reading::Run { from: self.events.occurrences()[place].time });
        };
        let mut value = || self.expression(1).map(|distinct| distinct.identity(place));
        match tally {
            Tally::Latest { .. } => Some(Reading::Verdict {
                passes,
                value: value().unwrap_or(Some(Digest::default()))?,
            }),
            _ if !passes => None,
            Tally::Count { .. } => value().map_or(Some(Reading::Counts), |v| v.map(Reading::Value)),
            Tally::Sum { .. } => {
                let (amount, at_least) =
                    (self.expression(1)?.amount(place)?, self.expression(2)?.amount(place)?);
                Some(Reading::Amount(Box::new(Amount { amount, at_least, folded: 0 })))
            }
        }
    }

    /// The evaluations and steps so far.
    pub fn cost(&self) -> (u64, u64) {
        let run = self.expressions.iter().filter_map(|(_, filter)| filter.as_ref());
        run.fold((0, 0), |(evaluations, steps), filter| {
            (evaluations + filter.evaluations, steps + filter.steps)
        })
    }

    /// The place of the first event on which an expression failed, and why.
    pub fn error(self) -> Option<(usize, String)> {
        let run = self.expressions.into_iter().filter_map(|(_, filter)| filter);
        let failed = run.filter_map(|filter| Some((filter.failed_at()?, filter)));
        let (place, first) = failed.min_by_key(|(place, _)| *place)?;
        Some((place, first.error()?))
    }
}
