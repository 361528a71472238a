//! The cancels by label that a shard has not finished with. Each is a field of its state.

use super::filing::Refiling;
use super::format::{Symbols, ValueDecoder, ValueEncoder};
use super::{Bytes, Commit, Key, Op, Queue, Reply, Shard, Store, StoreError, codec};
use crate::domain::{Text, TimedCommand, Timestamp};

const LABEL_CANCEL: u8 = b'c';

#[derive(Clone, Debug, PartialEq)]
pub struct LabelCancel {
    pub command: TimedCommand,
    /// The last id that has been visited.
    pub after: Option<Text>,
}

fn field(command: &TimedCommand) -> Bytes {
    codec::encode(&[LABEL_CANCEL], &(command.time, command.place()))
}

/// Keeps [`Queue::Cancels`] in step with a change of the state, if that is of such a cancel.
pub(super) fn refile(
    refiling: &mut Refiling,
    field: &[u8],
    value: &[u8],
) -> Result<(), StoreError> {
    if let Some(rest) = field.strip_prefix(&[LABEL_CANCEL]) {
        let queued = Some((Queue::Cancels, ValueDecoder(rest).take()?));
        let (before, after) = if value.is_empty() { (queued, None) } else { (None, queued) };
        refiling.requeue(field, before, after);
    }
    Ok(())
}

impl Commit {
    /// Saves one, or drops it unless it `is_open`.
    pub fn save_label_cancel(
        &mut self,
        LabelCancel { command, after }: &LabelCancel,
        is_open: bool,
    ) {
        let (field, mut value) = (field(command), Bytes::new());
        if is_open {
            ValueEncoder(&mut value).put(after);
            ValueEncoder(&mut value).command(command, &Symbols::default());
        }
        refile(&mut self.refiling, &field, &value).expect("its field has its time");
        self.changes.fields.push((field, value));
    }
}

impl Store {
    pub async fn label_cancels(&mut self, shard: Shard) -> Result<Vec<LabelCancel>, StoreError> {
        let (limit, budget) = (u32::MAX as usize, u32::MAX as usize);
        let op = Op::Due { queue: Queue::Cancels.key(), through: Timestamp::MAX, limit, budget };
        let fields = self.call(&[(shard, op)]).await?.pop().ok_or(Reply::UNEXPECTED)?.members()?;
        let read = |value: Option<Bytes>| {
            let mut decoder = ValueDecoder(value.as_deref().unwrap_or_default());
            Ok(LabelCancel {
                after: decoder.take()?,
                command: decoder.command(&Symbols::default())?,
            })
        };
        let values = self.get(Key::STATE, fields.into_iter().map(|field| (shard, field))).await?;
        values.into_iter().map(read).collect()
    }
}
