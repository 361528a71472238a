//! Restoring the store from Kafka, on top of whatever it still has.
//!
//! The input is replayed from the store's checkpoints, through the ordinary steps. What keeps that
//! from publishing anything twice is the output topics themselves: they are read first, and decide
//! what is left to send. Each step can be repeated, and instances stay out until the last, so a
//! rebuild may stop anywhere.

use super::gaps::ReplayRanges;
use super::lease::TakenStore;
use super::progress::RebuildProgress;
use super::relay::RebuildRelay;
use super::replay::InputReplay;
use super::restore::Restore;
use super::resubscribe::resubscribe;
use crate::domain::{Millis, Rules};
use crate::kafka::{Kafka, ends};
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};
use crate::service::state::InstanceState;
use crate::service::workers::save_output_ends;
use crate::store::{Document, Load, StoreToken, Version};

pub struct Rebuild<'a> {
    /// A fresh one, not that of the instance's workers.
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub progress: &'a RebuildProgress,
    /// Go on although input that the store needs is gone.
    pub accept_gap: bool,
    /// How long the instances may take to give up their shards.
    pub handover: Millis,
}

pub struct Summary {
    pub waiting: i64,
    pub published: usize,
    /// What retention has removed, and what follows from that.
    pub unrecoverable: Vec<String>,
}

impl Rebuild<'_> {
    /// Leaves the store whole, and still taken. The caller lets the instances in.
    pub async fn run(&self, taken: &mut TakenStore) -> Result<Summary, ServiceError> {
        let Self { state, kafka, progress, .. } = *self;
        let store = &mut taken.store;
        let StoreToken { shards, epoch, .. } = store.token();
        // Only now that the workers are stopped does the journal have all that they did.
        let mut journal = Journal::read(kafka)?;

        // The time first, as for any frontier.
        let time = store.now();
        let input = ReplayRanges::find(kafka, store, &journal).await?;
        let mut unrecoverable: Vec<_> = input.gaps.iter().map(|(gap, _)| gap.clone()).collect();
        if !unrecoverable.is_empty() && !self.accept_gap {
            return Err(ServiceError::Gap(unrecoverable.join("; ")));
        }

        // Nothing goes to Kafka before this, which fails if this is not the namespace's Redis.
        progress.begin("waiting for the instances to hand over their shards", 0);
        let mut relay = RebuildRelay::join(&state.config, kafka, store, self.handover).await?;
        progress.set_error(None);
        kafka.sink().send(&[JournalRecord::Store { shards, epoch }.message()])?;
        for (name, id) in &journal.names {
            if let Some(definition) = journal.contents.get(id) {
                store.define(name, definition, Load::Always).await?;
            }
        }
        // Saving the checkpoints hides from a second try that the subscriptions were needed, and
        // confirming those hides that the checkpoints had to go back.
        if input.lacks_subscriptions {
            progress.begin("subscribing again for what triggers started", 0);
            resubscribe(store, || relay.keep_membership()).await?;
        }
        input.save(kafka, store).await?;
        if input.lacks_subscriptions {
            store.confirm_subscriptions().await?;
        }
        if self.accept_gap {
            store.write_documents(&[(Document::GapAccepted, Version::ANY, time)]).await?;
        }
        if !input.gaps.is_empty() {
            journal = Journal::read(kafka)?;
        }
        kafka.sink().send(&journal.missing_settings(&input.reached, &state.config))?;

        *state.has_triggers.lock() |= journal.has_triggers(&input.reached);
        let (rules, longest) =
            (state.config.rules, journal.longest_periods(state.config.rules, &input.reached));
        let restore =
            Restore { kafka, store, relay: &mut relay, rules: &rules, longest: &longest, progress };
        let published =
            &restore.run(&journal, &taken.empty, time - rules.history - rules.tolerance).await?;
        // Events must stay held for as long as any replayed registration may look back.
        let rules = Rules { event_window: longest.event_window, ..rules };
        let start = journal.replay_start.as_ref();
        let replay = InputReplay {
            state,
            kafka,
            store,
            relay: &mut relay,
            published,
            start,
            rules,
            progress,
        };
        replay.run(&input, time).await?;

        let status = store.read_status().await?;
        let outputs = ends(&kafka.ranges(&kafka.topics().outputs())?)?;
        save_output_ends(store, &store.shards().collect::<Vec<_>>(), &outputs).await?;
        store.make_durable().await?;
        let (published, withheld) = relay.finish(store, &status).await?;
        unrecoverable.extend(withheld);
        Ok(Summary {
            waiting: status.shards.iter().map(|shard| shard.waiting).sum(),
            published,
            unrecoverable,
        })
    }
}
