//! Small values that any instance may change. Each has a version, for compare-and-set.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::codec::{decode, encode};
use super::{Edit, Guard, Key, Op, Reply, Shard, Store, StoreError};

/// Part of the stored format: add variants at the end.
#[derive(Clone, Copy, Serialize)]
pub enum Document<'a> {
    /// Who is rebuilding the store, and how far it has got.
    Lease,
    /// The names for which this shard's held events use numbers.
    Symbols(Shard),
    /// The time at which a person last gave up what Kafka no longer had.
    GapAccepted,
    DefinitionNames,
    /// Every content that a name has had, the one in force last.
    DefinitionVersions(&'a str),
    /// By the hash of its content.
    Definition([u8; 16]),
}

impl Document<'_> {
    fn shard(self) -> Shard {
        if let Self::Symbols(shard) = self { shard } else { 0 }
    }
}

/// What a write expects to replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Any,
    Absent,
    /// The hash of the value.
    Of([u8; 8]),
}

impl Store {
    pub async fn read_documents<T: DeserializeOwned>(
        &mut self,
        documents: &[Document<'_>],
    ) -> Result<Vec<(Version, Option<T>)>, StoreError> {
        let fields = documents.iter().map(|document| (document.shard(), encode(b"", document)));
        let read = |value: Option<Vec<u8>>| match value.as_ref().map(|v| v.split_first_chunk()) {
            None => Ok((Version::Absent, None)),
            Some(None) => Err(StoreError::Corrupt("a version")),
            Some(Some((hash, body))) => Ok((Version::Of(*hash), Some(decode(body, "a document")?))),
        };
        self.get(Key::DOCUMENTS, fields).await?.into_iter().map(read).collect()
    }

    pub async fn read_document<T: DeserializeOwned>(
        &mut self,
        document: Document<'_>,
    ) -> Result<(Version, Option<T>), StoreError> {
        self.read_documents(&[document]).await?.pop().ok_or(Reply::UNEXPECTED)
    }

    /// False if the document does not have the version `expect`.
    pub async fn write_document(
        &mut self,
        document: Document<'_>,
        expect: Version,
        value: &impl Serialize,
    ) -> Result<bool, StoreError> {
        let (field, body) = (encode(b"", &document), encode(b"", value));
        let guard = |start: &[u8]| Guard {
            hash: Key::DOCUMENTS,
            field: field.clone(),
            start: start.into(),
        };
        let guard = match expect {
            Version::Any => None,
            Version::Absent => Some(guard(&[])),
            Version::Of(hash) => Some(guard(&hash)),
        };
        let value = [&xxhash_rust::xxh3::xxh3_64(&body).to_le_bytes(), &body[..]].concat();
        let op = Op::Write { guard, edits: vec![Edit::Set(Key::DOCUMENTS, vec![(field, value)])] };
        Ok(self.call(&[(document.shard(), op)]).await? == [Reply::Done])
    }
}
