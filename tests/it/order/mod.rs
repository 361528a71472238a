//! An activity's inputs take effect in one order: live, in a backlog, and after a loss.

mod cost;

mod amendments;
mod growth;
mod loss;
mod overtaking;
mod promptness;
mod repeats;

use crate::support::output::Output;
use crate::support::time::Ms;
use crate::support::*;

const HOUR: Ms = 60 * MINUTE;
const DAY: Ms = 24 * HOUR;

/// Its triggers start and cancel `pay/KEY`. A third, for pumps, has `rearm`.
const EXAMPLE_TRIGGERS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/examples/triggers/eventwait.toml");

fn register_tree(activity: &str, members: impl Into<Value>) -> Value {
    register(activity, &[]).with("events", members)
}

fn raised(name: &str) -> Record {
    Record::event(event(name))
}

/// The activity's completion. It is `cancelled` if all input so far has left the activity waiting.
#[track_caller]
fn end(ns: &Namespace, activity: &str) -> Output {
    ns.settle();
    ns.command(cancel(activity));
    ns.completion(activity)
}
