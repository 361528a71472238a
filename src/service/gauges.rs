//! Showing where the frontier stands and what holds it back, and what a rebuild would miss.

use tracing::{info, warn};

use super::Shared;
use super::frontier::Tracker;
use crate::domain::{Partition, Span, Timestamp};
use crate::store::{self, Memory, Store, Survey};

const REPEAT: Span = Span::seconds(60);
const RETENTION_EVERY: Span = Span::seconds(10);

pub struct Gauges {
    started: Timestamp,
    warned: Option<Timestamp>,
    retention_checked: Timestamp,
}

fn labels(partition: &Partition) -> [(&'static str, String); 2] {
    [("topic", partition.topic.to_string()), ("partition", partition.number.to_string())]
}

impl Gauges {
    pub fn new(now: Timestamp) -> Self {
        Self { started: now, warned: None, retention_checked: Timestamp::MIN }
    }

    /// Warns once an activity has waited for four fifths of the time that Kafka keeps input.
    pub async fn watch_retention(
        &mut self,
        shared: &Shared,
        store: &mut Store,
    ) -> Result<(), store::Error> {
        let now = store.now();
        if now.since(self.retention_checked) < RETENTION_EVERY {
            return Ok(());
        }
        self.retention_checked = now;
        let at_risk = shared
            .retention()
            .zip(store.oldest_waiting().await?)
            .filter(|((_, retention), oldest)| now.since(*oldest).0 > retention.0 / 5 * 4);
        if shared.metrics.beyond_retention.set(at_risk.is_some().into()) == 0
            && let Some(((topic, retention), oldest)) = at_risk
        {
            warn!(
                "an activity has waited since about {oldest}, and will outlive the {retention} \
                 retention of {topic}. If Redis were then lost, `eventwait rebuild` could not \
                 restore it; raise the retention, or keep snapshots of Redis"
            );
        }
        Ok(())
    }

    pub fn update(
        &mut self,
        shared: &Shared,
        survey: &Survey,
        tracker: &Tracker,
        memory: Memory,
        now: Timestamp,
    ) {
        let metrics = &shared.metrics;
        metrics.waiting_activities.set(survey.shards.iter().map(|shard| shard.waiting).sum());
        metrics.outbox_depth.set(survey.shards.iter().map(|shard| shard.outbox as i64).sum());
        metrics.store_used_bytes.set(memory.used as i64);
        metrics.store_limit_bytes.set(memory.limit.unwrap_or(0) as i64);
        if let Some(sample) = shared.sample() {
            for (partition, extent) in &sample.extents {
                let next = survey.applied.get(partition).map_or(extent.start, |&next| next);
                let lag = extent.end.map_or(0, |end| (end - next).max(0));
                metrics.consumer_lag.get_or_create(&labels(partition)).set(lag);
            }
        }

        let delay = now.since(tracker.frontier.all.max(self.started));
        let seconds = delay.0 as f64 / 1000.0;
        metrics.frontier_delay_seconds.set(seconds);
        metrics.frontier_stalled_seconds.clear();
        if delay.0 <= (shared.config.rules.tolerance.0 * 2).max(3000) {
            if self.warned.take().is_some() {
                info!("the frontier has caught up");
            }
            return;
        }
        let mut causes = Vec::new();
        for (partition, left) in
            tracker.next().into_iter().flat_map(|next| next.unread(&survey.applied))
        {
            metrics.frontier_stalled_seconds.get_or_create(&labels(partition)).set(seconds);
            causes.push(match left {
                Some(left) => format!("{partition} ({left} offsets unread)"),
                None => format!("{partition} (no leader)"),
            });
        }
        if self.warned.is_none_or(|warned| now.since(warned) >= REPEAT) {
            self.warned = Some(now);
            let causes = if causes.is_empty() {
                "Kafka, which does not answer".to_owned()
            } else {
                causes.join(", ")
            };
            warn!(
                "the frontier is stalled {delay} behind, so deadlines wait. It is held back by {causes}; \
                 look for a backlog, or a producer's open transaction"
            );
        }
    }
}
