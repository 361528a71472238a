//! The schemas that this process knows, and where it gets more.

use parking_lot::Mutex;

use crate::outbound::Registry;
use crate::wire::schemas::SchemaSet;

#[derive(Debug, Default)]
pub struct SchemaCache {
    pub registry: Option<Registry>,
    /// Only those that the journal has.
    pub known: Mutex<SchemaSet>,
}
