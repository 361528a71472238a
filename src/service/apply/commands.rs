//! Applying commands: cancels, and the first step of each registration.

use foldhash::{HashMap, HashMapExt};

use super::batch::BatchContext;
use super::catalog::{Catalog, ResolvedDefinitions};
use super::opening::Opening;
use super::pipeline::Chunk;
use super::{hints, opening, pipeline};
use crate::domain::{
    Activity, Admission, Command, Entry, Head, Offsets, Refusal, Register, RegistrationId, Rules,
    Source, Template, Text, Timestamp, Trace,
};
use crate::kafka::Record;
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::state::Metrics;
use crate::store::{CachedEntry, Change, Mode};
use crate::wire;

#[derive(Default)]
pub struct CommandApplier {
    catalog: Catalog,
}

impl CommandApplier {
    /// For a rebuild, in which `journal` says how the commands before `applied` were resolved.
    pub fn replaying(journal: Journal, applied: Offsets) -> Self {
        Self { catalog: Catalog::replaying(journal, applied) }
    }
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
}

impl ParsedCommand<'_> {
    /// The definition that it names, if any, and where it was read.
    fn definition(&self) -> Option<(&Text, &Source)> {
        let Command::Register(register) = &self.command else { return None };
        match &register.template {
            Template::Definition { name, .. } => Some((name, self.source)),
            Template::Inline(_) => None,
        }
    }

    fn registration(&self) -> RegistrationId {
        RegistrationId { partition: self.source.partition.number, offset: self.source.offset }
    }
}

/// What creating an activity takes besides the command.
#[derive(Clone, Copy)]
struct ActivityFactory<'a> {
    rules: &'a Rules,
    definitions: &'a ResolvedDefinitions,
    store_full: bool,
}

/// The commands of a batch for one `activity_id`, in the order read.
struct CommandGroup<'a> {
    factory: ActivityFactory<'a>,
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

    fn guards(&self) -> impl Iterator<Item = &Source> {
        self.commands.iter().filter(|parsed| !parsed.replayed).map(|parsed| parsed.source)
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
        let rules = self.factory.rules;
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
                    let create = || self.factory.create(register, parsed);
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

impl ActivityFactory<'_> {
    fn create(self, register: &Register, parsed: &ParsedCommand) -> Result<Activity, Refusal> {
        if self.store_full {
            return Err(Refusal::store_full());
        }
        let create = |waits: &_| {
            Activity::new(register, waits, parsed.registration(), parsed.time, self.rules)
        };
        let mut activity = match &register.template {
            Template::Inline(waits) => create(waits),
            Template::Definition { name, wdos } => create(
                &self.definitions.get(name, parsed.source)?.resolve(wdos, &self.rules.limits)?,
            ),
        }?;
        activity.head.trace.clone_from(&parsed.trace);
        Ok(activity)
    }
}

impl CommandApplier {
    pub async fn apply(
        &mut self,
        batch: &mut BatchContext<'_>,
        records: &[Record],
    ) -> Result<(), ServiceError> {
        let memory = batch.store.memory().await?;
        // A rebuild stops when Redis is full, rather than refuse what was once accepted.
        let store_full = memory.exceeds(batch.state.config.memory_limit)
            && batch.store.token().mode == Mode::Serving;
        let admit = async |batch: &mut BatchContext<'_>, chunk: Chunk<'_>| {
            self.admit(batch, chunk, store_full).await
        };
        pipeline::run(batch, records, admit, opening::open).await?;
        if !store_full {
            hints::hint_at_refusals(batch, records).await?;
        }
        Ok(())
    }

    /// Applies cancels, and creates activities. Returns those that are to be opened.
    async fn admit(
        &mut self,
        batch: &mut BatchContext<'_>,
        chunk: Chunk<'_>,
        store_full: bool,
    ) -> Result<Vec<Opening>, ServiceError> {
        let state = batch.state;
        let config = &state.config;
        let parsed = read(batch, chunk);
        let uses: Vec<_> = parsed.iter().filter_map(ParsedCommand::definition).collect();
        let definitions = self.catalog.resolve(batch, &uses).await?;
        let factory =
            ActivityFactory { rules: &config.rules, definitions: &definitions, store_full };

        let mut places = HashMap::with_capacity(parsed.len());
        let mut changes = Vec::with_capacity(parsed.len());
        for parsed in &parsed {
            let place = *places.entry(parsed.command.activity_id()).or_insert_with(|| {
                changes.push(CommandGroup {
                    factory,
                    commands: Vec::new(),
                    refused: Vec::new(),
                    opening: None,
                });
                changes.len() - 1
            });
            changes[place].commands.push(parsed);
        }
        let updated = batch.store.update(&mut changes, batch.frontier, &config.rules).await?;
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
    let (limits, now) = (&batch.state.config.rules.limits, batch.store.now());
    let mut parsed = Vec::with_capacity(chunk.size_hint().0);
    for (place, record) in chunk {
        let Some(value) = &record.value else { continue };
        match (wire::read_command(value, limits), limits.check_time(record.time, now)) {
            (Ok(command), Ok(time)) => {
                let shard = batch.store.shard_of_activity(command.activity_id());
                let replayed = batch.status.has_checkpointed(shard, &record.source);
                let trace = wire::read_trace(|name| record.header(name));
                parsed.push(ParsedCommand {
                    place,
                    source: &record.source,
                    time,
                    trace,
                    command,
                    replayed,
                });
            }
            (Ok(command), Err(refusal)) => batch.refusals.add_command(place, refusal, &command),
            (Err(error), _) => batch.refusals.add(place, error.refusal, error.activity_id),
        }
    }
    parsed
}
