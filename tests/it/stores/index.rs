//! Listing completed activities, whether or not their ids are packed into blocks.

use std::collections::BTreeSet;

use eventwait::domain::{Entry, Frontier, Restored, Text, Timestamp};
use eventwait::store::{Listed, Store};

use super::activities::Edit;
use super::keys::event;
use super::{Stores, on_both_stores};

async fn listed(store: &mut Store, prefix: &str, each: usize) -> Vec<Text> {
    let mut all = Vec::<Text>::new();
    loop {
        let after = all.last().map(Text::as_str);
        let (ids, more) = store.list(&[Listed::Completed], prefix, after, each).await.unwrap();
        assert!(!more || !ids.is_empty());
        all.extend(ids);
        if !more {
            return all;
        }
    }
}

on_both_stores! {
    async fn ids_are_listed_in_order_however_they_are_packed_added_and_removed(stores) {
        let (mut store, mut rng) = (stores.connect().await, fastrand::Rng::with_seed(1));
        let restored = Restored { digest: [0; 16], closed_at: Timestamp(0), completion: event(0).source, details: Default::default() };
        let mut expected = BTreeSet::<Text>::new();
        for round in 0..40 {
            // Ids that begin one another, end in the lowest byte, or fill a block alone.
            let mut id = || {
                let id = Text::from_iter((0..rng.usize(1..7)).map(|_| rng.choice(['\0', 'a', 'b', 'é', 'ê']).unwrap()));
                id + &"x".repeat(rng.choice([0, 0, 0, 30, 600]).unwrap())
            };
            let adds = round % 4 < 3;
            let ids: BTreeSet<_> = match adds {
                true => (0..1 << (round % 9)).map(|_| id()).collect(),
                false => expected.iter().step_by(round).cloned().collect(),
            };
            let entry = if adds { Entry::Restored(restored.clone()) } else { Entry::Free };
            let edit = |id: &Text| Edit(id.clone(), None, |stored: &mut Entry| *stored = entry.clone());
            store.update(&mut Vec::from_iter(ids.iter().map(edit)), Frontier::UNKNOWN, &stores.rules).await.unwrap();
            expected = if adds { &expected | &ids } else { &expected - &ids };
            store.pack_index(&[0, 1], rng.usize(1..200)).await.unwrap();

            for (prefix, each) in [("", 64), ("a", 3), ("é\0", 1), ("c", 8)] {
                let wanted = expected.iter().filter(|id| id.starts_with(prefix)).cloned();
                assert_eq!(listed(&mut store, prefix, each).await, Vec::from_iter(wanted), "round {round}");
            }
        }
    }
}
