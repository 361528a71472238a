//! Making sure of the topics at start-up.

use std::collections::BTreeSet;

use super::start::Service;
use crate::service::ServiceError;

impl Service {
    /// An event topic that the namespace has read before may be missing or forbidden, since a
    /// restart must not stop what a running instance would go on with. For any other topic, that
    /// is more likely a mistake in the settings.
    pub(super) async fn ensure_topics_to_serve(&self) -> Result<(), ServiceError> {
        match self.connect().await {
            // The first sample needs these too, to tell a topic that has been made again.
            Ok(mut store) => self.state.set_checkpointed(&store.read_status().await?),
            Err(error) if error.is_loss() => {}
            Err(error) => return Err(error),
        }
        let checkpointed = self.state.checkpointed();
        let known: BTreeSet<_> = checkpointed.offsets.keys().map(|p| p.topic.as_str()).collect();
        let events = self.kafka.options.topics.events.iter();
        let optional: Vec<_> = events.filter(|topic| known.contains(topic.as_str())).collect();
        Ok(self.kafka.ensure_topics_with_optional(&optional, self.creation).await?)
    }
}
