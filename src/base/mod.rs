//! What every layer speaks of: time, text, secrets, refusals, and events with their addresses.

mod event;
mod refusal;
mod secret;
mod text;
mod time;
pub mod wording;

pub use event::{
    Data, Digest, Event, EventKey, LARGE_DATA, LargeData, Occurrence, Offsets, Partition, Source,
    secure_hash,
};
pub use refusal::{Code, Refusal};
pub use secret::Secret;
pub use text::{Json, Text};
pub use time::{Millis, Timestamp};
