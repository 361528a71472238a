//! Turns Avro and Protobuf into the JSON that a person would write.
//!
//! The same bytes always give the same text, since a replay must see what the first pass saw.

mod avro;
mod known_imports;
mod output;
mod protobuf;
mod schema;

pub use protobuf::imports;
pub use schema::{Schema, SchemaFile, SchemaId, SchemaKind, SchemaSet, SchemaText};

#[cfg(test)]
mod tests;
