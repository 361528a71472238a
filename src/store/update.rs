//! Changing activities: read a batch, apply the rules in Rust, and swap the results in if nobody
//! else got there first. Whatever a change makes decidable is decided in the same swap.

use std::collections::BTreeMap;

use super::codec::{self, Part, Stored};
use super::outbox::Elements;
use super::{Bytes, Error, Listed, Op, Reply, Shard, Store, Swap, Table, Write};
use crate::domain::{Entry, Frontier, Head, Kind, Progress, Rules, Source, Text, Timestamp};

/// Bounds the memory taken by large activities that are changed or decided together.
const PARTS_BUDGET: usize = 8 << 20;

/// What to do to one `activity_id`.
pub trait Change {
    fn activity_id(&self) -> &Text;

    /// The pages that [`Change::apply`] will touch.
    fn pages(&self, _head: &Head) -> Vec<u32> {
        Vec::new()
    }

    /// Records that must not be noted as applied by the time of the write.
    fn guards(&self) -> impl Iterator<Item = &Source> {
        std::iter::empty()
    }

    /// Runs again on the fresh entry after a lost race, so it must start its findings afresh.
    fn apply(&mut self, entry: &mut Entry);
}

#[derive(Debug, Default)]
pub struct Updated {
    /// The shards whose outbox grew, with repeats.
    pub outboxes: Vec<Shard>,
}

/// One entry between its read and its write.
struct Draft {
    change: usize,
    shard: Shard,
    version: [u8; 8],
    before: Option<Bytes>,
    stored: Stored,
    /// The hour in which the waiting activity that was read was registered.
    was_waiting: Option<i64>,
    was_listed: Option<Listed>,
    /// The parts that are loaded, as they were read.
    parts: BTreeMap<Part, Bytes>,
    messages: Vec<Kind>,
    /// The read is of no use, and is to be made again.
    again: bool,
}

/// A draft in the form that the backend takes.
struct Pending {
    change: usize,
    writes: Vec<Write>,
    timer: Option<Option<Timestamp>>,
    body: Bytes,
    weight: usize,
    messages: Vec<Kind>,
    /// These two are before and after.
    waiting: [Option<i64>; 2],
    listed: [Option<Listed>; 2],
}

impl Store {
    /// Applies changes to distinct activity ids.
    pub async fn update<C: Change>(
        &mut self,
        changes: &mut [C],
        frontier: Frontier,
        rules: &Rules,
    ) -> Result<Updated, Error> {
        let mut updated = Updated::default();
        let mut todo: Vec<usize> = (0..changes.len()).collect();
        while !todo.is_empty() {
            let mut drafts = self.read(changes, &todo).await?;
            let mut spent = 0;
            self.load_parts(&mut drafts, |draft, head| {
                draft.again = spent >= PARTS_BUDGET;
                spent += head.data_size as usize;
                let pages = changes[draft.change].pages(head).into_iter().map(Part::Page);
                pages.chain(head.filtered.then_some(Part::Context)).collect()
            })
            .await?;
            for draft in drafts.iter_mut().filter(|draft| !draft.again) {
                draft.apply(&mut changes[draft.change]);
            }

            let progress = Progress { frontier, now: self.now() };
            self.load_ripe(&mut drafts, progress, rules).await?;
            todo.clear();
            let mut pending = BTreeMap::<Shard, Vec<Pending>>::new();
            for mut draft in drafts {
                if draft.again {
                    todo.push(draft.change);
                    continue;
                }
                let (shard, id) = (draft.shard, changes[draft.change].activity_id());
                draft.decide(progress, rules);
                if let Some(write) = draft.finish(id, progress, rules) {
                    pending.entry(shard).or_default().push(write);
                }
            }
            self.swap(changes, pending, &mut todo, &mut updated).await?;
        }
        Ok(updated)
    }

    async fn read(&mut self, changes: &[impl Change], todo: &[usize]) -> Result<Vec<Draft>, Error> {
        let ids = || todo.iter().map(|&change| changes[change].activity_id());
        let shards: Vec<_> = ids().map(|id| self.shard_of_activity(id)).collect();
        let fields: Vec<_> =
            shards.iter().copied().zip(ids().map(|id| codec::entry_field(id))).collect();
        let values = self.get(Table::Activities, fields).await?;
        let mut drafts = Vec::with_capacity(todo.len());
        for ((&change, shard), before) in todo.iter().zip(shards).zip(values) {
            let (version, body) = codec::split_version(before.as_deref())?;
            let stored = Stored::decode(body)?;
            drafts.push(Draft {
                change,
                shard,
                version,
                before,
                was_waiting: stored.waiting_since(),
                was_listed: Listed::of(&stored.entry),
                stored,
                parts: BTreeMap::new(),
                messages: Vec::new(),
                again: false,
            });
        }
        Ok(drafts)
    }

    /// Loads the rest of each activity that may be decided, or puts it off to the next round.
    async fn load_ripe(
        &mut self,
        drafts: &mut [Draft],
        progress: Progress,
        rules: &Rules,
    ) -> Result<(), Error> {
        let mut spent = 0;
        self.load_parts(drafts, |draft, head| {
            if !head.is_ripe(progress, rules) {
                return Vec::new();
            }
            draft.again = spent >= PARTS_BUDGET;
            spent += draft.stored.weight_of_parts();
            (0..head.pages()).map(Part::Page).collect()
        })
        .await
    }

    /// Loads the parts that `wanted` names for each waiting activity that has parts.
    async fn load_parts(
        &mut self,
        drafts: &mut [Draft],
        mut wanted: impl FnMut(&mut Draft, &Head) -> Vec<Part>,
    ) -> Result<(), Error> {
        let (mut places, mut fields) = (Vec::new(), Vec::new());
        for (index, draft) in drafts.iter_mut().enumerate() {
            let parted = draft.stored.parted && draft.stored.entry.is_waiting() && !draft.again;
            let Some(head) = draft.stored.activity().filter(|_| parted).map(|a| a.head.clone())
            else {
                continue;
            };
            let mut parts = wanted(draft, &head);
            parts.retain(|_| !draft.again);
            parts.sort_unstable();
            parts.dedup();
            for part in parts.into_iter().filter(|&part| draft.lacks(part)) {
                places.push((index, part));
                fields.push((draft.shard, part.field(&head)));
            }
        }
        let values = self.get(Table::Activities, fields).await?;
        for ((index, part), bytes) in places.into_iter().zip(values) {
            let draft = &mut drafts[index];
            // Parts go only when the activity is forgotten: this worker slept through all that.
            let bytes = bytes.ok_or(Error::Corrupt("an activity without its parts"))?;
            if let Entry::Activity(activity) = &mut draft.stored.entry {
                part.load(activity, &bytes)?;
                draft.parts.insert(part, bytes);
            }
        }
        Ok(())
    }

    /// Writes `pending`. Those that lost a race go to `todo`, and the rest are sent again at once.
    async fn swap(
        &mut self,
        changes: &[impl Change],
        mut pending: BTreeMap<Shard, Vec<Pending>>,
        todo: &mut Vec<usize>,
        updated: &mut Updated,
    ) -> Result<(), Error> {
        while !pending.is_empty() {
            let ops: Vec<_> = pending
                .iter_mut()
                .map(|(&shard, group)| (shard, Op::Swap(combine(changes, group))))
                .collect();
            let replies = self.call(&ops).await?;
            for ((shard, op), reply) in ops.into_iter().zip(replies) {
                let (Op::Swap(swap), Some(group)) = (op, pending.remove(&shard)) else {
                    return Err(Reply::UNEXPECTED);
                };
                let Reply::Stale(stale) = reply else {
                    updated.outboxes.extend((!swap.outbox.is_empty()).then_some(shard));
                    continue;
                };
                // Each draft's writes begin with the one that is checked.
                let mut writes = swap.writes.into_iter().enumerate().peekable();
                for mut draft in group {
                    let Some((place, first)) = writes.next() else { break };
                    let parts =
                        std::iter::from_fn(|| writes.next_if(|(_, w)| w.expect == Write::ANY));
                    draft.writes =
                        [first].into_iter().chain(parts.map(|(_, write)| write)).collect();
                    if stale.binary_search(&place).is_ok() {
                        todo.push(draft.change);
                    } else {
                        pending.entry(shard).or_default().push(draft);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Makes one swap of a shard's drafts, taking their writes.
fn combine(changes: &[impl Change], group: &mut [Pending]) -> Swap {
    let mut swap = Swap::default();
    let mut elements = Elements::default();
    for draft in group {
        let change = &changes[draft.change];
        let id = change.activity_id();
        for source in change.guards() {
            match swap.guards.iter_mut().find(|(partition, _)| *partition == source.partition) {
                Some((_, least)) => *least = source.offset.min(*least),
                None => swap.guards.push((source.partition.clone(), source.offset)),
            }
        }
        swap.writes.append(&mut draft.writes);
        match draft.timer {
            Some(Some(due)) => swap.enqueue.push((due, id.as_bytes().to_vec())),
            Some(None) => swap.dequeue.push(id.as_bytes().to_vec()),
            None => {}
        }
        if let [before, after] = draft.listed
            && before != after
        {
            swap.unlist.extend(before.map(|half| half.member(id)));
            swap.list.extend(after.map(|half| half.member(id)));
        }
        for kind in &draft.messages {
            elements.push(id, kind, &draft.body, draft.weight);
        }
        for (hour, change) in draft.waiting.into_iter().zip([-1, 1]) {
            if let Some(hour) = hour.filter(|_| draft.waiting[0] != draft.waiting[1]) {
                *swap.waiting.entry(hour).or_default() += change;
            }
        }
    }
    swap.outbox = elements.finish();
    swap
}

impl Draft {
    fn lacks(&self, part: Part) -> bool {
        self.stored.activity().is_some_and(|activity| match part {
            Part::Context => !self.parts.contains_key(&part),
            Part::Page(page) => page < activity.head.pages() && !activity.pages.contains_key(&page),
        })
    }

    fn apply(&mut self, change: &mut impl Change) {
        let identity = |stored: &Stored| {
            stored.activity().map(|a| (a.head.registration, a.head.registered_at))
        };
        let before = identity(&self.stored);
        change.apply(&mut self.stored.entry);
        let outgrown =
            !self.stored.parted && self.stored.activity().is_some_and(Stored::needs_parts);
        if outgrown || identity(&self.stored) != before {
            // All of its parts are still to be written.
            self.stored.parted = self.stored.activity().is_some_and(Stored::needs_parts);
            self.parts = match self.stored.activity().filter(|_| self.stored.parted) {
                Some(activity) => {
                    Part::all(&activity.head).map(|part| (part, Vec::new())).collect()
                }
                None => BTreeMap::new(),
            };
        }
    }

    fn decide(&mut self, progress: Progress, rules: &Rules) {
        let is_due = |due| due <= progress.frontier.all;
        match &mut self.stored.entry {
            Entry::Activity(activity) if activity.head.is_ripe(progress, rules) => {
                self.messages = activity.decide(progress, rules);
            }
            Entry::Activity(_) | Entry::Free => {}
            entry
                if self.stored.timer.is_some()
                    && entry.timer(progress, rules).is_some_and(is_due) =>
            {
                *entry = Entry::Free;
            }
            _ => {}
        }
    }

    /// What to write, if anything changed.
    fn finish(mut self, id: &str, progress: Progress, rules: &Rules) -> Option<Pending> {
        let timer = self.stored.entry.timer(progress, rules);
        let moved = std::mem::replace(&mut self.stored.timer, timer) != timer;
        let body = self.stored.encode();
        let mut writes = vec![codec::versioned(codec::entry_field(id), self.version, &body)];
        if let Some(activity) = self.stored.activity() {
            for (part, before) in &self.parts {
                let value = part.encode(activity);
                if value != *before {
                    writes.push(Write {
                        field: part.field(&activity.head),
                        expect: Write::ANY,
                        value,
                    });
                }
            }
        }
        let before = self.before.as_deref().and_then(|value| value.get(8..)).unwrap_or_default();
        (writes.len() > 1 || body != before).then(|| Pending {
            change: self.change,
            writes,
            timer: moved.then_some(timer),
            weight: self.stored.weight_of_parts(),
            body,
            messages: self.messages,
            waiting: [self.was_waiting, self.stored.waiting_since()],
            listed: [self.was_listed, Listed::of(&self.stored.entry)],
        })
    }
}
