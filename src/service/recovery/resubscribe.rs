//! Making again the subscriptions of queued commands, which a replay does not repeat.

use std::collections::BTreeMap;

use crate::domain::Entry;
use crate::service::ServiceError;
use crate::store::{Listed, Store, Subscriber};

/// Activities that are read from each shard in one round trip.
const AT_ONCE: usize = 256;

/// Call it when some shards have gone back further than others. The events that the subscriptions
/// missed are replayed afterwards.
pub async fn resubscribe(
    store: &mut Store,
    mut keep_alive: impl FnMut() -> Result<(), ServiceError>,
) -> Result<(), ServiceError> {
    let mut after = None;
    loop {
        let (mut ids, has_more) =
            store.list(&[Listed::Waiting], "", after.as_deref(), AT_ONCE).await?;
        let mut whole = Vec::new();
        for (id, entry) in ids.iter().zip(store.heads(&ids).await?) {
            if let Entry::Activity(activity) = &entry
                && (activity.head.triggered.is_some() || activity.head.amendments.is_some())
            {
                whole.push((id, if activity.is_whole() { entry } else { store.entry(id).await? }));
            }
        }
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for (id, entry) in &whole {
            let Entry::Activity(activity) = entry else { continue };
            for (key, subscriber) in Subscriber::all(id, activity) {
                keys.entry(key).or_default().push(subscriber);
            }
        }
        store.subscribe(&Vec::from_iter(keys)).await?;
        keep_alive()?;
        after = ids.pop().or(after);
        if !has_more {
            return Ok(store.make_durable().await?);
        }
    }
}
