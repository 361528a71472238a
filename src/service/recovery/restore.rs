//! Reading the output topics, and bringing the store into line with the completions there.

use std::collections::BTreeMap;

use super::progress::RebuildProgress;
use super::published::Published;
use super::relay::RebuildRelay;
use crate::domain::{
    Entry, Frontier, Head, Millis, Offsets, Restored, RestoredDetails, Rules, State, Text,
    Timestamp,
};
use crate::kafka::{BrokerError, Kafka, OffsetRanges, Record, ends};
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::workers::save_output_ends;
use crate::store::{Change, Document, Shard, Store};
use crate::wire::outgoing::{
    RECEIPT_HEADER, Receipt, SOURCE_HEADER, TRIGGER_HEADER, restored_details,
};

/// How far the clock that dated a message may be from the store's.
const CLOCK_MARGIN: Millis = Millis::seconds(3600);
const AT_ONCE: usize = 4096;

pub struct Restore<'a, 'r> {
    pub kafka: &'a dyn Kafka,
    pub store: &'a mut Store,
    pub relay: &'a mut RebuildRelay<'r>,
    pub rules: &'a Rules,
    /// With the longest periods under which any replayed record was read.
    pub longest: &'a Rules,
    pub progress: &'a RebuildProgress,
}

impl Restore<'_, '_> {
    /// Afterwards no activity waits whose completion is published, and those that closed from
    /// `since` on are in the store again, so that repeats and conflicts are still told apart.
    pub async fn run(
        mut self,
        journal: &Journal,
        empty: &[Shard],
        since: Timestamp,
    ) -> Result<Published, ServiceError> {
        let topics = self.kafka.topics();
        let ranges = self.kafka.ranges(&topics.outputs())?;
        let from = self.unknown_from(&ranges, journal, empty).await?;
        let of = |names: &[&String]| -> OffsetRanges {
            ranges
                .clone()
                .into_iter()
                .filter(|(p, _)| names.iter().any(|name| p.topic == *name))
                .collect()
        };
        let completions = of(&[&topics.completions]);
        let mut published = Published::default();
        // An earlier rebuild may have left refusals about forgotten activities in the outboxes.
        published.restored_from = Some(since);
        published.retained_from = [
            self.retained_from(&completions, &from)?,
            self.retained_from(&of(&[&topics.notices]), &from)?,
        ];

        let mut outdated = BTreeMap::new();
        self.read("reading completions", &completions, &from, async |store, rules, records| {
            let found = completions_among(&records);
            found.iter().for_each(|(id, found)| published.add_completion(id, found));
            let end = |(activity_id, completion)| EndActivity {
                activity_id,
                completion,
                outdated: false,
            };
            let mut ends: Vec<_> = BTreeMap::from_iter(found).into_iter().map(end).collect();
            store.update(&mut ends, Frontier::UNKNOWN, rules).await?;
            outdated.extend(
                ends.into_iter()
                    .filter(|end| end.outdated)
                    .map(|end| (end.activity_id, end.completion)),
            );
            Ok(())
        })
        .await?;

        let others = of(&[&topics.notices, &topics.dead_letters]);
        self.read("reading notices and dead letters", &others, &from, async |_, _, records| {
            for record in &records {
                if let Some(source) = record.header(SOURCE_HEADER) {
                    published.add_refusal(source, record.header(TRIGGER_HEADER));
                } else if let Some((id, receipt)) = receipt(record) {
                    published.add_notice(&id, &receipt);
                }
            }
            Ok(())
        })
        .await?;
        self.relay.drain(self.store, &published).await?;

        // However long ago these closed: ending them just now must not keep their ids taken.
        let mut outdated: Vec<_> =
            outdated.into_iter().map(|(id, restored)| RestoreHistory(id, restored)).collect();
        for changes in outdated.chunks_mut(AT_ONCE) {
            self.store.update(changes, Frontier::UNKNOWN, self.rules).await?;
            self.relay.keep_membership()?;
        }
        let mut recent = self.kafka.offsets_at(&completions, since - CLOCK_MARGIN)?;
        recent.iter_mut().for_each(|(partition, offset)| *offset = from[partition].max(*offset));
        self.read("restoring the history", &completions, &recent, async |store, rules, records| {
            let recent = BTreeMap::from_iter(completions_among(&records))
                .into_iter()
                .filter(|(_, restored)| restored.closed_at >= since);
            let mut changes: Vec<_> =
                recent.map(|(id, restored)| RestoreHistory(id, restored)).collect();
            Ok(store.update(&mut changes, Frontier::UNKNOWN, rules).await.map(drop)?)
        })
        .await?;
        Ok(published)
    }

    /// The output offsets from which some shard may not know of a message that it needs.
    async fn unknown_from(
        &mut self,
        ranges: &OffsetRanges,
        journal: &Journal,
        empty: &[Shard],
    ) -> Result<Offsets, ServiceError> {
        if let Some(start) = journal.replay_start.as_ref().filter(|_| !empty.is_empty()) {
            // Commands are replayed from a history period before that time, and each may concern an
            // activity that closed a history period before it.
            let Rules { history, tolerance, .. } = *self.longest;
            let time = start.waiting_since - history - history - tolerance - CLOCK_MARGIN;
            let mut from = ends(ranges)?;
            from.extend(self.kafka.offsets_at(ranges, time)?);
            // If nothing older is left, retention may have removed more than that.
            from.retain(|partition, offset| *offset > ranges[partition].start);
            save_output_ends(self.store, empty, &from).await?;
        }
        let documents: Vec<_> = self.store.shards().map(Document::Output).collect();
        let known = self.store.read_documents::<Offsets>(&documents).await?;
        let least = |(partition, end)| {
            let each = known.iter().map(|(_, offsets)| offsets.as_ref()?.get(&partition).copied());
            // An offset past the end is from a topic that has since been replaced.
            let least = each.min().flatten().filter(|&least| least <= end).unwrap_or(0);
            (partition, least)
        };
        Ok(ends(ranges)?.into_iter().map(least).collect())
    }

    /// The time from which these partitions are whole, if retention has cut any of them after `from`.
    fn retained_from(
        &self,
        ranges: &OffsetRanges,
        from: &Offsets,
    ) -> Result<Option<Timestamp>, BrokerError> {
        let mut retained_from = None;
        for (partition, range) in
            ranges.iter().filter(|(partition, range)| range.start > from[partition])
        {
            let bounds = [range.start, range.end.unwrap_or(range.start)];
            let [from, to] = bounds.map(|offset| [(partition.clone(), offset)].into());
            let first = self.kafka.reader(&from, to)?.next_batch(1)?.pop();
            retained_from = retained_from
                .max(Some(first.and_then(|record| record.time).unwrap_or(self.store.now())));
        }
        Ok(retained_from)
    }

    /// Visits what `ranges` have from the offsets in `from` on.
    async fn read(
        &mut self,
        phase: &str,
        ranges: &OffsetRanges,
        from: &Offsets,
        mut visit: impl AsyncFnMut(&mut Store, &Rules, Vec<Record>) -> Result<(), ServiceError>,
    ) -> Result<(), ServiceError> {
        let from = ranges
            .iter()
            .filter_map(|(p, range)| Some((p.clone(), range.start.max(*from.get(p)?))));
        let mut reader = self.kafka.reader(&from.collect(), ends(ranges)?)?;
        self.progress.begin(phase, reader.total());
        loop {
            let records = reader.next_batch(AT_ONCE)?;
            if records.is_empty() {
                return Ok(());
            }
            self.progress.advance(records.len() as i64);
            visit(self.store, self.rules, records).await?;
            self.relay.keep_membership()?;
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
fn completions_among(records: &[Record]) -> Vec<(Text, Restored)> {
    let mut found: Vec<_> = records
        .iter()
        .filter_map(|record| {
            let (id, Receipt { digest, closed_at, triggered_end, .. }) = receipt(record)?;
            let details =
                RestoredDetails { triggered_end, ..restored_details(record.value.as_ref()?) };
            let completion = record.source.clone();
            Some((id, Restored { digest, closed_at: closed_at?, completion, details }))
        })
        .collect();
    found.sort_by(|(_, a), (_, b)| a.end().cmp(&b.end()));
    found
}

/// Whether `completion` is that of this activity or a later one, and the head does not show it.
fn is_outdated(head: &Head, completion: &Restored) -> bool {
    head.start() <= completion.end()
        && (head.closed_at(), head.end()) != (Some(completion.closed_at), Some(completion.end()))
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
        let head = &mut activity.head;
        self.outdated = is_outdated(head, &self.completion);
        if self.outdated && !head.is_closed() {
            head.state = State::Open;
            // Whatever became of its pending amendments was published before its completion.
            head.amendments.iter_mut().for_each(|progress| progress.next = None);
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
        let keep = match entry {
            Entry::Free | Entry::Early(_) => false,
            Entry::Activity(activity) => !is_outdated(&activity.head, &self.1),
            Entry::Restored(known) => known.end() > self.1.end(),
        };
        if !keep {
            *entry = Entry::Restored(self.1.clone());
        }
    }
}
