//! Applying the input again, with the ordinary workers, until the frontier reaches the present.

use super::gaps::ReplayRanges;
use super::input::ReplayInput;
use super::progress::RebuildProgress;
use super::published::{Published, PublishedSince};
use super::relay::RebuildRelay;
use crate::domain::{Command, Millis, Rules, Timestamp};
use crate::kafka::{BrokerError, Kafka, Record, Role};
use crate::service::ServiceError;
use crate::service::apply::{QueueApplier, is_partly_valid};
use crate::service::journal::{OutcomeSettings, ReplayStart};
use crate::service::state::{FrontierTracker, InstanceState, OffsetSample, Pressure};
use crate::service::workers::{Ingest, Replay, Settled, Sweeper};
use crate::store::{Store, StoreError};
use crate::wire;
use crate::wire::schemas::SchemaSet;

/// How long a replay may stand still. An open transaction holds it up until that times out.
const STALL_TIMEOUT: Millis = Millis::seconds(90);

pub struct InputReplay<'a, 'r> {
    /// The rebuild's own, since its workers go by one sample that does not move.
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub store: &'a mut Store,
    pub relay: &'a mut RebuildRelay<'r>,
    pub published: &'a Published,
    pub start: Option<&'a ReplayStart>,
    /// For timers and sweeps.
    pub rules: Rules,
    pub progress: &'a RebuildProgress,
}

impl InputReplay<'_, '_> {
    /// `input` has all that Kafka held at `time`.
    pub async fn run(self, input: &ReplayRanges, time: Timestamp) -> Result<(), ServiceError> {
        let Self { state, kafka, store, relay, published, start, rules, progress } = self;
        state.set_sample(OffsetSample { time, ranges: input.ranges.clone() });
        let commands_topic = &state.config.commands_topic;
        let settle = |record: &Record, settings: &OutcomeSettings, schemas: &SchemaSet| {
            let is_command = record.source.partition.topic == commands_topic;
            match published.has_refused(&record.source) {
                true if is_command && is_amendment(record, &settings.rules) => {
                    Some(Settled::Withdrawn)
                }
                true => (is_command || !is_partly_valid(settings, schemas, record))
                    .then_some(Settled::Done),
                false if is_command => settle_command(record, &settings.rules, published, start),
                false => None,
            }
        };
        let known = &PublishedSince { published, start };
        let worker = async |role: Role, store: Store| {
            let mut ranges = input.ranges.clone();
            ranges.retain(|partition, _| role.reads(partition, kafka.topics()));
            let replay = Replay { reached: &input.reached, settle: &settle, published: known };
            Ingest::start(
                role,
                state,
                store,
                kafka,
                Box::new(ReplayInput::new(kafka, &ranges)?),
                Some(replay),
            )
            .await
        };
        let mut commands = worker(Role::Commands, store.fork()).await?;
        let mut events = worker(Role::Events, store.fork()).await?;

        let settings = OutcomeSettings { rules, ..OutcomeSettings::of(&state.config) };
        let mut sweeper =
            Sweeper::new(QueueApplier { state, kafka, settings, published: Some(known) });
        let mut tracker = FrontierTracker::default();
        let shards: Vec<_> = store.shards().collect();
        let mut left: i64 =
            input.ranges.values().filter_map(|range| Some(range.end? - range.start)).sum();
        let mut moved_at = store.now();
        progress.begin("replaying commands and events", left);
        loop {
            // The further commands are ahead, the fewer events need holding.
            let busy = commands.step().await? || events.step().await?;
            if !busy {
                commands.checkpoint().await?;
                events.checkpoint().await?;
            }
            let status = store.read_status_with_queues().await?;
            tracker.advance(state.sample(), &status, state.command_sources());
            sweeper.plan(store, &status, &tracker, &shards).await?;
            let swept = !sweeper.is_idle();
            while !sweeper.is_idle() {
                sweeper.sweep(store).await?;
                relay.drain(store, published).await?;
            }
            relay.drain(store, published).await?;
            if tracker.frontier.all >= time && !swept {
                return Ok(());
            }

            let unread: Vec<_> = tracker
                .next()
                .into_iter()
                .flat_map(|sample| sample.unread(&status.applied))
                .collect();
            let before =
                std::mem::replace(&mut left, unread.iter().filter_map(|(_, left)| *left).sum());
            progress.advance(before - left);
            if left < before {
                moved_at = store.now();
            }
            let lacks_memory = commands.lacks_memory() || events.lacks_memory();
            if Pressure::read(store, &state.config).await?.is_above_maxmemory()
                || (lacks_memory && !busy && !swept && left == before)
            {
                return Err(StoreError::Misconfigured(
                    "Redis is full; raise its maxmemory".to_owned(),
                )
                .into());
            } else if store.now().since(moved_at) > STALL_TIMEOUT && left > 0 {
                let stuck: Vec<_> =
                    unread.iter().map(|(partition, _)| partition.to_string()).collect();
                return Err(BrokerError::Unavailable(format!(
                    "cannot read to the end of {}; a broker is away, or a producer has left a transaction open",
                    stuck.join(", ")
                ))
                .into());
            } else if !busy && !swept && left == before {
                relay.idle(Millis(5));
            }
        }
    }
}

fn is_amendment(record: &Record, rules: &Rules) -> bool {
    let command = record.value.as_ref().map(|value| wire::read_command(value, &rules.limits));
    matches!(command, Some(Ok(Command::Amend(_))))
}

/// Settles a command that concerns an activity which has ended, and which the store no longer has.
fn settle_command(
    record: &Record,
    rules: &Rules,
    published: &Published,
    start: Option<&ReplayStart>,
) -> Option<Settled> {
    let (command, time) =
        (wire::read_command(record.value.as_ref()?, &rules.limits).ok()?, record.time?);
    let is_before_start = start.is_some_and(|start| start.has_passed(&record.source, time));
    match command {
        Command::Register(_) if is_before_start => Some(Settled::Done),
        _ if !published.has_forgotten(command.activity_id()?, time, rules.history) => None,
        Command::Register(register) if published.conflicts(&register, time, rules.history) => {
            Some(Settled::Conflict(register.activity_id))
        }
        _ => Some(Settled::Done),
    }
}
