//! Whether what a run published and left behind keeps the rules.

use std::collections::BTreeSet;

use eventwait::kafka::{Record, Topic};

use super::coverage::HardCase;
use super::plan::TOLERANCE;
use super::store::SimulatedRedis;
use super::world::World;
use crate::support::oracle;
use crate::support::output::Output;
use crate::support::workload::Workload;

fn outputs(world: &World, topic: &Topic) -> Vec<Output> {
    let output = |Record { key, value, .. }| {
        let value = value.unwrap();
        Output { key, headers: Vec::new(), json: serde_json::from_slice(&value).unwrap(), value }
    };
    world.written(topic).into_iter().map(output).collect()
}

/// Returns what was published.
pub fn judge(
    world: &World,
    redis: &SimulatedRedis,
    Workload { mut activities, events, .. }: Workload,
    has_lost_writes: bool,
) -> Result<Vec<Vec<u8>>, String> {
    let [mut completions, mut notices] =
        [Topic::Completions, Topic::Notices].map(|topic| outputs(world, &topic));
    let published = completions.iter().chain(&notices).map(|output| output.value.clone()).collect();

    // A refused id stays free, so a later command may have taken it, which the oracle cannot know.
    let full = notices.iter().filter(|notice| notice.json["error"] == "store-full");
    let refused: BTreeSet<_> = full.map(|notice| notice.activity().to_owned()).collect();
    for id in &refused {
        world.state().reached.insert(HardCase::FullStore);
        if completions.iter().filter(|completion| completion.activity() == id).count() > 1 {
            return Err(format!("{id} ended twice"));
        }
    }
    activities.retain(|activity| !refused.contains(&activity.id));
    completions.retain(|completion| !refused.contains(completion.activity()));
    notices.retain(|notice| !refused.contains(notice.activity()));

    let broken = oracle::violations(&activities, &events, 2 * TOLERANCE, &completions, &notices);
    if !broken.is_empty() {
        return Err(broken.join("\n"));
    }
    let all_ended = refused.is_empty()
        && activities.iter().filter(|a| !a.is_refused()).count() == completions.len();
    // Losing writes can strand a subscription, which affects no outcome.
    let may_strand = has_lost_writes || world.state().reached.contains(&HardCase::Failover);
    match redis.primary.items() {
        left @ 1.. if all_ended && !may_strand => {
            Err(format!("{left} items are left in the store"))
        }
        _ => Ok(published),
    }
}
