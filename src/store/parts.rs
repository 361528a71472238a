//! Loading and deleting all the parts of a large activity.

use super::shared::{Shares, large_data};
use super::{Shard, Store, StoreError, Table, Write};
use crate::domain::{Activity, Head, LARGE_DATA, Part};

/// Parts and data may go between two reads of an activity. It is read again up to this many times.
pub const READ_ATTEMPTS: usize = 8;

pub fn deletions(head: &Head) -> impl Iterator<Item = Write> {
    Part::all(head).map(|part| Write {
        field: part.field(head),
        expect: Write::ANY,
        value: Vec::new(),
    })
}

impl Store {
    /// Makes whole the activities that have parts. False if something of one is gone.
    pub(super) async fn fill(
        &mut self,
        mut activities: Vec<(Shard, &mut Activity)>,
    ) -> Result<bool, StoreError> {
        let fields: Vec<_> = activities
            .iter()
            .flat_map(|(shard, a)| Part::all(&a.head).map(|part| (*shard, part.field(&a.head))))
            .collect();
        let mut values = self.get(Table::Activities, fields).await?.into_iter();
        for (shard, activity) in &mut activities {
            for (part, bytes) in Part::all(&activity.head).zip(values.by_ref()) {
                let Some(bytes) = bytes else { return Ok(false) };
                self.decode_with_symbols(*shard, |symbols| part.load(activity, &bytes, symbols))
                    .await?;
            }
        }
        self.load_large_data(&mut activities).await
    }

    /// The writes that delete the parts of a closed activity, if it still has them. Its pages are
    /// loaded if they name shared data, or if `load_pages`.
    pub(super) async fn delete_parts(
        &mut self,
        shard: Shard,
        activity: &mut Activity,
        load_pages: bool,
        shares: &mut Shares,
    ) -> Result<Vec<Write>, StoreError> {
        let mut writes: Vec<_> = deletions(&activity.head).collect();
        if load_pages || activity.head.data_size > LARGE_DATA as u64 {
            let fields: Vec<_> = writes.iter().map(|write| (shard, write.field.clone())).collect();
            let values = self.get(Table::Activities, fields).await?;
            for ((part, write), bytes) in Part::all(&activity.head).zip(&mut writes).zip(values) {
                let Some(bytes) = bytes else { continue };
                self.decode_with_symbols(shard, |symbols| part.load(activity, &bytes, symbols))
                    .await?;
                // Only the swap that finds the page there may give up its shares.
                write.expect = bytes.first_chunk().copied().unwrap_or(Write::ANY);
            }
            shares.add(-1, large_data(activity));
        }
        Ok(writes)
    }
}
