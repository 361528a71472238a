//! Writing changed activities back: one swap for each shard, and again for what it left undone.

use std::collections::BTreeMap;

use super::outbox::Elements;
use super::shared::Shares;
use super::{
    Bytes, CachedEntry, Change, Listed, Op, Reply, Shard, Store, StoreError, Swap, Updated, Write,
};
use crate::domain::{Messages, Timestamp};

/// One changed entry, in the form that the backend takes.
pub struct PendingWrite {
    pub change: usize,
    /// The count of its shard's swaps when it was read.
    pub as_of: Option<u64>,
    pub write: Write,
    pub effects: Option<Box<Effects>>,
}

/// What must happen together with the write.
pub struct Effects {
    pub parts: Vec<Write>,
    pub shares: Shares,
    pub timer: Option<Option<Timestamp>>,
    pub weight: usize,
    pub messages: Messages,
    /// These three are before and after.
    pub waiting: [Option<i64>; 2],
    pub listed: [Option<Listed>; 2],
    pub labelled: [Vec<Bytes>; 2],
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
            && self.shares.is_empty()
            && self.timer.is_none()
            && self.messages.is_empty()
            && self.waiting[0] == self.waiting[1]
            && self.listed[0] == self.listed[1]
            && self.labelled[0] == self.labelled[1]
    }
}

impl Store {
    /// Writes `pending`. Those that lost a race go to `todo`, and any that fell with them are sent
    /// again at once.
    pub(super) async fn swap(
        &mut self,
        changes: &mut [impl Change],
        mut pending: BTreeMap<Shard, Vec<PendingWrite>>,
        todo: &mut Vec<usize>,
        updated: &mut Updated,
    ) -> Result<(), StoreError> {
        while !pending.is_empty() {
            let combined = pending.iter_mut().map(|(&s, group)| Ok((s, combine(changes, group)?)));
            let mut swaps: Vec<_> = combined.collect::<Result<_, StoreError>>()?;
            self.unlist_from_blocks(&mut swaps).await?;
            let ops: Vec<_> =
                swaps.into_iter().map(|(shard, swap)| (shard, Op::Swap(swap))).collect();
            let replies = self.call(&ops).await?;
            for ((shard, op), reply) in ops.into_iter().zip(replies) {
                let (Op::Swap(swap), Reply::Swapped { swaps, stale }, Some(group)) =
                    (op, reply, pending.remove(&shard))
                else {
                    return Err(Reply::UNEXPECTED);
                };
                let stands = swap.stands(&stale);
                updated.outboxes.extend((stands && !swap.outbox.is_empty()).then_some(shard));
                // The entries' writes are in the group's order, and the parts follow them all.
                let mut writes = swap.writes.into_iter();
                let entries: Vec<_> = writes.by_ref().take(group.len()).collect();
                for (place, (mut entry, write)) in group.into_iter().zip(entries).enumerate() {
                    for part in entry.effects.iter_mut().flat_map(|effects| &mut effects.parts) {
                        *part = writes.next().ok_or(Reply::UNEXPECTED)?;
                    }
                    if stale.binary_search(&place).is_ok() {
                        todo.push(entry.change);
                    } else if stands || place < swap.independent {
                        let cached = CachedEntry { value: write.value, as_of: Some(swaps) };
                        changes[entry.change].written(cached);
                    } else {
                        pending.entry(shard).or_default().push(PendingWrite { write, ..entry });
                    }
                }
            }
        }
        Ok(())
    }
}

/// Makes one swap of a shard's entries, taking their writes.
fn combine(changes: &[impl Change], group: &mut [PendingWrite]) -> Result<Swap, StoreError> {
    group.sort_by_key(|entry| entry.effects.is_some());
    let mut swap = Swap {
        independent: group.partition_point(|entry| entry.effects.is_none()),
        as_of: group.iter().map(|entry| entry.as_of).min().flatten(),
        writes: Vec::with_capacity(group.len()),
        ..Swap::default()
    };
    let (mut elements, mut parts, mut shares) =
        (Elements::default(), Vec::new(), Shares::default());
    for entry in group {
        let change = &changes[entry.change];
        change.guards().for_each(|(marker, source)| swap.guard(marker, source));
        swap.queued_at = swap.queued_at.or(change.queued_at());
        if let Some(effects) = &mut entry.effects {
            let id = change.activity_id();
            // Refusals go first, so that no rebuild finds the completion and lacks those.
            effects.messages.refusals.iter().for_each(|one| elements.push_refusal(id, one));
            for kind in &effects.messages.reports {
                elements.push(id, kind, &entry.write.value, effects.weight);
            }
            shares.merge(&effects.shares);
            parts.extend(effects.parts.iter_mut().map(std::mem::take));
            add(&mut swap, id, effects);
        }
        swap.writes.push(std::mem::take(&mut entry.write));
    }
    swap.writes.append(&mut parts);
    swap.outbox = elements.finish();
    // Neighbours in a sorted set share most of their path through it.
    swap.list.sort_unstable();
    swap.unlist.sort_unstable();
    swap.shares = shares.finish()?;
    Ok(swap)
}

fn add(swap: &mut Swap, id: &str, effects: &Effects) {
    match effects.timer {
        Some(Some(due)) => swap.enqueue.push((due, id.into())),
        Some(None) => swap.dequeue.push(id.into()),
        None => {}
    }
    if let [before, after] = effects.listed
        && before != after
    {
        swap.unlist.extend(before.map(|half| half.member(id)));
        swap.list.extend(after.map(|half| half.member(id)));
    }
    let [before, after] = &effects.labelled;
    for (members, own, other) in
        [(&mut swap.unlist, before, after), (&mut swap.list, after, before)]
    {
        let changed = own.iter().filter(|start| !other.contains(start));
        members.extend(changed.map(|start| [start, id.as_bytes()].concat()));
    }
    for (hour, change) in effects.waiting.into_iter().zip([-1, 1]) {
        if let Some(hour) = hour.filter(|_| effects.waiting[0] != effects.waiting[1]) {
            *swap.waiting.entry(hour).or_default() += change;
        }
    }
}
