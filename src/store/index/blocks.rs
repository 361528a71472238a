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

/// A block that is being made. Each id is written as the length of what it shares with the one before, and
/// the rest.
#[derive(Default)]
struct BlockWriter {
    body: Bytes,
    last: Bytes,
}

impl BlockWriter {
    fn push(&mut self, id: &[u8]) {
        let shared = id.iter().zip(&self.last).take_while(|(a, b)| a == b).count();
        let mut encoder = ValueEncoder(&mut self.body);
        encoder.put(&shared);
        encoder.bytes(&id[shared..]);
        self.last.truncate(shared);
        self.last.extend_from_slice(&id[shared..]);
    }

    fn take_block(&mut self) -> Option<Bytes> {
        let Self { body, last } = std::mem::take(self);
        (!body.is_empty()).then(|| [&bound(&last)[..], &[0], &body].concat())
    }

    /// Gives one block, or several of about the same size if one would be too large.
    fn finish(mut self) -> Result<Vec<Bytes>, StoreError> {
        if self.body.len() <= BLOCK_SIZE {
            return Ok(Vec::from_iter(self.take_block()));
        }
        let size = self.body.len().div_ceil(self.body.len().div_ceil(BLOCK_SIZE));
        let (mut piece, mut blocks) = (Self::default(), Vec::new());
        visit(&self.body, |id| {
            piece.push(id);
            if piece.body.len() >= size {
                blocks.extend(piece.take_block());
            }
        })?;
        blocks.extend(piece.take_block());
        Ok(blocks)
    }
}

/// A block's last id as its [`bound`], and its ids.
fn split(block: &[u8]) -> Result<(&[u8], &[u8]), StoreError> {
    let end = memchr::memchr(0, block).ok_or(CORRUPT)?;
    Ok((&block[..end], &block[end + 1..]))
}

fn visit(body: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), StoreError> {
    let (mut decoder, mut id) = (ValueDecoder(body), Bytes::new());
    while !decoder.0.is_empty() {
        let (shared, rest): (usize, &[u8]) = decoder.take()?;
        id.truncate(shared);
        id.extend_from_slice(rest);
        each(&id);
    }
    Ok(())
}

pub fn decode(block: &[u8]) -> Result<Vec<Text>, StoreError> {
    let mut ids = Vec::new();
    visit(split(block)?.1, |id| ids.push(Text::from_utf8(id).or(Err(CORRUPT))))?;
    ids.into_iter().collect()
}

/// The blocks for the ids in `body` after some sorted `changes`, which each add an id or take it out.
fn merge(body: &[u8], changes: &[(Text, bool)]) -> Result<Vec<Bytes>, StoreError> {
    // The last change to an id decides.
    let last = changes.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
    let (mut changes, mut writer) = (last.peekable(), BlockWriter::default());
    writer.body.reserve(2 * BLOCK_SIZE);
    visit(body, |id| {
        let mut stays = true;
        while let Some((changed, is_added)) = changes.next_if(|(own, _)| own.as_bytes() <= id) {
            stays = changed.as_bytes() != id;
            if *is_added {
                writer.push(changed.as_bytes());
            }
        }
        if stays {
            writer.push(id);
        }
    })?;
    changes.filter(|(_, is_added)| *is_added).for_each(|(id, _)| writer.push(id.as_bytes()));
    writer.finish()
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
            let (last, body) = split(&block)?;
            let is_inside = |(id, _): &&(Text, bool)| {
                id.bytes().map(|byte| byte + 1).le(last[1..].iter().copied())
            };
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(is_inside).count());
            if own.is_empty() {
                continue;
            }
            let mut new = merge(body, own)?;
            // It may be unchanged, and a split may leave one piece just as it was.
            let stays = new.extract_if(.., |piece| *piece == block).count() > 0;
            self.index.list.append(&mut new);
            self.index.unlist.extend((!stays).then_some(block));
        }
        self.index.list.extend(merge(&[], rest)?);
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
