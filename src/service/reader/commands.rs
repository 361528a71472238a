//! Reading records of the commands topic.

use super::batch::BatchContext;
use super::catalog::NamedDefinition;
use super::hints;
use crate::base::{Code, Refusal, Source, Text, Timestamp};
use crate::kafka::Record;
use crate::rules::{
    Action, Activity, Command, CommandPlace, Labels, Register, Rules, Template, TimedCommand,
    UnfitRegistration,
};
use crate::service::ServiceError;
use crate::service::telemetry::Metrics;
use crate::wire;

/// Records whose commands are in memory together.
const AT_ONCE: usize = 256;

pub async fn read(batch: &mut BatchContext<'_>, records: &[Record]) -> Result<(), ServiceError> {
    let (rules, mut count) = (&batch.settings.rules, 0);
    for (first, chunk) in (0..).step_by(AT_ONCE).zip(records.chunks(AT_ONCE)) {
        let mut parsed = Vec::with_capacity(chunk.len());
        for (place, record) in (first..).zip(chunk) {
            let Some(value) = &record.value else { continue };
            match (wire::read_command(value, &rules.limits), batch.check_time(record)) {
                (Ok(command), Ok(time)) => parsed.push((record, time, command)),
                (Ok(command), Err(refusal)) => {
                    batch.found.refusals.add_command(place, refusal, &command)
                }
                (Err(error), _) => {
                    batch.found.refusals.add(place, error.refusal, error.activity_id)
                }
            }
        }
        batch.catalog.refresh(batch.store, parsed.iter().map(|(.., command)| command)).await?;
        count += parsed.len();
        for (record, time, command) in parsed {
            let definition = batch.catalog.definition_for(&command);
            let (id, mut command) =
                timed_command(command, definition, (time, &record.source), rules);
            add(batch, id.as_ref(), &mut command, record);
            batch.push_if_full().await?;
        }
    }
    Metrics::add(&batch.state.metrics.commands, "result", "applied", count);
    hints::hint_at_refusals(batch, records).await
}

/// Gives a command to its id, or else to every shard.
pub(super) fn add(
    batch: &mut BatchContext,
    id: Option<&Text>,
    command: &mut TimedCommand,
    record: &Record,
) {
    if let Action::Register(activity) = &mut command.action {
        activity.head.trace = wire::read_trace(|name| record.header(name));
    }
    match id {
        Some(id) => batch.found.parcels.add_command(id, command),
        None => batch.found.parcels.add_label_cancel(command),
    }
}

/// The input for a command of the commands topic, and its id unless it is a cancel by label.
pub fn timed_command(
    command: Command,
    definition: Option<NamedDefinition>,
    (time, source): (Timestamp, &Source),
    rules: &Rules,
) -> (Option<Text>, TimedCommand) {
    let id = command.activity_id().cloned();
    let action = action(command, definition, (time, CommandPlace::of(source)), rules);
    (id, TimedCommand { time, source: source.clone(), firing: None, action })
}

pub(super) fn action(
    command: Command,
    definition: Option<NamedDefinition>,
    (time, place): (Timestamp, CommandPlace),
    rules: &Rules,
) -> Action {
    match command {
        Command::Register(register) => {
            match create_activity(&register, definition, place, time, rules) {
                Ok(activity) => Action::Register(Box::new(activity)),
                Err(refusal) => Action::Unfit(Box::new(UnfitRegistration {
                    digest: register.digest,
                    refusal,
                    round: None,
                })),
            }
        }
        Command::Amend(amend) => Action::Amend(amend),
        Command::Cancel(cancel) => {
            Action::Cancel { reason: cancel.reason, labels: Labels::default() }
        }
        Command::CancelLabelled(cancel) => {
            Action::Cancel { reason: cancel.reason, labels: cancel.labels }
        }
    }
}

/// The activity for a registration made `at`.
pub fn create_activity(
    register: &Register,
    definition: Option<NamedDefinition>,
    place: CommandPlace,
    at: Timestamp,
    rules: &Rules,
) -> Result<Activity, Refusal> {
    let create = |waits: &_| Activity::new(register, waits, place, at, rules);
    let activity = match &register.template {
        Template::Inline(waits) => create(waits)?,
        Template::Definition { name, wdos } => {
            let (id, definition) = definition.ok_or_else(|| unknown_definition(name))?;
            let mut activity = create(&definition.resolve(wdos, &rules.limits)?)?;
            activity.head.definition_version = Some(id.version());
            activity
        }
    };
    activity.vet_filters().map(|()| activity)
}

fn unknown_definition(name: &str) -> Refusal {
    let message = format!(
        "no definition is named {name:?}; load its file with the definitions setting, and name it by the \
         file's stem, or as stem:id if the file has several"
    );
    Refusal::new(Code::UnknownDefinition, message)
}
