//! Applying commands: cancels, and the first step of each registration.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::batch::BatchContext;
use super::catalog::Catalog;
use super::opening::Opening;
use super::pipeline::Chunk;
use super::{hints, opening, pipeline};
use crate::curam::Definition;
use crate::domain::{
    Activity, Admission, Code, Command, Entry, Head, Refusal, Register, RegistrationId, Source,
    Template, Text, Timestamp, Trace,
};
use crate::kafka::Record;
use crate::service::ServiceError;
use crate::service::journal::{FirstPass, OutcomeSettings};
use crate::service::state::Metrics;
use crate::store::{CachedEntry, Change, Marker};
use crate::wire;

#[derive(Default)]
pub struct CommandApplier {
    catalog: Catalog,
}

struct ParsedCommand<'a> {
    /// Of the record in its batch.
    place: usize,
    source: &'a Source,
    time: Timestamp,
    trace: Option<Trace>,
    command: Command,
    /// Its shard has checkpointed this offset, so it has had its effect there. The activity may since
    /// have been forgotten, and must not be created again.
    replayed: bool,
    /// It is a registration that created its activity or was refused when it was first read.
    decided: bool,
    store_full: bool,
    definition: Option<Arc<Definition>>,
}

impl ParsedCommand<'_> {
    /// The definition that it names, if any, and where it was read.
    fn definition_use(&self) -> Option<(&Text, &Source)> {
        let Command::Register(register) = &self.command else { return None };
        match &register.template {
            Template::Definition { name, .. } => Some((name, self.source)),
            Template::Inline(_) => None,
        }
    }

    fn registration(&self) -> RegistrationId {
        RegistrationId { partition: self.source.partition.number, offset: self.source.offset }
    }

    fn create(&self, register: &Register, settings: &OutcomeSettings) -> Result<Activity, Refusal> {
        if self.store_full {
            return Err(Refusal::store_full());
        }
        let find = |_: &_| self.definition.as_deref();
        let mut activity =
            create_activity(register, find, self.registration(), self.time, settings)?;
        if self.decided {
            // It was refused, for a reason that has passed since.
            let conflict =
                "this activity_id was taken when the registration was first read; register again";
            let refusal = self.definition_use().map(|(name, _)| unknown_definition(name));
            return Err(refusal.unwrap_or(Refusal::new(Code::Conflict, conflict)));
        }
        activity.head.trace.clone_from(&self.trace);
        Ok(activity)
    }

    fn guards(&self) -> impl Iterator<Item = (Marker, &Source)> {
        let may_create = matches!(self.command, Command::Register(_)) && !self.decided;
        let markers = [Some(Marker::Applied), may_create.then_some(Marker::Decided)];
        markers.into_iter().flatten().filter(|_| !self.replayed).map(|marker| (marker, self.source))
    }
}

/// The commands of a batch for one `activity_id`, in the order read.
struct CommandGroup<'a> {
    settings: &'a OutcomeSettings,
    commands: Vec<&'a ParsedCommand<'a>>,
    refused: Vec<(&'a ParsedCommand<'a>, Refusal)>,
    opening: Option<Opening>,
}

impl Change for CommandGroup<'_> {
    fn activity_id(&self) -> &Text {
        self.commands[0].command.activity_id()
    }

    fn pages(&self, head: &Head) -> Vec<u32> {
        let reruns = self.commands.iter().any(|parsed| parsed.registration() == head.registration);
        (0..if reruns { head.pages() } else { 0 }).collect()
    }

    fn guards(&self) -> impl Iterator<Item = (Marker, &Source)> {
        self.commands.iter().flat_map(|parsed| parsed.guards())
    }

    fn guess(&mut self) -> Option<CachedEntry> {
        let first = self.commands[0];
        (matches!(first.command, Command::Register(_)) && !first.replayed)
            .then(CachedEntry::default)
    }

    fn written(&mut self, cached: CachedEntry) {
        if let Some(opening) = &mut self.opening {
            opening.cached = Some(cached);
        }
    }

    fn apply(&mut self, entry: &mut Entry) {
        let (settings, rules) = (self.settings, &self.settings.rules);
        self.refused.clear();
        self.opening = None;
        for parsed in &self.commands {
            let registration = parsed.registration();
            let admission = match &parsed.command {
                // A key shard that lost a write in a failover may still lack its subscription.
                Command::Register(_) if parsed.replayed && entry.rerun(registration) => {
                    Admission::Subscribe
                }
                _ if parsed.replayed => continue,
                Command::Cancel(cancel) => {
                    entry.cancel(parsed.time, cancel.reason.as_ref(), rules);
                    continue;
                }
                Command::Register(register) => {
                    let create = || parsed.create(register, settings);
                    entry.register(registration, register.digest, parsed.time, rules, create)
                }
            };
            match admission {
                Admission::Subscribe => {
                    let id = parsed.command.activity_id();
                    self.opening =
                        entry.waiting(registration).map(|activity| Opening::new(id, activity));
                }
                Admission::Repeat => {}
                Admission::Refused(refusal) => self.refused.push((parsed, refusal)),
            }
        }
    }
}

/// The activity for a registration made `at`. `find` gives the definition with a name.
pub fn create_activity<'d>(
    register: &Register,
    find: impl FnOnce(&Text) -> Option<&'d Definition>,
    registration: RegistrationId,
    at: Timestamp,
    OutcomeSettings { rules, before_journal, .. }: &OutcomeSettings,
) -> Result<Activity, Refusal> {
    let create = |waits: &_| Activity::new(register, waits, registration, at, rules);
    let mut activity = match &register.template {
        Template::Inline(waits) => create(waits),
        Template::Definition { name, wdos } => create(
            &find(name).ok_or_else(|| unknown_definition(name))?.resolve(wdos, &rules.limits)?,
        ),
    }?;
    match activity.vet_filters() {
        // The release that first read it took any filter which parses.
        Err(refusal) if !before_journal => Err(refusal),
        _ => Ok(activity),
    }
}

fn unknown_definition(name: &str) -> Refusal {
    Refusal::new(
        Code::UnknownDefinition,
        format!(
            "no definition is named {name:?}; load its file with the definitions setting, and name \
             it by the file's stem, or as stem:id if the file has several"
        ),
    )
}

impl CommandApplier {
    pub async fn apply(
        &mut self,
        batch: &mut BatchContext<'_>,
        first_pass: &mut FirstPass<'_>,
        records: &[Record],
    ) -> Result<(), ServiceError> {
        let admit = async |batch: &mut BatchContext<'_>, chunk: Chunk<'_>| {
            self.admit(batch, first_pass, chunk).await
        };
        pipeline::run(batch, records, admit, opening::open).await?;
        if !batch.store_full {
            hints::hint_at_refusals(batch, records).await?;
        }
        Ok(())
    }

    /// Applies cancels, and creates activities. Returns those that are to be opened.
    async fn admit(
        &mut self,
        batch: &mut BatchContext<'_>,
        first_pass: &mut FirstPass<'_>,
        chunk: Chunk<'_>,
    ) -> Result<Vec<Opening>, ServiceError> {
        let (state, settings, rules) = (batch.state, batch.settings, &batch.settings.rules);
        let mut parsed = read(batch, chunk);
        let uses: Vec<_> = parsed.iter().filter_map(ParsedCommand::definition_use).collect();
        let definitions = self.catalog.resolve(batch, first_pass, &uses).await?;
        let users = parsed.iter_mut().filter(|parsed| parsed.definition_use().is_some());
        users.zip(definitions).for_each(|(parsed, definition)| parsed.definition = definition);

        let mut places = HashMap::with_capacity(parsed.len());
        let mut changes = Vec::with_capacity(parsed.len());
        for parsed in &parsed {
            let place = *places.entry(parsed.command.activity_id()).or_insert_with(|| {
                changes.push(CommandGroup {
                    settings,
                    commands: Vec::new(),
                    refused: Vec::new(),
                    opening: None,
                });
                changes.len() - 1
            });
            changes[place].commands.push(parsed);
        }
        let updated = batch.store.update(&mut changes, batch.frontier, rules).await?;
        state.wake_relays(batch.store, &updated).await?;

        let (mut openings, mut applied) = (Vec::new(), parsed.len());
        for group in changes {
            for (parsed, refusal) in group.refused {
                batch.refusals.add_command(parsed.place, refusal, &parsed.command);
                applied -= 1;
            }
            openings.extend(group.opening);
        }
        Metrics::add(&state.metrics.commands, "result", "applied", applied);
        Ok(openings)
    }
}

fn read<'a>(batch: &mut BatchContext<'_>, chunk: Chunk<'a>) -> Vec<ParsedCommand<'a>> {
    let (limits, status) = (&batch.settings.rules.limits, batch.status);
    let mut parsed = Vec::with_capacity(chunk.size_hint().0);
    for (place, record) in chunk {
        let Some(value) = &record.value else { continue };
        match (wire::read_command(value, limits), batch.check_time(record)) {
            (Ok(command), Ok(time)) => {
                let shard = batch.store.shard_of_activity(command.activity_id());
                let covered_by = |marker| status.shard_covers(shard, marker, &record.source);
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
                    store_full: if decided {
                        covered_by(Marker::StoreFull)
                    } else {
                        batch.store_full
                    },
                    definition: None,
                });
            }
            (Ok(command), Err(refusal)) => batch.refusals.add_command(place, refusal, &command),
            (Err(error), _) => batch.refusals.add(place, error.refusal, error.activity_id),
        }
    }
    parsed
}
