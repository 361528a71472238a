//! Sending dead letters, and notices for refused commands.

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::base::{Code, Digest, Refusal, Source, Text, Timestamp};
use crate::kafka::{BrokerError, Message, MessageSizes, Record, Sink, Topic};
use crate::rules::{Command, Firing, Firings};
use crate::service::state::InstanceState;
use crate::service::telemetry::Metrics;
use crate::wire::outgoing::{Content, dead_letter, refusal_notice};
use crate::wire::read_trace;

/// A flood of bad input must not become a flood of log lines.
pub const LOGGED: usize = 3;
/// Of one dead letter, whose header lists them.
const MOST_FIRINGS: usize = 1000;

/// The refusals of one batch.
#[derive(Default)]
pub struct Refusals {
    all: Vec<RefusedRecord>,
    to_log: Vec<(Source, Code)>,
}

pub struct RefusedRecord {
    /// Of the record in its batch.
    pub place: usize,
    pub refusal: Refusal,
    /// Of a command, if it could be read that far.
    pub activity_id: Option<Text>,
    /// Of a registration that could be read.
    pub digest: Option<Digest>,
    /// Present if only a trigger's commands are refused, and the record counts.
    pub firings: Option<Firings>,
}

/// What is kept of a refused command.
#[derive(Serialize, Deserialize)]
pub struct RefusalHint {
    pub at: Timestamp,
    pub source: Source,
    /// If it was a registration that could be read.
    pub digest: Option<Digest>,
    pub error: Text,
    pub message: String,
}

pub fn to_message(topic: Topic, Content { key, value, headers }: Content) -> Message {
    Message { topic, key, value, headers, time: None }
}

impl Refusals {
    pub fn add(&mut self, place: usize, refusal: Refusal, activity_id: Option<Text>) {
        self.all.push(RefusedRecord { place, refusal, activity_id, digest: None, firings: None });
    }

    /// Each dead letter has the whole record, so the failures of one that `has_items` share theirs.
    pub fn add_firing(&mut self, place: usize, refusal: Refusal, firing: &Firing, has_items: bool) {
        let own = self.all.iter_mut().rev().take_while(|other| has_items && other.place == place);
        let shared = own
            .filter(|other| other.refusal.code == refusal.code)
            .filter_map(|other| other.firings.as_mut())
            .find(|other| other.trigger == firing.trigger && other.events.len() < MOST_FIRINGS);
        if let Some(shared) = shared {
            return shared.events.push(firing.event);
        }
        let firings = Some(firing.into());
        self.all.push(RefusedRecord { place, refusal, activity_id: None, digest: None, firings });
    }

    pub fn add_command(&mut self, place: usize, refusal: Refusal, command: &Command) {
        let digest = match command {
            Command::Register(register) => Some(register.digest),
            _ => None,
        };
        let activity_id = command.activity_id().cloned();
        self.all.push(RefusedRecord { place, refusal, activity_id, digest, firings: None });
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// For those of commands whose id could be read.
    pub fn hints<'a>(
        &'a self,
        records: &'a [Record],
        at: Timestamp,
    ) -> impl Iterator<Item = (&'a Text, RefusalHint)> {
        self.all.iter().filter_map(
            move |RefusedRecord { place, refusal, activity_id, digest, .. }| {
                let (error, message) = (refusal.code.as_str().into(), refusal.message.clone());
                let source = records[*place].source.clone();
                Some((
                    activity_id.as_ref()?,
                    RefusalHint { at, source, digest: *digest, error, message },
                ))
            },
        )
    }

    pub fn send(
        mut self,
        records: &[Record],
        sink: &mut dyn Sink,
        state: &InstanceState,
    ) -> Result<(), BrokerError> {
        let messages = self.compose(records, sink.sizes(), &state.config.namespace);
        sink.send(&messages).map(|()| self.count(state))
    }

    /// The dead letters, each after its notice if it has one.
    pub fn compose(
        &mut self,
        records: &[Record],
        sizes: MessageSizes,
        namespace: &str,
    ) -> Vec<Message> {
        self.all.sort_by_key(|refused| refused.place);
        let mut messages = Vec::new();
        for RefusedRecord { place, refusal, activity_id, firings, .. } in &self.all {
            let Record { source, time, key, value, headers } = records[*place].clone();
            if let Some(id) = activity_id {
                let trace = read_trace(|name| records[*place].header(name));
                let notice = refusal_notice(namespace, trace.as_ref(), id, refusal, &source, time);
                messages.push(to_message(Topic::Notices, notice));
            }
            let content = Content { key, value: value.unwrap_or_default(), headers };
            let cause = (refusal, firings.as_ref());
            let letter = dead_letter(content, cause, &source, time, sizes.dead_letters);
            messages.push(to_message(Topic::DeadLetters, letter));
        }
        let logged = self.all.iter().take(LOGGED);
        self.to_log = logged
            .map(|refused| (records[refused.place].source.clone(), refused.refusal.code))
            .collect();
        messages
    }

    /// Call it once Kafka has the dead letters.
    pub fn count(&self, state: &InstanceState) {
        self.all.iter().for_each(|one| {
            Metrics::add(&state.metrics.dead_letters, "error", one.refusal.code.as_str(), 1)
        });
        // The message may quote the record, so only the dead letter has it.
        self.to_log
            .iter()
            .for_each(|(source, code)| warn!("refused {source}: {code}; its dead letter says why"));
    }
}
