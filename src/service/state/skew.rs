//! Counting and logging records whose time is further from their arrival than the tolerance.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tracing::warn;

use super::config::Config;
use crate::base::{Millis, Source, Text, Timestamp};
use crate::service::telemetry::metrics::{ByTopic, Metrics};

/// Patterns can match any number of topics. Those after this many share [`OTHER`].
const TOPICS: usize = 200;
/// No topic can have this name.
const OTHER: &str = "(other)";
/// For each topic and direction.
const LOG_INTERVAL: Millis = Millis::seconds(300);
const DIRECTIONS: [&str; 2] = ["ahead", "behind"];

struct SkewSeries {
    counter: Counter,
    logged_at: Timestamp,
}

pub struct Skew {
    counters: ByTopic,
    /// A series for each of [`DIRECTIONS`].
    topics: Mutex<HashMap<Text, [SkewSeries; 2]>>,
}

impl Skew {
    pub fn new(metrics: &Metrics, config: &Config) -> Self {
        let skew = Self { counters: metrics.skewed_records.clone(), topics: Mutex::default() };
        // Prometheus sees no increase in a series that first appears with its count.
        let named = config.sources.named.iter().map(|(topic, _)| topic);
        for topic in [&config.commands_topic].into_iter().chain(named) {
            skew.series(&mut skew.topics.lock(), topic);
        }
        skew
    }

    /// The record at `source` has `times`, and reached Kafka within `arrival`, which ends now.
    pub fn observe(
        &self,
        source: &Source,
        times: RangeInclusive<Timestamp>,
        arrival: RangeInclusive<Timestamp>,
        tolerance: Millis,
    ) {
        let now = *arrival.end();
        let gaps = [times.end().since(now), arrival.start().since(*times.start())];
        for (direction, gap) in gaps.into_iter().enumerate().filter(|&(_, gap)| gap > tolerance) {
            if self.count(&source.partition.topic, direction, now) {
                warn!(
                    "a producer of {} is skewed: the time of {source} is at least {gap} {} its \
                     arrival in Kafka, and the tolerance is {tolerance}; {}",
                    source.partition.topic,
                    ["ahead of", "behind"][direction],
                    [
                        "correct the producer's clock",
                        "correct the producer's clock or its delay, or raise the tolerance"
                    ][direction]
                );
            }
        }
    }

    /// True if it is time to log.
    fn count(&self, topic: &str, direction: usize, now: Timestamp) -> bool {
        let topics = &mut *self.topics.lock();
        let series = &mut self.series(topics, topic)[direction];
        series.counter.inc();
        let is_due = now >= series.logged_at + LOG_INTERVAL;
        if is_due {
            series.logged_at = now;
        }
        is_due
    }

    fn series<'t>(
        &self,
        topics: &'t mut HashMap<Text, [SkewSeries; 2]>,
        topic: &str,
    ) -> &'t mut [SkewSeries; 2] {
        let label = if topics.len() < TOPICS || topics.contains_key(topic) { topic } else { OTHER };
        topics.entry(label.into()).or_insert_with(|| {
            DIRECTIONS.map(|direction| {
                let labels = [("topic", label.to_owned()), ("direction", direction.to_owned())];
                let counter = self.counters.get_or_create(&labels).clone();
                SkewSeries { counter, logged_at: Timestamp::MIN }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Partition;

    fn skew(metrics: &Metrics) -> Skew {
        Skew { counters: metrics.skewed_records.clone(), topics: Mutex::default() }
    }

    #[test]
    fn only_a_time_beyond_the_tolerance_of_every_possible_arrival_is_skewed() {
        let source = Source { partition: Partition { topic: "t".into(), number: 0 }, offset: 0 };
        for (time, frontier, expected) in [
            (1010, 900, [0, 0]),
            (1011, 900, [1, 0]),
            (890, 900, [0, 0]),
            (889, 900, [0, 1]),
            (1, i64::MIN, [0, 0]),
        ] {
            let (skew, time) = (skew(&Metrics::default()), Timestamp(time));
            skew.observe(&source, time..=time, Timestamp(frontier)..=Timestamp(1000), Millis(10));
            let mut topics = skew.topics.lock();
            let counts = skew.series(&mut topics, "t").each_ref().map(|s| s.counter.get());
            assert_eq!(counts, expected, "{time:?}");
        }
    }

    #[test]
    fn labels_and_log_lines_are_bounded() {
        let metrics = Metrics::default();
        let skew = skew(&metrics);
        let lines = |now| (0..1000).filter(|n| skew.count(&format!("t{n}"), 0, now)).count();
        let due = Timestamp(0) + LOG_INTERVAL;
        assert_eq!([Timestamp(0), due - Millis(1), due].map(lines), [TOPICS + 1, 0, TOPICS + 1]);
        let text = metrics.encode();
        assert_eq!(text.matches(r#"direction="ahead""#).count(), TOPICS + 1);
        assert!(text.contains(r#"{topic="(other)",direction="ahead"} 2400"#), "{text}");
    }
}
