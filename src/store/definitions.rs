//! Definitions, kept in the first shard: each content under its hash, and each name pointing to one.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::codec::{self, decode};
use super::format::ValueEncoder;
use super::{Bytes, Op, Reply, Store, StoreError, Swap, Table, Write};
use crate::curam::Definition;
use crate::domain::Text;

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

    fn field(self) -> Bytes {
        codec::encode(b"d", &self)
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

/// The field that lists every name.
const NAMES: &[u8] = b"l";

fn name_field(name: &str) -> Bytes {
    [b"n", name.as_bytes()].concat()
}

/// A stored list, with its version.
fn list<T: DeserializeOwned + Default>(value: Option<&[u8]>) -> Result<([u8; 8], T), StoreError> {
    match codec::split_version(value)? {
        (version, []) => Ok((version, T::default())),
        (version, body) => Ok((version, decode(body, "a definition's name")?)),
    }
}

impl Store {
    /// Puts `definition` under `name`. False if `load` left later content in force.
    pub async fn define(
        &mut self,
        name: &str,
        definition: &Definition,
        load: Load,
    ) -> Result<bool, StoreError> {
        let id = DefinitionId::of(definition);
        loop {
            let value = self.get(Table::Activities, [(0, name_field(name))]).await?.pop().flatten();
            let (version, mut versions) = list::<Versions>(value.as_deref())?;
            if versions.last() == Some(&id) {
                return Ok(true);
            }
            if load == Load::UnlessReplaced && versions.contains(&id) {
                return Ok(false);
            }
            versions.retain(|&other| other != id);
            versions.push(id);
            let (listed, mut names) = self.names().await?;
            names.insert(name.into());
            let writes = vec![
                codec::versioned(NAMES.to_vec(), listed, |bytes| ValueEncoder(bytes).put(&names)),
                codec::versioned(name_field(name), version, |bytes| {
                    ValueEncoder(bytes).put(&versions)
                }),
                Write {
                    field: id.field(),
                    expect: Write::ANY,
                    value: codec::encode(b"", definition),
                },
            ];
            let swap = Op::Swap(Swap { writes, ..Swap::default() });
            if matches!(&self.call(&[(0, swap)]).await?[..], [Reply::Swapped { stale, .. }] if stale.is_empty())
            {
                return Ok(true);
            }
        }
    }

    async fn names(&mut self) -> Result<([u8; 8], BTreeSet<Text>), StoreError> {
        list(self.get(Table::Activities, [(0, NAMES.to_vec())]).await?.pop().flatten().as_deref())
    }

    pub async fn definition_names(&mut self) -> Result<BTreeSet<Text>, StoreError> {
        Ok(self.names().await?.1)
    }

    /// Every content that each name has had, the one in force last.
    pub async fn definition_versions(
        &mut self,
        names: &[&str],
    ) -> Result<Vec<Versions>, StoreError> {
        let fields: Vec<_> = names.iter().map(|name| (0, name_field(name))).collect();
        let values = self.get(Table::Activities, fields).await?;
        values.iter().map(|value| Ok(list(value.as_deref())?.1)).collect()
    }

    /// The content in force under each name.
    pub async fn definition_ids(
        &mut self,
        names: &[&str],
    ) -> Result<Vec<Option<DefinitionId>>, StoreError> {
        Ok(self.definition_versions(names).await?.iter().map(|all| all.last().copied()).collect())
    }

    pub async fn definition(&mut self, id: DefinitionId) -> Result<Definition, StoreError> {
        let value = self.get(Table::Activities, [(0, id.field())]).await?.pop().flatten();
        decode(&value.unwrap_or_default(), "a definition")
    }
}
