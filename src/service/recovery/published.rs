//! What the output topics show has already happened.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::progress::ProgressLog;
use crate::domain::{
    Entry, Frontier, MessageKind, Millis, RegistrationId, Restored, Rules, State, Text, Timestamp,
};
use crate::kafka::{BrokerError, Kafka, Record};
use crate::service::ServiceError;
use crate::store::{Change, OutboxMessage, Store};
use crate::wire::outgoing::{RECEIPT_HEADER, Receipt, SOURCE_HEADER};

/// How far the clock that dated a completion may be from the store's.
const CLOCK_MARGIN: Millis = Millis::seconds(3600);

/// Ids are kept as hashes, since every completion within retention has an entry.
type IdHash = [u8; 16];

fn hash(text: impl AsRef<[u8]>) -> IdHash {
    xxh3_128(text.as_ref()).to_le_bytes()
}

#[derive(Default)]
pub struct Published {
    /// When each id last closed.
    closed: HashMap<IdHash, Timestamp>,
    /// When an id that was used again closed the time before that.
    closed_before: HashMap<IdHash, Timestamp>,
    /// Activities that the store had waiting, or has closed at another time than Kafka shows.
    outdated: HashMap<Text, Restored>,
    /// The notices of activities that had not closed.
    noticed: HashMap<(IdHash, RegistrationId), Vec<MessageKind>>,
    /// The sources of dead letters.
    refused: HashSet<IdHash>,
    /// Activities that closed from here on are in the store, and answer for themselves.
    restored_from: Option<Timestamp>,
    /// Retention has removed completions, and notices, from before these times.
    pub retained_from: [Option<Timestamp>; 2],
}

impl Published {
    pub fn has_published(&self, message: &OutboxMessage) -> bool {
        let (id, head) = (hash(&message.activity_id), &message.activity.head);
        self.closed.get(&id).is_some_and(|&closed_at| closed_at >= head.registered_at)
            || self
                .noticed
                .get(&(id, head.registration))
                .is_some_and(|kinds| kinds.contains(&message.kind))
    }

    pub fn has_refused(&self, record: &Record) -> bool {
        !self.refused.is_empty() && self.refused.contains(&hash(record.source.to_string()))
    }

    /// Whether a command with the timestamp `time` concerns an activity that is closed and forgotten.
    pub fn has_forgotten(&self, activity_id: &str, time: Timestamp, history: Millis) -> bool {
        let id = hash(activity_id);
        let last = self.closed.get(&id).filter(|&&closed_at| Some(closed_at) < self.restored_from);
        last.or(self.closed_before.get(&id)).is_some_and(|&closed_at| time <= closed_at + history)
    }

    fn add_completion(&mut self, activity_id: &str, closed_at: Timestamp) {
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

/// Ends an activity that the snapshot still has waiting. Its message is then found to be published,
/// and it is cleared away like any other.
struct EndActivity {
    activity_id: Text,
    completion: Restored,
    outdated: bool,
}

impl Change for EndActivity {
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
struct RestoreHistory(Text, Restored);

impl Change for RestoreHistory {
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

impl Published {
    pub async fn read(
        &mut self,
        kafka: &dyn Kafka,
        store: &mut Store,
        rules: &Rules,
        keep_alive: &mut dyn FnMut() -> Result<(), ServiceError>,
    ) -> Result<(), ServiceError> {
        let topics = kafka.topics();
        let mut reader = kafka.read_since(&[&topics.completions], Timestamp::MIN)?;
        let mut progress = ProgressLog::new("reading completions");
        while let Some(records) = progress.next(&mut *reader)? {
            let found = completions(&records);
            found.iter().for_each(|(id, found)| self.add_completion(id, found.closed_at));
            let end = |(activity_id, completion)| EndActivity {
                activity_id,
                completion,
                outdated: false,
            };
            let mut ends: Vec<_> = HashMap::from_iter(found).into_iter().map(end).collect();
            store.update(&mut ends, Frontier::UNKNOWN, rules).await?;
            let outdated = ends.into_iter().filter(|end| end.outdated);
            self.outdated.extend(outdated.map(|end| (end.activity_id, end.completion)));
            keep_alive()?;
        }

        let mut reader =
            kafka.read_since(&[&topics.notices, &topics.dead_letters], Timestamp::MIN)?;
        let mut progress = ProgressLog::new("reading notices and dead letters");
        while let Some(records) = progress.next(&mut *reader)? {
            for record in &records {
                if record.source.partition.topic == topics.dead_letters {
                    self.refused.extend(record.header(SOURCE_HEADER).map(hash));
                } else if let Some((id, receipt)) = receipt(record) {
                    let closed_at = self.closed.get(&hash(&id));
                    if closed_at
                        .zip(record.time)
                        .is_none_or(|(&closed_at, time)| closed_at < time + CLOCK_MARGIN)
                    {
                        self.noticed
                            .entry((hash(&id), receipt.registration))
                            .or_default()
                            .push(receipt.kind);
                    }
                }
            }
            keep_alive()?;
        }
        let now = store.now();
        self.retained_from = [
            retained_from(kafka, &topics.completions, now)?,
            retained_from(kafka, &topics.notices, now)?,
        ];
        Ok(())
    }

    /// Puts back the activities that closed from `since` on, so that repeats and conflicts are
    /// still told apart.
    pub async fn restore_history(
        &mut self,
        since: Timestamp,
        kafka: &dyn Kafka,
        store: &mut Store,
        rules: &Rules,
        keep_alive: &mut dyn FnMut() -> Result<(), ServiceError>,
    ) -> Result<(), ServiceError> {
        // However long ago these closed: ending them just now must not keep their ids taken.
        let outdated = std::mem::take(&mut self.outdated).into_iter();
        let mut outdated: Vec<_> =
            outdated.map(|(id, restored)| RestoreHistory(id, restored)).collect();
        for changes in outdated.chunks_mut(4096) {
            store.update(changes, Frontier::UNKNOWN, rules).await?;
            keep_alive()?;
        }

        let mut reader = kafka.read_since(&[&kafka.topics().completions], since - CLOCK_MARGIN)?;
        let mut progress = ProgressLog::new("restoring the history");
        while let Some(records) = progress.next(&mut *reader)? {
            let recent = HashMap::from_iter(completions(&records))
                .into_iter()
                .filter(|(_, restored)| restored.closed_at >= since);
            let mut changes: Vec<_> =
                recent.map(|(id, restored)| RestoreHistory(id, restored)).collect();
            store.update(&mut changes, Frontier::UNKNOWN, rules).await?;
            keep_alive()?;
        }
        self.restored_from = Some(since);
        Ok(())
    }
}

/// The time from which every partition of `topic` is whole, if retention has cut any.
fn retained_from(
    kafka: &dyn Kafka,
    topic: &String,
    now: Timestamp,
) -> Result<Option<Timestamp>, BrokerError> {
    let mut retained_from = None;
    for (partition, range) in kafka.ranges(&[topic])?.into_iter().filter(|(_, e)| e.start > 0) {
        let bounds = [range.start, range.end.unwrap_or(range.start)];
        let [from, to] = bounds.map(|offset| [(partition.clone(), offset)].into());
        let first = kafka.reader(&from, to)?.next_batch(1)?.pop();
        retained_from =
            retained_from.max(Some(first.and_then(|record| record.time).unwrap_or(now)));
    }
    Ok(retained_from)
}
