//! Reading the ends of the output topics, and replaying dead letters.

use serde_json::value::RawValue;

use super::session::{ApiError, ApiResult, ApiSession, invalid, page_size};
use crate::domain::{Offsets, Partition, Source};
use crate::kafka::{Header, Kafka, Message, Record, Topic, ends, starts};
use crate::wire::api::{Accepted, Completions, DeadLetter, DeadLetters, TailQuery};
use crate::wire::outgoing::{SOURCE_HEADER, Shown, to_json};

/// Bytes of records that one answer reads, and of each text in a dead letter.
const BUDGET: usize = 16 << 20;
const SHOWN: usize = 4096;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]).into_owned()
}

fn is_ours((name, _): &Header) -> bool {
    name.starts_with("eventwait-")
}

/// Reads `PARTITION-OFFSET`.
fn place(topic: &str, text: &str) -> Option<Source> {
    let (number, offset) = text.split_once('-')?;
    let offset = offset.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;
    Some(Source {
        partition: Partition { topic: topic.into(), number: number.parse().ok()? },
        offset,
    })
}

impl ApiSession<'_> {
    /// Each partition's first offset and its end.
    fn bounds(&self, topic: &str) -> Result<(Offsets, Offsets), ApiError> {
        let ranges = self.service.kafka.ranges(&[&topic.to_owned()])?;
        Ok((starts(&ranges), ends(&ranges)?))
    }

    pub(super) fn fetch(&self, source: &Source) -> Result<Record, ApiError> {
        let gone = || ApiError::NotFound(format!("Kafka has no record at {source}"));
        self.service.kafka.fetch(&[source.clone()].into())?.pop().ok_or_else(gone)
    }

    /// The records after a cursor, or else the latest; and the cursor after those.
    fn tail(&self, topic: &str, query: &TailQuery) -> Result<(Vec<Record>, String), ApiError> {
        let limit = page_size(query.limit, 0)?;
        let (mut from, ends) = self.bounds(topic)?;
        if let Some(cursor) = &query.after {
            for chunk in cursor.split('.') {
                let Source { partition, offset } = place(topic, chunk)
                    .ok_or_else(|| invalid("after is not the next of an earlier answer"))?;
                from.entry(partition).and_modify(|start| *start = offset.max(*start));
            }
        } else {
            // Every second offset may be a transaction's marker.
            from.iter_mut().for_each(|(partition, start)| {
                *start = (ends[partition] - 2 * limit as i64).max(*start)
            });
        }

        let mut reader = self.service.kafka.reader(&from, ends.clone())?;
        let (mut records, mut spent) = (Vec::<Record>::new(), 0);
        let room =
            |records: &[Record]| if query.after.is_some() { limit - records.len() } else { 1024 };
        let mut next = from;
        while (spent < BUDGET || query.after.is_none()) && room(&records) > 0 {
            let batch = reader.next_batch(room(&records))?;
            if batch.is_empty() {
                next = ends;
                break;
            }
            spent += batch.iter().map(Record::size).sum::<usize>();
            next.extend(
                batch
                    .iter()
                    .map(|record| (record.source.partition.clone(), record.source.offset + 1)),
            );
            records.extend(batch);
            records.sort_by_key(|record| record.time);
            // Without a cursor, the newest are wanted.
            while query.after.is_none() && (records.len() > limit || spent > BUDGET) {
                spent -= records.remove(0).size();
            }
        }
        let next: Vec<_> = next
            .iter()
            .map(|(partition, offset)| format!("{}-{offset}", partition.number))
            .collect();
        Ok((records, next.join(".")))
    }

    pub fn completions(&self, query: &TailQuery) -> ApiResult {
        let (records, next) = self.tail(&self.service.kafka.options.topics.completions, query)?;
        let json =
            |record: Record| RawValue::from_string(String::from_utf8(record.value?).ok()?).ok();
        Ok(to_json(&Completions {
            completions: records.into_iter().filter_map(json).collect(),
            next,
        }))
    }

    pub fn dead_letters(&self, query: &TailQuery) -> ApiResult {
        let (records, next) = self.tail(&self.service.kafka.options.topics.dead_letters, query)?;
        let letter = |record: &Record| {
            let header = |name| text(record.header(name).unwrap_or_default());
            let theirs = record.headers.iter().filter(|header| !is_ours(header));
            DeadLetter {
                id: format!("{}-{}", record.source.partition.number, record.source.offset),
                refused_at: record.time.map(Shown),
                error: header("eventwait-error"),
                message: header("eventwait-message"),
                source: header(SOURCE_HEADER),
                key: record.key.as_deref().map(text),
                value: text(record.value.as_deref().unwrap_or_default()),
                headers: theirs
                    .map(|(name, value)| {
                        (name.to_string(), text(value.as_deref().unwrap_or_default()))
                    })
                    .collect(),
            }
        };
        Ok(to_json(&DeadLetters { dead_letters: records.iter().map(letter).collect(), next }))
    }

    /// Sends a dead letter's record to its topic again, with the timestamp that it had there.
    pub fn replay(&mut self, id: &str) -> ApiResult {
        let source = place(&self.service.kafka.options.topics.dead_letters, id);
        let mut record = self
            .fetch(&source.ok_or_else(|| {
                invalid("a dead letter's id is PARTITION-OFFSET, such as 0-17")
            })?)?;
        if record.header("eventwait-truncated").is_some() {
            return Err(invalid(
                "this dead letter was cut to fit; send the original again, from its source",
            ));
        }
        let header = |name| text(record.header(name).unwrap_or_default());
        let (source, time) = (header(SOURCE_HEADER), header("eventwait-time").parse().ok());
        let topic = source.split('/').next().unwrap_or_default();
        if !self
            .service
            .state
            .sample()
            .is_some_and(|sample| sample.ranges.keys().any(|p| p.topic == topic))
        {
            return Err(invalid(format!(
                "this dead letter is from {topic:?}, which the service does not read"
            )));
        }
        record.headers.retain(|header| !is_ours(header));
        let Record { key, value, headers, .. } = record;
        self.sink.send(&[Message {
            topic: Topic::Named(topic.into()),
            key,
            value: value.unwrap_or_default(),
            headers,
            time,
        }])?;
        Ok(to_json(&Accepted { accepted: 1 }))
    }
}
