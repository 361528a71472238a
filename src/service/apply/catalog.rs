//! Finding the definitions that registrations name.

use std::sync::Arc;

use foldhash::HashMap;

use super::batch::BatchContext;
use crate::curam::Definition;
use crate::domain::{Source, Text};
use crate::service::ServiceError;
use crate::service::journal::FirstPass;
use crate::store::{DefinitionId, Marker};

/// The definition that a registration names.
pub type NamedDefinition<'a> = (DefinitionId, &'a Definition);

/// The content that one worker last found under each name.
#[derive(Default)]
pub struct Catalog(HashMap<Text, (DefinitionId, Arc<Definition>)>);

impl Catalog {
    /// The definition for each use, if there is one. Names are looked up afresh, so that a
    /// definition counts as soon as any instance loads it.
    pub async fn resolve(
        &mut self,
        batch: &mut BatchContext<'_>,
        first_pass: &mut FirstPass<'_>,
        uses: &[(&Text, &Source)],
    ) -> Result<Vec<Option<(DefinitionId, Arc<Definition>)>>, ServiceError> {
        let mut names: Vec<&str> = uses.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        for (&name, id) in names.iter().zip(batch.store.definition_ids(&names).await?) {
            if let Some(id) = id.filter(|id| self.0.get(name).is_none_or(|(known, _)| known != id))
            {
                self.0.insert(name.into(), (id, Arc::new(batch.store.definition(id).await?)));
            }
        }

        let (mut definitions, mut new_uses) = (Vec::with_capacity(uses.len()), Vec::new());
        for &(name, source) in uses {
            let earlier = first_pass.earlier_definition(name, source)?;
            // A record that is decided, and used no definition, was refused for the lack of one.
            let is_open = earlier.is_none() && !batch.status.least.cover(Marker::Decided, source);
            let current = self.0.get(name).filter(|_| is_open);
            new_uses.extend(current.map(|(id, _)| (name, *id, source)));
            definitions.push(earlier.or(current.cloned()));
        }
        first_pass.use_definitions(batch.store, batch.sink, &new_uses).await?;
        Ok(definitions)
    }
}
