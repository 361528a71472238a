//! Subscriptions, held events and the claims on event ids.

use eventwait::base::{Data, EventKey, Millis, Occurrence, Partition, Source, Timestamp};
use eventwait::rules::{CommandPlace, Repeat};
use eventwait::store::{Claim, Fired, Identity, Mode, Queue, Store, StoreToken, Subscriber};

use super::owner::Owner;
use super::{Stores, earliest, on_both_stores};

fn subscriber(number: u32) -> Subscriber {
    let place = CommandPlace { partition: 0, offset: number.into() };
    Subscriber { activity_id: format!("a\0{{{number}}}").into(), place }
}

pub fn event(time: i64) -> Occurrence {
    let source = Source { partition: Partition { topic: "t".into(), number: 0 }, offset: time };
    let data = Data::Kept("9007199254740993".into());
    Occurrence {
        time: Timestamp(time),
        source,
        item: 0,
        id: None,
        origin: 0,
        raised_by: None,
        data,
        is_sole: false,
    }
}

async fn subscribers(store: &mut Store, key: &EventKey) -> Vec<u32> {
    let found = store.look_up(&[key]).await.unwrap().remove(0);
    let mut all: Vec<_> = found.subscribers().map(Result::unwrap).collect();
    let mut after = None;
    while found.has_more() {
        let page = store.more_subscribers(&[(key, after)], 700).await.unwrap().remove(0);
        after = page.last().cloned();
        all.extend(page);
        if after.is_none() {
            break;
        }
    }
    let mut numbers: Vec<_> = all.iter().map(|subscriber| subscriber.place.offset as u32).collect();
    numbers.sort_unstable();
    numbers
}

async fn held(store: &mut Store, key: &EventKey) -> Vec<i64> {
    let found = store.look_up(&[key]).await.unwrap().remove(0);
    let spilled = store.more_held(key, (Timestamp::MIN, &[]), 100_000).await.unwrap().held.events;
    assert_eq!(found.has_more(), !spilled.is_empty());
    let mut times: Vec<_> = store
        .held(&found)
        .await
        .unwrap()
        .events
        .into_iter()
        .chain(spilled)
        .map(|e| e.time.0)
        .collect();
    times.sort_unstable();
    times
}

on_both_stores! {
    async fn the_second_of_an_event_and_a_subscriber_sees_the_first(stores) {
        let mut store = stores.connect().await;
        let (one, two) = (EventKey::new("A", "B", "1"), EventKey::new("A", "B", "2"));

        store.subscribe(&[(&one, vec![subscriber(1)])]).await.unwrap();
        let found = store.hold(&[(&one, &[event(5)]), (&two, &[event(6)])], |_| false).await.unwrap();
        assert_eq!(found[0].subscribers().collect::<Vec<_>>(), [Ok(subscriber(1))]);
        assert_eq!(found[1].subscribers().count(), 0);
        let found = store.subscribe(&[(&two, vec![subscriber(2)])]).await.unwrap();
        assert_eq!(store.held(&found[0]).await.unwrap().events, [event(6)]);
    }

    async fn keys_that_read_alike_when_joined_stay_apart(stores) {
        let mut store = stores.connect().await;
        let keys = [("a/b", "c", "d"), ("a", "b/c", "d"), ("a", "b", "c/d"), ("a", "b", "c/dS")];
        let keys = keys.map(|(class, kind, key)| EventKey::new(class, kind, key));
        for (first, key) in (0..).step_by(200).zip(&keys) {
            store.subscribe(&[(key, (first..first + 200).map(subscriber).collect::<Vec<_>>())]).await.unwrap();
        }
        for (first, key) in (0..).step_by(200).zip(&keys) {
            assert_eq!(subscribers(&mut store, key).await, (first..first + 200).collect::<Vec<_>>());
        }
    }

    async fn a_crowded_key_keeps_every_subscriber_until_each_is_removed(stores) {
        let (mut store, mut owner) = (stores.connect().await, Owner::new(&stores).await);
        let key = EventKey::new("A", "B", "hot");
        for numbers in [0..3, 3..9000, 9000..9001] {
            store.subscribe(&[(&key, numbers.map(subscriber).collect::<Vec<_>>())]).await.unwrap();
        }
        assert_eq!(subscribers(&mut store, &key).await, (0..9001).collect::<Vec<_>>());

        let of = |parity| (0..9001).filter(move |n| n % 2 == parity);
        owner.release(&key, &Vec::from_iter(of(0).map(subscriber)), None).await;
        assert_eq!(subscribers(&mut store, &key).await, of(1).collect::<Vec<_>>());
        owner.release(&key, &Vec::from_iter(of(1).map(subscriber)), None).await;
        let found = store.look_up(&[&key]).await.unwrap().remove(0);
        assert!(!found.has_more() && found.subscribers().count() == 0);
    }

    async fn a_batch_may_have_more_keys_than_lua_can_unpack(stores) {
        let mut store = stores.connect().await;
        let keys: Vec<_> = (0..20_000).map(|n| EventKey::new("A", "B", n.to_string())).collect();
        let subscriptions: Vec<_> = keys.iter().zip((0..).map(|n| vec![subscriber(n)])).collect();
        store.subscribe(&subscriptions).await.unwrap();

        let events = [event(1)];
        let found = store.hold(&keys.iter().map(|key| (key, &events[..])).collect::<Vec<_>>(), |_| false).await;
        for (number, found) in (0..).zip(found.unwrap()) {
            assert_eq!(found.subscribers().collect::<Vec<_>>(), [Ok(subscriber(number))]);
        }
    }

    async fn an_event_that_follows_a_lone_subscriber_expires_once_that_is_removed(stores) {
        let (mut store, mut owner) = (stores.connect().await, Owner::new(&stores).await);
        let (key, time) = (EventKey::new("A", "B", "1"), 1_800_000_000_000);
        // Others come, and crowd the key, after the event.
        for others in [0, 1, 200] {
            store.subscribe(&[(&key, vec![subscriber(0)])]).await.unwrap();
            store.hold(&[(&key, &[event(time)])], |_| false).await.unwrap();
            assert_eq!(earliest(&mut store, Queue::Held).await, None);
            for number in 1..=others {
                store.subscribe(&[(&key, vec![subscriber(number)])]).await.unwrap();
            }

            owner.release(&key, &Vec::from_iter((0..=others).map(subscriber)), None).await;
            for (through, left) in [(time - 1, vec![time]), (time, vec![])] {
                owner.sweep(through).await;
                assert_eq!(held(&mut store, &key).await, left, "with {others} others");
            }
            assert_eq!(earliest(&mut store, Queue::Held).await, None);
        }
    }

    async fn expiry_drops_old_events_and_nothing_else(stores) {
        let (mut store, mut owner) = (stores.connect().await, Owner::new(&stores).await);
        let (key, start) = (EventKey::new("A", "B", "1"), 1_800_000_000_000);
        store.subscribe(&[(&key, vec![subscriber(1)])]).await.unwrap();
        for time in start..start + 100 {
            store.hold(&[(&key, &[event(time)])], |_| false).await.unwrap();
        }
        let next = store.more_held(&key, (Timestamp(start + 70), &[]), 1).await.unwrap();
        assert_eq!(next.held.events, [event(start + 70)]);
        let (time, after) = next.last.unwrap();
        assert_eq!(store.more_held(&key, (time, &after), 1).await.unwrap().held.events, [event(start + 71)]);

        for through in [start + 9, start + 79, start + 99] {
            owner.sweep(through).await;
            assert_eq!(held(&mut store, &key).await, (through + 1..start + 100).collect::<Vec<_>>());
        }
        assert_eq!(subscribers(&mut store, &key).await, [1]);
        assert_eq!(earliest(&mut store, Queue::Held).await, None);
    }

    async fn a_place_among_held_events_from_before_a_rebuild_passes_over_none_of_its_millisecond(stores) {
        let (mut store, key) = (stores.connect().await, EventKey::new("A", "B", "1"));
        let events = Vec::from_iter((0..100).map(|offset| Occurrence { time: Timestamp(5), ..event(offset) }));
        store.hold(&[(&key, &events)], |_| false).await.unwrap();
        let (time, after) = store.more_held(&key, (Timestamp::MIN, &[]), 40).await.unwrap().last.unwrap();
        assert_eq!(store.more_held(&key, (time, &after), 200).await.unwrap().held.events.len(), 60);

        let token = StoreToken::new(2, store.token().epoch + 1, Mode::Serving);
        let mut rebuilt = Store::new(stores.connector.connect().await.unwrap(), token);

        assert_eq!(rebuilt.more_held(&key, (time, &after), 200).await.unwrap().held.events, events);
        let (_, first) = rebuilt.more_held(&key, (time, &after), 1).await.unwrap().last.unwrap();
        assert!(after < first);
    }

    async fn a_removal_that_waits_for_its_sole_event_takes_that_with_it(stores) {
        let (mut owner, key) = (Owner::new(&stores).await, EventKey::new("A", "B", "1"));
        owner.store.subscribe(&[(&key, [subscriber(0)])]).await.unwrap();
        owner.store.hold(&[(&key, &[event(5000)])], |_| false).await.unwrap();
        owner.release(&key, &[subscriber(0)], Some(Timestamp(5000))).await;

        owner.sweep(4999).await;
        assert_eq!(held(&mut owner.store, &key).await, [5000]);
        owner.sweep(5000).await;
        stores.assert_empty().await;
    }

    async fn news_of_a_repeat_is_held_beside_its_event_and_expires_with_it(stores) {
        let (mut owner, key) = (Owner::new(&stores).await, EventKey::new("A", "B", "1"));
        let Occurrence { time, source, .. } = event(5000);
        let repeat = Repeat { time, source, number: 0, key: key.clone(), id: "e".into() };
        owner.store.hold(&[(&key, &[event(5000)])], |_| false).await.unwrap();
        owner.store.hold_repeat(&repeat).await.unwrap();

        let found = owner.store.subscribe(&[(&key, [subscriber(0)])]).await.unwrap();
        let held = owner.store.held(&found[0]).await.unwrap();
        assert_eq!((held.events, held.repeats), (vec![event(5000)], vec![repeat]));
        owner.release(&key, &[subscriber(0)], None).await;
        owner.sweep(5000).await;
        stores.assert_empty().await;
    }

    async fn a_claim_finds_the_others_of_its_identity_until_they_expire(stores) {
        let (mut owner, key) = (Owner::new(&stores).await, EventKey::new("A", "B", "1"));
        let claim = |time| {
            let fired = (time % 2 == 0).then(|| Fired { number: 1, activity_ids: vec!["a".into()], cancels_by_label: true });
            Claim { time: Timestamp(time), source: event(time).source, item: 0, fired }
        };
        let mut others = async |origin, times: std::ops::Range<i64>| {
            let own = (Identity { key: &key, origin, id: "e" }, Vec::from_iter(times.map(claim)));
            owner.store.claim(&[own], Millis(100)).await.unwrap().remove(0)
        };
        assert_eq!(others(None, 10..12).await, []);
        assert_eq!(others(Some("elsewhere"), 10..11).await, []);
        assert_eq!(others(None, 9..10).await, [claim(10), claim(11)]);
        // These spill. The next still finds one that it repeats.
        others(None, 1000..2000).await;
        assert!(others(None, 2050..2051).await.contains(&claim(1950)));

        owner.sweep(2050).await;
        stores.assert_empty().await;
    }
}
