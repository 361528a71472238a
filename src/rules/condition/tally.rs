//! What one wait record makes of its marks. Each function takes those after the record's start.

use bigdecimal::BigDecimal;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::base::Digest;
use crate::rules::Tally;
use crate::rules::activity::slot::{Amount, Mark, Moment, Reading};

/// The events of a sum that are reported. Earlier ones live on only in its total.
pub const SUMMED_EVENTS: usize = 100;

/// A member becomes met, or stops being so.
pub type Transition<'a> = (Moment<'a>, bool);
pub type Transitions<'a> = SmallVec<[Transition<'a>; 4]>;

/// How a record stands.
pub struct Standing<'a> {
    /// The events that count towards it, in order.
    pub marks: SmallVec<[&'a Mark; 2]>,
    pub is_met: bool,
    /// Those, and any that a sum has folded.
    pub seen: u64,
    pub sum: Option<BigDecimal>,
}

/// The places of the marks that repeat no `distinct` value.
pub fn unrepeated(marks: &[Mark]) -> impl Iterator<Item = usize> {
    let mut values = HashSet::<&Digest>::default();
    (0..marks.len()).filter(move |&place| match &marks[place].reading {
        Reading::Value(value) => values.insert(value),
        _ => true,
    })
}

/// A reading for the last of a sum's `marks` that stands for them all.
pub fn fold(marks: &[Mark]) -> Option<Reading> {
    let Standing { marks: counted, seen, sum, .. } = add_up(marks);
    let Reading::Amount(own) = &counted.last()?.reading else { return None };
    let (amount, at_least) = (sum?.to_plain_string().into(), own.at_least.clone());
    Some(Reading::Amount(Box::new(Amount { amount, at_least, folded: seen - 1 })))
}

/// The places of each value's newest mark, in order.
pub fn newest(marks: &[Mark]) -> Vec<usize> {
    let by_value = HashMap::from_iter(marks.iter().map(|mark| verdict(mark).1).zip(0..));
    let mut places = Vec::from_iter(by_value.into_values());
    places.sort_unstable();
    places
}

pub fn verdict(mark: &Mark) -> (bool, Digest) {
    if let Reading::Verdict { passes, value } = mark.reading {
        (passes, value)
    } else {
        Default::default()
    }
}

pub fn decimal(text: &str) -> BigDecimal {
    text.parse().unwrap_or_default()
}

pub fn standing<'a>(tally: &Tally, marks: &'a [Mark]) -> Standing<'a> {
    let count = tally.count() as usize;
    let marks: SmallVec<_> = match tally {
        Tally::Count { .. } => unrepeated(marks).take(count).map(|place| &marks[place]).collect(),
        Tally::Latest { .. } => {
            let newest = newest(marks).into_iter().map(|place| &marks[place]);
            newest.filter(|mark| verdict(mark).0).take(count).collect()
        }
        Tally::Sum { .. } => return add_up(marks),
    };
    Standing { is_met: marks.len() == count, seen: marks.len() as u64, marks, sum: None }
}

fn add_up(marks: &[Mark]) -> Standing<'_> {
    let (mut counted, mut seen, mut sum, mut is_met) =
        (SmallVec::new(), 0, BigDecimal::default(), false);
    for mark in unrepeated(marks).map(|place| &marks[place]) {
        let Reading::Amount(amount) = &mark.reading else { continue };
        counted.push(mark);
        seen += 1 + amount.folded;
        sum += decimal(&amount.amount);
        is_met = sum >= decimal(&amount.at_least);
        if is_met {
            break;
        }
    }
    Standing { marks: counted, is_met, seen, sum: Some(sum) }
}

/// Adds each moment at which the record becomes met or unmet.
pub fn transitions<'a>(tally: &Tally, marks: &'a [Mark], all: &mut Transitions<'a>) {
    let count = tally.count() as usize;
    match tally {
        Tally::Count { .. } => {
            all.extend(unrepeated(marks).nth(count - 1).map(|place| (marks[place].moment(), true)));
        }
        Tally::Sum { .. } => {
            let standing = add_up(marks);
            all.extend(
                standing.marks.last().filter(|_| standing.is_met).map(|m| (m.moment(), true)),
            );
        }
        Tally::Latest { .. } => {
            let (mut passing, mut was_met) = (HashSet::default(), false);
            for mark in marks {
                match verdict(mark) {
                    (true, value) => passing.insert(value),
                    (false, value) => passing.remove(&value),
                };
                if was_met != (passing.len() >= count) {
                    was_met = !was_met;
                    all.push((mark.moment(), was_met));
                }
            }
        }
    }
}
