//! Listing dead letters, and replaying them.

use std::collections::{BTreeMap, BTreeSet};

use super::pages::{RecordFilter, Selection, place_text, read_place};
use super::replay_times::letter_key;
use super::session::{ApiError, ApiResult, ApiSession, invalid, page_size};
use crate::base::{Source, Text, Timestamp};
use crate::kafka::{Header, Kafka, Message, Record, Topic};
use crate::service::state::OffsetSample;
use crate::wire;
use crate::wire::api::{Accepted, DeadLetter, DeadLetterQuery, DeadLetters, Replayed, Unsent};
use crate::wire::outgoing::{
    OWN_HEADERS, REPLAY_HEADER, SOURCE_HEADER, Shown, TRIGGER_HEADER, to_json,
};

/// Bytes that are shown of each text in a dead letter.
const SHOWN: usize = 4096;
const MOST_REPLAYED: usize = 100;

/// Replayed records that Kafka has, and the service may not have read yet.
pub struct SentReplay {
    ids: BTreeSet<String>,
    too_old: Vec<String>,
    unsent: Vec<Unsent>,
    /// The end of the dead letters before they were sent.
    cursor: String,
    /// The ends of their topics after that.
    ends: OffsetSample,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]).into_owned()
}

fn header(record: &Record, name: &str) -> String {
    text(record.header(name).unwrap_or_default())
}

fn is_ours((name, _): &Header) -> bool {
    name.starts_with(OWN_HEADERS)
}

fn id_of(source: &Source) -> String {
    place_text(&source.partition, source.offset)
}

fn original_topic(letter: &Record) -> String {
    header(letter, SOURCE_HEADER).split('/').next().unwrap_or_default().to_owned()
}

fn original_time(letter: &Record) -> Option<Timestamp> {
    header(letter, "eventwait-time").parse().ok()
}

impl ApiSession<'_> {
    fn letters<'s>(&'s self, limit: usize, filter: Option<RecordFilter<'s>>) -> Selection<'s> {
        let topic = &self.service.kafka.topics().dead_letters;
        Selection { topic, limit, partition_key: None, filter }
    }

    /// The activity that a refused command names, if that much of it can be read.
    fn activity_of(&self, letter: &Record) -> Option<Text> {
        let is_command = original_topic(letter) == self.service.kafka.topics().commands;
        match wire::read_command(letter.value.as_deref().filter(|_| is_command)?, self.limits()) {
            Ok(command) => command.activity_id().cloned(),
            Err(error) => error.activity_id,
        }
    }

    fn letter_view(&self, letter: &Record, replayed_at: Option<Timestamp>) -> DeadLetter {
        let theirs = letter.headers.iter().filter(|header| !is_ours(header));
        DeadLetter {
            id: id_of(&letter.source),
            refused_at: letter.time.map(Shown),
            error: header(letter, "eventwait-error"),
            message: header(letter, "eventwait-message"),
            source: header(letter, SOURCE_HEADER),
            activity_id: self.activity_of(letter).map(String::from),
            trigger: letter.header(TRIGGER_HEADER).map(text),
            replay_of: letter.header(REPLAY_HEADER).map(text),
            replayed_at: replayed_at.map(Shown),
            key: letter.key.as_deref().map(text),
            value: text(letter.value.as_deref().unwrap_or_default()),
            headers: theirs
                .map(|(name, value)| (name.to_string(), text(value.as_deref().unwrap_or_default())))
                .collect(),
        }
    }

    pub async fn dead_letters(&mut self, query: &DeadLetterQuery) -> ApiResult {
        let DeadLetterQuery { after, before, limit, error, activity_id } = query;
        let fits = |letter: &Record| {
            error.as_ref().is_none_or(|error| header(letter, "eventwait-error") == *error)
                && activity_id
                    .as_deref()
                    .is_none_or(|id| self.activity_of(letter).as_deref() == Some(id))
        };
        let filter = (error.is_some() || activity_id.is_some()).then_some(&fits as RecordFilter);
        let selection = self.letters(page_size(*limit, 0)?, filter);
        let page = self.page(&selection, after.as_deref(), before.as_deref())?;
        let times = self.replay_times(&page.records).await;
        let view = |letter| self.letter_view(letter, times.get(&letter_key(letter)).copied());
        Ok(to_json(&DeadLetters {
            dead_letters: page.records.iter().map(view).collect(),
            next: page.next,
            previous: page.previous,
        }))
    }

    fn letter_source(&self, id: &str) -> Result<Source, ApiError> {
        read_place(&self.service.kafka.topics().dead_letters, id)
            .ok_or_else(|| invalid("a dead letter's id is PARTITION-OFFSET, such as 0-17"))
    }

    /// The refused record, for its own topic and with the timestamp that it had there.
    fn original(&self, letter: Record) -> Result<Message, String> {
        if letter.header("eventwait-truncated").is_some() {
            return Err(
                "this dead letter was cut to fit; send the original again, from its source".into(),
            );
        }
        let (topic, time) = (original_topic(&letter), original_time(&letter));
        if !self.is_input(&topic) {
            return Err(format!(
                "this dead letter is from {topic:?}, which the service does not read"
            ));
        }
        let firing = letter.header(TRIGGER_HEADER).map(<[u8]>::to_vec);
        let Record { source, key, value, mut headers, .. } = letter;
        headers.retain(|header| !is_ours(header));
        headers.extend(firing.map(|firing| (TRIGGER_HEADER.into(), Some(firing))));
        headers.push((REPLAY_HEADER.into(), Some(id_of(&source).into_bytes())));
        let (topic, value) = (Topic::Named(topic.into()), value.unwrap_or_default());
        Ok(Message { topic, key, value, headers, time })
    }

    pub async fn replay(&mut self, id: &str) -> ApiResult {
        let letter = self.fetch(&self.letter_source(id)?)?;
        let key = letter_key(&letter);
        self.sink.send(&[self.original(letter).map_err(invalid)?])?;
        self.remember_replays(&[key]).await;
        Ok(to_json(&Accepted { accepted: 1 }))
    }

    /// Replays each of `ids` that can be, once, in the order of the original timestamps.
    pub async fn replay_all(&mut self, ids: &[String]) -> Result<SentReplay, ApiError> {
        if ids.len() > MOST_REPLAYED {
            return Err(invalid(format!("replay at most {MOST_REPLAYED} dead letters at once")));
        }
        let sources = ids.iter().map(|id| self.letter_source(id)).collect::<Result<_, _>>()?;
        let kafka = &self.service.kafka;
        let mut letters: BTreeMap<_, _> =
            kafka.fetch(&sources)?.into_iter().map(|one| (one.source.clone(), one)).collect();
        let now = self.service.connector.now();
        let oldest = now - self.service.state.config.rules.event_window;
        let (mut sent, mut too_old, mut unsent) = (BTreeSet::new(), Vec::new(), Vec::new());
        let (mut messages, mut keys) = (Vec::new(), Vec::new());
        for source in &sources {
            let letter = letters.remove(source).ok_or_else(|| "Kafka no longer has it".to_owned());
            match letter.and_then(|letter| Ok((letter_key(&letter), self.original(letter)?))) {
                Ok((key, message)) => {
                    keys.push(key);
                    too_old.extend(message.time.filter(|&at| at < oldest).map(|_| id_of(source)));
                    sent.insert(id_of(source));
                    messages.push(message);
                }
                Err(message) => unsent.push(Unsent { id: id_of(source), message }),
            }
        }
        messages.sort_by_key(|message| message.time);
        let cursor = self.page_before(&self.letters(0, None), None)?.next;
        self.sink.send(&messages)?;
        self.remember_replays(&keys).await;
        let topics: BTreeSet<_> =
            messages.iter().map(|message| kafka.topics().name(&message.topic).to_owned()).collect();
        let ranges = kafka.ranges(&topics.iter().collect::<Vec<_>>())?;
        Ok(SentReplay {
            ids: sent,
            too_old,
            unsent,
            cursor,
            ends: OffsetSample { time: now, ranges, known: Default::default() },
        })
    }

    pub async fn is_replayed(&mut self, sent: &SentReplay) -> Result<bool, ApiError> {
        let status = self.store().await?.read_status().await?;
        Ok(sent.ends.unread(&status.applied).next().is_none())
    }

    /// What became of a replay that has been read. A refusal is sent before its record counts as read.
    pub fn replay_result(&self, sent: &SentReplay) -> ApiResult {
        let is_again = |letter: &Record| sent.ids.contains(&header(letter, REPLAY_HEADER));
        let selection = self.letters(1000, Some(&is_again));
        let (mut refused, mut cursor) = (Vec::new(), sent.cursor.clone());
        loop {
            let page = self.page_after(&selection, &cursor)?;
            refused.extend(page.records.iter().map(|letter| self.letter_view(letter, None)));
            if page.is_last {
                break;
            }
            cursor = page.next;
        }
        // After a crash, a record may have been refused twice.
        let mut seen = BTreeSet::new();
        refused.retain(|letter| seen.insert(letter.replay_of.clone()));
        let (too_old, unsent) = (&sent.too_old, &sent.unsent);
        Ok(to_json(&Replayed { accepted: sent.ids.len(), refused, too_old, unsent }))
    }
}
