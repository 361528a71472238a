//! A schema as it is written, and as it is used.

use std::sync::Arc;

use foldhash::HashMap;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use serde::{Deserialize, Serialize};

use super::avro::AvroSchema;
use super::output::JsonOutput;
use super::protobuf;

/// With [`SchemaText`] and [`SchemaId`], part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaKind {
    #[default]
    Avro,
    Protobuf,
    Json,
}

/// All that it takes to decode, with no registry and no file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaText {
    pub kind: SchemaKind,
    pub text: String,
    /// The name and text of each schema that it needs, directly or not.
    pub references: Vec<(String, String)>,
    /// The type of bare Protobuf values. A framed value says which it has.
    pub message: Option<String>,
}

/// A schema of one registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SchemaId {
    /// A hash of its URL.
    pub registry: u64,
    pub number: u32,
}

impl SchemaId {
    pub fn new(registry: &str, number: u32) -> Self {
        Self { registry: xxhash_rust::xxh3::xxh3_64(registry.as_bytes()), number }
    }
}

/// For each id, its schema, or why no record with it can be read.
pub type SchemaSet = HashMap<SchemaId, Result<Arc<Schema>, String>>;

#[derive(Debug)]
pub enum Schema {
    Avro(Box<AvroSchema>),
    /// Each value begins with the indexes of its message in this file.
    Protobuf(FileDescriptor),
    Message(MessageDescriptor),
    /// Values are not validated, as with Confluent's own deserializers by default.
    Json,
}

impl Schema {
    pub fn compile(written: &SchemaText) -> Result<Self, String> {
        Ok(match (written.kind, &written.message) {
            (SchemaKind::Avro, _) => {
                Self::Avro(AvroSchema::parse(&written.text, &written.references)?.into())
            }
            (SchemaKind::Protobuf, message) => {
                let file = protobuf::compile(&written.text, &written.references)?;
                match message {
                    Some(name) => Self::Message(protobuf::message_named(&file, name)?),
                    None => Self::Protobuf(file),
                }
            }
            (SchemaKind::Json, _) => Self::Json,
        })
    }

    /// For a [`SchemaSet`].
    pub fn registered(written: &SchemaText) -> Result<Arc<Self>, String> {
        let compiled = Self::compile(written).map(Arc::new);
        compiled.map_err(|why| format!("which cannot be used ({why:.300}); correct the schema"))
    }

    /// The error says how `body` does not fit.
    pub fn to_json(&self, mut body: &[u8]) -> Result<Vec<u8>, String> {
        let mut output = JsonOutput::for_input(body.len());
        let written = match self {
            Self::Avro(schema) => schema.write(body, &mut output),
            Self::Protobuf(file) => protobuf::indexed_message(file, &mut body)
                .and_then(|message| protobuf::write(message, body, &mut output)),
            Self::Message(message) => protobuf::write(message.clone(), body, &mut output),
            Self::Json => return Ok(body.to_vec()),
        };
        written.map(|()| output.finish()).map_err(|misfit| misfit.to_string())
    }
}

/// The schema of a source's bare values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "SchemaText", into = "SchemaText")]
pub struct SchemaFile(Arc<(SchemaText, Schema)>);

impl SchemaFile {
    pub fn schema(&self) -> &Schema {
        &self.0.1
    }
}

impl TryFrom<SchemaText> for SchemaFile {
    type Error = String;

    fn try_from(written: SchemaText) -> Result<Self, String> {
        Schema::compile(&written).map(|schema| Self(Arc::new((written, schema))))
    }
}

impl From<SchemaFile> for SchemaText {
    fn from(file: SchemaFile) -> Self {
        file.0.0.clone()
    }
}

impl PartialEq for SchemaFile {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Eq for SchemaFile {}
