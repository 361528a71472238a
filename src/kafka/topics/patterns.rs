//! The event topics that are found by pattern.

use crate::kafka::{Cluster, Topics};

impl Topics {
    /// Whether a pattern makes an input of a topic that has no other use.
    pub fn is_matched(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.is_match(name))
            && !name.starts_with("__")
            && !self.all().any(|own| own == name)
    }
}

impl Cluster {
    /// Those that are named, and those that matched when the inputs were last sampled.
    pub(in crate::kafka) fn event_topics(&self) -> Vec<String> {
        self.options.topics.events.iter().chain(&*self.matched.lock()).cloned().collect()
    }

    /// Those of them to subscribe to. Under the `consumer` protocol, one forbidden topic in a
    /// subscription keeps a member out of its group.
    pub(in crate::kafka) fn readable_event_topics(&self) -> Vec<String> {
        let mut topics = self.event_topics();
        let unsampled = self.unsampled.lock();
        topics.retain(|topic| !unsampled.contains(topic));
        topics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_matches_a_topic_of_the_service_or_of_kafka() {
        let topics = Topics { patterns: vec!["^.*$".parse().unwrap()], ..Topics::of("n") };
        assert!(topics.is_matched("n.orders"));
        for own in
            ["n.events", "n.commands", "n.dead-letters", "n.relay", "n.journal", "n.state", "__x"]
        {
            assert!(!topics.is_matched(own), "{own}");
        }
    }
}
