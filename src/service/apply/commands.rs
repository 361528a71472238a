//! Applying commands: cancels, and the first step of each registration.

use foldhash::{HashMap, HashMapExt};

use super::batch::BatchContext;
use super::catalog::Catalog;
use super::command_group::{CommandGroup, ParsedCommand};
use super::opening::{self, Opening};
use super::pipeline::Chunk;
use super::{hints, pipeline};
use crate::domain::{Command, CommandPlace, LabelCancel};
use crate::kafka::Record;
use crate::service::ServiceError;
use crate::service::journal::FirstPass;
use crate::service::state::Metrics;
use crate::store::Marker;
use crate::wire;

pub async fn apply(
    batch: &mut BatchContext<'_>,
    (catalog, first_pass): (&mut Catalog, &mut FirstPass<'_>),
    records: &[Record],
) -> Result<(), ServiceError> {
    let admit = async |batch: &mut BatchContext<'_>, chunk: Chunk<'_>| {
        admit(batch, (catalog, first_pass), chunk).await
    };
    pipeline::run(batch, records, admit, opening::open).await?;
    if !batch.store_full {
        hints::hint_at_refusals(batch, records).await?;
    }
    Ok(())
}

/// Applies cancels, creates activities and stages amendments. Returns what is to subscribe.
async fn admit(
    batch: &mut BatchContext<'_>,
    (catalog, first_pass): (&mut Catalog, &mut FirstPass<'_>),
    chunk: Chunk<'_>,
) -> Result<Vec<Opening>, ServiceError> {
    let (state, settings, rules) = (batch.state, batch.settings, &batch.settings.rules);
    let mut parsed = read(batch, chunk);
    let uses: Vec<_> = parsed.iter().filter_map(ParsedCommand::definition_use).collect();
    let definitions = catalog.resolve(batch, first_pass, &uses).await?;
    let users = parsed.iter_mut().filter(|parsed| parsed.definition_use().is_some());
    users.zip(definitions).for_each(|(parsed, definition)| parsed.definition = definition);

    let mut places = HashMap::with_capacity(parsed.len());
    let mut changes = Vec::with_capacity(parsed.len());
    let (applied, mut by_label, mut queued) = (&batch.status.applied, Vec::new(), Vec::new());
    for parsed in &parsed {
        if let Some(command) = settings.queued(&parsed.command, parsed.source, parsed.time) {
            queued.push(command);
        } else if let Some(id) = parsed.command.activity_id() {
            let place = *places.entry(id).or_insert_with(|| {
                changes.push(CommandGroup::new(id, settings, applied));
                changes.len() - 1
            });
            changes[place].commands.push(parsed);
        } else if let Command::CancelLabelled(command) = &parsed.command {
            let (time, place) = (parsed.time, CommandPlace::of(parsed.source));
            by_label.push(LabelCancel { time, place, command: command.clone() });
        }
    }
    if !by_label.is_empty() {
        batch.store.record_cancels(&by_label, rules).await?;
        batch.store.announce(&[]).await?;
    }
    batch.enqueue(queued).await?;
    let updated = batch.store.update(&mut changes, batch.frontier, rules).await?;
    state.wake_relays(batch.store, &updated).await?;

    let (mut openings, mut applied) = (Vec::new(), parsed.len());
    for group in changes {
        for (parsed, refusal) in group.refused {
            batch.refusals.add_command(parsed.place, refusal, &parsed.command);
            applied -= 1;
        }
        openings.extend(group.opening.filter(Opening::has_work));
    }
    Metrics::add(&state.metrics.commands, "result", "applied", applied);
    Ok(openings)
}

fn read<'a>(batch: &mut BatchContext<'_>, chunk: Chunk<'a>) -> Vec<ParsedCommand<'a>> {
    let (limits, status) = (&batch.settings.rules.limits, batch.status);
    let mut parsed = Vec::with_capacity(chunk.size_hint().0);
    for (place, record) in chunk {
        let Some(value) = &record.value else { continue };
        match (wire::read_command(value, limits), batch.check_time(record)) {
            (Ok(command), Ok(time)) => {
                let shard = command.activity_id().map(|id| batch.store.shard_of_activity(id));
                let covered_by = |marker| {
                    shard.is_some_and(|shard| status.shard_covers(shard, marker, &record.source))
                };
                let decided = covered_by(Marker::Decided);
                let trace = wire::read_trace(|name| record.header(name));
                parsed.push(ParsedCommand {
                    place,
                    source: &record.source,
                    time,
                    trace,
                    command,
                    replayed: covered_by(Marker::Applied),
                    decided,
                    withdrawn: batch.withdrawn.contains(&record.source),
                    store_full: if decided {
                        covered_by(Marker::StoreFull)
                    } else {
                        batch.store_full
                    },
                    definition: None,
                });
            }
            _ if batch.withdrawn.contains(&record.source) => {}
            (Ok(command), Err(refusal)) => batch.refusals.add_command(place, refusal, &command),
            (Err(error), _) => batch.refusals.add(place, error.refusal, error.activity_id),
        }
    }
    parsed
}
