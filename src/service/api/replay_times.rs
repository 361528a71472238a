//! Remembering which dead letters were replayed, since each stays in its topic afterwards.
//!
//! Dead letters need only Kafka, so nothing here fails, or waits for a Redis that is away.

use std::collections::{BTreeMap, BTreeSet};

use tracing::warn;

use super::session::{ApiError, ApiSession};
use crate::base::{Millis, Timestamp};
use crate::kafka::Record;
use crate::store::Hint;

/// Well over the week for which Kafka keeps a dead letter by default.
const REMEMBERED: Millis = Millis::seconds(30 * 24 * 3600);
/// This many offsets share a hint, so that a page takes few calls.
const BLOCK: i64 = 1024;
/// Enough for every dead letter of a block to be replayed many times.
const MOST_READ: usize = 100_000;

/// A dead letter's partition, offset and time. A topic that is made again repeats the first two.
pub(super) type LetterKey = (i32, i64, Option<Timestamp>);

pub(super) fn letter_key(letter: &Record) -> LetterKey {
    (letter.source.partition.number, letter.source.offset, letter.time)
}

fn block(&(partition, offset, _): &LetterKey) -> (i32, i64) {
    (partition, offset / BLOCK)
}

impl ApiSession<'_> {
    pub(super) async fn remember_replays(&mut self, letters: &[LetterKey]) {
        let now = self.service.connector.now();
        let hint = |letter| (Hint::Replays(block(letter)), now + REMEMBERED, (letter, now));
        let hints = Vec::from_iter(letters.iter().map(hint));
        let add = async { Ok::<_, ApiError>(self.healthy_store().await?.add_hints(&hints).await?) };
        if let Err(error) = add.await {
            warn!("replayed dead letters will not be listed as such: {error}");
        }
    }

    /// When each of `letters` was last replayed, as far as Redis knows.
    pub(super) async fn replay_times(
        &mut self,
        letters: &[Record],
    ) -> BTreeMap<LetterKey, Timestamp> {
        let blocks = BTreeSet::from_iter(letters.iter().map(|letter| block(&letter_key(letter))));
        let read = async {
            let (store, mut times) = (self.healthy_store().await?, BTreeMap::new());
            for hint in blocks.into_iter().map(Hint::Replays) {
                let found: Vec<(LetterKey, Timestamp)> =
                    store.read_hints(&hint, Timestamp::MIN, MOST_READ).await?;
                times.extend(found);
            }
            Ok::<_, ApiError>(times)
        };
        read.await.unwrap_or_default()
    }
}
