//! What readers push to the owners.

use std::num::NonZeroUsize;

use eventwait::base::{Offsets, Text};
use eventwait::rules::{Repeat, TriggerResult};
use eventwait::store::{InboxElement, Item, LogPosition, Parcels, Span, Store, StoreError, Totals};
use serde_json::json;

use super::keys::event;
use super::owner::{Owner, command, key, records};
use super::{Stores, on_both_stores};

fn span(offsets: std::ops::Range<i64>) -> Span {
    let partition = event(0).source.partition;
    Span { partition, offsets, watermark: None, passed: None, latest: None, too_far_ahead: None }
}

async fn read(store: &mut Store, shard: u16, skip: usize, count: usize) -> Vec<InboxElement> {
    let all =
        store.read_inboxes([(shard, skip)].into_iter(), count.try_into().unwrap()).await.unwrap();
    all[0].iter().map(|bytes| InboxElement::decode(bytes).unwrap()).collect()
}

on_both_stores! {
    async fn each_item_reaches_the_shards_that_it_concerns_and_the_span_reaches_all(stores) {
        let (mut store, mut parcels) = (stores.connect().await, Parcels::new(2));
        let id = (0..).map(|n| Text::from(n.to_string())).find(|id| store.shard_of_activity(id) == 1).unwrap();
        let (register, cancel) = (command(1000, "register", json!({"events": records(0..40)})), command(2000, "cancel", json!({})));
        let news = Repeat { time: event(6).time, source: event(6).source, number: 0, key: key(1), id: "e".into() };
        parcels.add_command(&id, &register);
        parcels.add_events((&key(1), &[event(5), event(6)]), [&id, &id], true);
        parcels.add_repeat(&news, std::slice::from_ref(&id), false);
        parcels.add_label_cancel(&cancel);
        parcels.add_count(&"t".into(), TriggerResult::Refused, &event(7).source);
        store.push(&mut parcels, &[span(0..8)]).await.unwrap();

        let (first, second) = (read(&mut store, 0, 0, 1).await.remove(0), read(&mut store, 1, 0, 1).await.remove(0));
        assert_eq!([first.spans, second.spans], [[span(0..8)], [span(0..8)]]);
        assert!(matches!(first.items[..], [Item::LabelCancel(_), Item::Count(_, TriggerResult::Refused, _)]));
        let [Item::Command(to, command), Item::Events(delivery), Item::Repeat { repeat, activity_ids: ids, .. }, Item::LabelCancel(by_label)] = &second.items[..] else {
            panic!("{:?}", second.items)
        };
        assert_eq!((to, command, repeat, by_label), (&id, &register, &news, &cancel));
        assert_eq!((&delivery.key, &delivery.events[..]), (&key(1), &[event(5), event(6)][..]));
        assert_eq!([&delivery.activity_ids[..], ids], [[id.clone()], [id]]);
    }

    async fn pushed_offsets_never_fall_and_never_cover_a_gap(stores) {
        let (mut store, far) = (stores.connect().await, 1 << 50);
        for (offsets, error, pushed) in [(0..5, None, 5), (0..3, None, 5), (6..9, Some(StoreError::Behind), 5), (5..far + 1, None, far + 1)] {
            assert_eq!(store.push(&mut Parcels::new(2), &[span(offsets)]).await.err(), error);
            store = stores.connect().await;
            assert_eq!(Vec::from_iter(store.read_status().await.unwrap().pushed.into_values()), [pushed]);
        }
    }

    async fn a_commit_consumes_what_was_read_and_a_rewind_the_rest(stores) {
        let Owner { mut store, number, .. } = Owner::new(&stores).await;
        for first in 0..3 {
            store.push(&mut Parcels::new(2), &[span(first..first + 1)]).await.unwrap();
        }
        let second = read(&mut store, 0, 1, 1).await;
        assert_eq!(Vec::from_iter(second.iter().map(|one| one.spans.clone())), [[span(1..2)]]);

        let (mut commit, applied) = (store.begin_commit(0, Totals::default()), Offsets::from([(span(0..0).partition, 2)]));
        let size = store.read_inboxes([(0, 0)].into_iter(), NonZeroUsize::MIN).await.unwrap()[0][0].len();
        (commit.consumed, commit.changes.applied) = ((2, 2 * size), applied.clone());
        store.write_commits(number, vec![(0, LogPosition::default(), commit)]).await.unwrap();
        assert_eq!(read(&mut store, 0, 0, 1 << 20).await[0].spans, [span(2..3)]);
        let status = store.read_status().await.unwrap().shards.remove(0);
        assert_eq!((status.inbox, status.inbox_bytes), (1, size as u64));

        store.rewind_inboxes(number).await.unwrap();
        let left = store.read_status().await.unwrap().shards.into_iter().map(|one| (one.inbox, one.inbox_bytes, one.pushed));
        assert_eq!(Vec::from_iter(left), [(0, 0, applied), (0, 0, Offsets::new())]);
    }
}
