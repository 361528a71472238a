//! The least that an owner does with a store, and the input for it.

use std::collections::BTreeSet;

use eventwait::base::*;
use eventwait::expr::*;
use eventwait::rules::*;
use eventwait::store::{
    Bytes, Changes, Draft, Key, LogPosition, Op, Queue, Shard, Store, StoreError, Subscriber,
    Totals, ids_to_forget,
};
use eventwait::wire;
use serde_json::{Value, json};

use super::keys::event;
use super::{Stores, TOKEN};

pub const SHARDS: [Shard; 2] = [0, 1];
/// After every history period that began in the first day.
pub const MUCH_LATER: i64 = 3 * 24 * 3_600_000;

pub fn key(number: u32) -> EventKey {
    EventKey::new("A", "B", number.to_string())
}

pub fn records(numbers: std::ops::Range<u32>) -> Value {
    json!([{"event_class": "A", "event_type": "B", "match_keys": Vec::from_iter(numbers)}])
}

/// Its offset is its time.
pub fn command(time: i64, verb: &str, mut fields: Value) -> TimedCommand {
    (fields["command"], fields["activity_id"]) = (json!(verb), json!("a"));
    let (time, place) = (Timestamp(time), CommandPlace { partition: 0, offset: time });
    let action =
        match wire::read_command(fields.to_string().as_bytes(), &Limits::default()).unwrap() {
            Command::Register(register) => {
                let Template::Inline(waits) = &register.template else { unreachable!() };
                Action::Register(
                    Activity::new(&register, waits, place, time, &Rules::default()).unwrap().into(),
                )
            }
            Command::Amend(amend) => Action::Amend(amend),
            _ => Action::Cancel { reason: None, labels: Labels::default() },
        };
    TimedCommand { time, source: place.source(None, "commands"), firing: None, action }
}

/// Offsets after all input.
pub fn received() -> Offsets {
    let sources = [command(0, "cancel", json!({})).source, event(0).source];
    sources.map(|source| (source.partition, i64::MAX)).into()
}

pub fn give(command: TimedCommand) -> impl Fn(&mut Timeline) {
    move |timeline| assert!(timeline.receive_command(command.clone()).is_some())
}

/// Gives an event to each of some keys.
pub fn raise(numbers: std::ops::Range<u32>, event: Occurrence) -> impl Fn(&mut Timeline) {
    move |timeline| {
        for key in numbers.clone().map(key) {
            let events = KeyEvents::new(&key, std::slice::from_ref(&event));
            timeline.receive_events(&events, None, &Rules::default());
        }
        timeline.tidy(&Rules::default());
    }
}

pub struct Owner {
    pub store: Store,
    pub number: u64,
    pub rules: Rules,
    /// Every commit, encoded, with its shard's position after it.
    pub log: Vec<(Shard, LogPosition, Bytes)>,
}

impl Owner {
    pub async fn new(stores: &Stores) -> Self {
        let mut store = stores.connect().await;
        let number = store.take_shards(&SHARDS, 0).await.unwrap();
        Self { store, number, rules: Rules::default(), log: Vec::new() }
    }

    pub async fn step(
        &mut self,
        ids: &[impl AsRef<str>],
        through: i64,
        change: impl Fn(&mut Timeline),
    ) -> Vec<Activity> {
        self.try_step(ids, through, change).await.unwrap()
    }

    /// Changes timelines, advances them, and commits. Returns the activities that have completed.
    pub async fn try_step(
        &mut self,
        ids: &[impl AsRef<str>],
        through: i64,
        change: impl Fn(&mut Timeline),
    ) -> Result<Vec<Activity>, StoreError> {
        let Self { store, rules, .. } = self;
        let received = received();
        let (certainty, mut completed) = (Certainty::through(Timestamp(through)), Vec::new());
        let statuses = store.read_status().await?.shards;
        for (shard, status) in SHARDS.into_iter().zip(statuses) {
            let ids = Vec::from_iter(
                ids.iter().map(AsRef::as_ref).filter(|id| store.shard_of_activity(id) == shard),
            );
            if ids.is_empty() {
                continue;
            }
            let mut drafts: Vec<Draft> = store.drafts(&ids).await?;
            let mut commit = store.begin_commit(shard, status.position.totals);
            for (&id, draft) in ids.iter().zip(&mut drafts) {
                let (known, mut effects) = (draft.timeline.commands.len(), Vec::new());
                change(&mut draft.timeline);
                for command in &draft.timeline.commands[known..] {
                    let subscriber =
                        [Subscriber { activity_id: id.into(), place: command.place() }];
                    store
                        .subscribe(&Vec::from_iter(
                            command.keys().into_iter().map(|key| (key, &subscriber)),
                        ))
                        .await?;
                }
                draft.timer = loop {
                    match draft.timeline.advance((&certainty, &received), rules, &mut effects) {
                        Ok(advanced) => break advanced.timer,
                        Err(parts) => assert!(store.load_parts(&mut [(id, draft, parts)]).await?),
                    }
                };
                for effect in effects {
                    if let Effect::Message(MessageKind::Completion, mut activity) = effect {
                        let events =
                            activity.slots.marks_mut().map(|mark| (shard, &mut mark.event));
                        assert!(store.load_large_data(Vec::from_iter(events)).await?);
                        store.release_all(&mut commit.changes.removals, id, &activity);
                        completed.push(*activity);
                    }
                }
            }
            store.count_shares(shard, &mut commit, drafts.iter_mut()).await?;
            ids.iter().zip(&mut drafts).for_each(|(id, draft)| commit.save(id, draft, rules));
            commit.finish();
            let (number, totals) = (status.position.number + 1, commit.changes.totals);
            let position = LogPosition { number, totals, ..status.position };
            self.log.push((shard, position, commit.changes.encode()));
            store.write_commits(self.number, vec![(shard, position, commit)]).await?;
        }
        Ok(completed)
    }

    pub fn last_changes(&self) -> Changes {
        let mut changes = Changes::default();
        changes.add(&self.log.last().unwrap().2).unwrap();
        changes
    }

    pub async fn due(&mut self, queue: Queue, through: i64) -> Vec<(Shard, Vec<Bytes>)> {
        self.store.due(&SHARDS, (queue, Timestamp(through)), (1 << 20, 1 << 30)).await.unwrap()
    }

    /// Does all the cleaning up that is due by `time`.
    pub async fn sweep(&mut self, time: i64) {
        let due = self.due(Queue::Leftovers, i64::MAX).await;
        self.store.sort_leftovers(self.number, due, Timestamp(time)).await.unwrap();
        let due = self.due(Queue::Removals, time).await;
        self.store.remove_due(self.number, due, Timestamp(time)).await.unwrap();
        for queue in [Queue::Held, Queue::Ids] {
            let due = self.due(queue, time).await;
            self.store.expire(queue, due).await.unwrap();
        }
        for (shard, members) in self.due(Queue::History, time).await {
            let ids =
                BTreeSet::from_iter(members.iter().flat_map(|one| ids_to_forget(one).unwrap()));
            self.step(&Vec::from_iter(ids), time, |_| {}).await;
            let mut commit = self.store.begin_commit(shard, Totals::default());
            commit.dequeue(Queue::History, members);
            let position =
                self.store.read_status().await.unwrap().shards[usize::from(shard)].position;
            self.store.write_commits(self.number, vec![(shard, position, commit)]).await.unwrap();
        }
    }

    /// Removes subscriptions, each of which may wait for a sole event.
    pub async fn release(
        &mut self,
        key: &EventKey,
        subscribers: &[Subscriber],
        sole_event: Option<Timestamp>,
    ) {
        let mut commit = self.store.begin_commit(0, Totals::default());
        for Subscriber { activity_id, place } in subscribers {
            self.store.release(
                &mut commit.changes.removals,
                (activity_id, *place),
                (key, sole_event),
            );
        }
        self.store
            .write_commits(self.number, vec![(0, LogPosition::default(), commit)])
            .await
            .unwrap();
        self.sweep(0).await;
    }
}

impl Stores {
    /// The fields and values, or the members, that all shards have under `key`. Symbols are left out.
    pub async fn contents(&self, key: Key) -> BTreeSet<Vec<Bytes>> {
        let (mut store, mut all) = (self.connect().await, BTreeSet::new());
        for shard in SHARDS {
            if [Key::STATE, Key::KEYS].contains(&key) {
                let mut cursor = None;
                loop {
                    let (fields, next) =
                        store.scan_fields((shard, key), cursor, 1000).await.unwrap();
                    all.extend(
                        fields
                            .into_iter()
                            .filter(|(field, _)| field != b"Y")
                            .map(|(field, value)| vec![field, value]),
                    );
                    cursor = next;
                    if cursor.is_none() {
                        break;
                    }
                }
            } else {
                let op = Op::Due {
                    queue: key,
                    through: Timestamp::MAX,
                    limit: 1 << 20,
                    budget: 1 << 30,
                };
                let mut backend = self.connector.connect().await.unwrap();
                let reply =
                    backend.call(&TOKEN.to_string(), &[(shard, op)]).await.unwrap().remove(0);
                all.extend(reply.members().unwrap().into_iter().map(|member| vec![member]));
            }
        }
        all
    }

    pub async fn assert_empty(&self) {
        for key in [Key::STATE, Key::KEYS, Key::SPILL, Key::INDEX]
            .into_iter()
            .chain(Queue::ALL.map(Queue::key))
        {
            assert_eq!(self.contents(key).await.len(), 0, "{key:?}");
        }
        for shard in self.connect().await.read_status().await.unwrap().shards {
            assert_eq!((shard.position.totals.waiting, shard.position.totals.live), (0, 0));
        }
    }
}
