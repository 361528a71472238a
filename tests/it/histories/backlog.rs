//! The histories on real servers: all in Kafka before two instances start.

use super::generator::Mix;
use super::judge::Terms;
use super::model::Periods;
use super::traffic::Traffic;
use super::*;
use crate::support::{Namespace, PARTITIONS};

#[track_caller]
fn assert_agrees(periods: Periods, mix: Mix, partitions: i32) {
    let ns = Namespace::new();
    ns.configure(&settings(periods, mix));
    let traffic = Traffic::backlog(&ns, 0, mix, seeds().count(), partitions);

    let _instances = ns.start_many::<2>(&["--tolerance", &format!("{}ms", periods.tolerance)]);

    traffic.assert_allowed(&ns, Terms::backlog(periods));
}

#[test]
fn from_one_partition_flat_activities_and_trees_end_as_the_model_says() {
    assert_agrees(DEFAULTS, TREES, 1);
}

#[test]
fn from_one_partition_amended_activities_end_as_the_model_says() {
    assert_agrees(DEFAULTS, AMENDED, 1);
}

#[test]
fn from_one_partition_triggers_and_rounds_end_as_the_model_says() {
    assert_agrees(DEFAULTS, TRIGGERED_TREES, 1);
}

#[test]
fn flat_activities_end_as_the_model_says() {
    assert_agrees(DEFAULTS, FLAT, PARTITIONS);
}

#[test]
fn all_features_together_end_as_the_model_says() {
    assert_agrees(DEFAULTS, EVERYTHING, PARTITIONS);
    assert_agrees(SHORT, LONG, PARTITIONS);
}
