//! What applying input leaves to be done outside the activity.

use serde::{Deserialize, Serialize};

use super::{Activity, CommandPlace, Firing, MessageKind};
use crate::base::{EventKey, Millis, Refusal, Source, Text, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// With the activity as it then stood, whole. A completion also ends all its subscriptions.
    Message(MessageKind, Box<Activity>),
    Refused(Box<RefusedCommand>),
    /// This command waits on none of its keys.
    Released(CommandPlace, Vec<EventKey>),
    /// What became of a command of the trigger with this name.
    Triggered(Text, TriggerResult),
    /// The event missed a `since` by this much, which is less than the tolerance.
    NearMiss(Source, Millis),
    /// An expression could not be evaluated for the event.
    FilterFailed(Source),
}

/// What a `command-refused` notice says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedCommand {
    pub amendment_id: Option<Text>,
    pub time: Timestamp,
    pub place: CommandPlace,
    pub firing: Option<Firing>,
    pub refusal: Refusal,
}

impl RefusedCommand {
    /// Only a registration from the commands topic is worth replaying.
    pub fn gets_dead_letter(&self) -> bool {
        self.amendment_id.is_none() && self.firing.is_none()
    }
}

/// The order is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TriggerResult {
    Started,
    /// It is an amendment or a cancel.
    Applied,
    /// Its id was taken.
    Ignored,
    Refused,
}

impl TriggerResult {
    pub const ALL: [Self; 4] = [Self::Started, Self::Applied, Self::Ignored, Self::Refused];

    pub fn as_str(self) -> &'static str {
        ["started", "applied", "ignored", "refused"][self as usize]
    }
}
