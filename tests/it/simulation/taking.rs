//! Taking the store, while another rebuild or a worker cuts in.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use eventwait::service::{Journal, JournalRecord, take_store};
use eventwait::store::{Edit, Key, Mode, Op, StoreToken};
use futures_util::FutureExt;

use super::kafka::SimulatedKafka;
use super::store::SimulatedRedis;
use super::world::World;

const OLD: StoreToken = StoreToken::new(2, 1, Mode::Serving);

/// Whether an old shard kept its data. Nothing, if the store was not taken, or taken sooner.
fn keeps_data_if_marked_lost_at(step: usize) -> Option<bool> {
    let world = World::new(fastrand::Rng::with_seed(0), 1);
    world.append(&[JournalRecord::Store { shards: 3, epoch: 2 }.message()]);
    let redis = SimulatedRedis::new(&world, OLD, true, None);
    let edits = vec![Edit::Set(Key::STATE, vec![(b"a".into(), b"b".into())])];
    redis.primary.run(&OLD.to_string(), 1, &Op::Write { guard: None, edits }).unwrap();
    world.state().yield_odds = 1;

    let journal = Journal::read(&SimulatedKafka { world, thread: 0 }).unwrap();
    let mut taking = pin!(take_store(redis.connect(), &journal, 1, Some(OLD)));
    for done in 0.. {
        if done == step {
            let token = StoreToken { mode: Mode::Lost, ..OLD }.to_string();
            redis
                .primary
                .run("", 1, &Op::SetToken { expect: Some(OLD.to_string()), token })
                .unwrap();
        }
        if let Poll::Ready(taken) = taking.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return (taken.is_ok() && done >= step).then(|| redis.primary.len(Key::STATE) > 0);
        }
    }
    None
}

#[test]
fn in_memory_a_rebuild_notices_a_flush_though_another_began_in_the_same_millisecond() {
    let world = World::new(fastrand::Rng::with_seed(0), 1);
    let redis = SimulatedRedis::new(&world, OLD, true, None);
    let take = || {
        (0..OLD.shards).for_each(|node| redis.flush(node.into()));
        let (backend, journal) = (Box::new(redis.primary.clone()), Journal::default());
        take_store(backend, &journal, OLD.shards, None).now_or_never().unwrap().unwrap().store
    };
    let (mut first, second) = (take(), take());
    assert_eq!(first.token().epoch, second.token().epoch);
    assert!(first.read_status().now_or_never().unwrap().is_err());
}

#[test]
fn in_memory_a_shard_of_the_old_layout_is_cleared_though_a_worker_marks_it_as_lost() {
    let kept = Vec::from_iter((0..100).filter_map(keeps_data_if_marked_lost_at));
    assert!(kept.len() > 5 && !kept.contains(&true), "{kept:?}");
}
