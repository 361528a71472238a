//! The commands that a shard kept outside its entries: those that waited in its queue for the frontier,
//! and its cancels by label.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::shard::{COMMANDS, OldShard};
use super::v2;
use crate::base::{Source, Text, Timestamp};
use crate::rules::{
    Action, Amend, CancelLabelled, CommandPlace, Firing, Labels, Rules, TimedCommand, TriggerResult,
};
use crate::store::encoding::{Symbols, ValueDecoder, codec};
use crate::store::{LabelCancel, StoreError, TriggerCounts};

#[derive(Deserialize)]
enum QueuedOrigin {
    Trigger(Firing),
    Record(Source),
}

#[derive(Deserialize)]
enum QueuedAction {
    Cancel(Option<Text>),
    /// Its activity follows.
    Start,
    Amend(Box<Amend>),
    /// It has had its effect, and was only to be counted.
    Count(TriggerResult),
}

pub struct QueuedCommand {
    pub command: TimedCommand,
    /// The frontier had passed it when it was queued, so later commands may have gone before it.
    pub is_late: bool,
}

#[derive(Default)]
pub struct OldCommands {
    /// By `activity_id`.
    pub queued: BTreeMap<Text, Vec<QueuedCommand>>,
    pub label_cancels: Vec<LabelCancel>,
    pub counts: TriggerCounts,
}

impl OldCommands {
    /// The cancels by label are left for [`Self::add_label_cancels`].
    pub async fn read(shard: &mut OldShard) -> Result<Self, StoreError> {
        let mut all = Self { counts: shard.trigger_counts().await?, ..Self::default() };
        shard.members(COMMANDS).await?.iter().try_for_each(|member| all.add_queued(member))?;
        Ok(all)
    }

    /// A member began with its order, and ended with the length of that.
    fn add_queued(&mut self, member: &[u8]) -> Result<(), StoreError> {
        let body = member
            .split_last_chunk()
            .and_then(|(rest, length)| rest.get(usize::from(u16::from_be_bytes(*length))..));
        let mut decoder = ValueDecoder(body.ok_or(StoreError::Corrupt("a queued command"))?);
        let (id, time, origin, _, is_late, action): (_, _, _, Rules, _, _) = decoder.take()?;
        let (source, firing) = match origin {
            QueuedOrigin::Trigger(firing) => (firing.source.clone(), Some(Box::new(firing))),
            QueuedOrigin::Record(source) => (source, None),
        };
        let action = match action {
            QueuedAction::Cancel(reason) => Action::Cancel { reason, labels: Labels::default() },
            QueuedAction::Amend(amend) => Action::Amend(amend),
            QueuedAction::Start => {
                let mut old = v2::head(&mut decoder, &Symbols::default())?;
                v2::context(&mut decoder, &mut old)?;
                v2::slots(&mut decoder, &mut old, &Symbols::default())?;
                Action::Register(Box::new(old.activity))
            }
            QueuedAction::Count(result) => {
                if let Some(firing) = firing {
                    self.counts.entry(firing.trigger).or_default()[result as usize] += 1;
                }
                return Ok(());
            }
        };
        let command = TimedCommand { time, source, firing, action };
        self.queued.entry(id).or_default().push(QueuedCommand { command, is_late });
        Ok(())
    }

    /// Each visits its activities again from the first, which does no harm to those that it has cancelled.
    pub fn add_label_cancels(&mut self, value: &[u8], topic: &str) -> Result<(), StoreError> {
        let list: Vec<(Timestamp, CommandPlace, CancelLabelled, Option<Text>)> =
            codec::decode(value, "a cancel by label")?;
        for (time, place, CancelLabelled { labels, reason }, _) in list {
            let (source, action) = (place.source(None, topic), Action::Cancel { reason, labels });
            let command = TimedCommand { time, source, firing: None, action };
            self.label_cancels.push(LabelCancel { command, after: None });
        }
        Ok(())
    }
}
