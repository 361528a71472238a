//! Sending dead letters, and notices for refused commands.

use tracing::warn;

use crate::domain::{Refusal, Text};
use crate::kafka::{BrokerError, Message, Record, Sink, Topic};
use crate::service::state::{InstanceState, Metrics};
use crate::store::StoreStatus;
use crate::wire::outgoing::{Content, dead_letter, refusal_notice};
use crate::wire::read_trace;

/// A flood of bad input must not become a flood of log lines.
const LOGGED: usize = 3;

/// The refusals of one batch: the record's place in it, the reason, and the command's id.
#[derive(Default)]
pub struct Refusals(Vec<(usize, Refusal, Option<Text>)>);

pub fn to_message(topic: Topic, Content { key, value, headers }: Content) -> Message {
    Message { topic, key, value, headers, time: None }
}

impl Refusals {
    pub fn add(&mut self, record: usize, refusal: Refusal, activity_id: Option<Text>) {
        self.0.push((record, refusal, activity_id));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops those of records that another worker has finished with.
    pub fn drop_applied(&mut self, records: &[Record], status: &StoreStatus) {
        self.0.retain(|(place, ..)| !status.has_applied(&records[*place].source));
    }

    /// Those of commands whose id could be read.
    pub fn of_commands(&self) -> impl Iterator<Item = (usize, &Refusal, &Text)> {
        self.0.iter().filter_map(|(place, refusal, id)| Some((*place, refusal, id.as_ref()?)))
    }

    pub fn send(
        mut self,
        records: &[Record],
        sink: &mut dyn Sink,
        state: &InstanceState,
    ) -> Result<(), BrokerError> {
        self.0.sort_by_key(|(place, ..)| *place);
        let mut messages = Vec::new();
        for (place, refusal, activity_id) in &self.0 {
            let Record { source, time, key, value, headers } = records[*place].clone();
            if let Some(id) = activity_id {
                let trace = read_trace(|name| records[*place].header(name));
                let notice = refusal_notice(
                    &state.config.namespace,
                    trace.as_ref(),
                    id,
                    refusal,
                    &source,
                    time,
                );
                messages.push(to_message(Topic::Notices, notice));
            }
            let content = Content { key, value: value.unwrap_or_default(), headers };
            let letter = dead_letter(content, refusal, &source, time, sink.sizes().dead_letters);
            messages.push(to_message(Topic::DeadLetters, letter));
        }
        sink.send(&messages)?;
        for (number, (place, refusal, _)) in self.0.iter().enumerate() {
            Metrics::add(&state.metrics.dead_letters, "error", refusal.code.as_str(), 1);
            if number < LOGGED {
                warn!("refused {}: {refusal}", records[*place].source);
            }
        }
        Ok(())
    }
}
