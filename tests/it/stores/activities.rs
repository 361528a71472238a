//! Commits with their parts, large data, index and queues; owners; and definitions.

use eventwait::base::*;
use eventwait::curam;
use eventwait::rules::*;
use eventwait::store::{
    Changes, Detail, Key, LabelCancel, Listed, Load, LogPosition, Mode, Parcels, Queue, Store,
    StoreError, StoreToken, Totals,
};
use serde_json::{Value, json};

use super::keys::event;
use super::owner::{MUCH_LATER, Owner, SHARDS, command, give, key, raise, received, records};
use super::{Stores, earliest, on_both_stores};

/// Of `count` wait records, at 1,000 ms.
fn register(count: u32, mut fields: Value) -> impl Fn(&mut Timeline) {
    fields["events"] = records(0..count);
    give(command(1000, "register", fields))
}

fn large_json() -> String {
    json!("x".repeat(5000)).to_string()
}

fn large_event(time: i64) -> Occurrence {
    Occurrence { data: Data::new(large_json().into()), ..event(time) }
}

async fn listed(owner: &mut Owner, half: Listed, labels: &[&str]) -> Vec<Text> {
    match labels {
        [] => owner.store.list(&[half], "", None, 100).await,
        _ => {
            owner
                .store
                .list_labelled((&[half], &Labels::parse(labels).unwrap()), "", None, 100)
                .await
        }
    }
    .unwrap()
    .0
}

on_both_stores! {
    async fn an_activity_of_any_size_completes_with_its_last_event_and_leaves_nothing(stores) {
        let mut owner = Owner::new(&stores).await;
        let large = json!("x".repeat(5000));
        for (count, context) in [(1, json!(1)), (32, json!(1)), (33, json!(1)), (2, large.clone()), (70, large)] {
            owner.step(&["a"], 1000, register(count, json!({"context": context}))).await;
            for number in 1..count {
                assert_eq!(owner.step(&["a"], 2000, raise(number..number + 1, event(2000))).await, []);
            }
            let completed = owner.step(&["a"], 3000, raise(0..1, event(3000))).await;
            let report = completed[0].report("a", &MessageKind::Completion);
            assert_eq!((report.outcome, report.events.len()), (Some(Outcome::Satisfied), count as usize));
            assert_eq!(report.context.map(|json| json.to_string()), Some(context.to_string()));
            let view = owner.store.view("a", Detail::Whole, &owner.rules).await.unwrap();
            assert_eq!(view.entry.activity().unwrap().slots, completed[0].slots);

            owner.sweep(MUCH_LATER).await;
            stores.assert_empty().await;
        }
    }

    async fn a_commit_that_ends_many_activities_leaves_nothing_in_the_end(stores) {
        let mut owner = Owner::new(&stores).await;
        let ids = Vec::from_iter((0..1000).map(|number| format!("a{number}")));
        owner.step(&ids, 1000, register(2, json!({}))).await;
        assert_eq!(owner.step(&ids, 3000, raise(0..2, event(3000))).await.len(), ids.len());

        owner.sweep(4000).await;
        let (listed, _) = owner.store.list(&[Listed::Completed], "", None, 5000).await.unwrap();
 assert_eq!(listed.len(), ids.len());
        owner.sweep(MUCH_LATER).await;
        stores.assert_empty().await;
    }

    async fn an_event_for_50_000_wait_records_writes_only_its_page_and_the_head(stores) {
        let mut owner = Owner::new(&stores).await;
        owner.step(&["a"], 1000, register(50_000, json!({}))).await;
        // The first event also gives its topic a symbol.
        owner.step(&["a"], 1500, raise(6..7, event(1500))).await;
        owner.step(&["a"], 2000, raise(7..8, event(2000))).await;
        let changes = owner.last_changes();
        assert_eq!(changes.fields.len(), 2);
        assert!(changes.size() < 1024, "{}", changes.size());
        let view = owner.store.view("a", Detail::Key(&key(7)), &owner.rules).await.unwrap();
        let Activity { head, slots, .. } = view.entry.activity().unwrap();
        assert_eq!((head.marked, slots.with_key(&key(7)).len(), slots.iter().len() < 64), (2, 1, true));

        let completed = owner.step(&["a"], 3000, give(command(3000, "cancel", json!({})))).await;
        assert_eq!(completed[0].report("a", &MessageKind::Completion).missing.len(), 49_998);
        owner.sweep(MUCH_LATER).await;
        stores.assert_empty().await;
    }

    async fn an_activity_that_outgrows_its_pages_keeps_every_member_and_amendment(stores) {
        let mut owner = Owner::new(&stores).await;
        owner.step(&["a"], 1000, register(1, json!({}))).await;
        for number in 0..150 {
            let fields = json!({"id": number, "add": records(1 + 2 * number..3 + 2 * number)});
            owner.step(&["a"], 2000, give(command(1001 + i64::from(number), "amend", fields))).await;
        }
        let view = owner.store.view("a", Detail::Amendment("3"), &owner.rules).await.unwrap();
        assert!(view.entry.activity().is_some_and(|one| one.has_applied("3") && !one.is_whole()));
        let completed = owner.step(&["a"], 3000, raise(0..301, event(3000))).await;
        let report = completed[0].report("a", &MessageKind::Completion);
        assert_eq!((report.events.len(), report.amendments.len()), (301, 150));

        owner.sweep(MUCH_LATER).await;
        stores.assert_empty().await;
    }

    async fn an_activity_that_is_loaded_in_parts_goes_the_same_way_as_one_that_is_whole(stores) {
        let mut owner = Owner::new(&stores).await;
        for seed in 0..12 {
            let (mut rng, mut whole) = (fastrand::Rng::with_seed(seed), Timeline::default());
            let mut fields = json!({"context": "x".repeat(rng.usize(..2000)), "events": records(0..50), "open": true});
            let more = [json!({}), json!({"where": "size(context) > 0"}), json!({"sum": "1", "at_least": 2})];
            fields["events"][0].as_object_mut().unwrap().extend(more[seed as usize % 3].as_object().unwrap().clone());
            let mut command_now = Some(command(1000, "register", fields));
            for time in 1001..1150 {
                let (first, id) = (rng.u32(..90), Some(rng.u8(..40).to_string().into()));
                // Some are late.
                let raised = raise(first..first + 3, Occurrence { id, time: Timestamp(time - rng.i64(0..3)), ..event(time) });
                let change = |timeline: &mut Timeline| {
                    command_now.iter().for_each(|command| give(command.clone())(timeline));
                    raised(timeline);
                };
                change(&mut whole);
                let known = (&Certainty::through(Timestamp(time)), &received());
                whole.advance(known, &owner.rules, &mut Vec::new()).unwrap();
                owner.step(&["a"], time, change).await;

                let (verb, mut members) = (["add", "add", "remove", "waive"][rng.usize(..4)], records(first..first + 2));
                if verb == "add" && rng.u8(..60) == 0 {
                    members = json!([{"need": "any", "events": members}]);
                }
                command_now = rng.bool().then(|| command(time + 1, "amend", json!({"id": rng.u8(..), verb: members})));
            }
            let mut stored = owner.store.whole_drafts(&["a".into()]).await.unwrap().remove(0).timeline;
            // Without their page, events cannot be sifted out, and so have a turn that changes nothing else.
            let (activity, expected) = (stored.entry.waiting().unwrap(), whole.entry.waiting().unwrap());
            (activity.parts, activity.head.applied_through) = (None, expected.head.applied_through);
            assert!(stored == whole, "seed {seed}");
            owner.step(&["a"], 2000, give(command(2000, "cancel", json!({})))).await;
            owner.sweep(MUCH_LATER).await;
        }
    }

    async fn large_data_is_kept_once_in_a_shard_for_as_long_as_any_activity_has_it(stores) {
        let mut owner = Owner::new(&stores).await;
        let ids = (0..).map(|n| format!("a{n}")).filter(|id| owner.store.shard_of_activity(id) == 0);
        let ids = Vec::from_iter(ids.take(3));
        let copies = async || stores.contents(Key::STATE).await.iter().filter(|one| one[1].len() > 5000).count();
        owner.step(&ids[..2], 1000, register(3, json!({}))).await;
        owner.step(&ids[2..], 1000, register(40, json!({}))).await;
        // It is pending at first, and then in two marks of each.
        owner.step(&ids, 1000, raise(0..2, large_event(2000))).await;
        owner.step(&ids, 2000, |_| {}).await;
        for (day, id) in (0..).step_by(2).zip(&ids) {
            assert_eq!(copies().await, 1);
            let time = 3000 + day * 24 * 3_600_000;
            let completed = owner.step(&[id], time, raise(2..40, event(time))).await;
            assert_eq!(completed[0].report(id, &MessageKind::Completion).events[0].1.data.json(), Some(&*large_json()));
            owner.sweep(time + owner.rules.history.0).await;
        }
        stores.assert_empty().await;
    }

    async fn the_index_and_the_timers_follow_a_timeline_from_its_pending_registration_to_its_end(stores) {
        let mut owner = Owner::new(&stores).await;
        owner.step(&["a"], 0, register(1, json!({"deadline": {"after": "4s"}, "labels": {"team": "x"}}))).await;
        for (through, half, timer) in [(0, Listed::Waiting, Some(5000)), (4999, Listed::Waiting, Some(5000)), (5000, Listed::Completed, None)] {
            owner.step(&["a"], through, |_| {}).await;
            for asked in [Listed::Waiting, Listed::Completed] {
                for labels in [&[][..], &["team=x"]] {
                    assert_eq!(listed(&mut owner, asked, labels).await, Vec::from_iter((asked == half).then_some("a")));
                }
            }
            assert_eq!(earliest(&mut owner.store, Queue::Timers).await, timer.map(Timestamp));
            assert_eq!(owner.store.read_status().await.unwrap().waiting(), i64::from(half == Listed::Waiting));
        }
        owner.store.pack_index(owner.number, &SHARDS, 10).await.unwrap();
        owner.sweep(MUCH_LATER).await;
        stores.assert_empty().await;
    }

    async fn a_cancel_by_label_is_kept_until_it_is_finished(stores) {
        let Owner { mut store, number, .. } = Owner::new(&stores).await;
        let cancel = LabelCancel { command: command(1000, "cancel", json!({})), after: Some("a".into()) };
        for is_open in [true, false] {
            let mut commit = store.begin_commit(0, Totals::default());
            commit.save_label_cancel(&cancel, is_open);
            store.write_commits(number, vec![(0, LogPosition::default(), commit)]).await.unwrap();
            assert_eq!(store.label_cancels(0).await.unwrap(), Vec::from_iter(is_open.then(|| cancel.clone())));
        }
        stores.assert_empty().await;
    }

    async fn the_log_gives_the_store_that_the_owner_wrote_however_its_commits_are_grouped(stores) {
        let mut owner = Owner::new(&stores).await;
        let ids = Vec::from_iter((0..12).map(|n| format!("a{n}")));
        owner.step(&ids[..6], 1000, register(2, json!({"labels": {"team": "x"}, "deadline": {"after": "9d"}}))).await;
        owner.step(&ids[6..], 0, register(40, json!({}))).await;
        owner.step(&ids[2..10], 2000, raise(0..1, large_event(2000))).await;
        owner.step(&ids[4..8], 3000, raise(1..40, event(3000))).await;
        owner.step(&ids[5..7], MUCH_LATER, |_| {}).await;
        owner.step(&ids[3..4], 3000, raise(1..2, event(4000))).await;
        owner.step(&ids[9..10], 3000, |timeline| timeline.look_up(&key(1), Timestamp(5))).await;
        owner.sweep(0).await;

        for together in [1, 3, 100] {
            let copy = stores.another();
            let mut follower = Owner::new(&copy).await;
            for shard in SHARDS {
                for commits in Vec::from_iter(owner.log.iter().filter(|one| one.0 == shard)).chunks(together) {
                    let mut changes = Changes::default();
                    commits.iter().for_each(|(.., bytes)| changes.add(bytes).unwrap());
                    let (commit, position) = (follower.store.commit_of(shard, changes).await.unwrap(), commits[commits.len() - 1].1);
                    follower.store.write_commits(follower.number, vec![(shard, position, commit)]).await.unwrap();
                }
            }
            for key in [Key::STATE, Key::INDEX].into_iter().chain([Queue::Timers, Queue::Prompt, Queue::Lookups].map(Queue::key)) {
                let written = stores.contents(key).await;
                assert!(!written.is_empty() && copy.contents(key).await == written, "{key:?}, {together} together");
            }
            follower.sweep(MUCH_LATER).await;
            assert_eq!(listed(&mut follower, Listed::Completed, &[]).await, [""; 0]);
        }
    }

    async fn a_new_owner_stops_the_writes_of_the_one_before(stores) {
        let (mut old, mut new) = (Owner::new(&stores).await, Owner::new(&stores).await);
        assert!(new.number > old.number);
        assert_eq!(old.try_step(&["a"], 1000, register(0, json!({}))).await, Err(StoreError::Overtaken));
        assert_eq!(old.store.intend(old.number, [(0, 1)].into_iter()).await, Err(StoreError::Overtaken));
        assert_eq!(old.store.rewind_inboxes(old.number).await, Err(StoreError::Overtaken));
        stores.assert_empty().await;

        // Nor is a number accepted for being the beginning of the right one.
        assert_eq!(new.store.intend(new.number / 10, [(0, 1)].into_iter()).await, Err(StoreError::Overtaken));
        assert_eq!(new.step(&["a"], 1000, register(0, json!({}))).await.len(), 1);
    }

    async fn a_new_token_stops_every_other_connection(stores) {
        let (mut owner, mut other) = (Owner::new(&stores).await, stores.connect().await);
        other.set_mode(Mode::Lost).await.unwrap();

        let mut parcels = Parcels::new(2);
        parcels.add_command("a", &command(1000, "cancel", json!({})));
        assert_eq!(owner.store.push(&mut parcels, &[]).await, Err(StoreError::TokenChanged));
        assert_eq!(owner.store.intend(owner.number, [(0, 1)].into_iter()).await, Err(StoreError::TokenChanged));
        assert_eq!(owner.store.hold(&[(&key(1), &[event(1)])], |_| false).await.err(), Some(StoreError::TokenChanged));
        assert_eq!(owner.store.read_status().await.err(), Some(StoreError::TokenChanged));
        assert!(other.read_status().await.unwrap().shards.iter().all(|one| one.inbox == 0 && one.intent == (0, 0)));
    }

    async fn only_what_an_earlier_and_larger_store_left_is_cleared(stores) {
        let mut backend = stores.connector.connect().await.unwrap();
        let token = |shards, epoch| StoreToken::new(shards, epoch, Mode::Serving);
        let (earlier, present, later) = (token(3, 1), token(2, 2), token(4, 3));
        present.write(&mut *backend, &[None; 2]).await.unwrap();
        earlier.write(&mut *backend, &[None; 3]).await.unwrap();
        later.write(&mut *backend, &[None; 4]).await.unwrap();

        Store::new(backend.fork(), present).clear_retired_shards().await.unwrap();
        let left = StoreToken::read(&mut *backend, 4).await.unwrap();
        assert_eq!(left, [Some(present), Some(present), None, Some(later)]);
    }

    async fn replaced_content_comes_back_only_when_asked_for(stores) {
        let mut store = stores.connect().await;
        let xml = include_str!("../../../examples/definitions/approvals.xml");
        let parse = |xml: &str| curam::parse("d.xml", xml.as_bytes(), &Limits::default()).definitions.remove(0);
        let (old, new) = (parse(xml), parse(&xml.replace("Close", "Done")));
        for (loaded, how, in_force) in [
            (&old, Load::UnlessReplaced, &old),
            (&new, Load::UnlessReplaced, &new),
            (&old, Load::UnlessReplaced, &new),
            (&old, Load::Always, &old),
        ] {
            assert_eq!(store.define("d", loaded, how).await, Ok(loaded == in_force));
            let [Some(id), None] = store.definition_ids(&["d", "e"]).await.unwrap()[..] else { panic!() };
            assert_eq!(&store.definition(id).await.unwrap(), in_force);
        }
    }
}
