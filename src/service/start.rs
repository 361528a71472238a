//! Opening the store, and refusing one that is not whole.

use std::sync::{Arc, OnceLock};

use tracing::warn;

use super::journal::{Journal, Line};
use super::{Fault, Shared, definitions};
use crate::curam::Definition;
use crate::kafka::{Cluster, Creation};
use crate::store::{Backend, Connector, Load, Mode, Shard, Stamp, Store};

/// All that an instance needs to run.
pub struct Service {
    pub shared: Shared,
    pub kafka: Cluster,
    pub connector: Arc<dyn Connector>,
    pub creation: Creation,
    /// For a new store.
    pub shards: Shard,
    pub definitions: Vec<Definition>,
    /// The broker is the embedded one, which cannot describe its topics.
    pub embedded: bool,
    /// The journal's epoch, once [`Service::prepare`] has succeeded.
    pub epoch: OnceLock<u64>,
}

/// Stops every instance, and returns the fault that says why.
pub async fn declare_lost(store: &mut Store, why: String) -> Fault {
    if let Err(error) = store.set_mode(Mode::Lost).await {
        warn!("cannot mark the store as lost: {error}");
    }
    Fault::Lost(why)
}

/// The stamps of all shards, of which there are `assumed` if the first has no stamp to say.
pub async fn read_stamps(
    backend: &mut dyn Backend,
    assumed: Shard,
) -> Result<Vec<Option<Stamp>>, Fault> {
    let first = Stamp::read(backend, 1).await?.pop().flatten();
    Ok(Stamp::read(backend, first.map_or(assumed, |stamp| stamp.shards)).await?)
}

/// The one stamp of a store that can serve.
fn agree(stamps: &[Option<Stamp>], least_epoch: u64) -> Result<Stamp, Fault> {
    let lost = |why: &str| Err(Fault::Lost(why.to_owned()));
    match stamps.first().copied().flatten() {
        _ if stamps.iter().flatten().any(|stamp| stamp.mode == Mode::Rebuilding) => {
            Err(Fault::Rebuilding)
        }
        Some(first) if first.mode == Mode::Lost => {
            lost("an instance found that it went back in time")
        }
        Some(first) if first.epoch < least_epoch => lost("it is from before the last rebuild"),
        Some(first) if stamps.iter().all(|stamp| *stamp == Some(first)) => Ok(first),
        _ if stamps.iter().all(Option::is_none) => {
            lost("it is empty, and Kafka shows that this namespace has been in use")
        }
        _ => lost("some of its shards are empty or out of date"),
    }
}

impl Service {
    /// A new connection to the store, if that can serve.
    pub async fn connect(&self) -> Result<Store, Fault> {
        let mut backend = self.connector.connect().await?;
        let stamps = read_stamps(&mut *backend, 1).await?;
        let stamp = agree(&stamps, self.epoch.get().copied().unwrap_or(0))?;
        Ok(Store::new(backend, stamp))
    }

    /// Creates what a new namespace lacks, and loads the definitions.
    pub async fn prepare(&self) -> Result<(), Fault> {
        let mut backend = self.connector.connect().await?;
        self.kafka.ensure_topics(self.creation).await?;
        // The journal first: its line is written after every shard is stamped.
        let journal = Journal::read(&self.kafka)?;
        let journaled = journal.store;
        let mut stamps =
            read_stamps(&mut *backend, journaled.map_or(self.shards, |(_, shards)| shards)).await?;
        if journaled.is_none() {
            stamps = self.create(&mut *backend).await?;
        }
        let stamp = agree(&stamps, journaled.map_or(0, |(epoch, _)| epoch))?;
        let mut store = Store::new(backend, stamp);
        let mut sink = self.kafka.sink();
        if journaled.is_none() {
            // Workers start after that line, so offsets noted without it are another Kafka's.
            if !store.survey(&[]).await?.applied.is_empty()
                && Journal::read(&self.kafka)?.store.is_none()
            {
                return Err(Fault::Gap(
                    "Redis has offsets for this namespace, which Kafka has never heard of; \
                     check that these two belong together"
                        .to_owned(),
                ));
            }
            sink.send(&[Line::Store { shards: stamp.shards, epoch: stamp.epoch }.message()])?;
        }
        if stamp.shards != self.shards {
            warn!("the store keeps the {} shards that it was created with", stamp.shards);
        }
        self.kafka.ensure_relay_topic(stamp.shards, self.creation).await?;
        definitions::verify(&mut store, &journal).await?;
        definitions::load(&mut store, &mut *sink, &self.definitions, Load::UnlessReplaced).await?;
        let _ = self.epoch.set(stamp.epoch);
        Ok(())
    }

    /// Stamps the shards that have no stamp. Instances that start together agree on the first's.
    async fn create(&self, backend: &mut dyn Backend) -> Result<Vec<Option<Stamp>>, Fault> {
        let new = Stamp { shards: self.shards, epoch: backend.now().0 as u64, mode: Mode::Serving };
        let first = new.write(backend, &[None]).await?.pop().flatten().unwrap_or(new);
        Ok(first.write(backend, &vec![None; first.shards.into()]).await?)
    }
}
