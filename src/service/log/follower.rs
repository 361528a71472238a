//! Putting one shard's commits together again, from the records of its partition.

use super::LogKey;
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
    pub fn read(&mut self, header: LogKey, offset: i64, value: &[u8]) -> Result<(), StoreError> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::FORMAT;

    /// A record's owner, the number of its commit, and which half of that it is.
    type Half = (u64, u64, usize);

    /// Each commit sets one field, which has its owner and its number.
    fn follow(position: LogPosition, records: &[Half]) -> (Vec<Bytes>, Follower) {
        let mut follower = Follower::new(position);
        for (offset, &(owner, number, part)) in (0..).zip(records) {
            let fields = vec![(vec![owner as u8, number as u8], vec![1])];
            let bytes = Changes { fields, ..Changes::default() }.encode();
            let halves: [&[u8]; 2] = bytes.split_at(bytes.len() - 4).into();
            let header =
                LogKey { format: FORMAT, generation: 0, shard: 0, owner, number, part, parts: 2 };
            follower.read(header, offset, halves[part]).unwrap();
        }
        let fields = follower.changes.take().unwrap_or_default().fields;
        (fields.into_iter().map(|(field, _)| field).collect(), follower)
    }

    #[test]
    fn only_whole_commits_of_the_latest_owner_count_and_each_once() {
        for (case, records, expected) in [
            ("in order", &[(1, 1, 0), (1, 1, 1), (1, 2, 0), (1, 2, 1)][..], &[[1, 1], [1, 2]][..]),
            ("sent twice", &[(1, 1, 0), (1, 1, 0), (1, 1, 1), (1, 1, 0), (1, 1, 1)], &[[1, 1]]),
            ("a half at the end", &[(1, 1, 0), (1, 1, 1), (1, 2, 0)], &[[1, 1]]),
            ("a half of a dead owner", &[(1, 1, 0), (2, 1, 0), (2, 1, 1)], &[[2, 1]]),
            ("halves of two owners", &[(1, 1, 0), (2, 1, 1)], &[]),
            ("a zombie after a claim", &[(2, 0, 0), (1, 1, 0), (1, 1, 1)], &[]),
            ("a zombie within a commit", &[(2, 1, 0), (1, 1, 0), (1, 1, 1), (2, 1, 1)], &[[2, 1]]),
        ] {
            let (fields, follower) = follow(LogPosition::default(), records);
            assert_eq!(fields, expected, "{case}");
            assert_eq!(
                (follower.position.number, follower.has_gap),
                (expected.len() as u64, false),
                "{case}"
            );
        }
    }

    #[test]
    fn it_goes_on_from_its_position_and_notices_a_missing_commit() {
        let records = [(1, 1, 0), (1, 1, 1), (1, 3, 0), (1, 3, 1)];
        for (number, has_gap) in [(1, true), (2, false)] {
            let (fields, follower) =
                follow(LogPosition { number, offset: 2, ..LogPosition::default() }, &records);
            assert_eq!(
                (fields, follower.has_gap, follower.position.offset),
                (vec![vec![1, 3]], has_gap, 4)
            );
        }
        let of_another_generation = LogPosition { generation: 1, ..LogPosition::default() };
        assert_eq!(follow(of_another_generation, &records).1.position, of_another_generation);
    }
}
