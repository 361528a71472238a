//! Packing the ids of completed activities into blocks of the index.
//!
//! A member of a sorted set takes Redis about 100 bytes, and a day's history has many ids. So the
//! owner moves them into blocks of neighbours. A block is one member, which sorts by its last id, and
//! no two blocks overlap.

use std::collections::BTreeSet;

use super::filing::Refiling;
use crate::base::{Text, Timestamp};
use crate::store::encoding::{ValueDecoder, ValueEncoder};
use crate::store::{Bytes, Edit, Key, Listed, Op, Shard, Store, StoreError};

const BLOCK: u8 = b'b';
/// A block is split when its ids take more bytes than this.
const BLOCK_SIZE: usize = 512;
/// Fewer ids than this are not worth a round trip of their own, and are packed later.
const MANY: usize = 128;
const CORRUPT: StoreError = StoreError::Corrupt("a block of the index");

/// The first block from here on is the only one that may have `id`.
///
/// UTF-8 has no byte 255. With one added to each, a zero can end the id, and the order is kept.
fn bound(id: &[u8]) -> Bytes {
    [BLOCK].into_iter().chain(id.iter().map(|byte| byte + 1)).collect()
}

/// Reads up to `limit` blocks, from the one that may have `id`.
pub fn scan(id: &[u8], limit: usize) -> Op {
    Op::Scan { set: Key::INDEX, from: bound(id), to: vec![BLOCK + 1], limit }
}

/// Each id is written as the length of what it shares with the one before, and the rest.
fn encode(ids: &[Text], blocks: &mut Vec<Bytes>) {
    let Some(last) = ids.last() else { return };
    let (mut block, mut before) = (bound(last.as_bytes()), &[][..]);
    block.push(0);
    let start = block.len();
    for id in ids.iter().map(|id| id.as_bytes()) {
        let shared = id.iter().zip(before).take_while(|(a, b)| a == b).count();
        ValueEncoder(&mut block).put(&(shared, &id[shared..]));
        before = id;
    }
    match (block.len() - start).div_ceil(BLOCK_SIZE) {
        pieces @ 2.. if ids.len() > 1 => {
            ids.chunks(ids.len().div_ceil(pieces)).for_each(|piece| encode(piece, blocks));
        }
        _ => blocks.push(block),
    }
}

pub fn decode(block: &[u8]) -> Result<Vec<Text>, StoreError> {
    let mut decoder = ValueDecoder(&block[memchr::memchr(0, block).ok_or(CORRUPT)? + 1..]);
    let (mut ids, mut id) = (Vec::with_capacity(BLOCK_SIZE / 2), Bytes::new());
    while !decoder.0.is_empty() {
        let (shared, rest): (usize, &[u8]) = decoder.take()?;
        id.truncate(shared);
        id.extend(rest);
        ids.push(Text::from_utf8(&id).or(Err(CORRUPT))?);
    }
    Ok(ids)
}

/// The completed activities among `members`, sorted.
fn completed(members: &[Bytes]) -> Result<Vec<Text>, StoreError> {
    let ids = members.iter().filter_map(|member| member.strip_prefix(&[Listed::Completed as u8]));
    let mut ids =
        ids.map(|id| Text::from_utf8(id).or(Err(CORRUPT))).collect::<Result<Vec<_>, _>>()?;
    ids.sort_unstable();
    Ok(ids)
}

/// A change to one shard's blocks, and the changes of the index that are to make it.
struct BlockEdit<'a> {
    shard: Shard,
    /// Sorted. Each says whether it is to be added, or else taken out.
    ids: Vec<(Text, bool)>,
    index: &'a mut Refiling,
}

impl<'a> BlockEdit<'a> {
    fn new(
        shard: Shard,
        (added, removed): (Vec<Text>, Vec<Text>),
        index: &'a mut Refiling,
    ) -> Self {
        let (added, removed) =
            (added.into_iter().map(|id| (id, true)), removed.into_iter().map(|id| (id, false)));
        let mut ids = Vec::from_iter(added.chain(removed));
        ids.sort();
        Self { shard, ids, index }
    }

    /// `blocks` include every one that may have one of the ids.
    fn apply(self, blocks: BTreeSet<Bytes>) -> Result<(), StoreError> {
        let mut rest = &self.ids[..];
        for block in blocks {
            if rest.first().is_none_or(|(first, _)| bound(first.as_bytes()) > block) {
                continue;
            }
            let (mut ids, mut new, own) = (decode(&block)?, Vec::new(), rest);
            let own = &own[..own.partition_point(|(id, _)| Some(id) <= ids.last())];
            rest = &rest[own.len()..];
            for (id, is_added) in own {
                match (ids.binary_search(id), is_added) {
                    (Err(place), true) => ids.insert(place, id.clone()),
                    (Ok(place), false) => drop(ids.remove(place)),
                    _ => {}
                }
            }
            encode(&ids, &mut new);
            // It may be unchanged, and a split may leave one piece just as it was.
            let stays = new.extract_if(.., |piece| *piece == block).count() > 0;
            self.index.list.append(&mut new);
            self.index.unlist.extend((!stays).then_some(block));
        }
        let added = rest.iter().filter(|(_, is_added)| *is_added).map(|(id, _)| id.clone());
        encode(&Vec::from_iter(added), &mut self.index.list);
        Ok(())
    }
}

impl Store {
    /// Moves up to `limit` completed ids of each shard into its blocks.
    pub async fn pack_index(
        &mut self,
        owner: u64,
        shards: &[Shard],
        limit: usize,
    ) -> Result<(), StoreError> {
        let [from, to] = [0, 1].map(|step| vec![Listed::Completed as u8 + step]);
        let scan = Op::Scan { set: Key::INDEX, from, to, limit };
        let mut all = Vec::new();
        for reply in
            self.call(&Vec::from_iter(shards.iter().map(|&one| (one, scan.clone())))).await?
        {
            all.push(Refiling { unlist: reply.members()?, ..Refiling::default() });
        }
        let mut edits = Vec::new();
        for (&shard, index) in shards.iter().zip(&mut all) {
            edits.push(BlockEdit::new(shard, (completed(&index.unlist)?, Vec::new()), index));
        }
        self.edit_blocks(edits).await?;
        let edits = |(&shard, Refiling { list, unlist, .. }): (&Shard, _)| {
            let list = list.into_iter().map(|block| (Timestamp(0), block)).collect();
            (shard, owner, vec![Edit::Remove(Key::INDEX, unlist), Edit::Add(Key::INDEX, list)])
        };
        self.edit_as_owner(shards.iter().zip(all).map(edits)).await
    }

    /// Has changes that unlist completed activities take them out of the blocks as well. Those that list
    /// [`MANY`] of them put them straight into blocks.
    pub(in crate::store) async fn refile_blocks<'r>(
        &mut self,
        shards: impl Iterator<Item = (Shard, &'r mut Refiling)>,
    ) -> Result<(), StoreError> {
        let mut edits = Vec::new();
        for (shard, index) in shards {
            let mut added = completed(&index.list)?;
            match added.len() >= MANY {
                true => index.list.retain(|member| member[0] != Listed::Completed as u8),
                false => added.clear(),
            }
            edits.push(BlockEdit::new(shard, (added, completed(&index.unlist)?), index));
        }
        self.edit_blocks(edits).await
    }

    async fn edit_blocks(&mut self, mut edits: Vec<BlockEdit<'_>>) -> Result<(), StoreError> {
        edits.retain(|edit| !edit.ids.is_empty());
        // Ids that are close together fall in a few blocks in a row. The others are looked up singly.
        let limit = |edit: &BlockEdit| edit.ids.len() / 4 + 2;
        let in_a_row = |edit: &BlockEdit| (edit.shard, scan(edit.ids[0].0.as_bytes(), limit(edit)));
        let replies = self.call(&edits.iter().map(in_a_row).collect::<Vec<_>>()).await?;
        let (mut found, mut places, mut scans) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (edit, reply)) in edits.iter().zip(replies).enumerate() {
            let blocks = reply.members()?;
            if let Some(last) = blocks.get(limit(edit) - 1) {
                for (id, _) in edit.ids.iter().filter(|(id, _)| bound(id.as_bytes()) > *last) {
                    places.push(place);
                    scans.push((edit.shard, scan(id.as_bytes(), 1)));
                }
            }
            found.push(BTreeSet::from_iter(blocks));
        }
        for (place, reply) in places.into_iter().zip(self.call(&scans).await?) {
            found[place].extend(reply.members()?);
        }
        edits.into_iter().zip(found).try_for_each(|(edit, blocks)| edit.apply(blocks))
    }
}
