//! Histories from a new seed each time, on real servers.

use crate::histories::generator::Mix;
use crate::histories::judge::Terms;
use crate::histories::model::Periods;
use crate::histories::traffic::{Traffic, seed};
use crate::histories::{EVERYTHING, EXACT, FLAT, SERVED, SHORT, settings};
use crate::support::*;

#[track_caller]
fn assert_live_traffic_is_allowed(periods: Periods, mix: Mix) {
    let ns = Namespace::new();
    ns.configure(&settings(periods, mix));
    let _instances = ns.start_many::<2>(&[]);

    let traffic = Traffic::live(&ns, "", seed(), mix, 200);

    traffic.assert_allowed(&ns, Terms::live(periods));
}

#[test]
fn a_backlog_produced_while_the_service_was_down_ends_as_the_model_says() {
    let ns = Namespace::new();
    ns.configure(&settings(SERVED, EVERYTHING));
    let traffic = Traffic::backlog(&ns, seed(), EVERYTHING, 2000, PARTITIONS);

    let _instances = [ns.start(&[]), ns.start(&[])];

    traffic.assert_allowed(&ns, Terms::backlog(SERVED));
}

#[test]
fn live_flat_activities_on_two_instances_end_as_the_judge_allows() {
    assert_live_traffic_is_allowed(SERVED, FLAT);
}

#[test]
fn live_traffic_with_all_features_ends_as_the_judge_allows() {
    assert_live_traffic_is_allowed(SERVED, EVERYTHING);
}

#[test]
fn live_traffic_with_exact_activities_and_reused_ids_ends_as_the_judge_allows() {
    assert_live_traffic_is_allowed(Periods { history: SHORT.history, ..SERVED }, EXACT);
}
