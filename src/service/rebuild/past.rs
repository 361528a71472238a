//! What the output topics show has already happened.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::Rebuild;
use super::replay::Meter;
use crate::domain::{
    Entry, Frontier, Kind, RegistrationId, Restored, Span, State, Text, Timestamp,
};
use crate::kafka::{Cluster, Error, Record};
use crate::service::Fault;
use crate::store::{Change, Letter};
use crate::wire::outgoing::{RECEIPT_HEADER, Receipt, SOURCE_HEADER};

/// How far the clock that stamped a completion may be from the store's.
const CLOCK_MARGIN: Span = Span::seconds(3600);

/// Ids are kept as hashes, since every completion within retention has an entry.
type Id = [u8; 16];

fn hash(text: impl AsRef<[u8]>) -> Id {
    xxh3_128(text.as_ref()).to_le_bytes()
}

#[derive(Default)]
pub struct Past {
    /// When each id last closed.
    closed: HashMap<Id, Timestamp>,
    /// When an id that was used again closed the time before that.
    closed_before: HashMap<Id, Timestamp>,
    /// Activities that the store had waiting, or has closed at another time than Kafka shows.
    outdated: HashMap<Text, Restored>,
    /// The notices of activities that had not closed.
    noticed: HashMap<(Id, RegistrationId), Vec<Kind>>,
    /// The sources of dead letters.
    refused: HashSet<Id>,
    /// Activities that closed from here on are in the store, and answer for themselves.
    restored_from: Option<Timestamp>,
    /// Retention has removed completions, and notices, from before these times.
    pub horizons: [Option<Timestamp>; 2],
}

impl Past {
    pub fn has_published(&self, letter: &Letter) -> bool {
        let (id, head) = (hash(&letter.activity_id), &letter.activity.head);
        self.closed.get(&id).is_some_and(|&closed_at| closed_at >= head.registered_at)
            || self
                .noticed
                .get(&(id, head.registration))
                .is_some_and(|kinds| kinds.contains(&letter.kind))
    }

    pub fn has_refused(&self, record: &Record) -> bool {
        !self.refused.is_empty() && self.refused.contains(&hash(record.source.to_string()))
    }

    /// Whether a command stamped `time` concerns an activity that is closed and forgotten.
    pub fn has_forgotten(&self, activity_id: &str, time: Timestamp, history: Span) -> bool {
        let id = hash(activity_id);
        let last = self.closed.get(&id).filter(|&&closed_at| Some(closed_at) < self.restored_from);
        last.or(self.closed_before.get(&id)).is_some_and(|&closed_at| time <= closed_at + history)
    }

    fn note_closed(&mut self, activity_id: &str, closed_at: Timestamp) {
        let id = hash(activity_id);
        let last = self.closed.entry(id).or_insert(closed_at);
        if *last != closed_at {
            let earlier = closed_at.min(*last);
            *last = closed_at.max(*last);
            let before = self.closed_before.entry(id).or_insert(earlier);
            *before = earlier.max(*before);
        }
    }
}

fn receipt(record: &Record) -> Option<(Text, Receipt)> {
    Some((
        Text::from_utf8(record.key.as_ref()?).ok()?,
        Receipt::decode(record.header(RECEIPT_HEADER)?)?,
    ))
}

/// The completions among `records`, oldest first: collected in a map, they leave each id's last.
fn completions(records: &[Record]) -> Vec<(Text, Restored)> {
    let mut found: Vec<_> = records
        .iter()
        .filter_map(|record| {
            let (id, Receipt { digest, closed_at, .. }) = receipt(record)?;
            Some((
                id,
                Restored { digest, closed_at: closed_at?, completion: record.source.clone() },
            ))
        })
        .collect();
    found.sort_by_key(|(_, restored)| restored.closed_at);
    found
}

/// Ends an activity that the snapshot still has waiting. Its letter is then found to be published,
/// and it is cleared away like any other.
struct End {
    activity_id: Text,
    completion: Restored,
    outdated: bool,
}

impl Change for End {
    fn activity_id(&self) -> &Text {
        &self.activity_id
    }

    fn apply(&mut self, entry: &mut Entry) {
        let Entry::Activity(activity) = entry else {
            self.outdated = false;
            return;
        };
        let (head, closed_at) = (&mut activity.head, self.completion.closed_at);
        self.outdated = head.registered_at <= closed_at && head.closed_at() != Some(closed_at);
        if self.outdated && !head.is_closed() {
            head.state = State::Open;
            head.cancel(Timestamp::MIN, None);
        }
    }
}

/// Remembers a completed activity for the rest of its history period.
struct Remember(Text, Restored);

impl Change for Remember {
    fn activity_id(&self) -> &Text {
        &self.0
    }

    fn apply(&mut self, entry: &mut Entry) {
        let closed_at = self.1.closed_at;
        let keep = match entry {
            Entry::Free | Entry::Cancelled(_) => false,
            Entry::Activity(a) => {
                a.head.registered_at > closed_at || a.head.closed_at() == Some(closed_at)
            }
            Entry::Restored(known) => known.closed_at > closed_at,
        };
        if !keep {
            *entry = Entry::Restored(self.1.clone());
        }
    }
}

impl Rebuild<'_> {
    pub(super) async fn read_past(&mut self) -> Result<(), Fault> {
        let (kafka, rules) = (&self.service.kafka, &self.service.shared.config.rules);
        let topics = &kafka.options.topics;
        let mut reader = kafka.read_since([&topics.completions], Timestamp::MIN)?;
        let mut meter = Meter::new("reading completions");
        while let Some(records) = meter.next(&mut reader)? {
            let found = completions(&records);
            found.iter().for_each(|(id, found)| self.past.note_closed(id, found.closed_at));
            let end = |(activity_id, completion)| End { activity_id, completion, outdated: false };
            let mut ends: Vec<_> = HashMap::from_iter(found).into_iter().map(end).collect();
            self.store.update(&mut ends, Frontier::UNKNOWN, rules).await?;
            let outdated = ends.into_iter().filter(|end| end.outdated);
            self.past.outdated.extend(outdated.map(|end| (end.activity_id, end.completion)));
            self.publisher.stay()?;
        }

        let mut reader =
            kafka.read_since([&topics.notices, &topics.dead_letters], Timestamp::MIN)?;
        let mut meter = Meter::new("reading notices and dead letters");
        while let Some(records) = meter.next(&mut reader)? {
            for record in &records {
                if record.source.partition.topic == topics.dead_letters {
                    self.past.refused.extend(record.header(SOURCE_HEADER).map(hash));
                } else if let Some((id, receipt)) = receipt(record) {
                    let closed_at = self.past.closed.get(&hash(&id));
                    if closed_at
                        .zip(record.time)
                        .is_none_or(|(&closed_at, time)| closed_at < time + CLOCK_MARGIN)
                    {
                        self.past
                            .noticed
                            .entry((hash(&id), receipt.registration))
                            .or_default()
                            .push(receipt.kind);
                    }
                }
            }
            self.publisher.stay()?;
        }
        let now = self.store.now();
        self.past.horizons =
            [horizon(kafka, &topics.completions, now)?, horizon(kafka, &topics.notices, now)?];
        Ok(())
    }

    /// Puts back the activities that closed from `since` on, so that repeats and conflicts are
    /// still told apart.
    pub(super) async fn restore_history(&mut self, since: Timestamp) -> Result<(), Fault> {
        let (kafka, rules) = (&self.service.kafka, &self.service.shared.config.rules);
        // However long ago these closed: ending them just now must not keep their ids taken.
        let outdated = std::mem::take(&mut self.past.outdated).into_iter();
        let mut outdated: Vec<_> = outdated.map(|(id, restored)| Remember(id, restored)).collect();
        for changes in outdated.chunks_mut(4096) {
            self.store.update(changes, Frontier::UNKNOWN, rules).await?;
            self.publisher.stay()?;
        }

        let mut reader =
            kafka.read_since([&kafka.options.topics.completions], since - CLOCK_MARGIN)?;
        let mut meter = Meter::new("restoring the history");
        while let Some(records) = meter.next(&mut reader)? {
            let recent = HashMap::from_iter(completions(&records))
                .into_iter()
                .filter(|(_, restored)| restored.closed_at >= since);
            let mut changes: Vec<_> = recent.map(|(id, restored)| Remember(id, restored)).collect();
            self.store.update(&mut changes, Frontier::UNKNOWN, rules).await?;
            self.publisher.stay()?;
        }
        self.past.restored_from = Some(since);
        Ok(())
    }
}

/// The time from which every partition of `topic` is whole, if retention has cut any.
fn horizon(kafka: &Cluster, topic: &String, now: Timestamp) -> Result<Option<Timestamp>, Error> {
    let mut horizon = None;
    for (partition, extent) in
        kafka.surveyor()?.extents([topic])?.into_iter().filter(|(_, e)| e.start > 0)
    {
        let bounds = [extent.start, extent.end.unwrap_or(extent.start)];
        let [from, to] = bounds.map(|offset| [(partition.clone(), offset)].into());
        let first = kafka.reader(&from, to)?.next_batch(1)?.pop();
        horizon = horizon.max(Some(first.and_then(|record| record.time).unwrap_or(now)));
    }
    Ok(horizon)
}
