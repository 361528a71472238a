//! Finding the definitions that registrations name.

use std::sync::Arc;

use foldhash::HashMap;

use super::batch::BatchContext;
use crate::curam::Definition;
use crate::domain::{Code, Offsets, Refusal, RegistrationId, Source, Text};
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};
use crate::store::DefinitionId;

/// What one worker remembers of definitions.
#[derive(Default)]
pub struct Catalog {
    contents: HashMap<Text, (DefinitionId, Arc<Definition>)>,
    /// What the journal was last told, by name and partition.
    journaled: HashMap<(Text, i32), DefinitionId>,
    /// In a rebuild: the journal, and the offsets before which it knows better than the store.
    replay: Option<Arc<(Journal, Offsets)>>,
}

/// The definitions for one batch.
pub struct ResolvedDefinitions {
    current: HashMap<Text, Arc<Definition>>,
    replay: Option<Arc<(Journal, Offsets)>>,
}

impl ResolvedDefinitions {
    fn replay(&self, name: &Text, source: &Source) -> Option<&Arc<Definition>> {
        let (journal, applied) = self.replay.as_deref()?;
        applied.get(&source.partition).filter(|&&next| source.offset < next)?;
        journal.used(name, source.partition.number, source.offset)
    }

    pub fn get(&self, name: &Text, source: &Source) -> Result<&Definition, Refusal> {
        self.replay(name, source).or(self.current.get(name)).map(Arc::as_ref).ok_or_else(|| {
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
        Self { replay: Some(Arc::new((journal, applied))), ..Self::default() }
    }

    /// Looks the names up afresh, so that a definition counts as soon as any instance loads it.
    pub async fn resolve(
        &mut self,
        batch: &mut BatchContext<'_>,
        uses: &[(&Text, &Source)],
    ) -> Result<ResolvedDefinitions, ServiceError> {
        let mut names: Vec<&str> = uses.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let mut resolved =
            ResolvedDefinitions { current: HashMap::default(), replay: self.replay.clone() };
        for (&name, id) in names.iter().zip(batch.store.definition_ids(&names).await?) {
            let Some(id) = id else { continue };
            if self.contents.get(name).is_none_or(|(known, _)| *known != id) {
                self.contents
                    .insert(name.into(), (id, Arc::new(batch.store.definition(id).await?)));
            }
            resolved.current.insert(name.into(), self.contents[name].1.clone());
        }

        let mut records = Vec::new();
        for (name, source) in uses
            .iter()
            .copied()
            .filter(|(n, s)| resolved.current.contains_key(*n) && resolved.replay(n, s).is_none())
        {
            let (id, partition) = (self.contents[name].0, source.partition.number);
            if self.journaled.insert((name.clone(), partition), id) != Some(id) {
                let from = RegistrationId { partition, offset: source.offset };
                records.push(JournalRecord::Used { name: name.clone(), id, from }.message());
            }
        }
        batch.sink.send(&records)?;
        Ok(resolved)
    }
}
