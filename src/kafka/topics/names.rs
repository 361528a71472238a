//! The topics of a namespace: their names, how to create them, and how large a message each takes.

use crate::base::{Millis, Text};

/// A topic to write to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topic {
    Commands,
    /// The first of the event topics.
    Events,
    Completions,
    Notices,
    DeadLetters,
    Journal,
    /// One partition of it. A message with an empty value is a tombstone.
    State(i32),
    Named(Text),
}

#[derive(Clone, Debug)]
pub struct Topics {
    pub commands: String,
    pub events: Vec<String>,
    /// Each matches the whole names of more event topics.
    pub patterns: Vec<regex::Regex>,
    pub completions: String,
    pub notices: String,
    pub dead_letters: String,
    /// Holds no records. It has a partition for each shard, for the relay's group to share out.
    pub relay: String,
    /// What a rebuild needs besides the state: epochs, definitions and settings.
    pub journal: String,
    /// The log of each shard.
    pub state: String,
}

impl Topics {
    pub fn of(namespace: &str) -> Self {
        let name = |suffix: &str| format!("{namespace}.{suffix}");
        Self {
            commands: name("commands"),
            events: vec![name("events")],
            patterns: Vec::new(),
            completions: name("completions"),
            notices: name("notices"),
            dead_letters: name("dead-letters"),
            relay: name("relay"),
            journal: name("journal"),
            state: name("state"),
        }
    }

    pub fn name<'a>(&'a self, topic: &'a Topic) -> &'a str {
        match topic {
            Topic::Named(name) => name,
            Topic::Commands => &self.commands,
            Topic::Events => &self.events[0],
            Topic::Completions => &self.completions,
            Topic::Notices => &self.notices,
            Topic::DeadLetters => &self.dead_letters,
            Topic::Journal => &self.journal,
            Topic::State(_) => &self.state,
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        [&self.commands].into_iter().chain(&self.events)
    }

    pub fn outputs(&self) -> [&String; 3] {
        [&self.completions, &self.notices, &self.dead_letters]
    }

    /// Every topic that has a name in the settings, or is the service's own.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.public().chain([&self.relay, &self.journal, &self.state])
    }

    /// Those that users read or write.
    pub fn public(&self) -> impl Iterator<Item = &String> {
        self.inputs().chain(self.outputs())
    }
}

/// How missing topics are made.
#[derive(Clone, Copy, Debug)]
pub struct Creation {
    pub enabled: bool,
    pub partitions: i32,
    /// -1 for the broker's default.
    pub replication_factor: i32,
    pub retention: Millis,
}

/// The bytes of key, value and headers that a message may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageSizes {
    pub completions: usize,
    pub notices: usize,
    pub dead_letters: usize,
    /// Of the first event topic.
    pub events: usize,
    pub state: usize,
}

/// What a batch and a record add to that.
pub const FRAMING: usize = 192;

impl Default for MessageSizes {
    /// For topics that do not tell their limit. A broker's default is 1,048,588 bytes. Event Hubs
    /// hangs up on a request of over 1,046,528, and so gives no error to learn from.
    fn default() -> Self {
        let size = 1_040_000;
        Self { completions: size, notices: size, dead_letters: size, events: size, state: size }
    }
}

impl MessageSizes {
    pub fn least(self) -> usize {
        self.completions.min(self.notices).min(self.dead_letters).min(self.events).min(self.state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_the_default_size_fits_in_a_request_to_event_hubs() {
        let (longest_topic, request_header) = (249, 512);
        let request =
            MessageSizes::default().completions + FRAMING + longest_topic + request_header;
        assert!(request < 1_046_528, "{request}");
    }
}
