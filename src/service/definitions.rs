//! Loading definitions, and finding those that registrations name.

use std::sync::Arc;

use foldhash::HashMap;
use tracing::{info, warn};

use super::Fault;
use super::commands::Parsed;
use super::ingest::Batch;
use super::journal::{Journal, Line};
use super::start::declare_lost;
use crate::curam::Definition;
use crate::domain::{Code, Command, Refusal, RegistrationId, Source, Template, Text};
use crate::kafka::Sink;
use crate::store::{DefinitionId, Load, Offsets, Store};

pub async fn load(
    store: &mut Store,
    sink: &mut dyn Sink,
    definitions: &[Definition],
    how: Load,
) -> Result<(), Fault> {
    sink.send(&definitions.iter().map(|d| Line::Content(d.clone()).message()).collect::<Vec<_>>())?;
    let mut lines = Vec::new();
    for definition in definitions {
        for name in definition.names() {
            if store.define(name, definition, how).await? {
                lines.push(
                    Line::Named { name: name.clone(), id: DefinitionId::of(definition) }.message(),
                );
            } else {
                warn!(
                    "the definition {name:?} was replaced since this content was loaded, and stays as it is"
                );
            }
        }
    }
    store.make_durable().await?;
    sink.send(&lines)?;
    if !definitions.is_empty() {
        info!("loaded {} definitions", definitions.len());
    }
    Ok(())
}

/// Makes sure that the store has every load in `journal`, which was read before it. No offset
/// shows the loss of a load, and registrations would be resolved against older content.
pub async fn verify(store: &mut Store, journal: &Journal) -> Result<(), Fault> {
    let names: Vec<_> = journal.names.iter().map(|(name, _)| name.as_str()).collect();
    let mut loads = journal.names.iter().zip(store.definition_versions(&names).await?);
    match loads.find(|((_, id), versions)| !versions.contains(id)) {
        Some(((name, _), _)) => {
            Err(declare_lost(store, format!("it lacks a load of the definition {name:?}")).await)
        }
        None => Ok(()),
    }
}

/// What one worker remembers of definitions.
#[derive(Default)]
pub struct Catalog {
    contents: HashMap<Text, (DefinitionId, Arc<Definition>)>,
    /// What the journal was last told, by name and partition.
    journaled: HashMap<(Text, i32), DefinitionId>,
    /// In a rebuild: the journal, and the offsets before which it knows better than the store.
    past: Option<Arc<(Journal, Offsets)>>,
}

/// The definitions for one batch.
pub struct Resolved {
    current: HashMap<Text, Arc<Definition>>,
    past: Option<Arc<(Journal, Offsets)>>,
}

impl Resolved {
    fn past(&self, name: &Text, source: &Source) -> Option<&Arc<Definition>> {
        let (journal, applied) = self.past.as_deref()?;
        applied.get(&source.partition).filter(|&&next| source.offset < next)?;
        journal.used(name, source.partition.number, source.offset)
    }

    pub fn get(&self, name: &Text, source: &Source) -> Result<&Definition, Refusal> {
        self.past(name, source).or(self.current.get(name)).map(Arc::as_ref).ok_or_else(|| {
            Refusal::new(
                Code::UnknownDefinition,
                format!(
                    "no definition is named {name:?}; load its file with the definitions setting, \
                     and name it by the file's stem, or as stem:id if the file has several"
                ),
            )
        })
    }
}

impl Catalog {
    pub fn replaying(journal: Journal, applied: Offsets) -> Self {
        Self { past: Some(Arc::new((journal, applied))), ..Self::default() }
    }

    /// Looks the names up afresh, so that a definition counts as soon as any instance loads it.
    pub async fn resolve(
        &mut self,
        batch: &mut Batch<'_>,
        commands: &[Parsed<'_>],
    ) -> Result<Resolved, Fault> {
        let uses = || {
            commands.iter().filter_map(|parsed| match &parsed.command {
                Command::Register(register) => match &register.template {
                    Template::Definition { name, .. } => Some((name, parsed.source)),
                    Template::Inline(_) => None,
                },
                Command::Cancel(_) => None,
            })
        };
        let mut names: Vec<&str> = uses().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let mut resolved = Resolved { current: HashMap::default(), past: self.past.clone() };
        for (&name, id) in names.iter().zip(batch.store.definition_ids(&names).await?) {
            let Some(id) = id else { continue };
            if self.contents.get(name).is_none_or(|(known, _)| *known != id) {
                self.contents
                    .insert(name.into(), (id, Arc::new(batch.store.definition(id).await?)));
            }
            resolved.current.insert(name.into(), self.contents[name].1.clone());
        }

        let mut lines = Vec::new();
        for (name, source) in uses()
            .filter(|(n, s)| resolved.current.contains_key(*n) && resolved.past(n, s).is_none())
        {
            let (id, partition) = (self.contents[name].0, source.partition.number);
            if self.journaled.insert((name.clone(), partition), id) != Some(id) {
                let from = RegistrationId { partition, offset: source.offset };
                lines.push(Line::Used { name: name.clone(), id, from }.message());
            }
        }
        batch.sink.send(&lines)?;
        Ok(resolved)
    }
}
