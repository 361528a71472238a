//! Reads the members of `events` and `cancel_on`.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ParseError;
use super::fields::{Shape, either};
use super::json::{Kind, Node};
use super::values::{array, boolean, expected, identifier, time, whole_number};
use crate::base::wording::sentence;
use crate::base::{Code, EventKey, Millis, Refusal, Text};
use crate::expr::{MAX_FILTER_SIZE, check_filter};
use crate::rules::{
    Limits, MAX_COUNT, MAX_DEPTH, MAX_TREE_SIZE, MemberForm, MemberSpec, Need, Tally, Target,
    WaitRecord,
};

/// A wait record has the first ten of these, and any member may have a name.
const ENTRY: Shape<14> = Shape {
    what: "an entry of events or cancel_on",
    names: [
        "event_class",
        "event_type",
        "match_key",
        "match_keys",
        "where",
        "count",
        "distinct",
        "sum",
        "at_least",
        "latest",
        "name",
        "need",
        "events",
        "quiet",
    ],
};

/// Equal records count as one against `max_wait_records`, so a list may be longer than that
/// limit. This many times longer, it is refused unread.
const LISTED_PER_ALLOWED: usize = 4;

/// Bounds the work of listing wait records, before the distinct ones are counted.
pub fn check_listed(listed: usize, limits: &Limits) -> Result<(), Refusal> {
    let most = limits.wait_records.saturating_mul(LISTED_PER_ALLOWED);
    if listed <= most {
        return Ok(());
    }
    let message = format!(
        "the activity lists more than {most} wait records, and max_wait_records is {}; split it, \
         or raise the setting",
        limits.wait_records
    );
    Err(Refusal::new(Code::LimitExceeded, message))
}

/// The members of a group: its plain wait records, and the others.
#[derive(Default)]
pub struct MemberList {
    pub records: Vec<WaitRecord>,
    pub nested: Vec<MemberSpec>,
}

/// Reads the list `what` of a registration, whose `need` is given.
pub fn read(
    list: Node<'_>,
    what: &str,
    need: Option<Node<'_>>,
    limits: &Limits,
) -> Result<(Need, MemberList), ParseError> {
    let mut reader = MemberReader { limits, listed: 0, nested: 0, path: SmallVec::new() };
    match reader.group(list, what, need) {
        Ok(MemberForm::Group { need, records, nested }) => {
            Ok((need, MemberList { records, nested }))
        }
        Ok(form) => {
            let nested = vec![MemberSpec { name: None, form, place: None }];
            Ok((Need::All, MemberList { nested, ..MemberList::default() }))
        }
        Err(mut error) => {
            // A position in the text is enough for a flat list, whose messages programs may know.
            if reader.nested > 0 && !reader.path.is_empty() {
                let places = Vec::from_iter(reader.path.iter().map(|place| format!("[{place}]")));
                let message = &mut error.refusal.message;
                *message = format!("{what}{}: {message}", places.join(".events"));
            }
            Err(error)
        }
    }
}

/// Reads the list `what` of an amendment. An entry may be written just as it was registered.
pub fn targets(list: Node<'_>, what: &str, limits: &Limits) -> Result<Vec<Target>, ParseError> {
    let mut reader = MemberReader { limits, listed: 0, nested: 0, path: SmallVec::new() };
    let (mut targets, mut records) = (Vec::new(), Vec::new());
    for entry in array(list, what)? {
        let [record @ .., name, need, events, quiet] = ENTRY.read(entry)?;
        match name.filter(|_| record[..4].iter().all(Option::is_none)) {
            Some(name) => {
                reader.count_nested(1, entry)?;
                targets.push(Target::Named(identifier(name, "name", limits)?));
            }
            None if need.or(events).or(quiet).is_some() => {
                let message =
                    format!("{what} knows a group, a sequence or a quiet period only by its name");
                return Err(ParseError::invalid(entry, message));
            }
            None => reader.records(entry, record, &mut records)?,
        }
        targets.extend(records.drain(..).map(Target::Record));
    }
    Ok(targets)
}

struct MemberReader<'a> {
    limits: &'a Limits,
    /// The wait records so far, and the other members.
    listed: usize,
    nested: usize,
    /// The place of the entry in hand, in each list around it.
    path: SmallVec<[usize; MAX_DEPTH]>,
}

impl MemberReader<'_> {
    /// A group or a sequence.
    fn group(
        &mut self,
        list: Node<'_>,
        what: &str,
        need: Option<Node<'_>>,
    ) -> Result<MemberForm, ParseError> {
        let need = need.map_or(Ok(Some(Need::All)), needed)?;
        let MemberList { records, nested } = self.list(list, what, need.is_none())?;
        match need {
            Some(need) => Ok(MemberForm::Group { need, records, nested }),
            None if nested.is_empty() => Err(ParseError::invalid(
                list,
                "a sequence without events can never be met; add some",
            )),
            None => Ok(MemberForm::Sequence(nested)),
        }
    }

    fn list(
        &mut self,
        list: Node<'_>,
        what: &str,
        is_sequence: bool,
    ) -> Result<MemberList, ParseError> {
        if self.path.len() == MAX_DEPTH {
            let message = format!("events are nested more than {MAX_DEPTH} deep; flatten them");
            return Err(ParseError::past_limit(list, message));
        }
        let mut members = MemberList::default();
        for (place, entry) in array(list, what)?.enumerate() {
            self.path.push(place);
            let [record @ .., name, need, events, quiet] = ENTRY.read(entry)?;
            let is_record = need.or(events).or(quiet).is_none();
            let is_plain = is_record
                && !is_sequence
                && name.is_none()
                && record[5..].iter().all(Option::is_none);
            self.count_nested(usize::from(!is_plain), entry)?;
            let name = name.map(|name| identifier(name, "name", self.limits)).transpose()?;
            if is_record {
                let [.., count, distinct, sum, at_least, latest] = record;
                let tally = tally(entry, [count, distinct, sum, at_least, latest])?;
                let first = members.records.len();
                self.records(entry, record, &mut members.records)?;
                if is_sequence || name.is_some() || tally != Tally::FIRST {
                    self.count_nested(members.records.len().saturating_sub(first + 1), entry)?;
                    members.nested.extend(members.records.drain(first..).map(|record| {
                        let form = MemberForm::Record(record, tally.clone());
                        MemberSpec { name: name.clone(), form, place: None }
                    }));
                }
            } else if let Some((field, node)) =
                ENTRY.names.iter().zip(record).find_map(|(f, n)| Some((f, n?)))
            {
                let message = format!(
                    "{field} belongs to a wait record, not beside events, need or quiet; move it into events"
                );
                return Err(ParseError::invalid(node, message));
            } else {
                let form = match (either(("need", need), ("quiet", quiet)).and(Ok(quiet))?, events)
                {
                    (Some(length), _) => self.quiet(length, events)?,
                    (None, Some(events)) => self.group(events, "events", need)?,
                    (None, None) => {
                        return Err(ParseError::invalid(entry, "need goes with events; add those"));
                    }
                };
                members.nested.push(MemberSpec { name, form, place: Some(place) });
            }
            self.path.pop();
        }
        Ok(members)
    }

    /// Bounds the work of reading members, before the distinct ones are counted.
    fn count_nested(&mut self, more: usize, entry: Node<'_>) -> Result<(), ParseError> {
        self.nested += more;
        if self.nested > LISTED_PER_ALLOWED * MAX_TREE_SIZE {
            let message = format!("the activity has more than {MAX_TREE_SIZE} members; split it");
            return Err(ParseError::past_limit(entry, message));
        }
        Ok(())
    }

    fn quiet(
        &mut self,
        length: Node<'_>,
        events: Option<Node<'_>>,
    ) -> Result<MemberForm, ParseError> {
        let span: Millis = time(length, "quiet")?;
        if span == Millis(0) {
            return Err(expected(length, "quiet", "at least 1ms"));
        }
        let Some(events) = events else { return Ok(MemberForm::Quiet(span, Vec::new())) };
        let MemberList { records, nested } = self.list(events, "events", false)?;
        if !nested.is_empty() {
            let message = "the events of a quiet period are plain wait records; remove their names, counts and groups";
            return Err(ParseError::invalid(events, message));
        }
        Ok(MemberForm::Quiet(span, records))
    }

    /// Adds one for each match key.
    fn records(
        &mut self,
        entry: Node<'_>,
        [class, kind, key, keys, filter, ..]: [Option<Node<'_>>; 10],
        records: &mut Vec<WaitRecord>,
    ) -> Result<(), ParseError> {
        let limits = self.limits;
        let filter = filter.map(|node| expression::<Arc<str>>(node, "where")).transpose()?;
        let named = |field, node: Option<Node<'_>>| {
            identifier(node.ok_or_else(|| ENTRY.absent(entry, field, "add it"))?, field, limits)
        };
        let (class, kind) = (named("event_class", class)?, named("event_type", kind)?);
        let mut add = |key: Node<'_>, what| {
            self.listed += 1;
            check_listed(self.listed, limits)
                .map_err(|refusal| ParseError::past_limit(entry, refusal.message))?;
            let key = EventKey::new(class.clone(), kind.clone(), identifier(key, what, limits)?);
            records.push(WaitRecord { key, filter: filter.clone() });
            Ok::<_, ParseError>(())
        };
        match either(("match_key", key), ("match_keys", keys))? {
            Some(keys) if key.is_none() => {
                array(keys, "match_keys")?.try_for_each(|key| add(key, "an item of match_keys"))
            }
            Some(key) => add(key, "match_key"),
            None => Err(ENTRY.absent(entry, "match_key", "add it, or a list as match_keys")),
        }
    }
}

/// Nothing stands for a sequence.
fn needed(node: Node<'_>) -> Result<Option<Need>, ParseError> {
    match (node.string().as_deref(), whole_number(node)) {
        (Some("all"), _) => Ok(Some(Need::All)),
        (Some("any"), _) => Ok(Some(Need::Any)),
        (Some("sequence"), _) => Ok(None),
        (_, Some(count @ 1..)) => Ok(Some(Need::Quorum(count))),
        _ => {
            Err(expected(node, "need", r#""all", "any", "sequence" or a number of members from 1"#))
        }
    }
}

fn tally(
    entry: Node<'_>,
    [count, distinct, sum, at_least, latest]: [Option<Node<'_>>; 5],
) -> Result<Tally, ParseError> {
    let is_latest = latest.map_or(Ok(false), |node| boolean(node, "latest"))?;
    if let Some(given) = sum.or(at_least) {
        for other in
            [("count", count), ("distinct", distinct), ("latest", latest.filter(|_| is_latest))]
        {
            either(("sum", Some(given)), other)?;
        }
        let needs = |field| {
            ParseError::invalid(entry, format!("sum and at_least go together; add {field}"))
        };
        let at_least = match at_least.ok_or_else(|| needs("at_least"))? {
            number if number.kind() == Kind::Number => format!("'{}'", number.text()).into(),
            other => expression(other, "at_least")?,
        };
        return Ok(Tally::Sum {
            amount: expression(sum.ok_or_else(|| needs("sum"))?, "sum")?,
            at_least,
        });
    }
    let count = count.map_or(Ok(1), |node| match whole_number(node) {
        Some(count @ 1..=MAX_COUNT) => Ok(count),
        Some(1..) => Err(ParseError::past_limit(
            node,
            format!("count may be at most {MAX_COUNT}; for more, use a sum of 1"),
        )),
        _ => Err(expected(node, "count", "a number from 1")),
    })?;
    let distinct = distinct.map(|node| expression::<Text>(node, "distinct")).transpose()?;
    match (is_latest, distinct) {
        (false, distinct) => Ok(Tally::Count { count, distinct }),
        (true, None) if count > 1 => {
            let message =
                "latest has one event at a time, so its count can never be met; add distinct";
            Err(ParseError::invalid(entry, message))
        }
        (true, distinct) => Ok(Tally::Latest { count, distinct }),
    }
}

fn expression<T: for<'a> From<&'a str>>(node: Node<'_>, field: &str) -> Result<T, ParseError> {
    let source = node.string().ok_or_else(|| expected(node, field, "a string of CEL"))?;
    let source = source.trim();
    if source.len() > MAX_FILTER_SIZE {
        let message = format!(
            "{field} is longer than {MAX_FILTER_SIZE} bytes; move long lists into the context"
        );
        return Err(ParseError::past_limit(node, message));
    }
    check_filter(source).map_err(|cause| {
        ParseError::invalid(node, format!("{field} is not usable CEL: {}", sentence(&cause)))
    })?;
    Ok(source.into())
}
