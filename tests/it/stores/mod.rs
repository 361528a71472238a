//! One suite for both stores. Every test runs twice: on memory, and on real Redis.

mod activities;
mod inboxes;
mod index;
mod keys;
mod owner;

use eventwait::base::Timestamp;
use eventwait::store::memory::MemoryStore;
use eventwait::store::redis::{RedisOptions, RedisStore};
use eventwait::store::{Connector, Mode, Queue, Store, StoreToken};

use crate::support::{now, servers};

const TOKEN: StoreToken = StoreToken::new(2, 1, Mode::Serving);

pub struct Stores {
    connector: Box<dyn Connector>,
    new: fn() -> Self,
}

impl Stores {
    fn memory() -> Self {
        let connector = Box::new(MemoryStore::new(|| Timestamp(now())));
        Self { connector, new: Self::memory }
    }

    fn redis() -> Self {
        let connector = Box::new(RedisStore::new(RedisOptions {
            address: servers::redis().parse().unwrap(),
            namespace: format!("store{:016x}", fastrand::u64(..)),
            sentinel_master: None,
            sentinel_password: None,
            wait_for_replicas: true,
            wait_for_aof: false,
        }));
        Self { connector, new: Self::redis }
    }

    /// An empty store of the same kind.
    fn another(&self) -> Self {
        (self.new)()
    }

    pub async fn connect(&self) -> Store {
        let mut backend = self.connector.connect().await.unwrap();
        TOKEN.write(&mut *backend, &[None, None]).await.unwrap();
        Store::new(backend, TOKEN)
    }
}

pub async fn earliest(store: &mut Store, queue: Queue) -> Option<Timestamp> {
    store
        .read_status_with_queues()
        .await
        .unwrap()
        .shards
        .iter()
        .filter_map(|s| s.due[queue as usize])
        .min()
}

/// Only Redis has other instances to tell.
#[tokio::test]
async fn the_listener_hears_whether_inboxes_have_grown() {
    let (stores, heard) = (Stores::redis(), std::sync::Mutex::new(None));
    let hear = |have_grown| *heard.lock().unwrap() = Some(have_grown);
    let announce = async {
        let mut backend = stores.connector.connect().await.unwrap();
        while heard.lock().unwrap().is_none() {
            backend.announce(true).await.unwrap();
        }
    };

    tokio::select! {
        error = stores.connector.listen(&hear) => panic!("{error}"),
        done = tokio::time::timeout(crate::support::wait::TIMEOUT, announce) => done.unwrap(),
    }

    assert_eq!(*heard.lock().unwrap(), Some(true));
}

macro_rules! on_both_stores {
    ($(async fn $name:ident($stores:ident) $body:block)+) => {$(
        mod $name {
            use super::*;

            async fn run($stores: Stores) $body

            #[tokio::test]
            async fn in_memory() {
                run(Stores::memory()).await;
            }

            #[tokio::test]
            async fn on_redis() {
                run(Stores::redis()).await;
            }
        }
    )+};
}
use on_both_stores;
