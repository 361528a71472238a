//! Whether what a run published and left behind keeps the rules.

use std::collections::BTreeSet;

use eventwait::domain::{Entry, Partition, RegistrationId, Text};
use eventwait::kafka::{Record, Topic};
use eventwait::service::{ServiceError, open_store};
use eventwait::store::{Listed, StoreStatus};
use futures_util::FutureExt;
use serde_json::Value;

use super::coverage::HardCase;
use super::plan::TOLERANCE;
use super::store::{NODES, SimulatedRedis};
use super::world::World;
use crate::support::oracle;
use crate::support::oracle::amendments::CROWDED;
use crate::support::oracle::triggers::Triggered;
use crate::support::output::Output;
use crate::support::time::instant;
use crate::support::workload::Workload;

fn outputs(world: &World, topic: &Topic) -> Vec<Output> {
    let output = |Record { key, value, .. }| {
        let value = value.unwrap();
        Output { key, headers: Vec::new(), json: serde_json::from_slice(&value).unwrap(), value }
    };
    world.written(topic).into_iter().map(output).collect()
}

/// The store's checkpoints and queues.
pub fn store_status(redis: &SimulatedRedis) -> StoreStatus {
    let read = async {
        let mut store = open_store(Box::new(redis.primary.clone()), 0).await.ok()?;
        store.read_status_with_queues().await.ok()
    };
    read.now_or_never().flatten().unwrap_or_default()
}

/// Each with its registration and the number of its wait records that are marked. Only those that are
/// [`repeatable`] are listed.
pub fn waiting_activities(
    world: &World,
    redis: &SimulatedRedis,
) -> Vec<(Text, RegistrationId, u32)> {
    let read = async {
        let mut store = open_store(Box::new(redis.primary.clone()), 0).await.unwrap();
        let (ids, _) = store.list(&[Listed::Waiting], "", None, 1000).await.unwrap();
        let describe = |(id, entry)| match entry {
            Entry::Activity(activity) => (id, activity.head.registration, activity.head.marked),
            other => panic!("{other:?} is listed as waiting"),
        };
        let entries = store.heads(&ids).await.unwrap();
        ids.into_iter().zip(entries).map(describe).collect::<Vec<_>>()
    };
    let (mut waiting, is_repeatable) = (read.now_or_never().unwrap(), repeatable(world));
    waiting.retain(|(id, ..)| is_repeatable(id));
    waiting
}

/// How many completions and notices there are about the same ids.
pub fn published_counts(world: &World) -> [usize; 2] {
    let is_repeatable = repeatable(world);
    [Topic::Completions, Topic::Notices].map(|topic| {
        outputs(world, &topic).iter().filter(|output| is_repeatable(output.activity())).count()
    })
}

/// Whether a replay must do to an id just what the first pass did.
fn repeatable(world: &World) -> impl Fn(&str) -> bool {
    let refused = refused_as_full(world);
    move |id| !refused.contains(id) && !id.ends_with(CROWDED)
}

/// A refused id stays free, so a later command may have taken it, which the oracle cannot know.
fn refused_as_full(world: &World) -> BTreeSet<String> {
    let notices = outputs(world, &Topic::Notices);
    let full = notices.iter().filter(|notice| notice.json["error"] == "store-full");
    full.map(|notice| notice.activity().to_owned()).collect()
}

fn judge_triggers(
    world: &World,
    cases: &[Triggered],
    [completions, notices]: [&[Output]; 2],
    has_lost_writes: bool,
) -> Result<(), String> {
    let event_id = |record: &Record| {
        serde_json::from_slice::<Value>(record.value.as_ref().unwrap()).unwrap()["id"].clone()
    };
    let letters = world.written(&Topic::DeadLetters);
    let letters = letters.iter().filter(|letter| letter.header("eventwait-trigger").is_some());
    let failed =
        BTreeSet::from_iter(letters.map(|letter| event_id(letter).as_str().unwrap().to_owned()));
    let events = cases.iter().flat_map(|case| &case.events);
    let failing = events.filter(|event| event.amount == 0 && event.name.starts_with("Beat/Tick"));
    if failed != failing.map(|event| event.id.clone()).collect() {
        return Err(format!("triggers gave dead letters for {failed:?}\n  {cases:?}"));
    }
    for case in cases {
        let own = |output: &&Output| output.activity() == case.id;
        let refusals = notices.iter().filter(own).filter(|one| one.json["error"] == "store-full");
        let mut starts = Vec::from_iter(
            completions.iter().filter(own).map(|one| one.json["context"].to_string()),
        );
        let mut refused = BTreeSet::new();
        for Output { json, .. } in refusals {
            let (source, state) = (&json["source"], &mut *world.state());
            let topic = source["topic"].as_str().unwrap().into();
            let log = &state.log
                [&Partition { topic, number: source["partition"].as_i64().unwrap() as i32 }];
            refused.insert(
                event_id(log[source["offset"].as_u64().unwrap() as usize].1.as_ref().unwrap())
                    .to_string(),
            );
            state.reached.insert(HardCase::RefusedTrigger);
        }
        if refused.is_empty() {
            case.judge(completions, notices)?;
            world.state().reached.extend(case.has_tie().then_some(HardCase::TiedRounds));
        }
        starts.extend(refused.into_iter().filter(|_| !has_lost_writes));
        if BTreeSet::from_iter(&starts).len() < starts.len() {
            return Err(format!(
                "an event started {} twice, or was refused too: {starts:?}",
                case.id
            ));
        }
    }
    Ok(())
}

/// Returns what was published.
pub fn judge(
    world: &World,
    redis: &SimulatedRedis,
    Workload { mut activities, amended, triggered, events, .. }: Workload,
    has_lost_writes: bool,
) -> Result<Vec<Vec<u8>>, String> {
    let [mut completions, mut notices] =
        [Topic::Completions, Topic::Notices].map(|topic| outputs(world, &topic));
    let published = completions.iter().chain(&notices).map(|output| output.value.clone()).collect();

    let mut refused = refused_as_full(world);
    let mut has_ended = refused.is_empty();
    judge_triggers(world, &triggered, [&completions, &notices], has_lost_writes)?;
    for case in &triggered {
        has_ended &= case.has_ended();
        refused.remove(&case.id);
        completions.retain(|one| one.activity() != case.id);
        notices.retain(|one| one.activity() != case.id);
    }
    for id in &refused {
        world.state().reached.insert(HardCase::FullStore);
        if completions.iter().filter(|completion| completion.activity() == id).count() > 1 {
            return Err(format!("{id} ended twice"));
        }
    }
    // Only a store that goes back unnoticed, just as a refusal is sent, can forget that refusal.
    let registered_at = |source: &Value| {
        let partition = Partition {
            topic: source["topic"].as_str()?.into(),
            number: source["partition"].as_i64()? as i32,
        };
        let log = &world.state().log[&partition];
        let record = log[source["offset"].as_u64()? as usize].1.as_ref()?;
        let twins = log
            .iter()
            .filter_map(|(_, other)| other.as_ref())
            .filter(|other| (&other.key, other.time) == (&record.key, record.time));
        record.time.filter(|_| twins.count() == 1).map(|time| time.0)
    };
    for refusal in notices.iter().filter(|notice| {
        notice.json["type"] == "command-refused"
            && notice.json["amendment_id"].is_null()
            && !has_lost_writes
    }) {
        let time = registered_at(&refusal.json["source"]);
        let is_its_own = |c: &&Output| {
            c.activity() == refusal.activity() && Some(instant(&c.json["registered_at"])) == time
        };
        if let Some(completion) = completions.iter().find(is_its_own) {
            return Err(format!(
                "a registration was refused, and then ended: {refusal:?} {completion:?}"
            ));
        }
    }
    activities.retain(|activity| !refused.contains(&activity.id));
    for activity in amended.iter().filter(|activity| !refused.contains(&activity.id)) {
        activity.judge(&events, [&completions, &notices], has_lost_writes).map_err(|broken| {
            let read = async {
                open_store(Box::new(redis.primary.clone()), 0)
                    .await?
                    .entry(&activity.id)
                    .await
                    .map_err(ServiceError::from)
            };
            format!("{broken}\n  {:?}", read.now_or_never())
        })?;
        let completion = completions.iter().find(|completion| completion.activity() == activity.id);
        has_ended &= completion.is_some();
        let is_by_label =
            |c: &&Output| c.outcome() == "cancelled" && c.json["cancelled_by"].is_null();
        let is_amended =
            |c: &&Output| c.outcome() == "satisfied" && c.json["amendments"].is_array();
        let reached = &mut world.state().reached;
        reached.extend(completion.filter(is_by_label).map(|_| HardCase::CancelledByLabel));
        reached.extend(completion.filter(is_amended).map(|_| HardCase::SatisfiedAfterAmendment));
    }
    let is_other = |output: &Output| {
        !refused.contains(output.activity())
            && amended.iter().all(|one| one.id != output.activity())
    };
    completions.retain(is_other);
    notices.retain(is_other);

    let broken = oracle::violations(&activities, &events, 2 * TOLERANCE, &completions, &notices);
    if !broken.is_empty() {
        return Err(broken.join("\n"));
    }
    if completions.iter().any(|c| c.json["met"].is_array() && c.outcome() == "satisfied") {
        world.state().reached.insert(HardCase::SatisfiedTree);
    }
    let all_ended =
        has_ended && activities.iter().filter(|a| !a.is_refused()).count() == completions.len();
    // Each of these can strand a subscription, which affects no outcome.
    let cases = [HardCase::Failover, HardCase::CrashAfterEviction];
    let may_strand =
        has_lost_writes || cases.iter().any(|case| world.state().reached.contains(case));
    match redis.primary.items() {
        left @ 1.. if all_ended && !may_strand => Err(format!(
            "{left} items are left: {:?}",
            Vec::from_iter((0..NODES).map(|node| redis.primary.snapshot(node)))
        )),
        _ => Ok(published),
    }
}
