//! Whether listing and explaining stay quick as the number of waiting activities grows.
//!
//! Run it with `scripts/bench queries`. Each of these is set by `EVENTWAIT_BENCH_<NAME>`:
//!
//! | name | default | meaning |
//! |---|---|---|
//! | `FEW` | 20000 | activities waiting in the first round; enough for a page to reach its bound |
//! | `MANY` | 1000000 | those in the second |
//! | `REQUESTS` | 100 | of each kind in each round |

#[allow(dead_code, reason = "each benchmark uses a part of it")]
mod support;

use support::api::Api;
use support::figures::Durations;
use support::*;

const KINDS: [&str; 6] = [
    "first page",
    "page of waiting, from the middle",
    "one id by prefix",
    "page whose filter matches nothing",
    "explain",
    "who waits on a key",
];

fn id(number: i64) -> String {
    format!("order-{number:09}")
}

/// Makes one request of a kind about one activity, and checks the answer.
fn ask(api: &Api, kind: usize, number: i64) {
    let listed = |query: &str| api.get(&format!("/v1/activities?{query}"))["activities"].take();
    let id = id(number);
    match kind {
        0 => assert_eq!(listed("")[49]["activity_id"], self::id(49)),
        1 => assert_eq!(
            listed(&format!("state=waiting&after={id}"))[0]["activity_id"],
            self::id(number + 1)
        ),
        2 => assert_eq!(listed(&format!("prefix={id}"))[0]["activity_id"], id),
        3 => assert_eq!(listed("definition=none"), json!([])),
        4 => {
            assert_eq!(api.explain(&id)["activity"]["missing"][2]["match_key"], number.to_string())
        }
        _ => {
            let path =
                format!("/v1/events/explain?event_class=Pay&event_type=Done&match_key={number}");
            assert_eq!(api.get(&path)["waiting"][0]["activity_id"], id);
        }
    }
}

fn main() {
    let (few, many, requests) =
        (size("FEW", 20_000), size("MANY", 1_000_000), size("REQUESTS", 100));
    let ns = Namespace::new();
    let instance = ns.start(&DEFAULTS);
    let api = instance.api();
    let order = |n| {
        let waits = ["Pay/Done", "Box/Packed", "Box/Sent"].map(|name| format!("{name}/{n}"));
        Record::command(register(&id(n), &waits.each_ref().map(String::as_str)))
    };

    let rounds = [0..few, few..many].map(|new| {
        for first in new.clone().step_by(50_000) {
            ns.send_all((first..new.end.min(first + 50_000)).map(order));
        }
        ns.settle();
        wait::until("all to be counted", || api.get("/v1/status")["waiting"] == new.end);
        std::array::from_fn::<_, { KINDS.len() }, _>(|kind| {
            Durations::from_iter((0..requests).map(|_| {
                let started = exact_now();
                ask(&api, kind, fastrand::i64(0..new.end - 100));
                exact_now() - started
            }))
        })
    });

    println!(
        "{:<36} {few:>9} p50 {many:>9} p50  {many:>9} p99  ratio of p50",
        "Milliseconds, by activities waiting"
    );
    for (kind, name) in KINDS.iter().enumerate() {
        let [before, after] = rounds.each_ref().map(|round| round[kind].percentile(50));
        println!(
            "  {name:<34} {before:>13.2} {after:>13.2} {:>14.2} {:>13.2}",
            rounds[1][kind].percentile(99),
            after / before
        );
    }
    println!(
        "Redis uses {} bytes for each activity",
        api.get("/v1/status")["store_used_bytes"].as_i64().unwrap() / many
    );
}
