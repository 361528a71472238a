//! Upgrading the recorded store of format 1, with a crash after each number of calls.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use eventwait::domain::{Millis, Timestamp};
use eventwait::store::{Backend, Memory, Op, Reply, Shard, StoreError, StoreToken};
use percent_encoding::percent_decode_str;
use redis::Commands;
use serde_json::Value;

use super::Stores;
use crate::support::servers;

/// A connection that fails after some calls, and whose clock may be ahead.
struct Crashing {
    backend: Box<dyn Backend>,
    calls: usize,
    ahead: Millis,
}

#[async_trait]
impl Backend for Crashing {
    async fn call(&mut self, token: &str, ops: &[(Shard, Op)]) -> Result<Vec<Reply>, StoreError> {
        self.calls = self.calls.checked_sub(1).ok_or(StoreError::Unavailable("a crash".into()))?;
        self.backend.call(token, ops).await
    }

    fn fork(&self) -> Box<dyn Backend> {
        self.backend.fork()
    }

    async fn make_durable(&mut self) -> Result<(), StoreError> {
        self.backend.make_durable().await
    }

    async fn memory(&mut self) -> Result<Memory, StoreError> {
        self.backend.memory().await
    }

    async fn announce(&mut self, shards: &[Shard]) -> Result<(), StoreError> {
        self.backend.announce(shards).await
    }

    fn now(&self) -> Timestamp {
        self.backend.now() + self.ahead
    }
}

fn restore(redis: &mut redis::Connection, namespace: &str) {
    let recording: Value =
        serde_json::from_str(include_str!("../../deploy/formats/1.json")).unwrap();
    let bytes = |text: &str| Vec::from_iter(percent_decode_str(text));
    for kind in ["hashes", "sorted_sets"] {
        for (key, items) in recording[kind].as_object().unwrap() {
            let key = key.replace(recording["namespace"].as_str().unwrap(), namespace);
            for (name, value) in items.as_object().unwrap() {
                let () = match value.as_str() {
                    Some(value) => redis.hset(&key, bytes(name), bytes(value)).unwrap(),
                    None => redis.zadd(&key, bytes(name), value.as_i64().unwrap()).unwrap(),
                };
            }
        }
    }
}

/// Each entry of each key, with its field before it, whether it is packed or spilled.
fn entries(redis: &mut redis::Connection, namespace: &str) -> BTreeSet<Vec<u8>> {
    let mut entries = BTreeSet::new();
    for key in redis.keys::<_, Vec<String>>(format!("{namespace}:*")).unwrap() {
        match key.rsplit(':').next().unwrap() {
            "spill2" => entries.extend(redis.zrange::<_, Vec<Vec<u8>>>(&key, 0, -1).unwrap()),
            "keys2" => {
                for (field, value) in redis.hgetall::<_, BTreeMap<Vec<u8>, Vec<u8>>>(&key).unwrap()
                {
                    let mut packed = &value[..];
                    while let Some((length, rest)) = packed.split_first_chunk() {
                        let entry;
                        (entry, packed) = rest.split_at(u32::from_be_bytes(*length) as usize);
                        entries.extend((!entry.is_empty()).then(|| [&field, entry].concat()));
                    }
                }
            }
            name => assert!(!["keys", "spill", "held", "ids"].contains(&name), "{key} is left"),
        }
        let () = redis.del(&key).unwrap();
    }
    entries
}

#[tokio::test]
async fn an_upgrade_that_crashes_after_any_call_is_finished_by_the_next_with_the_same_entries() {
    let mut redis = redis::Client::open(servers::redis()).unwrap().get_connection().unwrap();
    let mut results = Vec::new();
    for calls in 0.. {
        let namespace = format!("upgrade{:016x}", fastrand::u64(..));
        restore(&mut redis, &namespace);
        let connector = Stores::redis_in(namespace.clone()).connector;
        let mut backend =
            Crashing { backend: connector.connect().await.unwrap(), calls, ahead: Millis(0) };
        let crashed = StoreToken::read(&mut backend, 2).await.is_err();
        // The lease has run out.
        (backend.calls, backend.ahead) = (usize::MAX, Millis::seconds(60));
        let tokens = StoreToken::read(&mut backend, 2).await.unwrap();
        assert!(tokens[0].is_some() && tokens[0] == tokens[1]);
        results.push(entries(&mut redis, &namespace));
        if !crashed {
            break;
        }
    }
    let whole = results.pop().unwrap();
    assert!(
        results.len() > 20 && whole.len() > 50,
        "{} crashes, {} entries",
        results.len(),
        whole.len()
    );
    assert_eq!(results.iter().position(|entries| *entries != whole), None);
}
