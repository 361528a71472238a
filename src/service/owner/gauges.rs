//! Showing how the namespace is doing: in metrics, in the status, and in the log.

use super::stall::StallLog;
use crate::base::{Millis, Partition, Timestamp};
use crate::service::state::{FrontierTracker, InstanceState};
use crate::service::telemetry::Metrics;
use crate::store::{Memory, Store, StoreError, StoreStatus, TriggerCounts, add_counts};
use crate::wire::Trigger;
use crate::wire::api::{Figures, FrontierStatus, PartitionLag, Point, TriggerStatus};
use crate::wire::outgoing::Shown;

const POINT_EVERY: Millis = Millis::seconds(2);

#[derive(Default)]
pub struct Gauges {
    stall: StallLog,
    /// The last point of the history, with the offsets of commands and of events applied by then.
    point: Option<(Timestamp, [i64; 2])>,
    trigger_counts: TriggerCounts,
}

fn labels(lag: &PartitionLag) -> [(&'static str, String); 2] {
    [("topic", lag.topic.clone()), ("partition", lag.partition.to_string())]
}

impl Gauges {
    pub async fn count_triggers(
        &mut self,
        state: &InstanceState,
        store: &mut Store,
    ) -> Result<(), StoreError> {
        if !state.config.triggers.is_empty() {
            let counts = store.trigger_counts(&Vec::from_iter(store.shards())).await?;
            self.trigger_counts.clear();
            counts.iter().for_each(|own| add_counts(&mut self.trigger_counts, own));
        }
        Ok(())
    }

    fn trigger_status(&self, trigger: &Trigger) -> TriggerStatus {
        let [started, applied, ignored, refused] =
            self.trigger_counts.get(&trigger.name).copied().unwrap_or_default();
        let (name, command) = (trigger.name.to_string(), trigger.verb.as_str());
        TriggerStatus { name, command, started, applied, ignored, refused }
    }

    pub fn update(
        &mut self,
        state: &InstanceState,
        status: &StoreStatus,
        tracker: &FrontierTracker,
        memory: Memory,
        now: Timestamp,
    ) {
        state.set_checkpointed(status);
        let (sample, unreadable) = (state.sample(), state.warnings.unreadable());
        let lag = |partition: &Partition, lag| PartitionLag {
            topic: partition.topic.to_string(),
            partition: partition.number,
            lag,
            unreadable: unreadable.get(partition.topic.as_str()).map(|why| why.cause()),
        };
        let partitions =
            sample.iter().flat_map(|sample| &sample.ranges).map(|(partition, range)| {
                let next = status.applied.get(partition).map_or(range.start, |&next| next);
                lag(partition, range.end.map(|end| (end - next).max(0)))
            });
        let partitions: Vec<_> = partitions.collect();
        let delay = now.since(tracker.frontier.all.max(*state.watching_since.get_or_init(|| now)));
        let stalled = delay > state.config.stalled_after();
        // An end that was unknown in the sample to pass may be known by now.
        let latest = |partition: &Partition| {
            let is_it =
                |p: &&PartitionLag| p.partition == partition.number && p.topic == partition.topic;
            partitions.iter().find(is_it)?.lag
        };
        let held_back_by = tracker
            .next()
            .filter(|_| stalled)
            .into_iter()
            .flat_map(|next| next.unread(&status.applied))
            .map(|(partition, left)| lag(partition, left.or_else(|| latest(partition))))
            .collect();
        let figures = Figures {
            waiting: status.waiting(),
            lag: partitions.iter().filter_map(|partition| partition.lag).sum(),
            partitions,
            frontier: FrontierStatus {
                delay_seconds: delay.0 as f64 / 1000.0,
                stalled,
                held_back_by,
            },
            outbox: status.shards.iter().map(|shard| shard.inbox).sum(),
            store_used_bytes: memory.used,
            store_limit_bytes: memory.limit,
            hot_keys: state.hot_keys.lock().clone(),
            triggers: state.config.triggers.iter().map(|one| self.trigger_status(one)).collect(),
        };
        export(&state.metrics, &figures);
        self.stall.update(state, &figures.frontier, delay, now);
        let point = self.next_point(state, status, &figures, now);
        state.set_figures(figures, point);
    }

    /// Rates come from the checkpointed offsets, so they cover every instance.
    fn next_point(
        &mut self,
        state: &InstanceState,
        status: &StoreStatus,
        figures: &Figures,
        now: Timestamp,
    ) -> Option<Point> {
        if self.point.is_some_and(|(time, _)| now.since(time) < POINT_EVERY) {
            return None;
        }
        let mut applied = [0; 2];
        for (partition, next) in &status.applied {
            applied[usize::from(partition.topic != state.config.commands_topic)] += next;
        }
        let (then, before) = self.point.replace((now, applied))?;
        let rate = |kind: usize| {
            (applied[kind] - before[kind]).max(0) as f64 * 1000.0 / now.since(then).0 as f64
        };
        let (lag, waiting) = (figures.lag, figures.waiting);
        Some(Point {
            time: Shown(now),
            commands_per_second: rate(0),
            events_per_second: rate(1),
            lag,
            waiting,
        })
    }
}

fn export(metrics: &Metrics, figures: &Figures) {
    let frontier = &figures.frontier;
    metrics.waiting_activities.set(figures.waiting);
    metrics.outbox_depth.set(figures.outbox as i64);
    metrics.store_used_bytes.set(figures.store_used_bytes as i64);
    metrics.store_limit_bytes.set(figures.store_limit_bytes.unwrap_or(0) as i64);
    metrics.consumer_lag.clear();
    for partition in &figures.partitions {
        if let Some(lag) = partition.lag {
            metrics.consumer_lag.get_or_create(&labels(partition)).set(lag);
        }
    }
    metrics.frontier_delay_seconds.set(frontier.delay_seconds);
    metrics.frontier_stalled_seconds.clear();
    for partition in &frontier.held_back_by {
        metrics
            .frontier_stalled_seconds
            .get_or_create(&labels(partition))
            .set(frontier.delay_seconds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_without_a_leader_has_no_lag_rather_than_none_left() {
        let lag =
            |partition, lag| PartitionLag { topic: "t".into(), partition, lag, unreadable: None };
        let (metrics, partitions) = (Metrics::default(), vec![lag(0, Some(0)), lag(1, None)]);
        let figures = Figures { partitions, ..Figures::default() };
        export(&metrics, &figures);
        let exported = |partition| Some(metrics.consumer_lag.get(&labels(partition))?.get());
        assert_eq!(Vec::from_iter(figures.partitions.iter().map(exported)), [Some(0), None]);
    }
}
