//! Definitions, kept in the first shard: each content under its hash, and each name pointing to one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::encoding::codec;
use super::{Document, Store, StoreError, Version};
use crate::base::Text;
use crate::curam::Definition;

/// The hash of a definition's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DefinitionId(pub [u8; 16]);

impl DefinitionId {
    pub fn of(definition: &Definition) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(&codec::encode(b"", definition)).to_be_bytes())
    }

    /// The part that users see, as the definition's version.
    pub fn version(self) -> [u8; 6] {
        std::array::from_fn(|place| self.0[place])
    }
}

/// How a load treats content that the name has had before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// Leaves the later content: an instance with old files must not undo a rollout.
    UnlessReplaced,
    Always,
}

type Versions = Vec<DefinitionId>;

impl Store {
    /// Puts `definition` under `name`. False if `load` left later content in force.
    pub async fn define(
        &mut self,
        name: &str,
        definition: &Definition,
        load: Load,
    ) -> Result<bool, StoreError> {
        let (id, document) = (DefinitionId::of(definition), Document::DefinitionVersions(name));
        loop {
            let (version, versions) = self.read_document::<Versions>(document).await?;
            let mut versions = versions.unwrap_or_default();
            if versions.last() == Some(&id) {
                return Ok(true);
            } else if load == Load::UnlessReplaced && versions.contains(&id) {
                return Ok(false);
            }
            versions.retain(|&other| other != id);
            versions.push(id);
            // The name points to the content last, so that whoever finds it finds the rest too.
            self.write_document(Document::Definition(id.0), Version::Any, definition).await?;
            let (listed, names) = self.read_document(Document::DefinitionNames).await?;
            let mut names: BTreeSet<Text> = names.unwrap_or_default();
            names.insert(name.into());
            if self.write_document(Document::DefinitionNames, listed, &names).await?
                && self.write_document(document, version, &versions).await?
            {
                return Ok(true);
            }
        }
    }

    pub async fn definition_names(&mut self) -> Result<BTreeSet<Text>, StoreError> {
        Ok(self.read_document(Document::DefinitionNames).await?.1.unwrap_or_default())
    }

    /// Every content that each name has had, the one in force last.
    pub async fn definition_versions(
        &mut self,
        names: &[&str],
    ) -> Result<Vec<Versions>, StoreError> {
        let documents = Vec::from_iter(names.iter().map(|name| Document::DefinitionVersions(name)));
        let found = self.read_documents(&documents).await?;
        Ok(found.into_iter().map(|(_, versions)| versions.unwrap_or_default()).collect())
    }

    /// The content in force under each name.
    pub async fn definition_ids(
        &mut self,
        names: &[&str],
    ) -> Result<Vec<Option<DefinitionId>>, StoreError> {
        Ok(self.definition_versions(names).await?.iter().map(|all| all.last().copied()).collect())
    }

    pub async fn definition(&mut self, id: DefinitionId) -> Result<Definition, StoreError> {
        self.read_document(Document::Definition(id.0))
            .await?
            .1
            .ok_or(StoreError::Corrupt("a definition"))
    }
}
