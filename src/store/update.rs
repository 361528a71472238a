//! Changing activities: read a batch, apply the rules in Rust, and swap the results in if nobody
//! else got there first. Whatever a change makes decidable is decided in the same swap.

use std::collections::BTreeMap;

use super::backend::SWAPS;
use super::codec::{self, Part, Stored};
use super::format::{SymbolCache, Symbols};
use super::shared::{Shares, large_data};
use super::swap::{Effects, PendingWrite};
use super::{Bytes, CachedEntry, Change, Listed, Shard, Store, StoreError, Table, Updated, Write};
use crate::domain::{Entry, Frontier, Head, MessageKind, Progress, Rules};

/// Bounds the memory taken by large activities that are changed or decided together.
const PARTS_BUDGET: usize = 8 << 20;

/// One entry as it was read or guessed.
struct ReadEntry {
    change: usize,
    shard: Shard,
    field: Bytes,
    before: CachedEntry,
    guessed: bool,
}

/// What one pass over the changes leaves to be written, and to be read again.
struct Round<'a> {
    progress: Progress,
    rules: &'a Rules,
    symbols: SymbolCache,
    pending: BTreeMap<Shard, Vec<PendingWrite>>,
    todo: &'a mut Vec<usize>,
}

impl Round<'_> {
    fn conclude(&mut self, draft: &mut Draft) {
        if draft.again {
            return self.todo.push(draft.change);
        }
        draft.decide(self.progress, self.rules);
        match draft.finish(self.progress, self.rules, &self.symbols.of(draft.shard)) {
            Some(write) => self.pending.entry(draft.shard).or_default().push(write),
            None if draft.guessed => self.todo.push(draft.change),
            None => {}
        }
    }
}

/// One entry between its read and its write.
struct Draft {
    change: usize,
    shard: Shard,
    field: Bytes,
    version: [u8; 8],
    before: CachedEntry,
    /// It was not read, so only a write can show that it was right.
    guessed: bool,
    stored: Stored,
    /// The hour in which the waiting activity that was read was registered.
    was_waiting: Option<i64>,
    was_listed: Option<Listed>,
    /// The parts that are loaded, as they were read.
    parts: BTreeMap<Part, Bytes>,
    /// Begins with a share less for each mark that was loaded.
    shares: Shares,
    messages: Vec<MessageKind>,
    /// The read is of no use, and is to be made again.
    again: bool,
}

impl Store {
    /// Applies changes to distinct activity ids.
    pub async fn update<C: Change>(
        &mut self,
        changes: &mut [C],
        frontier: Frontier,
        rules: &Rules,
    ) -> Result<Updated, StoreError> {
        let mut updated = Updated::default();
        let mut todo: Vec<usize> = (0..changes.len()).collect();
        let mut guesses: Vec<_> = changes.iter_mut().map(Change::guess).collect();
        while !todo.is_empty() {
            let found = self.read(changes, std::mem::take(&mut todo), &mut guesses).await?;
            let progress = Progress { frontier, now: self.now() };
            let mut round = Round {
                progress,
                rules,
                symbols: self.symbols.clone(),
                pending: BTreeMap::new(),
                todo: &mut todo,
            };
            let mut drafts = Vec::new();
            for found in found {
                // A small activity is finished at once, while it is in the processor's cache.
                let (version, body) = codec::split_version(found.before.value())?;
                let decode = |symbols: &_| Stored::decode(body, symbols);
                let stored = self.decode_with_symbols(found.shard, decode).await?;
                let mut draft = Draft::new(found, version, stored);
                if draft.stored.parted && draft.guessed {
                    // Its parts would be as they are now, and might not fit the guess, or be gone.
                    round.todo.push(draft.change);
                } else if draft.stored.parted {
                    drafts.push(draft);
                } else {
                    draft.apply(&mut changes[draft.change]);
                    round.conclude(&mut draft);
                }
            }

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
            self.load_decidable(&mut drafts, progress, rules).await?;
            for mut draft in drafts {
                round.conclude(&mut draft);
            }
            let pending = round.pending;
            self.swap(changes, pending, &mut todo, &mut updated).await?;
        }
        self.add_symbols().await?;
        Ok(updated)
    }

    /// Takes the guesses, and reads the rest.
    async fn read(
        &mut self,
        changes: &[impl Change],
        todo: Vec<usize>,
        guesses: &mut [Option<CachedEntry>],
    ) -> Result<Vec<ReadEntry>, StoreError> {
        let id = |change: usize| changes[change].activity_id();
        let todo: Vec<_> = todo.iter().map(|&c| (c, self.shard_of_activity(id(c)))).collect();
        let unknown = || todo.iter().filter(|(change, _)| guesses[*change].is_none());
        let mut swaps = BTreeMap::new();
        swaps.extend(unknown().map(|&(_, shard)| (shard, None)));
        let counts = swaps.keys().map(|&shard| (shard, SWAPS.to_vec()));
        let entries = unknown().map(|&(change, shard)| (shard, codec::entry_field(id(change))));
        let fields: Vec<_> = counts.chain(entries).collect();
        let mut values = self.get(Table::Activities, fields).await?.into_iter();
        for (count, text) in swaps.values_mut().zip(values.by_ref()) {
            *count = text.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
        }

        let found = |(change, shard): (usize, Shard)| {
            let guessed = guesses[change].is_some();
            let before = guesses[change].take().unwrap_or_else(|| CachedEntry {
                value: values.next().flatten().unwrap_or_default(),
                as_of: swaps[&shard],
            });
            ReadEntry { change, shard, field: codec::entry_field(id(change)), before, guessed }
        };
        Ok(todo.into_iter().map(found).collect())
    }

    /// Loads the rest of each activity that may be decided, or puts it off to the next round.
    async fn load_decidable(
        &mut self,
        drafts: &mut [Draft],
        progress: Progress,
        rules: &Rules,
    ) -> Result<(), StoreError> {
        let mut spent = 0;
        self.load_parts(drafts, |draft, head| {
            if !head.is_decidable(progress, rules) {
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
    ) -> Result<(), StoreError> {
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
            match (bytes, &mut draft.stored.entry) {
                (Some(bytes), Entry::Activity(activity)) => {
                    let load = |symbols: &_| part.load(activity, &bytes, symbols);
                    self.decode_with_symbols(draft.shard, load).await?;
                    if let Part::Page(page) = part {
                        let marks = activity.pages[&page].iter().flat_map(|slot| &slot.marks);
                        draft.shares.add(-1, marks.filter_map(|mark| mark.event.data.large()));
                    }
                    draft.parts.insert(part, bytes);
                }
                _ if draft.again => {}
                _ => draft.again = self.has_closed(draft).await?,
            }
        }
        Ok(())
    }

    /// An activity whose parts are gone has closed since its head was read, or else is corrupt.
    async fn has_closed(&mut self, draft: &Draft) -> Result<bool, StoreError> {
        let field = (draft.shard, draft.field.clone());
        let value = self.get(Table::Activities, [field]).await?.pop().flatten();
        if value.as_deref() == draft.before.value() {
            return Err(StoreError::Corrupt("an activity without its parts"));
        }
        Ok(true)
    }
}

impl Draft {
    fn new(found: ReadEntry, version: [u8; 8], stored: Stored) -> Self {
        let ReadEntry { change, shard, field, before, guessed } = found;
        Self {
            change,
            field,
            shard,
            version,
            before,
            guessed,
            was_waiting: stored.waiting_since(),
            was_listed: Listed::of(&stored.entry),
            stored,
            parts: BTreeMap::new(),
            shares: Shares::default(),
            messages: Vec::new(),
            again: false,
        }
    }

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
        if let Entry::Activity(activity) = &mut self.stored.entry {
            activity.settle(progress, rules);
        }
        match &mut self.stored.entry {
            Entry::Activity(activity) if activity.head.is_decidable(progress, rules) => {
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
    fn finish(
        &mut self,
        progress: Progress,
        rules: &Rules,
        symbols: &Symbols,
    ) -> Option<PendingWrite> {
        let timer = self.stored.entry.timer(progress, rules);
        let moved = std::mem::replace(&mut self.stored.timer, timer) != timer;
        let encode = |bytes: &mut Bytes| self.stored.encode(bytes, symbols);
        let write = codec::versioned(std::mem::take(&mut self.field), self.version, encode);
        let (mut parts, mut shares) = (Vec::new(), Shares::default());
        if let Some(activity) = self.stored.activity().filter(|_| self.stored.parted) {
            shares = std::mem::take(&mut self.shares);
            shares.add(1, large_data(activity));
            for (part, before) in &self.parts {
                let value = part.encode(activity, symbols);
                if value != *before {
                    parts.push(Write {
                        field: part.field(&activity.head),
                        expect: Write::ANY,
                        value,
                    });
                }
            }
        }
        if parts.is_empty() && write.body() == self.before.value.get(8..).unwrap_or_default() {
            return None;
        }
        let effects = Effects {
            parts,
            shares,
            timer: moved.then_some(timer),
            weight: self.stored.weight_of_parts(),
            messages: std::mem::take(&mut self.messages),
            waiting: [self.was_waiting, self.stored.waiting_since()],
            listed: [self.was_listed, Listed::of(&self.stored.entry)],
        };
        let effects = (!effects.is_empty()).then(|| Box::new(effects));
        Some(PendingWrite { change: self.change, as_of: self.before.as_of, write, effects })
    }
}
