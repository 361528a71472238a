//! The one migration of a store of format 1 or 2, whose state was only in Redis.
//!
//! It is the first part of a rebuild, and so has that one's lease, and every shard in the relay's group.
//! The old keys stay as they are until the journal has the new generation. So whoever takes over from a
//! migration that was stopped either begins again, or finds that only an ordinary rebuild is left.
//!
//! | file | job |
//! |---|---|
//! | `check` | whether the old store is whole, and how much of each outbox is published |
//! | `outbox` | publishing the rest |
//! | `generation` | writing the entries to the state topic |
//! | `window` | which events are to be held again |

mod check;
mod generation;
mod outbox;
mod window;

use std::collections::BTreeSet;

use tracing::info;

pub use check::{check_before_migration, is_unmigrated};

use super::{Rebuild, RebuildMember, TakenStore};
use crate::base::Text;
use crate::kafka::Publisher;
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::store::{Hint, Shard, Store};

/// This many offsets of dead letters shared a hint.
const REPLAY_BLOCK: i64 = 1024;

/// Leaves a store for `rebuild` to load, with nothing of an earlier format. It does no harm to any other.
pub async fn migrate(
    rebuild: Rebuild<'_>,
    taken: &mut TakenStore,
    membership: &mut RebuildMember<'_>,
) -> Result<(), ServiceError> {
    let (store, journal) = (&mut taken.store, Journal::read(rebuild.kafka)?);
    if let Some(epoch) = check::old_epoch(&journal) {
        info!("migrating the store from an earlier format");
        taken.is_intact = false;
        store.set_migrating(true).await?;
        rebuild.progress.begin("publishing what the earlier release had decided", 0);
        let publish = async |publisher: &mut dyn Publisher, shards: &[Shard]| {
            // The earlier release has stopped by now, so this look is final.
            let metadata = publisher.metadata(shards)?;
            let published = check::published(rebuild.kafka, store, epoch, &metadata).await?;
            outbox::publish(rebuild, store, publisher, epoch, published).await
        };
        membership.as_owner(publish).await?;
        rebuild.progress.begin("converting the activities", 0);
        generation::write(rebuild, store, &journal, &mut *membership.publisher).await?;
    }
    if store.is_migrating().await? {
        copy_hints(rebuild, store, &mut *membership.publisher).await?;
    }
    // Now, so that Redis never needs room for both. It may also have been restored from an old snapshot.
    Ok(store.delete_old_keys().await?)
}

/// Copies the hints that holding the events again does not bring back.
async fn copy_hints(
    Rebuild { state, kafka, .. }: Rebuild<'_>,
    store: &mut Store,
    publisher: &mut dyn Publisher,
) -> Result<(), ServiceError> {
    let (topics, mut refused) = (kafka.topics(), BTreeSet::new());
    let since = store.now() - state.config.rules.event_window;
    let mut notices = kafka.read_since(&[&topics.notices], since)?;
    while !notices.unfinished().is_empty() {
        for notice in notices.next_batch(4096)? {
            if notice.header("ce_type") == Some(b"eventwait.command-refused") {
                refused.extend(notice.key.and_then(|key| Text::from_utf8(key).ok()));
            }
        }
        publisher.keep_membership()?;
    }

    let mut hints = Vec::from_iter(refused.iter().map(|id| Hint::Refusals(id)));
    for (partition, range) in kafka.ranges(&[&topics.dead_letters])? {
        let blocks = range.start / REPLAY_BLOCK..=range.known_end(&partition)? / REPLAY_BLOCK;
        hints.extend(blocks.map(|block| Hint::Replays((partition.number, block))));
    }
    for hints in hints.chunks(512) {
        store.copy_old_hints(hints).await?;
        publisher.keep_membership()?;
    }
    Ok(())
}
