//! What applying one batch of records works with.

use super::refusals::Refusals;
use crate::domain::Frontier;
use crate::kafka::{Record, Sink};
use crate::service::ServiceError;
use crate::service::state::InstanceState;
use crate::store::{Store, StoreStatus};

pub struct BatchContext<'a> {
    pub state: &'a InstanceState,
    pub store: &'a mut Store,
    pub sink: &'a mut dyn Sink,
    pub status: &'a StoreStatus,
    pub frontier: Frontier,
    pub refusals: Refusals,
}

impl BatchContext<'_> {
    pub async fn send_refusals(mut self, records: &[Record]) -> Result<(), ServiceError> {
        // A refusal is final, and may rest on reads alone, which name no token. To an emptied
        // store every definition is unknown.
        if !self.refusals.is_empty() {
            // A worker that slept may have judged a command whose activity is long forgotten.
            self.refusals.drop_applied(records, &self.store.read_status().await?);
        }
        Ok(self.refusals.send(records, self.sink, self.state)?)
    }
}
