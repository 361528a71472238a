//! Activities, timers, the outbox, offsets and definitions.

use eventwait::domain::*;
use eventwait::store::{
    CachedEntry, Change, Checkpoint, Load, Marker, Mode, Op, Queue, Reply, Store, StoreError, Swap,
    Write,
};
use eventwait::{curam, wire};

use super::keys::event;
use super::{Stores, TOKEN, earliest, on_both_stores};

const CAUGHT_UP: Frontier = Frontier { commands: Timestamp(10_000), all: Timestamp(10_000) };

pub struct Edit<F>(pub Text, pub Option<Source>, pub F);

impl<F: FnMut(&mut Entry)> Change for Edit<F> {
    fn activity_id(&self) -> &Text {
        &self.0
    }

    fn parts(&self, activity: &Activity) -> Vec<Part> {
        Part::pages(0..activity.head.slots).collect()
    }

    fn guards(&self) -> impl Iterator<Item = (Marker, &Source)> {
        self.1.iter().map(|source| (Marker::Applied, source))
    }

    fn apply(&mut self, entry: &mut Entry) {
        self.2(entry);
    }
}

/// An edit that starts from a guess, and keeps what it wrote as the next.
struct Guess<F>(Edit<F>, Option<CachedEntry>);

impl<F: FnMut(&mut Entry)> Change for Guess<F> {
    fn activity_id(&self) -> &Text {
        self.0.activity_id()
    }

    fn apply(&mut self, entry: &mut Entry) {
        self.0.apply(entry);
    }

    fn guess(&mut self) -> Option<CachedEntry> {
        self.1.take()
    }

    fn written(&mut self, known: CachedEntry) {
        self.1 = Some(known);
    }
}

async fn edit(store: &mut Store, frontier: Frontier, apply: impl FnMut(&mut Entry)) {
    store.update(&mut [Edit("a".into(), None, apply)], frontier, &Rules::default()).await.unwrap();
}

/// Opens an activity of `count` wait records, registered at 1,000 ms.
fn open(count: u32, more: &str) -> impl FnMut(&mut Entry) + use<> {
    let keys: Vec<_> = (0..count).collect();
    let text = format!(
        r#"{{"command": "register", "activity_id": "a", {more}
             "events": [{{"event_class": "A", "event_type": "B", "match_keys": {keys:?}}}]}}"#
    );
    let Ok(Command::Register(register)) = wire::read_command(text.as_bytes(), &Limits::default())
    else {
        panic!("{text}");
    };
    let Template::Inline(waits) = &register.template else { unreachable!() };
    let id = RegistrationId { partition: 0, offset: 0 };
    let mut activity =
        Activity::new(&register, waits, id, Timestamp(1000), &Rules::default()).unwrap();
    activity.head.state = State::Open;
    move |entry| *entry = Entry::Activity(activity.clone())
}

fn mark(slot: u32) -> impl FnMut(&mut Entry) {
    move |entry| {
        let Entry::Activity(activity) = entry else { panic!("{entry:?}") };
        activity.mark(
            slot,
            &KeyEvents::new(&EventKey::new("A", "B", slot.to_string()), &[event(2000)]),
            &Rules::default(),
        );
    }
}

fn checkpoint(seen: Option<i64>, next: i64) -> [Checkpoint; 1] {
    [Checkpoint { seen, ..Checkpoint::new(Marker::Applied, &event(0).source.partition, next) }]
}

on_both_stores! {
    async fn an_activity_of_any_size_goes_from_its_last_mark_to_the_outbox_and_is_then_forgotten(stores) {
        let mut store = stores.connect().await;
        let large = format!(r#""context": "{}","#, "x".repeat(5000));
        for (count, more) in [(1, ""), (16, r#""context": 1,"#), (17, ""), (2, &large), (50, &large)] {
            edit(&mut store, CAUGHT_UP, open(count, more)).await;
            for slot in 0..count {
                assert!(store.read_outboxes(&[0, 1], &[], 1 << 20).await.unwrap().is_empty());
                edit(&mut store, CAUGHT_UP, mark(slot)).await;
            }
            let batches = store.read_outboxes(&[0, 1], &[], 1 << 20).await.unwrap();
            let [message] = &batches[0].messages[..] else { panic!("{batches:?}") };
            let report = message.activity.report("a", &MessageKind::Completion);
            assert_eq!((report.outcome, report.events.len()), (Some(Outcome::Satisfied), count as usize));
            assert_eq!(report.context.is_some(), !more.is_empty());
            let (shard, position) = (batches[0].shard, batches[0].position);
            assert_eq!(store.digest_at(shard, position).await, Ok(Some(batches[0].digest)));

            for _ in 0..2 {
                store.clear(&batches, &stores.rules).await.unwrap();
            }
            assert_eq!(store.digest_at(shard, position).await, Ok(None));
            assert_eq!(store.entry("a").await, Ok(Entry::Activity(message.activity.clone())));
            let due = earliest(&mut store, Queue::History).await.unwrap();
            store.forget(&[0, 1], Frontier { commands: due, all: due }, &stores.rules, ("commands", &Offsets::new())).await.unwrap();
            assert_eq!(store.entry("a").await, Ok(Entry::Free));
            assert_eq!(earliest(&mut store, Queue::History).await, None);
        }
    }

    async fn reading_goes_on_after_what_was_read_and_one_clear_covers_it_all(stores) {
        let (mut store, mut read) = (stores.connect().await, Vec::new());
        let ids: Vec<Text> = (0..8).map(|n| format!("a{n}").into()).collect();
        for id in &ids {
            store.update(&mut [Edit(id.clone(), None, open(1, ""))], CAUGHT_UP, &stores.rules).await.unwrap();
            store.update(&mut [Edit(id.clone(), None, mark(0))], CAUGHT_UP, &stores.rules).await.unwrap();
            let new = store.read_outboxes(&[0, 1], &read, 1 << 20).await.unwrap();
            assert_eq!(Vec::from_iter(new.iter().flat_map(|b| &b.messages).map(|l| &l.activity_id)), [id]);
            new.into_iter().for_each(|batch| batch.add_to(&mut read));
        }

        store.clear(&read, &stores.rules).await.unwrap();
        assert!(store.read_outboxes(&[0, 1], &[], 1 << 20).await.unwrap().is_empty());
        let due = Timestamp::MAX;
        store.forget(&[0, 1], Frontier { commands: due, all: due }, &stores.rules, ("commands", &Offsets::new())).await.unwrap();
        for id in &ids {
            assert_eq!(store.entry(id).await, Ok(Entry::Free));
        }
    }

    async fn marks_that_race_are_all_kept_and_close_once(stores) {
        let mut store = stores.connect().await;
        edit(&mut store, CAUGHT_UP, open(40, "")).await;
        assert_eq!(store.read_status().await.unwrap().shards.iter().map(|s| s.waiting).sum::<i64>(), 1);

        let stores = &stores;
        let racer = |slot| async move { edit(&mut stores.connect().await, CAUGHT_UP, mark(slot)).await };
        futures_util::future::join_all((0..40).map(racer)).await;

        let batches = store.read_outboxes(&[0, 1], &[], 1 << 20).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.messages.len()).sum::<usize>(), 1);
        assert_eq!(batches[0].messages[0].activity.report("a", &MessageKind::Completion).events.len(), 40);
        assert_eq!(store.read_status().await.unwrap().shards.iter().map(|s| s.waiting).sum::<i64>(), 0);
    }

    async fn a_stale_guess_overwrites_nothing_and_the_rest_of_its_swap_happens_once(stores) {
        let mut store = stores.connect().await;
        let ids: Vec<Text> = (0..12).map(|n| format!("a{n}").into()).collect();
        let mut created: Vec<_> = ids.iter().map(|id| Guess(Edit(id.clone(), None, open(2, "")), Some(CachedEntry::default()))).collect();
        store.update(&mut created, CAUGHT_UP, &stores.rules).await.unwrap();
        let mut rivals: Vec<_> = ids[..4].iter().map(|id| Edit(id.clone(), None, mark(0))).collect();
        store.update(&mut rivals, CAUGHT_UP, &stores.rules).await.unwrap();

        // Odd ones close whatever the rival did, so their writes are not independent.
        let marks = |n: usize| move |entry: &mut Entry| (1 - n as u32 % 2..2).for_each(|slot| mark(slot)(entry));
        let guess = |(n, Guess(edit, known)): (usize, Guess<_>)| Guess(Edit(edit.0, None, marks(n)), known);
        let mut late: Vec<_> = created.into_iter().enumerate().map(guess).collect();
        store.update(&mut late, CAUGHT_UP, &stores.rules).await.unwrap();

        let batches = store.read_outboxes(&[0, 1], &[], 1 << 20).await.unwrap();
        let mut closed: Vec<_> = batches.iter().flat_map(|b| &b.messages).map(|l| l.activity_id.as_str()).collect();
        closed.sort_unstable();
        assert_eq!(closed, ["a0", "a1", "a11", "a2", "a3", "a5", "a7", "a9"]);
        for id in ["a4", "a6", "a8", "a10"] {
            assert!(matches!(store.entry(id).await, Ok(Entry::Activity(a)) if a.head.marked == 1));
        }
    }

    async fn a_wrong_guess_that_calls_for_no_write_is_checked(stores) {
        let mut store = stores.connect().await;
        edit(&mut store, CAUGHT_UP, open(1, "")).await;
        let mut waiting = false;
        let look = Edit("a".into(), None, |entry: &mut Entry| waiting = entry.is_waiting());
        store.update(&mut [Guess(look, Some(CachedEntry::default()))], CAUGHT_UP, &stores.rules).await.unwrap();
        assert!(waiting);
    }

    async fn a_timer_fires_once_the_frontier_has_passed_its_deadline_by_the_tolerance(stores) {
        let mut store = stores.connect().await;
        edit(&mut store, Frontier::UNKNOWN, open(1, r#""deadline": {"after": "4s"},"#)).await;
        for (time, fired) in [(7000, 0), (7001, 1), (7002, 0)] {
            let frontier = Frontier { commands: Timestamp(time), all: Timestamp(time) };
            let (_, updated) = store.fire_timers(&[0, 1], frontier, &stores.rules).await.unwrap();
            assert_eq!(updated.outboxes.len(), fired, "at {time}");
        }
        assert_eq!(earliest(&mut store, Queue::Timers).await, None);
    }

    async fn checkpoints_never_fall_never_cover_a_gap_and_stop_late_writers(stores) {
        let mut store = stores.connect().await;
        let far = 1 << 50;
        for (seen, next, checkpointed) in [(None, 5, 5), (Some(5), 3, 5), (Some(6), 9, 5), (Some(5), far + 1, far + 1)] {
            let status = store.save_checkpoints(&checkpoint(seen, next)).await.unwrap();
            assert_eq!(status.applied.into_values().collect::<Vec<_>>(), [checkpointed]);
        }
        for (offset, refused) in [(far, true), (far + 1, false)] {
            let mut changes = [Edit("a".into(), Some(event(offset).source), open(1, ""))];
            let result = store.update(&mut changes, CAUGHT_UP, &stores.rules).await;
            assert_eq!(result.err(), refused.then_some(StoreError::Overtaken));
            assert_eq!(store.entry("a").await.unwrap().is_waiting(), !refused);
        }
    }

    async fn a_new_token_stops_every_other_connection(stores) {
        let (mut store, mut other) = (stores.connect().await, stores.connect().await);
        other.set_mode(Mode::Lost).await.unwrap();

        let written = store.update(&mut [Edit("a".into(), None, open(1, ""))], CAUGHT_UP, &stores.rules).await;
        assert_eq!(written.err(), Some(StoreError::TokenChanged));
        assert_eq!(store.save_checkpoints(&checkpoint(None, 1)).await.err(), Some(StoreError::TokenChanged));
        assert_eq!(store.read_outboxes(&[0], &[], 1).await.err(), Some(StoreError::TokenChanged));
        assert!(other.read_status().await.unwrap().applied.is_empty());
    }

    async fn a_swap_of_thousands_finds_just_its_stale_writes(stores) {
        const STALE: [usize; 4] = [0, 3999, 4000, 8999];
        stores.connect().await;
        let mut backend = stores.connector.connect().await.unwrap();
        let mut swap = async |write: fn(usize) -> ([u8; 8], &'static str)| {
            let writes = Vec::from_iter((0..9000).map(|place| {
                let (expect, value) = write(place);
                Write { field: format!("t{place}").into(), expect, value: value.into() }
            }));
            let op = Op::Swap(Swap { independent: writes.len(), writes, ..Swap::default() });
            match backend.call(&TOKEN.to_string(), &[(0, op)]).await.unwrap().pop() {
                Some(Reply::Swapped { stale, .. }) => stale,
                other => panic!("{other:?}"),
            }
        };

        let created = swap(|place| (Write::ABSENT, if place == 7000 { "p" } else { "version1 old" })).await;
        let changed = swap(|place| match place {
            7000 => (Write::ANY, "p"),
            _ => (if STALE.contains(&place) { *b"version0" } else { *b"version1" }, "version2 new"),
        })
        .await;

        assert_eq!((created, changed), (vec![], STALE.into()));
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
