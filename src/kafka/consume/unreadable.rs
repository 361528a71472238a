//! Why an event topic cannot be read, and the way out.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Missing,
    Forbidden,
    /// A pattern matched it, and it may no longer be described. A new instance would not see it.
    Hidden,
    /// Its offsets are not those that the checkpoints count.
    Replaced,
}

pub type UnreadableTopics = BTreeMap<String, Unreadable>;

impl Unreadable {
    /// Completes a sentence that begins with the topic.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Missing => "does not exist",
            Self::Forbidden | Self::Hidden => "may not be read by this Kafka user",
            Self::Replaced => "was deleted and made again, or has lost records",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Missing => {
                "take it out of the settings and restart the instances, or create it again and \
                 run `eventwait rebuild --accept-gap`"
            }
            Self::Forbidden => {
                "grant Read on it, as in docs/security.md, or take it out of the settings and \
                 restart the instances"
            }
            Self::Hidden => {
                "grant Read on it, as in docs/security.md, or restart the instances to go on \
                 without it"
            }
            Self::Replaced => {
                "run `eventwait rebuild --accept-gap` before the topic grows past its old \
                 offsets, or take it out of the settings and restart the instances"
            }
        }
    }
}
