//! Finding an offset by the time of its events, where that is in the records' content.
//!
//! Kafka can search only by timestamp, and these records may have none. So they are read again,
//! from the last replay start on, each with the settings of its first pass.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::domain::{Offsets, Partition, Source, Timestamp};
use crate::kafka::{Kafka, OffsetRanges};
use crate::service::ServiceError;
use crate::service::apply::decode;
use crate::service::journal::{Journal, OutcomeSettings, SchemaFinder};

const BATCH: usize = 1024;
const PAUSE_EVERY: Duration = Duration::from_secs(1);

pub struct ContentSearch<'a, P> {
    pub kafka: &'a dyn Kafka,
    pub journal: &'a Journal,
    pub schemas: SchemaFinder<'a>,
    /// The earliest time of an event that a replay needs.
    pub time: Timestamp,
    /// Says whether to go on.
    pub pause: P,
}

impl<P: AsyncFnMut() -> bool> ContentSearch<'_, P> {
    /// Corrects `found`, which Kafka gave for the time. False if `pause` said to stop.
    pub async fn correct(
        mut self,
        found: &mut Offsets,
        ranges: &OffsetRanges,
        applied: &Offsets,
    ) -> Result<bool, ServiceError> {
        for (partition, range) in ranges {
            let by_timestamp = found.get(partition).map_or(i64::MAX, |&offset| offset);
            let before = self.journal.first_needed(partition);
            let (mut from, end) =
                (before.max(range.start), applied.get(partition).map_or(0, |&n| n));
            let (mut was_read, mut has_older) = (false, false);
            // Each turn takes the records that had the same settings.
            while from < end
                && let Some((settings, until)) = self
                    .journal
                    .settings_at(&Source { partition: partition.clone(), offset: from })?
            {
                let until = until.min(end);
                let first = if settings.sources.decoder(&partition.topic).reads_time() {
                    was_read = true;
                    self.read(partition, from..until, &settings).await?
                } else {
                    Some((by_timestamp.clamp(from, until), by_timestamp > from))
                };
                let Some((first, is_after_older)) = first else { return Ok(false) };
                (from, has_older) = (first, has_older || is_after_older);
                if first < until {
                    break;
                }
            }
            if was_read {
                // Records without events do not show that retention has taken only older ones.
                let is_sure = has_older || before >= range.start;
                found.insert(partition.clone(), if is_sure { from } else { range.start });
            }
        }
        Ok(true)
    }

    /// The first of `offsets` with an event from the time on, or else their end, and whether an
    /// older event came before it.
    async fn read(
        &mut self,
        partition: &Partition,
        offsets: Range<i64>,
        settings: &OutcomeSettings,
    ) -> Result<Option<(i64, bool)>, ServiceError> {
        let [from, end] = [offsets.start, offsets.end].map(|at| [(partition.clone(), at)].into());
        let mut reader = self.kafka.reader(&from, end)?;
        let (mut events, mut has_older, mut paused_at) = (Vec::new(), false, Instant::now());
        while !reader.unfinished().is_empty() {
            for record in reader.next_batch(BATCH)? {
                self.schemas.find(settings, &record)?;
                // A record that is partly invalid still gives its other events.
                let _ = decode(settings, &self.schemas.found, &record, &mut events);
                if events.iter().any(|event| event.time >= Some(self.time)) {
                    return Ok(Some((record.source.offset, has_older)));
                }
                has_older |= !events.is_empty();
            }
            if paused_at.elapsed() >= PAUSE_EVERY {
                if !(self.pause)().await {
                    return Ok(None);
                }
                paused_at = Instant::now();
            }
        }
        Ok(Some((offsets.end, has_older)))
    }
}
