//! Applying commands: cancels, and the first step of each registration.

use foldhash::{HashMap, HashMapExt};

use super::definitions::{Catalog, Resolved};
use super::ingest::Batch;
use super::journal::Journal;
use super::metrics::Metrics;
use super::opening::{self, Opening};
use super::pipeline::{self, Part};
use super::{Fault, clues};
use crate::domain::{
    Activity, Admission, Command, Entry, Head, Refusal, Register, RegistrationId, Rules, Source,
    Template, Text, Timestamp, Trace,
};
use crate::kafka::Record;
use crate::store::{Change, Known, Mode, Offsets};
use crate::wire;

#[derive(Default)]
pub struct Commands {
    catalog: Catalog,
}

impl Commands {
    /// For a rebuild, in which `journal` says how the commands before `applied` were resolved.
    pub fn replaying(journal: Journal, applied: Offsets) -> Self {
        Self { catalog: Catalog::replaying(journal, applied) }
    }
}

pub struct Parsed<'a> {
    /// Of the record in its batch.
    place: usize,
    pub source: &'a Source,
    time: Timestamp,
    trace: Option<Trace>,
    pub command: Command,
    /// Its shard has noted this offset, so it has had its effect there. The activity may since
    /// have been forgotten, and must not be created again.
    replayed: bool,
}

impl Parsed<'_> {
    fn registration(&self) -> RegistrationId {
        RegistrationId { partition: self.source.partition.number, offset: self.source.offset }
    }
}

/// What creating an activity takes besides the command.
#[derive(Clone, Copy)]
struct Means<'a> {
    rules: &'a Rules,
    definitions: &'a Resolved,
    store_full: bool,
}

/// The commands of a batch for one `activity_id`, in the order read.
struct Steps<'a> {
    means: Means<'a>,
    commands: Vec<&'a Parsed<'a>>,
    refused: Vec<(usize, Refusal)>,
    opening: Option<Opening>,
}

impl Change for Steps<'_> {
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

    fn guess(&mut self) -> Option<Known> {
        let first = self.commands[0];
        (matches!(first.command, Command::Register(_)) && !first.replayed).then(Known::default)
    }

    fn written(&mut self, known: Known) {
        if let Some(opening) = &mut self.opening {
            opening.known = Some(known);
        }
    }

    fn apply(&mut self, entry: &mut Entry) {
        let rules = self.means.rules;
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
                    let create = || self.means.create(register, parsed);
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
                Admission::Refused(refusal) => self.refused.push((parsed.place, refusal)),
            }
        }
    }
}

impl Means<'_> {
    fn create(self, register: &Register, parsed: &Parsed) -> Result<Activity, Refusal> {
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

impl Commands {
    pub async fn apply(&mut self, batch: &mut Batch<'_>, records: &[Record]) -> Result<(), Fault> {
        let memory = batch.store.memory().await?;
        // A rebuild stops when Redis is full, rather than refuse what was once accepted.
        let store_full = memory.exceeds(batch.shared.config.memory_limit)
            && batch.store.stamp().mode == Mode::Serving;
        let admit =
            async |batch: &mut Batch<'_>, part: Part<'_>| self.admit(batch, part, store_full).await;
        pipeline::run(batch, records, admit, opening::open).await?;
        if !store_full {
            clues::note_refusals(batch, records).await?;
        }
        Ok(())
    }

    /// Applies cancels, and creates activities. Returns those that are to be opened.
    async fn admit(
        &mut self,
        batch: &mut Batch<'_>,
        part: Part<'_>,
        store_full: bool,
    ) -> Result<Vec<Opening>, Fault> {
        let shared = batch.shared;
        let config = &shared.config;
        let parsed = read(batch, part);
        let definitions = self.catalog.resolve(batch, &parsed).await?;
        let means = Means { rules: &config.rules, definitions: &definitions, store_full };

        let mut places = HashMap::with_capacity(parsed.len());
        let mut changes = Vec::with_capacity(parsed.len());
        for parsed in &parsed {
            let place = *places.entry(parsed.command.activity_id()).or_insert_with(|| {
                changes.push(Steps {
                    means,
                    commands: Vec::new(),
                    refused: Vec::new(),
                    opening: None,
                });
                changes.len() - 1
            });
            changes[place].commands.push(parsed);
        }
        let updated = batch.store.update(&mut changes, batch.frontier, &config.rules).await?;
        shared.wake_relays(batch.store, &updated).await?;

        let (mut openings, mut applied) = (Vec::new(), parsed.len());
        for mut steps in changes {
            for (place, refusal) in std::mem::take(&mut steps.refused) {
                batch.refusals.add(place, refusal, Some(steps.activity_id().clone()));
                applied -= 1;
            }
            openings.extend(steps.opening);
        }
        Metrics::add(&shared.metrics.commands, "result", "applied", applied);
        Ok(openings)
    }
}

fn read<'a>(batch: &mut Batch<'_>, part: Part<'a>) -> Vec<Parsed<'a>> {
    let (limits, now) = (&batch.shared.config.rules.limits, batch.store.now());
    let mut parsed = Vec::with_capacity(part.size_hint().0);
    for (place, record) in part {
        let Some(value) = &record.value else { continue };
        match (wire::read_command(value, limits), limits.check_time(record.time, now)) {
            (Ok(command), Ok(time)) => {
                let shard = batch.store.shard_of_activity(command.activity_id());
                let replayed = batch.survey.has_noted(shard, &record.source);
                let trace = wire::read_trace(|name| record.header(name));
                parsed.push(Parsed {
                    place,
                    source: &record.source,
                    time,
                    trace,
                    command,
                    replayed,
                });
            }
            (Ok(command), Err(refusal)) => {
                batch.refusals.add(place, refusal, Some(command.activity_id().clone()))
            }
            (Err(fault), _) => batch.refusals.add(place, fault.refusal, fault.activity_id),
        }
    }
    parsed
}
