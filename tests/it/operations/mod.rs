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
mod telemetry;

use crate::support::Value;

const APPROVALS: &str = include_str!("../../../examples/definitions/approvals.xml");

/// One field of each item of a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
