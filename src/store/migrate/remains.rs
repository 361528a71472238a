//! What is left of an old store once Kafka has its state: hints to copy, and keys to delete.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::shard::{ACTIVITIES, COMMANDS, OUTBOX, OldShard};
use crate::base::Timestamp;
use crate::store::backend::packed::{FIELD_SIZE, pack, unpack, untimed};
use crate::store::encoding::codec;
use crate::store::{Bytes, Edit, Hint, Key, Op, Queue, Store, StoreError};

/// The packed and the spilled entries of keys, in formats 1 and 2.
const TABLES: [(Key, Key); 2] = [(Key("keys"), Key("spill")), (Key("keys2"), Key("spill2"))];
const OTHERS: [&str; 8] = ["index", "hours", "timers", "history", "held", "held2", "ids", "ids2"];

/// A field of the first shard's [`Key::META`], from the start of a migration until the store serves.
const MIGRATING: &[u8] = b"migrating";

impl Store {
    /// Fails if Redis refuses a command that the earlier releases could do without.
    pub async fn try_new_commands(&mut self) -> Result<(), StoreError> {
        self.scan_fields((0, Key::META), None, 1).await?;
        let unused = Op::Write { guard: None, edits: vec![Edit::Unlink(Key("unused"))] };
        self.call(&[(0, unused)]).await.map(drop)
    }

    pub async fn is_migrating(&mut self) -> Result<bool, StoreError> {
        Ok(self.get(Key::META, [(0, MIGRATING.into())]).await?.pop().flatten().is_some())
    }

    pub async fn set_migrating(&mut self, is_migrating: bool) -> Result<(), StoreError> {
        let edit = match is_migrating {
            true => Edit::Set(Key::META, vec![(MIGRATING.into(), b"1".into())]),
            false => Edit::Delete(Key::META, vec![MIGRATING.into()]),
        };
        self.call(&[(0, Op::Write { guard: None, edits: vec![edit] })]).await.map(drop)
    }

    /// The old tables cannot be listed by subject, so each hint must be asked for. Copying one twice
    /// does no harm.
    pub async fn copy_old_hints(&mut self, hints: &[Hint<'_>]) -> Result<(), StoreError> {
        let subjects = Vec::from_iter(hints.iter().map(|hint| codec::encode(&[0, 0], hint)));
        let mut found = vec![Vec::<Bytes>::new(); hints.len()];
        for (is_hashed, (keys, spill)) in [false, true].into_iter().zip(TABLES) {
            let locate = |subject: &Bytes| {
                let shard = (xxh3_64(subject) % u64::from(self.token().shards)) as u16;
                let hash = xxh3_128(subject).to_le_bytes();
                (shard, if is_hashed { hash[..FIELD_SIZE].to_vec() } else { subject.clone() })
            };
            let fields = Vec::from_iter(subjects.iter().map(locate));
            let values = self.get(keys, fields.clone()).await?;
            for (((shard, field), value), entries) in fields.into_iter().zip(values).zip(&mut found)
            {
                entries.extend(unpack(&value.unwrap_or_default()).map(Bytes::from));
                // An empty entry says that more have spilled.
                if entries.iter().any(Bytes::is_empty) {
                    let [from, to] = [b"H", b"I"].map(|bound| [&field[..], bound].concat());
                    let scan = Op::Scan { set: spill, from, to, limit: u32::MAX as usize };
                    let spilled = OldShard::new(self, shard).run(scan).await?.members()?;
                    entries.extend(spilled.iter().map(|member| member[field.len()..].to_vec()));
                }
            }
        }

        let mut items = Vec::new();
        for (subject, entries) in subjects.into_iter().zip(found) {
            let (mut latest, mut packed) = (Timestamp::MIN, Bytes::new());
            for (entry, (time, _)) in entries.iter().filter_map(|one| Some((one, untimed(one)?))) {
                latest = latest.max(time);
                pack(&mut packed, |bytes| bytes.extend(entry));
            }
            let (shard, field) = self.locate_subject(subject);
            items.extend((!packed.is_empty()).then_some((shard, (latest, (field, packed)))));
        }
        self.append_timed(items, Queue::Held).await.map(drop)
    }

    /// Deletes all that only the earlier formats had.
    pub async fn delete_old_keys(&mut self) -> Result<(), StoreError> {
        for shard in self.shards() {
            let mut old = OldShard::new(self, shard);
            let tables = TABLES.into_iter().flat_map(|(keys, spill)| [keys, spill]);
            let keys = [ACTIVITIES, OUTBOX, COMMANDS].into_iter().chain(OTHERS.map(Key));
            let fields = Edit::Delete(Key::META, old.status().await?.fields);
            let edits = keys.chain(tables).map(Edit::Unlink).chain([fields]).collect();
            old.run(Op::Write { guard: None, edits }).await?;
        }
        Ok(())
    }
}
