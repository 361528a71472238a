//! Changing activities: read a batch, apply the rules in Rust, and swap the results in if nobody
//! else got there first. Whatever a change makes decidable is decided in the same swap.

use std::collections::BTreeMap;

use super::backend::SWAPS;
use super::codec::{self, Stored};
use super::draft::{Draft, ReadEntry};
use super::format::SymbolCache;
use super::swap::PendingWrite;
use super::{CachedEntry, Change, Shard, Store, StoreError, Table, Updated};
use crate::domain::{Activity, Entry, Frontier, Part, Progress, Rules};

/// Bounds the memory taken by large activities that are changed or decided together.
const PARTS_BUDGET: usize = 8 << 20;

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
        let ReadEntry { change, shard, guessed, .. } = draft.read;
        if draft.again {
            return self.todo.push(change);
        }
        match draft.finish(self.progress, self.rules, &self.symbols.of(shard)) {
            Some(write) => self.pending.entry(shard).or_default().push(write),
            None if guessed => self.todo.push(change),
            None => {}
        }
    }
}

/// Puts off to the next round the activities whose parts exceed the budget. `weight` gives the bytes
/// that one is about to load, if it loads any.
fn put_off_excess(drafts: &mut [Draft], weight: impl Fn(&Draft, &Activity) -> Option<usize>) {
    let mut spent = 0;
    for draft in drafts.iter_mut().filter(|draft| draft.stored.parted && !draft.again) {
        if let Some(weight) = draft.stored.activity().and_then(|one| weight(draft, one)) {
            draft.again = spent >= PARTS_BUDGET;
            spent += weight;
        }
    }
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
            let (mut drafts, mut labelled) = (Vec::new(), Vec::new());
            for found in found {
                // A small activity is finished at once, while it is in the processor's cache.
                let (version, body) = codec::split_version(found.before.value())?;
                let decode = |symbols: &_| Stored::decode(body, symbols);
                let stored = self.decode_with_symbols(found.shard, decode).await?;
                let mut draft = Draft::new(found, version, stored);
                if draft.stored.parted && draft.read.guessed {
                    // Its parts would be as they are now, and might not fit the guess, or be gone.
                    round.todo.push(draft.read.change);
                } else if draft.stored.parted {
                    drafts.push(draft);
                } else {
                    draft.apply(&mut changes[draft.read.change]);
                    if draft.labelled().is_some() {
                        labelled.push(draft);
                    } else {
                        draft.decide(progress, rules);
                        round.conclude(&mut draft);
                    }
                }
            }

            put_off_excess(&mut drafts, |_, one| {
                (!one.head.is_closed()).then_some(one.head.data_size as usize)
            });
            let to_change = |draft: &Draft, activity: &Activity| {
                let mut parts = changes[draft.read.change].parts(activity);
                parts.extend(activity.head.filtered.then_some(Part::Context));
                parts
            };
            while self.load_parts(&mut drafts, &to_change).await? {}
            for draft in drafts.iter_mut().filter(|draft| !draft.again) {
                draft.apply(&mut changes[draft.read.change]);
            }
            drafts.append(&mut labelled);
            self.decide(&mut drafts, progress, rules).await?;
            drafts.iter_mut().for_each(|draft| round.conclude(draft));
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

    /// Takes each entry as far as it can go, loading the parts that this needs.
    async fn decide(
        &mut self,
        drafts: &mut [Draft],
        progress: Progress,
        rules: &Rules,
    ) -> Result<(), StoreError> {
        self.apply_cancels(drafts.iter_mut().filter_map(Draft::labelled).collect()).await?;
        put_off_excess(drafts, |draft, activity| {
            let is_decidable = activity.head.is_decidable(draft.progress(progress), rules);
            is_decidable.then(|| draft.stored.weight_of_parts())
        });
        let to_advance = |draft: &Draft, activity: &Activity| {
            activity.parts_to_advance(draft.progress(progress), rules)
        };
        self.load_parts(drafts, &to_advance).await?;
        loop {
            drafts
                .iter_mut()
                .filter(|draft| !draft.again)
                .for_each(|draft| draft.decide(progress, rules));
            if !self.load_parts(drafts, &to_advance).await? {
                return Ok(());
            }
        }
    }

    /// Loads the parts that `wanted` names, given a draft and its activity. False if none
    /// was lacking.
    async fn load_parts(
        &mut self,
        drafts: &mut [Draft],
        wanted: &impl Fn(&Draft, &Activity) -> Vec<Part>,
    ) -> Result<bool, StoreError> {
        let (mut places, mut fields) = (Vec::new(), Vec::new());
        for (index, draft) in drafts.iter().enumerate() {
            let Some(activity) =
                draft.stored.activity().filter(|_| draft.stored.parted && !draft.again)
            else {
                continue;
            };
            let mut parts = wanted(draft, activity);
            parts.retain(|&part| draft.lacks(part));
            parts.sort_unstable();
            parts.dedup();
            if !parts.is_empty() && activity.head.amendments.is_some() {
                // Its parts mean nothing beside an older head, so that is read again with them.
                places.push((index, None));
                fields.push((draft.read.shard, draft.read.field.clone()));
            }
            for part in parts {
                places.push((index, Some(part)));
                fields.push((draft.read.shard, part.field(&activity.head)));
            }
        }
        if places.is_empty() {
            return Ok(false);
        }
        let values = self.get(Table::Activities, fields).await?;
        for ((index, part), bytes) in places.into_iter().zip(values) {
            let draft = &mut drafts[index];
            let Some(part) = part else {
                draft.again |= bytes.as_deref() != draft.read.before.value();
                continue;
            };
            match (bytes, &mut draft.stored.entry) {
                (Some(bytes), Entry::Activity(activity)) => {
                    let load = |symbols: &_| part.load(activity, &bytes, symbols);
                    self.decode_with_symbols(draft.read.shard, load).await?;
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
        Ok(true)
    }

    /// An activity whose parts are gone has closed since its head was read, or else is corrupt.
    async fn has_closed(&mut self, draft: &Draft) -> Result<bool, StoreError> {
        let field = (draft.read.shard, draft.read.field.clone());
        let value = self.get(Table::Activities, [field]).await?.pop().flatten();
        if value.as_deref() == draft.read.before.value() {
            return Err(StoreError::Corrupt("an activity without its parts"));
        }
        Ok(true)
    }
}
