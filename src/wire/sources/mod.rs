//! Finds the events in a record, in the format that the settings give its topic.

mod attributes;
mod auto;
mod binary;
mod cloudevents;
mod decoder;
mod fields;
mod framing;
mod mapping;
mod only;
mod options;
mod pattern;
mod pointer;
mod record;
mod select;

pub use decoder::{Decoder, Format, Sources};
pub use framing::SourceReader;
pub use mapping::{Mapping, Rule, RuleCondition, Test};
pub use only::Only;
pub use pattern::TopicPattern;
pub use pointer::Pointer;
pub use record::Parts;
pub use select::{Place, Selector};

#[cfg(test)]
mod tests;
