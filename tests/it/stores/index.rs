//! Listing completed activities, whether or not their ids are packed into blocks.

use std::collections::BTreeSet;

use eventwait::base::Text;
use eventwait::rules::Entry;
use eventwait::store::{Listed, Store};
use serde_json::json;

use super::owner::{Owner, SHARDS, command, give};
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
        let (mut owner, mut rng) = (Owner::new(&stores).await, fastrand::Rng::with_seed(1));
        let ended = command(1000, "register", json!({"events": []}));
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
            let list = Vec::from_iter(&ids);
            match adds {
                true => owner.step(&list, 1000, give(ended.clone())).await,
                false => owner.step(&list, 1000, |timeline| timeline.entry = Entry::Free).await,
            };
            expected = if adds { &expected | &ids } else { &expected - &ids };
            owner.store.pack_index(owner.number, &SHARDS, rng.usize(1..200)).await.unwrap();

            for (prefix, each) in [("", 64), ("a", 3), ("é\0", 1), ("c", 8)] {
                let wanted = expected.iter().filter(|id| id.starts_with(prefix)).cloned();
                assert_eq!(listed(&mut owner.store, prefix, each).await, Vec::from_iter(wanted), "round {round}");
            }
        }
    }
}
