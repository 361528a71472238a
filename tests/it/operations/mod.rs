//! The HTTP API, the command line, the console and telemetry.

mod access;
mod amending;
mod api;
mod browser;
mod command_line;
mod console;
mod description;
mod explain;
mod overview;
mod support_desk;
mod telemetry;
mod topics;

use crate::support::{Value, input, json};

const APPROVALS: &str = include_str!("../../../examples/definitions/approvals.xml");

/// A registration that waits for `Task/Close/1` and `Parent/Approve/2`.
fn from_approvals(activity: &str) -> Value {
    let wdos = json!({"Context_Task": {"taskID": 1}, "Context_Loop": {"loopCount": 0},
        "ParentList": [{"identifier": 2}], "ChildDetails": []});
    input::register_from(activity, "approvals", wdos)
}

/// One field of each item of a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
