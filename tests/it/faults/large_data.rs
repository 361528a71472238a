//! What Redis leaves for Kafka to keep, and what it keeps once for many activities.

use super::deployment::Deployment;
use crate::support::api::activity_path;
use crate::support::groups::Group;
use crate::support::input::noise;
use crate::support::namespace::{PARTITIONS, TOLERANCE};
use crate::support::*;

const SIZE: usize = 20_000;

/// The bytes of all values in Redis's hashes and sorted sets, which an allocator does not round.
fn stored_bytes(deployment: &Deployment) -> usize {
    let redis = &deployment.redis;
    let size = |key: String| {
        let values: Vec<Vec<u8>> = match &redis.query::<String>(&format!("TYPE {key}"))[..] {
            "hash" => redis.query(&format!("HVALS {key}")),
            "zset" => redis.query(&format!("ZRANGE {key} 0 -1")),
            _ => Vec::new(),
        };
        values.iter().map(Vec::len).sum::<usize>()
    };
    redis.query::<Vec<String>>("KEYS *").into_iter().map(size).sum()
}

fn large(name: &str, number: usize) -> Value {
    event(name).with("data", json!({"number": number, "text": noise(SIZE)}))
}

fn looking_back(id: &str, name: &str, filter: Option<&str>) -> Value {
    let wait = filter.iter().fold(event(name), |wait, filter| wait.with("where", *filter));
    register(id, &[]).with("events", json!([wait])).with("lookback", "10m")
}

#[test]
fn large_data_of_held_events_stays_in_kafka_and_filters_completions_and_explanations_see_it() {
    let deployment = Deployment::new(&[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    // The second key has more events than its value holds.
    let [few, many] = [("Scan/Done/few", 3), ("Scan/Done/many", 100)]
        .map(|(name, count)| Vec::from_iter((0..count).map(|number| large(name, number))));
    for event in few.iter().chain(&many) {
        ns.send(Record::event(event.clone()));
    }
    ns.settle();
    assert!(stored_bytes(&deployment) < SIZE);

    for (id, name, filter, expected) in [
        ("first", "Scan/Done/few", None, &few[0]),
        ("third", "Scan/Done/few", Some("event.data.number == 2"), &few[2]),
        ("earliest", "Scan/Done/many", None, &many[0]),
        ("last", "Scan/Done/many", Some("event.data.number == 99"), &many[99]),
    ] {
        ns.command(looking_back(id, name, filter));
        assert_eq!(ns.satisfied(id).json["events"][0]["data"], expected["data"], "{id}");
    }
    ns.command(looking_back("none", "Scan/Done/few", Some("event.data.number == 7")));
    ns.settle();
    let miss = &instance.api().explain("none")["near_misses"][0];
    assert_eq!(
        (&miss["reason"], &miss["event"]["data"]),
        (&json!("filter-false"), &few[2]["data"])
    );
}

#[test]
fn data_stays_in_redis_if_its_topic_may_drop_it_or_once_it_has_counted() {
    let unsure = [
        ("retention.ms", "7200000"),
        ("retention.bytes", "9000000"),
        ("cleanup.policy", "compact,delete"),
    ];
    for setting in unsure.map(Some).into_iter().chain([None]) {
        let deployment = Deployment::new(&[]);
        let ns = &deployment.ns;
        ns.topics.create(&ns.topic("events"), PARTITIONS, setting.as_slice());
        let _instance = deployment.start(&[]);
        let scan = large("Scan/Done/1", 0);
        let case = register("case", &["Scan/Done/1", "Form/Signed/1"]).with("lookback", "10m");
        if setting.is_none() {
            ns.command(case.clone());
        }
        ns.send(Record::event(scan.clone()));
        ns.settle();
        ns.topics.delete_all_records(&ns.topic("events"));

        ns.command(case);
        ns.raise("Form/Signed/1");
        assert_eq!(ns.satisfied("case").json["events"][0]["data"], scan["data"], "{setting:?}");
    }
}

#[test]
fn a_registration_that_needs_data_which_was_deleted_early_stops_the_service_until_that_is_accepted()
{
    let deployment = Deployment::new(&[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    ns.send_all(["Scan/Done/1", "Scan/Done/2"].map(|name| Record::event(large(name, 0))));
    ns.settle();
    ns.topics.delete_all_records(&ns.topic("events"));

    ns.command(looking_back("case", "Scan/Done/1", None));

    instance.await_log(&["whose data was left in that record", "--accept-gap"]);
    rebuild::run(ns, &deployment.flags(&["--accept-gap"]));
    assert_eq!(ns.satisfied("case").json["events"][0]["data_omitted"], true);
    ns.command(looking_back("later", "Scan/Done/2", None));
    assert_eq!(ns.satisfied("later").json["events"][0]["data_omitted"], true);
}

#[test]
fn an_event_that_is_held_longer_than_kafka_keeps_it_does_not_stop_a_later_registration() {
    let deployment = Deployment::new(&[]);
    let (ns, _instance) = (&deployment.ns, deployment.start(&[]));
    ns.command(register("long", &["Scan/Done/1", "Form/Signed/1"]));
    ns.settle();
    ns.send(Record::event(large("Scan/Done/1", 0)));
    ns.settle();
    ns.topics.delete_all_records(&ns.topic("events"));
    time::await_clock(now() + TOLERANCE);

    let wait = event("Scan/Done/1").with("where", "event.data.number >= 0");
    ns.command(register("later", &[]).with("events", json!([wait])));
    ns.settle();
    ns.send(Record::event(large("Scan/Done/1", 1)));

    assert_eq!(ns.satisfied("later").json["events"][0]["data"]["number"], 1);
}

#[test]
fn data_is_read_from_kafka_through_the_mapping_that_first_read_it() {
    let deployment = Deployment::new(&[]);
    let ns = &deployment.ns;
    let [first, second] = ["old", "new"].map(|field| {
        let source = format!(
            "[[sources]]\ntopics = ['{}']\nformat = 'mapping'\n[[sources.events]]\nevent_class = 'Scan'\n\
             event_type = 'Done'\nmatch_key = '1'\ndata = {{ pointer = '/{field}' }}",
            ns.topic("scans")
        );
        ns.file(&format!("{field}.toml"), source)
    });
    let instance = deployment.start(&["--config", &first]);
    let value = json!({"old": noise(SIZE), "new": noise(SIZE)});
    let sent = ns.send(Record::raw("scans", value.to_string()));
    Group::new(ns.brokers(), ns.topic("events"))
        .await_committed(&sent.topic, &[(sent.partition, sent.offset + 1)]);
    instance.stop();
    assert!(stored_bytes(&deployment) < SIZE);

    let _instance = deployment.start(&["--config", &second]);
    ns.command(looking_back("case", "Scan/Done/1", None));

    assert_eq!(ns.satisfied("case").json["events"][0]["data"], value["old"]);
}

#[test]
fn a_shard_keeps_one_copy_for_all_its_activities_and_none_once_kafka_has_their_completions() {
    let deployment = Deployment::new(&[]);
    let (ns, instance) = (&deployment.ns, deployment.start(&[]));
    let waits = ["Scan/Done/1", "Form/Signed/1"];
    ns.send_all(
        (0..40).map(|n| Record::command(register(&format!("case-{n}"), &waits).with("context", n))),
    );
    let scan = large("Scan/Done/1", 0);
    ns.send(Record::event(scan.clone()));
    ns.settle();
    assert!(stored_bytes(&deployment) < (namespace::SHARDS + 1) * SIZE);
    let waiting = instance.api().get(&activity_path("case-7"));
    assert_eq!(waiting["events"][0]["data"], scan["data"]);

    ns.raise("Form/Signed/1");

    let completion = ns.satisfied("case-7").json;
    assert_eq!(completion["events"][0]["data"], scan["data"]);
    wait::until("the data to leave Redis", || stored_bytes(&deployment) < SIZE);
    let expected = completion
        .with("state", "completed")
        .with("need", 2)
        .with("since", waiting["since"].clone());
    assert_eq!(instance.api().get(&activity_path("case-7")), expected);
    assert_eq!(instance.api().explain("case-7")["activity"], expected);
}

#[test]
fn a_completed_activity_stays_whole_in_redis_unless_kafka_keeps_all_of_it_for_the_history_period() {
    for setting in [("retention.ms", "3600000"), ("max.message.bytes", "10000")] {
        let deployment = Deployment::new(&[]);
        let ns = &deployment.ns;
        ns.topics.create(&ns.topic("completions"), PARTITIONS, &[setting]);
        let instance = deployment.start(&[]);
        let scan = large("Scan/Done/1", 0);
        ns.command(register("case", &["Scan/Done/1"]));
        ns.send(Record::event(scan.clone()));
        ns.satisfied("case");
        // A relay that stops has cleared all that it published.
        instance.stop();
        ns.topics.delete_all_records(&ns.topic("completions"));

        let shown = deployment.start(&[]).api().get(&activity_path("case"));

        assert_eq!(shown["events"][0]["data"], scan["data"], "{setting:?}");
    }
}
