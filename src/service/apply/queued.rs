//! Applying the queued commands that the frontier has passed.
//!
//! They leave their queue last, and until then they hold the frontier back. So whoever takes over
//! from a relay that stopped half-way finds the same commands, and the same held events.

use foldhash::HashMap;

use super::budget::Budget;
use super::opening::{self, Opening};
use super::pipeline::StageContext;
use super::published::PublishedCommands;
use crate::domain::{
    Activity, Circumstances, Entry, Frontier, Part, QueuedCommand, QueuedEffect, Refusal,
    RefusedCommand, Text, Timestamp, TriggerResult,
};
use crate::kafka::Kafka;
use crate::service::ServiceError;
use crate::service::journal::OutcomeSettings;
use crate::service::state::{InstanceState, Pressure};
use crate::store::{CachedEntry, Change, DueCommands, Shard, Store, StoreError};

pub struct QueueApplier<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub settings: OutcomeSettings,
    /// Present in a rebuild.
    pub published: Option<&'a dyn PublishedCommands>,
}

/// The due commands for one `activity_id`. Each update of the entry takes them as far as it can.
struct QueuedGroup<'a> {
    /// Its shard's place among those that had commands due.
    batch: usize,
    /// The time of the first of those.
    queued_at: Timestamp,
    /// Those still to be applied.
    commands: Vec<&'a QueuedCommand>,
    circumstances: Circumstances<'a>,
    published: Option<&'a dyn PublishedCommands>,
    update: GroupUpdate,
}

/// What one update did.
#[derive(Default)]
struct GroupUpdate {
    /// Of the first commands.
    effects: Vec<QueuedEffect>,
    opening: Option<Opening>,
    refused: Vec<RefusedCommand>,
    /// It advances the entry through this time, to learn whether the activity had ended by then.
    decides: Option<Timestamp>,
}

impl Change for QueuedGroup<'_> {
    fn activity_id(&self) -> &Text {
        &self.commands[0].activity_id
    }

    fn parts(&self, activity: &Activity) -> Vec<Part> {
        let (head, mut parts) = (&activity.head, Vec::new());
        for command in &self.commands {
            if command.place() == head.registration {
                parts.extend(Part::pages(0..head.slots).chain([Part::Pending]));
            }
            parts.extend(command.amendment().iter().flat_map(|read| activity.parts_to_stage(read)));
        }
        parts
    }

    fn queued_at(&self) -> Option<Timestamp> {
        Some(self.queued_at)
    }

    fn frontier(&self) -> Option<Timestamp> {
        self.update.decides.map(|time| self.commands[0].rules.passes(time))
    }

    fn written(&mut self, cached: CachedEntry) {
        if let Some(opening) = &mut self.update.opening {
            opening.cached = Some(cached);
        }
    }

    fn take_refusals(&mut self) -> Vec<RefusedCommand> {
        std::mem::take(&mut self.update.refused)
    }

    fn apply(&mut self, entry: &mut Entry) {
        let (mut update, mut circumstances) = (GroupUpdate::default(), self.circumstances);
        for (place, command) in self.commands.iter().enumerate() {
            circumstances.withdrawn = self.published.is_some_and(|all| all.has_refused(command));
            let effect = entry.apply_queued(command, circumstances, &mut update.refused);
            match (&effect, &*entry, command.amendment()) {
                (QueuedEffect::Undecided, ..) => {
                    // No start changes a waiting activity, so one step serves all that follow.
                    let starts = self.commands[place..].iter().take_while(|one| one.is_start());
                    let is_open = !update.opening.as_ref().is_some_and(Opening::has_work);
                    update.decides = is_open.then(|| starts.last().unwrap_or(command).follows());
                    break;
                }
                (QueuedEffect::Started, Entry::Activity(activity), _) => {
                    Opening::of(&mut update.opening, &command.activity_id, activity)
                        .add_registration(activity);
                    circumstances.decided_through = Timestamp::MIN;
                }
                (QueuedEffect::Staged(slots), Entry::Activity(activity), Some(read)) => {
                    Opening::of(&mut update.opening, &command.activity_id, activity).add_amendment(
                        activity,
                        &read,
                        slots.clone(),
                    );
                }
                _ => {}
            }
            update.effects.push(effect);
        }
        self.update = update;
    }
}

impl QueueApplier<'_> {
    /// Applies some of the commands up to the time `through`, and returns the shards that had any.
    pub async fn apply_due(
        &self,
        store: &mut Store,
        shards: &[Shard],
        through: Timestamp,
        frontier: Frontier,
    ) -> Result<Vec<Shard>, ServiceError> {
        let limit = self.state.config.batching.activities;
        let mut due = store.due_commands(shards, through, limit).await?;
        if due.is_empty() {
            return Ok(Vec::new());
        }
        // The frontier means what this relay's tolerance says, whatever a record was read with.
        let commands = due.iter_mut().flat_map(|due| &mut due.commands);
        commands.for_each(|command| command.rules.tolerance = self.settings.rules.tolerance);
        let applied = async {
            self.apply(store, &mut due, frontier).await?;
            Ok(store.dequeue_commands(&due).await?)
        };
        match applied.await {
            Err(ServiceError::Store(StoreError::Overtaken)) => {}
            Err(error) => return Err(error),
            Ok(()) => due.iter().for_each(|due| self.state.metrics.count_triggers(&due.counts)),
        }
        Ok(due.iter().map(|due| due.shard).collect())
    }

    /// Leaves in `due` what is to be counted and refused.
    async fn apply(
        &self,
        store: &mut Store,
        due: &mut [DueCommands],
        frontier: Frontier,
    ) -> Result<(), ServiceError> {
        let Self { state, kafka, ref settings, published } = *self;
        // A rebuild must not refuse what was once accepted.
        let store_full = published.is_none()
            && Pressure::read(store, &state.config).await?.refuses_registrations();
        let budget = &Budget::new(u64::MAX, 0);
        let mut stage =
            StageContext { state, kafka, settings, budget, store: store.fork(), frontier };
        let (mut groups, mut finished) = (self.groups(due, store_full), Vec::new());
        let mut has_subscribed = false;
        while !groups.is_empty() {
            let updated = store.update(&mut groups, frontier, &settings.rules).await?;
            state.wake_relays(store, &updated).await?;
            let mut openings = Vec::new();
            for group in &mut groups {
                let GroupUpdate { effects, opening, decides, .. } =
                    std::mem::take(&mut group.update);
                let commands = group.commands.drain(..effects.len());
                for (command, effect) in commands.zip(effects) {
                    let refused = (effect == QueuedEffect::StoreFull).then(|| {
                        (command.activity_id.clone(), command.refused(Refusal::store_full()))
                    });
                    let trigger = command.firing().map(|firing| firing.trigger.clone());
                    finished.push((group.batch, trigger, result(&effect), refused));
                }
                group.circumstances.decided_through = decides.unwrap_or(Timestamp::MIN);
                openings.extend(opening.filter(Opening::has_work));
            }
            groups.retain(|group| !group.commands.is_empty());
            has_subscribed |= !openings.is_empty();
            opening::open(&mut stage, openings).await?;
        }
        for (batch, trigger, result, refused) in finished {
            due[batch].refusals.extend(refused);
            if let Some(trigger) = trigger {
                due[batch].counts.entry(trigger).or_default()[result as usize] += 1;
            }
        }
        if has_subscribed {
            store.confirm_subscriptions().await?;
        }
        Ok(())
    }

    fn groups<'d>(&'d self, due: &'d [DueCommands], store_full: bool) -> Vec<QueuedGroup<'d>> {
        let (mut groups, mut places) = (Vec::new(), HashMap::default());
        let published = self.published;
        for (batch, DueCommands { commands, .. }) in due.iter().enumerate() {
            let open = commands.iter().filter(|one| !published.is_some_and(|p| p.has_settled(one)));
            for command in open {
                let place = *places.entry(&command.activity_id).or_insert_with(|| {
                    let circumstances = Circumstances {
                        decided_through: Timestamp::MIN,
                        published_end: published.and_then(|all| all.end_of(&command.activity_id)),
                        withdrawn: false,
                        store_full,
                    };
                    groups.push(QueuedGroup {
                        batch,
                        queued_at: commands[0].time,
                        commands: Vec::new(),
                        circumstances,
                        published,
                        update: GroupUpdate::default(),
                    });
                    groups.len() - 1
                });
                groups[place].commands.push(command);
            }
        }
        groups
    }
}

fn result(effect: &QueuedEffect) -> TriggerResult {
    match effect {
        QueuedEffect::Finished(result) => *result,
        QueuedEffect::Started => TriggerResult::Started,
        QueuedEffect::Staged(_) => TriggerResult::Applied,
        QueuedEffect::StoreFull => TriggerResult::Refused,
        QueuedEffect::Undecided => unreachable!("such a command is applied again"),
    }
}
