//! Sending times and the like as text.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// A value that is sent as the text it displays.
#[derive(Clone, JsonSchema)]
#[schemars(inline, with = "String", bound = "")]
pub struct Shown<T>(pub T);

impl<T: Display> Serialize for Shown<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
