//! The cancels by label that a shard has not finished with. Each is a field of its state.

use super::fields::{VOID_CANCELS, label_cancel_field};
use crate::base::{Text, Timestamp};
use crate::rules::{Repeat, TimedCommand};
use crate::store::encoding::{Symbols, ValueDecoder, ValueEncoder};
use crate::store::{Bytes, Commit, Key, Op, Queue, Reply, Shard, Store, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub struct LabelCancel {
    pub command: TimedCommand,
    /// The last id that has been visited.
    pub after: Option<Text>,
}

impl Commit {
    /// Saves one, or drops it unless it `is_open`.
    pub fn save_label_cancel(
        &mut self,
        LabelCancel { command, after }: &LabelCancel,
        is_open: bool,
    ) {
        let (field, mut value) = (label_cancel_field(command), Bytes::new());
        if is_open {
            ValueEncoder(&mut value).put(after);
            ValueEncoder(&mut value).command(command, &Symbols::default());
        }
        self.refiling.add_label_cancel(&field, &value).expect("its field has its time");
        self.changes.fields.push((field, value));
    }

    /// Saves the events whose triggers' cancels by label do not count.
    pub fn save_void_cancels(&mut self, repeats: &[Repeat]) {
        match repeats {
            [] => self.changes.fields.push((VOID_CANCELS.into(), Bytes::new())),
            _ => self.set(VOID_CANCELS, &repeats),
        }
    }
}

impl Store {
    pub async fn void_cancels(&mut self, shard: Shard) -> Result<Vec<Repeat>, StoreError> {
        Ok(self.read_state::<Vec<_>>([(shard, VOID_CANCELS.into())]).await?.concat())
    }
    pub async fn label_cancels(&mut self, shard: Shard) -> Result<Vec<LabelCancel>, StoreError> {
        let (limit, budget) = (u32::MAX as usize, u32::MAX as usize);
        let op = Op::Due { queue: Queue::Cancels.key(), through: Timestamp::MAX, limit, budget };
        let fields = self.call(&[(shard, op)]).await?.pop().ok_or(Reply::UNEXPECTED)?.members()?;
        let read = |value: Option<Bytes>| {
            // Only another owner can have finished with it between the two reads.
            let mut decoder = ValueDecoder(value.as_deref().ok_or(StoreError::Overtaken)?);
            Ok(LabelCancel {
                after: decoder.take()?,
                command: decoder.command(&Symbols::default())?,
            })
        };
        let values = self.get(Key::STATE, fields.into_iter().map(|field| (shard, field))).await?;
        values.into_iter().map(read).collect()
    }
}
