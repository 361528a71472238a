//! Cancels by label.
//!
//! Reading one only records it in every shard, under its first label. From then on, whoever changes
//! a labelled activity first applies the cancels that are recorded under its labels. A timer has the
//! relay visit the rest, a few at a time, and then remove the record.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::codec::{self, decode};
use super::format::ValueEncoder;
use super::labels::LabelScan;
use super::listed::label_hash;
use super::{Bytes, Listed, Op, Reply, Shard, Store, StoreError, Swap, Table};
use crate::domain::{Frontier, Head, Label, LabelCancel, Rules, Text, Timestamp};

/// Begins the timer of a label, and its field. No id begins so, as UTF-8 has no such byte.
pub const LABEL_TIMER: u8 = 0xff;
/// Activities that one step cancels, and the cancels of one label that it works on.
const ACTIVITIES: usize = 1024;
const CANCELS: usize = 16;

#[derive(Serialize, Deserialize)]
struct RecordedCancel {
    cancel: LabelCancel,
    /// The last id of this shard that has been visited.
    after: Option<Text>,
}

/// Those under one label in one shard, the earliest first.
struct CancelList {
    shard: Shard,
    field: Bytes,
    version: [u8; 8],
    cancels: Vec<RecordedCancel>,
}

/// Activities to visit, and the operations that then record the progress.
#[derive(Default)]
pub struct CancelStep {
    pub ids: Vec<Text>,
    pub afterwards: Vec<(Shard, Op)>,
}

fn field(label: &Label) -> Bytes {
    [&[LABEL_TIMER][..], &label_hash(label)].concat()
}

/// The frontier at which every registration before a cancel has been applied.
fn due(recorded: &RecordedCancel, rules: &Rules) -> Timestamp {
    rules.passes(recorded.cancel.time)
}

impl CancelList {
    /// Adds its write and its timer.
    fn add_to(self, swap: &mut Swap, rules: &Rules) {
        match self.cancels.first() {
            Some(first) => swap.enqueue.push((due(first, rules), self.field.clone())),
            None => swap.dequeue.push(self.field.clone()),
        }
        swap.uncounted = true;
        swap.writes.push(codec::versioned(self.field, self.version, |bytes| {
            if !self.cancels.is_empty() {
                ValueEncoder(bytes).put(&self.cancels);
            }
        }));
    }
}

impl Store {
    async fn read_cancels(
        &mut self,
        fields: Vec<(Shard, Bytes)>,
    ) -> Result<Vec<CancelList>, StoreError> {
        let values = self.get(Table::Activities, fields.clone()).await?;
        let read = |((shard, field), value): (_, Option<Bytes>)| {
            let (version, body) = codec::split_version(value.as_deref())?;
            let cancels = value.as_ref().map(|_| decode(body, "a cancel by label")).transpose()?;
            Ok(CancelList { shard, field, version, cancels: cancels.unwrap_or_default() })
        };
        fields.into_iter().zip(values).map(read).collect()
    }

    /// Recording a cancel again does no harm, even after it has been carried out.
    pub async fn record_cancels(
        &mut self,
        cancels: &[LabelCancel],
        rules: &Rules,
    ) -> Result<(), StoreError> {
        let mut by_field = BTreeMap::<_, Vec<_>>::new();
        for cancel in cancels {
            let first = cancel.command.labels.all().first();
            first
                .into_iter()
                .for_each(|label| by_field.entry(field(label)).or_default().push(cancel));
        }
        let mut shards = Vec::from_iter(self.shards().filter(|_| !by_field.is_empty()));
        while !shards.is_empty() {
            let fields =
                shards.iter().flat_map(|&shard| by_field.keys().map(move |f| (shard, f.clone())));
            let mut swaps = BTreeMap::<Shard, Swap>::new();
            for mut list in self.read_cancels(fields.collect()).await? {
                let new = by_field[&list.field].iter();
                list.cancels
                    .extend(new.map(|&one| RecordedCancel { cancel: one.clone(), after: None }));
                list.cancels.sort_by_key(|one| (one.cancel.time, one.cancel.place));
                list.cancels.dedup_by(|a, b| a.cancel == b.cancel);
                let swap = swaps.entry(list.shard).or_default();
                list.add_to(swap, rules);
            }
            let ops =
                Vec::from_iter(swaps.into_iter().map(|(shard, swap)| (shard, Op::Swap(swap))));
            let is_stale =
                |reply: &Reply| matches!(reply, Reply::Swapped { stale, .. } if !stale.is_empty());
            let replies = ops.iter().zip(self.call(&ops).await?);
            shards = replies
                .filter(|(_, reply)| is_stale(reply))
                .map(|(&(shard, _), _)| shard)
                .collect();
        }
        Ok(())
    }

    /// Applies the recorded cancels that concern these activities.
    pub(super) async fn apply_cancels(
        &mut self,
        mut heads: Vec<(Shard, &mut Head)>,
    ) -> Result<(), StoreError> {
        let mut users = BTreeMap::<_, Vec<usize>>::new();
        for (place, (shard, head)) in heads.iter().enumerate() {
            for label in head.labels.all() {
                users.entry((*shard, field(label))).or_default().push(place);
            }
        }
        let lists = self.read_cancels(users.keys().cloned().collect()).await?;
        for (list, places) in lists.iter().zip(users.values()) {
            for RecordedCancel { cancel, .. } in &list.cancels {
                places.iter().for_each(|&place| heads[place].1.cancel_by_label(cancel));
            }
        }
        Ok(())
    }

    /// Finds the next activities to visit for the label `timers` that are due.
    pub(super) async fn find_cancelled(
        &mut self,
        timers: Vec<(Shard, Bytes)>,
        frontier: Frontier,
        rules: &Rules,
    ) -> Result<CancelStep, StoreError> {
        if timers.is_empty() {
            return Ok(CancelStep::default());
        }
        let lists = self.read_cancels(timers).await?;
        let count = |list: &CancelList| {
            list.cancels.partition_point(|one| due(one, rules) <= frontier.all).min(CANCELS)
        };
        let scans = Vec::from_iter(lists.iter().flat_map(|list| {
            list.cancels[..count(list)].iter().map(|RecordedCancel { cancel, after }| {
                let (labels, after) = (&cancel.command.labels, after.as_deref());
                LabelScan { shard: list.shard, half: Listed::Waiting, labels, prefix: "", after }
            })
        }));
        let limit = ACTIVITIES.div_ceil(scans.len().max(1)).max(2);
        let (mut pages, mut step) =
            (self.scan_labels(&scans, limit).await?.into_iter(), CancelStep::default());
        for mut list in lists {
            let mut own = pages.by_ref().take(count(&list));
            list.cancels.retain_mut(|recorded| {
                let Some(ids) = own.next() else { return true };
                recorded.after = ids.get(limit - 1).cloned();
                step.ids.extend(ids);
                recorded.after.is_some()
            });
            // If a cancel is recorded meanwhile, this fails and the step is done again.
            let (shard, mut swap) = (list.shard, Swap::default());
            list.add_to(&mut swap, rules);
            step.afterwards.push((shard, Op::Swap(swap)));
        }
        Ok(step)
    }
}
