//! Logging what holds the frontier back.

use std::collections::BTreeSet;

use tracing::{info, warn};

use crate::base::{Millis, Timestamp};
use crate::kafka::UnreadableTopics;
use crate::service::state::InstanceState;
use crate::service::telemetry::SAMPLER;
use crate::wire::api::{FrontierStatus, PartitionLag};

const REPEAT: Millis = Millis::seconds(60);

#[derive(Default)]
pub struct StallLog {
    /// When the stall was last logged, and which topics were unreadable then.
    warned: Option<(Timestamp, UnreadableTopics)>,
}

impl StallLog {
    pub fn update(
        &mut self,
        state: &InstanceState,
        frontier: &FrontierStatus,
        delay: Millis,
        now: Timestamp,
    ) {
        if !frontier.stalled {
            if self.warned.take().is_some() {
                info!("the frontier has caught up");
            }
            return;
        }
        let unreadable = state.warnings.unreadable();
        // A topic that has become readable again is no news: the frontier is about to catch up.
        let is_known = |(at, known): &(Timestamp, UnreadableTopics)| {
            now.since(*at) < REPEAT && unreadable.iter().all(|(t, why)| known.get(t) == Some(why))
        };
        if self.warned.as_ref().is_some_and(is_known) {
            return;
        }
        let causes = match &frontier.held_back_by[..] {
            [] => why_unsampled(state),
            partitions => held_back_by(partitions, &unreadable),
        };
        warn!("the frontier is stalled {delay} behind, so deadlines wait. {causes}");
        self.warned = Some((now, unreadable));
    }
}

fn why_unsampled(state: &InstanceState) -> String {
    let problems = state.health.problems();
    match problems.iter().find_map(|line| line.strip_prefix(SAMPLER)?.strip_prefix(": ")) {
        Some(problem) => format!("The ends of the input are unknown: {problem}"),
        None => "It is held back by Kafka, which does not answer".to_owned(),
    }
}

fn held_back_by(partitions: &[PartitionLag], unreadable: &UnreadableTopics) -> String {
    let (mut sentences, mut behind) = (BTreeSet::new(), Vec::new());
    for PartitionLag { topic, partition, lag, .. } in partitions {
        match (unreadable.get(topic), lag) {
            (Some(why), _) => {
                let (cause, remedy) = (why.cause(), why.remedy());
                sentences.insert(format!("It is held back by {topic}, which {cause}; {remedy}"));
            }
            (None, Some(left)) => {
                behind.push(format!("{topic}/{partition} ({left} offsets unread)"))
            }
            (None, None) => behind.push(format!("{topic}/{partition} (no leader)")),
        }
    }
    let behind = (!behind.is_empty()).then(|| {
        format!(
            "It is held back by {}; look for a backlog, or a producer's open transaction",
            behind.join(", ")
        )
    });
    sentences.into_iter().chain(behind).collect::<Vec<_>>().join(". ")
}
