//! A record that the service published: a completion, a notice or a dead letter.

use std::fmt;

use rdkafka::message::{BorrowedMessage, Headers, Message};
use serde_json::Value;

#[derive(Clone)]
pub struct Output {
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<(String, Vec<u8>)>,
    /// `null` if the value is not JSON.
    pub json: Value,
}

impl Output {
    pub fn new(message: &BorrowedMessage<'_>) -> Self {
        let value = message.payload().unwrap_or_default().to_vec();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: message.key().map(Vec::from),
            headers: headers
                .map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec()))
                .collect(),
            json: serde_json::from_slice(&value).unwrap_or_default(),
            value,
        }
    }

    /// The value as it was written, for checking what parsing would round.
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.value).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(key, _)| key == name)?;
        std::str::from_utf8(value).ok()
    }

    pub fn activity(&self) -> &str {
        self.json["activity_id"].as_str().unwrap_or_default()
    }

    pub fn outcome(&self) -> &str {
        self.json["outcome"].as_str().unwrap_or_default()
    }

    /// The entries of `events` as `Class/Type/match key`, in their order.
    pub fn events(&self) -> Vec<String> {
        self.list("events").iter().map(name).collect()
    }

    /// The entries of `missing` as `Class/Type/match key`, sorted, since no order is promised.
    pub fn missing(&self) -> Vec<String> {
        let mut names: Vec<_> = self.list("missing").iter().map(name).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn list(&self, field: &str) -> &[Value] {
        self.json[field].as_array().unwrap_or_else(|| panic!("no list `{field}` in {self:?}"))
    }

    /// A dead letter's code.
    pub fn error(&self) -> &str {
        self.header("eventwait-error").unwrap_or_default()
    }

    /// A dead letter's cause and remedy.
    pub fn explanation(&self) -> &str {
        self.header("eventwait-message").unwrap_or_default()
    }
}

pub fn name(entry: &Value) -> String {
    ["event_class", "event_type", "match_key"]
        .map(|field| {
            entry[field].as_str().unwrap_or_else(|| panic!("no text `{field}` in {entry}"))
        })
        .join("/")
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3000}", String::from_utf8_lossy(&self.value))?;
        self.headers.iter().try_for_each(|(name, value)| {
            write!(f, " [{name}: {}]", String::from_utf8_lossy(value))
        })
    }
}
