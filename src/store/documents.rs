//! Small values that describe the store itself. Each has a version, for compare-and-set.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::codec::{self, decode};
use super::format::ValueEncoder;
use super::{Op, Reply, Shard, Store, StoreError, Swap, Table, Write};
use crate::domain::Partition;

/// Part of the stored format: add variants at the end.
#[derive(Clone, Copy, Serialize)]
pub enum Document<'a> {
    /// Who is rebuilding the store, and how far it has got.
    Lease,
    /// Offsets in the output topics. This shard knows of every message of its own before them.
    Output(Shard),
    /// A [`ReadProgress`].
    ReadProgress(&'a Partition),
    /// The names for which this shard's values use numbers.
    Symbols(Shard),
    /// Only its version matters, which changes with the blocks of this shard's index.
    Blocks(Shard),
    /// The time at which a person last gave up what Kafka no longer had.
    GapAccepted,
    /// An epoch, and the checkpoints that every shard had when this one last swept events.
    Swept(Shard),
    /// What became of the triggers' commands in this shard.
    TriggerCounts(Shard),
}

impl Document<'_> {
    fn locate(self) -> (Shard, Vec<u8>) {
        let shard = match self {
            Self::Output(shard) | Self::Symbols(shard) => shard,
            Self::Blocks(shard) | Self::Swept(shard) | Self::TriggerCounts(shard) => shard,
            Self::Lease | Self::ReadProgress(_) | Self::GapAccepted => 0,
        };
        (shard, codec::encode(b"s", &self))
    }

    pub(super) fn write(self, expect: Version, value: &impl Serialize) -> Write {
        codec::versioned(self.locate().1, expect.0, |bytes| ValueEncoder(bytes).put(value))
    }
}

/// How far workers have begun to read a partition. It runs ahead of the checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadProgress {
    /// No record from this offset on has had any effect.
    pub started: i64,
    /// The id of the settings for the records from the checkpoint up to `started`. If it is absent,
    /// the journal has them.
    pub settings: Option<u64>,
    /// The journal has the definitions that the registrations before this offset resolved to.
    pub resolved: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version([u8; 8]);

impl Version {
    /// For a write that replaces whatever is there.
    pub const ANY: Self = Self(Write::ANY);
}

impl Store {
    pub async fn read_documents<T: DeserializeOwned>(
        &mut self,
        documents: &[Document<'_>],
    ) -> Result<Vec<(Version, Option<T>)>, StoreError> {
        let fields = documents.iter().map(|document| document.locate());
        let read = |value: Option<Vec<u8>>| {
            let (version, body) = codec::split_version(value.as_deref())?;
            Ok((Version(version), value.as_ref().map(|_| decode(body, "a document")).transpose()?))
        };
        self.get(Table::Activities, fields).await?.into_iter().map(read).collect()
    }

    pub async fn read_document<T: DeserializeOwned>(
        &mut self,
        document: Document<'_>,
    ) -> Result<(Version, Option<T>), StoreError> {
        self.read_documents(&[document]).await?.pop().ok_or(Reply::UNEXPECTED)
    }

    /// Replaces each document that has the version given. Returns the new versions of those.
    pub async fn write_documents<T: Serialize>(
        &mut self,
        documents: &[(Document<'_>, Version, T)],
    ) -> Result<Vec<Option<Version>>, StoreError> {
        let mut shards = BTreeMap::<Shard, (Vec<usize>, Swap)>::new();
        let mut versions = Vec::new();
        for (place, (document, expect, value)) in documents.iter().enumerate() {
            let write = document.write(*expect, value);
            versions.push(write.value.first_chunk().copied().map(Version));
            let (places, swap) = shards.entry(document.locate().0).or_default();
            places.push(place);
            swap.writes.push(write);
            (swap.independent, swap.uncounted) = (swap.independent + 1, true);
        }
        let (places, ops): (Vec<_>, Vec<_>) = shards
            .into_iter()
            .map(|(shard, (places, swap))| (places, (shard, Op::Swap(swap))))
            .unzip();
        for (places, reply) in places.into_iter().zip(self.call(&ops).await?) {
            let Reply::Swapped { stale, .. } = reply else { return Err(Reply::UNEXPECTED) };
            stale.into_iter().for_each(|write| versions[places[write]] = None);
        }
        Ok(versions)
    }
}
