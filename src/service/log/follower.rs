//! Putting one shard's commits together again, from the records of its partition.

use super::Header;
use crate::store::{Bytes, Changes, LogPosition, StoreError};

pub struct Follower {
    /// After the last whole commit.
    pub position: LogPosition,
    /// Those that have been read since they were last taken.
    pub changes: Option<Changes>,
    /// The highest number of any owner so far.
    pub owner: u64,
    /// A commit is missing before one that was read.
    pub has_gap: bool,
    /// The first parts of the next commit, and how many they are.
    parts: (Bytes, usize),
}

impl Follower {
    pub fn new(position: LogPosition) -> Self {
        Self {
            position,
            changes: None,
            owner: position.owner,
            has_gap: false,
            parts: Default::default(),
        }
    }

    /// Takes in the next record of its shard.
    pub fn read(&mut self, header: Header, offset: i64, value: &[u8]) -> Result<(), StoreError> {
        let is_known =
            header.generation != self.position.generation || offset < self.position.offset;
        if is_known || header.owner < self.owner {
            return Ok(());
        }
        // An owner that died may have left half a commit, whose number the next uses again.
        if std::mem::replace(&mut self.owner, header.owner) != header.owner || header.part == 0 {
            self.parts = Default::default();
        }
        let (bytes, count) = &mut self.parts;
        if header.number <= self.position.number || header.part != *count {
            return Ok(());
        }
        bytes.extend(value);
        *count += 1;
        if *count == header.parts {
            let changes = self.changes.get_or_insert_default();
            changes.add(bytes)?;
            self.has_gap |= header.number != self.position.number + 1;
            let (number, owner, totals) = (header.number, header.owner, changes.totals);
            self.position =
                LogPosition { number, owner, totals, offset: offset + 1, ..self.position };
        }
        Ok(())
    }
}
