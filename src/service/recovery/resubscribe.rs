//! Making again the subscriptions of timelines that were loaded from the log. One that is there twice does
//! no harm, and both go together.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::Text;
use crate::kafka::Publisher;
use crate::service::ServiceError;
use crate::store::{Key, Store, Subscriber, activity_of_field};

/// Timelines that are read in one round trip.
const AT_ONCE: usize = 512;

/// Those of the `changed` ids, or else of all.
pub async fn resubscribe(
    store: &mut Store,
    changed: Option<BTreeSet<Text>>,
    publisher: &mut dyn Publisher,
) -> Result<(), ServiceError> {
    let Some(changed) = changed else {
        return for_each_page(store, async |store, ids| {
            subscribe(store, ids).await.and(Ok(publisher.keep_membership()?))
        })
        .await;
    };
    for ids in Vec::from_iter(changed).chunks(AT_ONCE) {
        subscribe(store, ids).await?;
        publisher.keep_membership()?;
    }
    Ok(())
}

/// Visits the ids of all timelines of one shard after another. An id may come twice.
pub async fn for_each_page(
    store: &mut Store,
    mut visit: impl AsyncFnMut(&mut Store, &[Text]) -> Result<(), ServiceError>,
) -> Result<(), ServiceError> {
    for shard in store.shards() {
        let mut cursor = None;
        loop {
            let fields;
            (fields, cursor) = store.scan_fields((shard, Key::STATE), cursor, AT_ONCE).await?;
            visit(
                store,
                &Vec::from_iter(fields.iter().filter_map(|(field, _)| activity_of_field(field))),
            )
            .await?;
            if cursor.is_none() {
                break;
            }
        }
    }
    Ok(())
}

async fn subscribe(store: &mut Store, ids: &[Text]) -> Result<(), ServiceError> {
    let (drafts, mut keys) = (store.whole_drafts(ids).await?, BTreeMap::<_, Vec<_>>::new());
    for (id, draft) in ids.iter().zip(&drafts) {
        for (place, key) in draft.timeline.subscriptions() {
            keys.entry(key).or_default().push(Subscriber { activity_id: id.clone(), place });
        }
    }
    for keys in Vec::from_iter(keys).chunks(16 * AT_ONCE) {
        store.subscribe(keys).await?;
    }
    Ok(())
}
