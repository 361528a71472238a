//! The messages of the next commit, and what is counted and logged once Kafka has them.

use std::collections::{BTreeMap, BTreeSet};

use tracing::info;

use crate::base::{Code, Millis, Source, Text, Timestamp};
use crate::kafka::{BrokerError, Kafka, Message, MessageSizes, Topic};
use crate::rules::{Activity, Head, MessageKind, RefusedCommand, State};
use crate::service::reader::refusals::{LOGGED, RefusalHint, Refusals, to_message};
use crate::service::state::{Config, InstanceState};
use crate::service::telemetry::Metrics;
use crate::store::UnsentMessage;
use crate::wire;
use crate::wire::outgoing::{later_refusal_notice, message_type, render};

/// What is kept of a message about an activity until it is committed.
pub struct Reported {
    /// Of its timeline on the desk, if that is there and the message has all of the activity.
    pub place: Option<usize>,
    pub id: Text,
    pub kind: MessageKind,
    pub head: Head,
}

#[derive(Default)]
pub struct Outgoing {
    pub sizes: MessageSizes,
    /// The first are those of `reported`.
    pub messages: Vec<Message>,
    pub reported: Vec<Reported>,
    refused: Vec<(Text, RefusedCommand)>,
    /// Of the refused registrations, for explanations.
    pub hints: Vec<(Text, RefusalHint)>,
    letters: Refusals,
    /// How many refusals get a notice and no dead letter.
    notices: usize,
    pub near_misses: Vec<(Source, Millis)>,
    pub filter_errors: Vec<Source>,
    pub bytes: usize,
}

/// The message for Kafka, and whether it has all of the activity.
pub fn compose(
    (activity_id, activity): (&str, &Activity),
    kind: &MessageKind,
    namespace: &str,
    sizes: MessageSizes,
) -> (Message, bool) {
    let (topic, limit) = match kind {
        MessageKind::Completion => (Topic::Completions, sizes.completions),
        MessageKind::Reminder(_) | MessageKind::DeadlinePassed => (Topic::Notices, sizes.notices),
    };
    let (content, is_whole) = render(&activity.report(activity_id, kind), namespace, limit);
    (to_message(topic, content), is_whole)
}

impl Outgoing {
    pub fn new(sizes: MessageSizes) -> Self {
        Self { sizes, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// `place` is that of the id's timeline, if the message has just come from there.
    pub fn add(
        &mut self,
        (place, id): (Option<usize>, Text),
        unsent: UnsentMessage,
        config: &Config,
    ) {
        match unsent {
            UnsentMessage::Report(kind, activity) => {
                let (message, is_whole) =
                    compose((&id, &activity), &kind, &config.namespace, self.sizes);
                self.bytes += message.value.len();
                self.messages.push(message);
                let place = place.filter(|_| is_whole);
                self.reported.push(Reported { place, id, kind, head: activity.head });
            }
            UnsentMessage::Refusal(refused) => {
                self.bytes += 1024;
                self.refused.push((id, *refused));
            }
        }
    }

    /// Adds the messages about refusals. A dead letter has its whole record, which only Kafka has kept.
    pub fn finish(
        &mut self,
        kafka: &dyn Kafka,
        config: &Config,
        now: Timestamp,
    ) -> Result<(), BrokerError> {
        let source = |refused: &RefusedCommand| refused.place.source(None, &config.commands_topic);
        let lettered = self.refused.iter().filter(|(_, refused)| refused.gets_dead_letter());
        let sources = BTreeSet::from_iter(lettered.map(|(_, refused)| source(refused)));
        let records = if sources.is_empty() { Vec::new() } else { kafka.fetch(&sources)? };
        let places = BTreeMap::from_iter(records.iter().map(|record| &record.source).zip(0..));
        for (id, refused) in std::mem::take(&mut self.refused) {
            let Some(&place) = places.get(&source(&refused)).filter(|_| refused.gets_dead_letter())
            else {
                let notice =
                    later_refusal_notice(&config.namespace, &config.commands_topic, &id, &refused);
                self.messages.push(to_message(Topic::Notices, notice));
                self.notices += 1;
                continue;
            };
            let value = records[place].value.as_deref().unwrap_or_default();
            match wire::read_command(value, &config.rules.limits) {
                Ok(command) => self.letters.add_command(place, refused.refusal, &command),
                Err(_) => self.letters.add(place, refused.refusal, Some(id)),
            }
        }
        // A hint would take yet more of a store that is full.
        let hints = self
            .letters
            .hints(&records, now)
            .filter(|(_, hint)| hint.error != Code::StoreFull.as_str());
        self.hints = hints.map(|(id, hint)| (id.clone(), hint)).collect();
        self.messages.extend(self.letters.compose(&records, self.sizes, &config.namespace));
        Ok(())
    }

    /// Call it once Kafka has the messages. Match keys, the ids that are made of them and the values in an
    /// error may all be personal data, so the log has only where a record is.
    pub fn count(self, state: &InstanceState, now: Timestamp) {
        let metrics = &state.metrics;
        Metrics::add(&metrics.notices, "type", "command-refused", self.notices);
        self.letters.count(state);
        let mut outcomes = BTreeMap::<_, usize>::new();
        for Reported { id, kind, head, .. } in &self.reported {
            let (MessageKind::Completion, State::Closed { outcome, decided_at, .. }) =
                (kind, head.state)
            else {
                Metrics::add(&metrics.notices, "type", message_type(kind), 1);
                continue;
            };
            let completed_at = decided_at.max(head.registered_at);
            metrics
                .completion_latency_seconds
                .observe(now.since(completed_at).0.max(0) as f64 / 1000.0);
            state.spans.iter().for_each(|spans| spans.record(id, head, outcome, completed_at));
            *outcomes.entry(outcome.as_str()).or_default() += 1;
        }
        outcomes
            .into_iter()
            .for_each(|(name, count)| Metrics::add(&metrics.completions, "outcome", name, count));
        metrics.near_misses.inc_by(self.near_misses.len() as u64);
        for (source, gap) in self.near_misses.iter().take(LOGGED) {
            info!(
                "near miss: the event at {source} came {gap} too early for an activity; if it should count, \
                 register with a lookback"
            );
        }
        metrics.filter_errors.inc_by(self.filter_errors.len() as u64);
        for source in self.filter_errors.iter().take(LOGGED) {
            info!(
                "the event at {source} does not count for an activity, as its filter failed; the activity \
                 shows why"
            );
        }
    }
}
