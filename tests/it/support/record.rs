//! A Kafka record to be sent.

use serde_json::Value;

use super::time::Ms;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The topic's name after `<namespace>.`.
    pub topic: String,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
    /// By default, the partitioner chooses.
    pub partition: Option<i32>,
    /// By default, the moment of sending.
    pub time: Option<Ms>,
}

impl Record {
    /// With neither key nor value.
    pub fn null(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }

    pub fn raw(topic: &str, value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::null(topic) }
    }

    /// Keyed by its `activity_id`, as is the convention.
    pub fn command(command: Value) -> Self {
        let key = command["activity_id"].as_str().map(Vec::from);
        Self { key, ..Self::raw("commands", command.to_string()) }
    }

    /// Keyed by `Class/Type`, as is the convention.
    pub fn event(event: Value) -> Self {
        let name = event["event_class"].as_str().zip(event["event_type"].as_str());
        let key = name.map(|(class, kind)| format!("{class}/{kind}").into_bytes());
        Self { key, ..Self::raw("events", event.to_string()) }
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    pub fn at(self, time: Ms) -> Self {
        Self { time: Some(time), ..self }
    }

    /// As old producers and some bridges write it.
    pub fn without_timestamp(self) -> Self {
        self.at(-1)
    }
}
