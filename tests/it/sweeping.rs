//! What has aged out leaves Redis.

use std::collections::BTreeMap;

use crate::support::namespace::SHARDS;
use crate::support::*;

const BRIEF: [&str; 4] = ["--event-window", "1s", "--history", "1s"];

/// Each of the namespace's Redis keys, with the number of items in it.
fn stored(ns: &Namespace) -> BTreeMap<String, usize> {
    let mut redis = redis::Client::open(servers::redis()).unwrap().get_connection().unwrap();
    let keys: Vec<String> =
        redis::cmd("KEYS").arg(format!("{}:*", ns.name)).query(&mut redis).unwrap();
    let with_size = |key: String| {
        let kind: String = redis::cmd("TYPE").arg(&key).query(&mut redis).unwrap();
        let length = match kind.as_str() {
            "hash" => "HLEN",
            "zset" => "ZCARD",
            "list" => "LLEN",
            "none" => return None,
            other => panic!("{key} is a {other}"),
        };
        let size: usize = redis::cmd(length).arg(&key).query(&mut redis).unwrap();
        // The symbols, the window and the documents stay as `meta` does.
        let count: usize = match key.rsplit(':').next().unwrap() {
            "state" => {
                let fields: Vec<Vec<u8>> = redis::cmd("HKEYS").arg(&key).query(&mut redis).unwrap();
                fields.iter().filter(|field| matches!(field[..], [b'Y' | b'W'])).count()
            }
            "documents" => size.min(2),
            _ => 0,
        };
        Some((key, size.saturating_sub(count))).filter(|(_, size)| *size > 0)
    };
    keys.into_iter().filter_map(with_size).collect()
}

#[track_caller]
fn await_only_meta(ns: &Namespace) -> BTreeMap<String, usize> {
    wait::until_some("all but the `meta` keys to go", || {
        Some(stored(ns)).filter(|keys| keys.keys().all(|key| key.ends_with(":meta")))
    })
}

fn expiring(activity: &str, waits: &[&str]) -> Value {
    register(activity, waits).with("deadline", json!({"after": "1ms"}))
}

#[test]
fn under_steady_traffic_the_number_of_stored_items_levels_off() {
    const ROUNDS: usize = 10;
    const ORDERS: usize = 100;
    // An activity and an event, and for each an entry that says when it goes.
    const ITEMS_PER_ROUND: usize = 4 * ORDERS;
    let ns = Namespace::new();
    let _instance = ns.start(&BRIEF);

    let mut sizes = Vec::new();
    for round in 0..ROUNDS {
        let names: Vec<_> = (0..ORDERS).map(|n| format!("Pay/Done/{round}-{n}")).collect();
        ns.send_all(names.iter().map(|name| Record::command(register(name, &[name]))));
        ns.send_all(names.iter().map(|name| Record::event(event(name))));
        sizes.push(stored(&ns).values().sum::<usize>());
        // The frontier sets the pace, so a slow machine has no more rounds in the store at once.
        let pace = format!("pace-{round}");
        ns.command(expiring(&pace, &["Never/Comes/0"]));
        ns.completion(&pace);
    }

    // A round outlasts the tolerance of 1 s, and an item is kept for that and 1 s more.
    let peak = *sizes.iter().max().unwrap();
    assert!((ITEMS_PER_ROUND / 2..5 * ITEMS_PER_ROUND).contains(&peak), "{sizes:?}");
    let completions = ns.all_completions();
    assert_eq!(completions.iter().filter(|c| c.outcome() == "satisfied").count(), ROUNDS * ORDERS);
}

#[test]
fn when_all_has_ended_and_aged_out_only_the_meta_key_of_each_shard_is_left() {
    let ns = Namespace::new();
    let _instance = ns.start(&BRIEF);
    // `meta` has all of its fields once every partition has been read and every shard has published.
    ns.send_all((0..PARTITIONS).map(|partition| Record::null("events").partition(partition)));
    assert!(ns.all_completions().is_empty());
    let at_first = await_only_meta(&ns);

    let many: Vec<_> = (0..100).map(|n| format!("Child/Approve/{n}")).collect();
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    let distant = json!({"after": "1h", "reminders": ["1m"]});
    let mut commands = vec![
        register("large", &many),
        register("any", &many).with("need", "any").with("deadline", distant.clone()),
        expiring("expired", &["Never/Comes/0"]),
        register("cancelled", &["Never/Comes/1"]).with("deadline", distant),
        register("withdrawn", &["Never/Comes/2"]).with("cancel_on", json!([event(many[0])])),
    ];
    commands.extend((0..200).map(|n| register(&format!("many-{n}"), &["Gate/Open/1"])));
    let activities = commands.len();
    ns.send_all(commands.into_iter().map(Record::command));
    ns.send_all(["cancelled", "never-registered"].map(|id| Record::command(cancel(id))));
    let names = many.iter().chain(&["Gate/Open/1"; 200]).chain(&["Nobody/Waits/0"]);
    ns.send_all(
        names.zip(0..).map(|(name, n)| Record::event(event(name).with("id", format!("e-{n}")))),
    );
    assert_eq!(ns.all_completions().len(), activities);

    let at_last = await_only_meta(&ns);
    assert_eq!(at_last.len(), SHARDS);
    assert_eq!(at_last, at_first, "`meta` grew with the traffic");
}

#[test]
fn an_id_is_free_again_after_the_history_period_and_its_completion_has_a_new_message_id() {
    let ns = Namespace::new();
    let _instance = ns.start(&BRIEF);
    let first = ns.command(register("order", &[]));
    ns.satisfied("order");
    await_only_meta(&ns);

    let second = ns.command(register("order", &[]));

    let completions = ns.all_completions();
    let [old, new] = &completions[..] else { panic!("not two completions: {completions:?}") };
    assert_eq!(old.json["registered_at"], rfc3339(first.time));
    assert_eq!(new.json["registered_at"], rfc3339(second.time));
    assert_ne!(old.json["id"], new.json["id"]);
}

#[test]
fn an_event_can_be_looked_back_to_after_it_has_completed_an_activity() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    ns.command(register("first", &["Pay/Done/1"]));
    ns.settle();
    ns.raise("Pay/Done/1");
    ns.satisfied("first");
    ns.all_completions();

    ns.command(register("second", &["Pay/Done/1"]).with("lookback", "10m"));
    ns.satisfied("second");
}

#[test]
fn a_subscription_that_outlasts_its_activity_is_not_taken_for_the_next_one_with_that_id() {
    let ns = Namespace::new();
    let instance = ns.start(&["--history", "1s"]);
    ns.command(register("order", &["Pay/Done/1"]));
    ns.settle();
    ns.raise("Pay/Done/1");
    ns.satisfied("order");
    let get = |path: &str| instance.api().call("GET", path, "");
    wait::until("the activity to be forgotten", || {
        get("/v1/activities/order?wait=1ms").status == 404
    });

    ns.command(register("order", &["Pay/Done/2"]));
    ns.settle();
    ns.raise("Pay/Done/1");
    ns.settle();

    let key = get("/v1/events/explain?event_class=Pay&event_type=Done&match_key=1");
    assert_eq!(key.json["waiting"], json!([]));
    assert_eq!(get("/v1/activities/order").json["satisfied"], 0);
}
