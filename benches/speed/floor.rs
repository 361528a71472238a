//! The least that Redis could do for an event: one field of a bulk read and one of a bulk write.

use std::hash::{BuildHasher, RandomState};

use crate::support::private_redis::PrivateRedis;
use crate::usage::{Meter, Role, settle};
use crate::workload::{Key, TYPES, Workload};

const BATCH: usize = 3000;
const HASHES: usize = 16;
const WAITING: [u8; 56] = [b'w'; 56];
const MATCHED: [u8; 56] = [b'm'; 56];

/// Microseconds of a fresh Redis's CPU for each event of the workload.
pub fn measure(workload: &Workload) -> f64 {
    let redis = PrivateRedis::start(&[]);
    let mut connection = redis.connection().unwrap();
    let hasher = RandomState::new();
    let batches = Vec::from_iter(workload.events.chunks(BATCH).map(|batch| {
        let mut fields = vec![Vec::new(); HASHES];
        for key @ &Key { kind, match_key } in batch {
            let (class, name) = TYPES[kind];
            let field = format!("{class}/{name}/{match_key}");
            fields[hasher.hash_one(key) as usize % HASHES].push(field);
        }
        fields
    }));
    // In another order than the events', so that Redis does not read its memory in sequence.
    let mut stored = vec![Vec::new(); HASHES];
    for (hash, fields) in stored.iter_mut().enumerate() {
        fields.extend(batches.iter().flat_map(|batch| &batch[hash]).cloned());
        fastrand::shuffle(fields);
    }
    calls(&stored, Some(&WAITING)).exec(&mut connection).unwrap();

    let processes = vec![(Role::Redis, redis.process.id())];
    settle(processes.clone());
    let meter = Meter::start(processes);
    for batch in &batches {
        let found: Vec<Vec<Vec<u8>>> = calls(batch, None).query(&mut connection).unwrap();
        assert!(found.iter().flatten().all(|record| *record == WAITING), "a record is not there");
        calls(batch, Some(&MATCHED)).exec(&mut connection).unwrap();
    }
    meter.read().cpu(&[Role::Redis]) * 1e6 / workload.events.len() as f64
}

/// One call for each hash, which writes `value` to its fields, or else reads them.
fn calls(fields: &[Vec<String>], value: Option<&[u8]>) -> redis::Pipeline {
    let mut pipeline = redis::pipe();
    for (hash, fields) in fields.iter().enumerate().filter(|(_, fields)| !fields.is_empty()) {
        pipeline.cmd(if value.is_some() { "HSET" } else { "HMGET" }).arg(hash);
        for field in fields {
            pipeline.arg(field).arg(value);
        }
    }
    pipeline
}
