//! Warning of what would keep a replay from restoring the store.

use std::time::Duration;

use tracing::debug;

use super::start::Service;
use crate::domain::{Millis, Timestamp};
use crate::kafka::{Retention, shortest_retention};
use crate::service::ServiceError;
use crate::service::state::Concern;
use crate::store::Unsaved;

const CHECK_EVERY: Duration = Duration::from_secs(15);
/// How many topics a warning names. A pattern may match thousands.
const NAMED: usize = 5;

impl Service {
    /// Runs for ever, since settings change and snapshots fail while the service runs.
    pub(super) async fn watch_replay_risks(&self) {
        if self.embedded {
            return;
        }
        // The first sample finds the topics that patterns match.
        while self.state.sample().is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let mut all_saved_at = Timestamp::MIN;
        loop {
            // The warnings stay as they are. The workers report a server that is away.
            if let Err(error) = self.check_replay_risks(&mut all_saved_at).await {
                debug!("cannot check what a replay would need: {error}");
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    async fn check_replay_risks(&self, all_saved_at: &mut Timestamp) -> Result<(), ServiceError> {
        let (topics, warnings) = (self.kafka.input_retentions().await?, &self.state.warnings);
        self.state.set_retention(shortest_retention(&topics));
        warnings.set(Concern::Compacted, compacted(&topics));
        warnings.set(Concern::RetentionBytes, limited_by_size(&topics));

        let (unsaved, now) = (self.connector.oldest_unsaved().await?, self.connector.now());
        if unsaved.is_none() {
            *all_saved_at = now;
        }
        // A snapshot that nothing has changed since is as good as a new one.
        let warning = unsaved.and_then(|unsaved| {
            old_snapshot(&topics, &unsaved, now.since(unsaved.since.max(*all_saved_at)))
        });
        warnings.set(Concern::OldSnapshot, warning);
        Ok(())
    }
}

/// Absent if no topic is `affected`.
fn names(topics: &[Retention], affected: impl Fn(&Retention) -> bool) -> Option<String> {
    let names: Vec<_> = topics.iter().filter(|t| affected(t)).map(|t| t.topic.as_str()).collect();
    match names.len() {
        0 => None,
        1..=NAMED => Some(names.join(", ")),
        count => Some(format!("{} and {} more", names[..NAMED].join(", "), count - NAMED)),
    }
}

fn compacted(topics: &[Retention]) -> Option<String> {
    Some(format!(
        "compaction is on for {}. If Redis loses writes, the replay misses the records that were \
         compacted away, and cannot tell; set cleanup.policy to delete",
        names(topics, |topic| topic.compacted)?
    ))
}

fn limited_by_size(topics: &[Retention]) -> Option<String> {
    Some(format!(
        "retention.bytes is set for {}. A burst can remove records that are newer than Redis's \
         last snapshot, which a replay would need; set retention.bytes to -1",
        names(topics, |topic| topic.limited_by_size)?
    ))
}

/// The text leaves out `age`, so that it stays the same and is logged once.
fn old_snapshot(topics: &[Retention], unsaved: &Unsaved, age: Millis) -> Option<String> {
    let names = names(topics, |topic| topic.time.is_some_and(|time| time < age))?;
    let Unsaved { node, since, has_snapshot } = unsaved;
    let last = if *has_snapshot {
        format!("has saved no snapshot since {since}")
    } else {
        format!("has saved no snapshot since it started at {since}")
    };
    Some(format!(
        "Redis at {node} {last}, which is longer ago than the retention of {names}. If it \
         restarted now, a replay could not restore it; have it save snapshots more often, or raise \
         retention.ms"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(name: &str, seconds: Option<i64>) -> Retention {
        let time = seconds.map(Millis::seconds);
        Retention { topic: name.to_owned(), time, compacted: true, limited_by_size: false }
    }

    #[test]
    fn only_topics_that_retain_less_than_the_snapshots_age_are_named() {
        let topics = [topic("brief", Some(10)), topic("long", Some(60)), topic("endless", None)];
        let unsaved = Unsaved { node: "r:1".to_owned(), since: Timestamp(0), has_snapshot: true };
        let at = |age| old_snapshot(&topics, &unsaved, Millis::seconds(age));
        assert_eq!(at(10), None);
        assert!(at(11).unwrap().contains("retention of brief."));
        assert_eq!(at(11), at(60));
        assert!(at(1_000_000).unwrap().contains("retention of brief, long."));
    }

    #[test]
    fn a_warning_about_many_topics_counts_most_of_them() {
        let topics: Vec<_> = (0..8).map(|n| topic(&format!("t{n}"), None)).collect();
        assert!(compacted(&topics).unwrap().contains("for t0, t1, t2, t3, t4 and 3 more."));
    }
}
