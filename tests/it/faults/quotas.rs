//! A broker that throttles the service. It takes one request, and then leaves the connection unread.

use super::kafka_protocol::{call, string};
use crate::support::input::noise;
use crate::support::instance::Instance;
use crate::support::*;

const DESCRIBE_CLIENT_QUOTAS: i16 = 48;
const ALTER_CLIENT_QUOTAS: i16 = 49;
/// The bytes a second of a quota, and those of each large record.
const RATE: usize = 20_000;
/// A broker lets ten seconds' worth through at once. The rest of these outlast a send's ten seconds.
const RECORDS: usize = 23;

/// Gives a quota to the clients that have [`flags`], and to no others.
fn throttle(ns: &Namespace, quota: &str) {
    let (one, client) = (1i32.to_be_bytes(), string(&ns.name));
    let entity = [&one[..], &string("client-id"), &client].concat();
    let change = [&one[..], &string(quota), &(RATE as f64).to_be_bytes(), &[0]].concat();
    call(ns.brokers(), ALTER_CLIENT_QUOTAS, 0, &[&one[..], &entity, &change, &[0]].concat());
    let filter = [&one[..], &string("client-id"), &[0], &client, &[0]].concat();
    wait::until("the broker to know of the quota", || {
        let found = call(ns.brokers(), DESCRIBE_CLIENT_QUOTAS, 0, &filter);
        String::from_utf8_lossy(&found).contains(quota)
    });
}

fn flags(ns: &Namespace) -> [String; 2] {
    ["--kafka-properties".to_owned(), format!("client.id={}", ns.name)]
}

fn start(ns: &Namespace) -> Instance {
    Instance::spawn(ns.serve(&["--partitions", "8"]).args(flags(ns)))
}

/// The cases do little but wait for the broker, so they wait together. All but the first take long,
/// and run only in the long fault suite.
#[test]
fn work_that_a_quota_stretches_past_a_timeout_still_ends() {
    macro_rules! named {
        ($($case:ident),*) => { [$((stringify!($case), $case as fn(&Namespace))),*] };
    }
    let cases = named![completions, the_state, a_lookback_to_large_data, dead_letters];
    std::thread::scope(|scope| {
        for &(name, case) in &cases[..if long() { cases.len() } else { 1 }] {
            let run = move || {
                let ns = Namespace::new();
                ns.create_input_topics();
                case(&ns);
            };
            std::thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// Sends large activities that one event completes, and gives their ids.
fn register_large(ns: &Namespace) -> Vec<String> {
    let ids: Vec<_> = (0..RECORDS).map(|number| format!("order-{number:02}")).collect();
    let large = |id: &String| register(id, &["Pay/Done/1"]).with("context", noise(RATE));
    ns.send_all(ids.iter().map(large).map(Record::command));
    ids
}

#[track_caller]
fn assert_published_once(ns: &Namespace, ids: &[String]) {
    ids.iter().for_each(|id| drop(ns.satisfied(id)));
    let completions = ns.await_completions("order-", ids.len());
    let mut completed: Vec<_> = completions.iter().map(|found| found.activity()).collect();
    completed.sort_unstable();
    assert_eq!(completed, ids);
}

fn completions(ns: &Namespace) {
    let (_instance, ids) = (start(ns), register_large(ns));
    ns.settle();
    throttle(ns, "producer_byte_rate");

    ns.raise("Pay/Done/1");

    assert_published_once(ns, &ids);
}

fn the_state(ns: &Namespace) {
    throttle(ns, "producer_byte_rate");
    let ids = register_large(ns);

    let mut instance = start(ns);

    instance.await_ready();
    let is_saved = || instance.api().get("/v1/status")["waiting"] == ids.len();
    wait::within(2 * wait::BROKER_TIMEOUT, "the activities to be saved", || {
        is_saved().then_some(())
    });
}

fn dead_letters(ns: &Namespace) {
    throttle(ns, "producer_byte_rate");
    let bad = |number| Record::raw("events", noise(RATE)).key(format!("{number}")).partition(0);
    let sent = ns.send_all((0..RECORDS).map(bad));

    let _instance = start(ns);

    for record in &sent {
        assert_eq!(ns.dead_letter(record).header("eventwait-error"), Some("malformed"));
    }
    ns.settle();
}

fn a_lookback_to_large_data(ns: &Namespace) {
    let names: Vec<_> = (0..RECORDS * 3 / 4).map(|number| format!("Scan/Done/{number}")).collect();
    let _instance = start(ns);
    // One at a time, because a broker never serves a batch of more than ten seconds' worth.
    for name in &names {
        ns.send_all([Record::event(event(name).with("data", noise(RATE)))]);
    }
    ns.settle();
    throttle(ns, "consumer_byte_rate");

    let waits: Vec<_> = names.iter().map(String::as_str).collect();
    ns.command(register("order", &waits).with("lookback", "10m"));

    assert_eq!(ns.satisfied("order").events().len(), names.len());
}
