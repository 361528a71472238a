//! Finding the definitions that registrations name.

use foldhash::HashMap;

use crate::base::Text;
use crate::curam::Definition;
use crate::rules::Command;
use crate::store::{DefinitionId, Store, StoreError};

/// The definition that a registration names.
pub type NamedDefinition<'a> = (DefinitionId, &'a Definition);

/// The content that one reader last found under each name.
#[derive(Default)]
pub struct Catalog(HashMap<Text, (DefinitionId, Definition)>);

impl Catalog {
    /// Looks up afresh the names in these commands, so that a definition counts as soon as any instance
    /// loads it.
    pub async fn refresh<'c>(
        &mut self,
        store: &mut Store,
        commands: impl Iterator<Item = &'c Command>,
    ) -> Result<(), StoreError> {
        let mut names = Vec::from_iter(commands.filter_map(Command::definition).map(Text::as_str));
        names.sort_unstable();
        names.dedup();
        for (&name, id) in names.iter().zip(store.definition_ids(&names).await?) {
            if let Some(id) = id.filter(|id| self.0.get(name).is_none_or(|(known, _)| known != id))
            {
                self.0.insert(name.into(), (id, store.definition(id).await?));
            }
        }
        Ok(())
    }

    pub fn definition_for(&self, command: &Command) -> Option<NamedDefinition<'_>> {
        self.0.get(command.definition()?).map(|(id, definition)| (*id, definition))
    }
}
