//! Instances that are killed, frozen, added and taken away.

use super::drill::Drill;
use crate::support::*;

#[test]
fn a_killed_instance_loses_and_doubles_nothing() {
    Drill::new(Namespace::new(), &[]).under_load(|drill| {
        drill.kill(0);
        drill.recovers("kill -9");
        drill.restart(0);
    });
}
