//! Writing the entries of an old store to the state topic, as its first generation.
//!
//! Each shard goes on from its old checkpoints. Some later records have had their effect already, and are
//! known by their marks, by their places in the log of amendments, or as the pending commands that they are.

use std::collections::{BTreeMap, BTreeSet};

use super::window::held_events;
use crate::base::{Text, Timestamp};
use crate::kafka::{Kafka, Publisher, Record};
use crate::rules::Timeline;
use crate::service::ServiceError;
use crate::service::journal::Journal;
use crate::service::recovery::Rebuild;
use crate::service::recovery::seed::{Ledger, Seed};
use crate::store::migrate::{OldCommands, OldEntry, OldShard, RECEIPT_HEADER, Receipt, timeline};
use crate::store::{Store, StoreToken, least};

pub async fn write(
    rebuild @ Rebuild { state, kafka, .. }: Rebuild<'_>,
    store: &mut Store,
    journal: &Journal,
    publisher: &mut dyn Publisher,
) -> Result<(), ServiceError> {
    let (topic, rules) = (&state.config.commands_topic, state.config.rules);
    let StoreToken { epoch, shards, .. } = store.token();
    let mut seed = Seed::new(kafka, (epoch, shards), rules)?;
    let (mut ledgers, mut looks_back_to) = (Vec::new(), Timestamp::MAX);
    let mut add = |id: &str, entry, queued| {
        let (timeline, timer) = timeline(entry, queued, topic, &rules);
        looks_back_to = looks_back_to.min(first_lookup(&timeline));
        seed.add(id, timeline, timer)
    };
    for shard in store.shards() {
        let mut old = OldShard::new(store, shard);
        let mut commands = OldCommands::read(&mut old).await?;
        let (mut cursor, mut seen) = (None, BTreeSet::new());
        loop {
            let mut page = old.page(cursor).await?;
            page.entries.retain(|(id, _)| seen.insert(id.clone()));
            let completions = fetch_completions(kafka, &page.entries)?;
            for (id, mut entry) in page.entries {
                if let OldEntry::Activity(activity) = &mut entry {
                    old.fill(activity).await?;
                } else if let OldEntry::Restored(restored) = entry {
                    let record = completions.get(&id);
                    let value = record.and_then(|record| record.value.as_deref());
                    let receipt =
                        record.and_then(|one| Receipt::parse(one.header(RECEIPT_HEADER)?));
                    let activity = restored.into_activity(value.unwrap_or_default(), receipt);
                    entry = OldEntry::Activity(Box::new(activity));
                }
                add(&id, Some(entry), commands.queued.remove(&id).unwrap_or_default())?;
            }
            page.label_cancels
                .iter()
                .try_for_each(|list| commands.add_label_cancels(list, topic))?;
            publisher.keep_membership()?;
            cursor = page.cursor;
            if cursor.is_none() {
                break;
            }
        }
        let OldCommands { queued, label_cancels: cancels, counts } = commands;
        queued.into_iter().try_for_each(|(id, queued)| add(&id, None, queued))?;
        let applied = old.status().await?.applied;
        ledgers.push(Ledger { applied, cancels, counts, ..Ledger::default() });
    }

    let applied = least(ledgers.iter().map(|ledger| &ledger.applied));
    let held = held_events(rebuild, journal, &applied, (store.now(), looks_back_to), publisher)?;
    // This fails if the store has been emptied or taken meanwhile, which no read of an old key shows.
    store.read_status().await?;
    let ledger = |shard| {
        let Ledger { applied, cancels, counts, .. } = ledgers[usize::from(shard)].clone();
        Ledger { applied, cancels, counts, ..held.clone() }
    };
    seed.finish(ledger, store.now())
}

fn first_lookup(timeline: &Timeline) -> Timestamp {
    timeline.lookups.iter().map(|lookup| lookup.from).fold(Timestamp::MAX, Ord::min)
}

/// By `activity_id`, those that these entries need and Kafka still has.
fn fetch_completions(
    kafka: &dyn Kafka,
    entries: &[(Text, OldEntry)],
) -> Result<BTreeMap<Text, Record>, ServiceError> {
    let sources = entries.iter().filter_map(|(_, entry)| entry.completion().cloned());
    let sources = BTreeSet::from_iter(sources);
    let records = if sources.is_empty() { Vec::new() } else { kafka.fetch(&sources)? };
    let keyed = |record: Record| Some((Text::from_utf8(record.key.as_ref()?).ok()?, record));
    Ok(records.into_iter().filter_map(keyed).collect())
}
