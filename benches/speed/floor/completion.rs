//! The floor's completions, which have the service's fields and CloudEvents headers.

use eventwait::base::Timestamp;
use eventwait::wire::outgoing::{Shown, to_json};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde::Serialize;
use serde_json::value::RawValue;

use super::program::{Activity, Event};

#[derive(Serialize)]
struct Completion<'a> {
    id: &'a str,
    r#type: &'a str,
    activity_id: &'a str,
    outcome: &'a str,
    registered_at: Shown<Timestamp>,
    completed_at: Shown<Timestamp>,
    next_since: Shown<Timestamp>,
    satisfied: usize,
    total: usize,
    events: Vec<Record<'a>>,
    missing: Vec<Record<'a>>,
}

#[derive(Serialize)]
struct Record<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Shown<Timestamp>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source<'a>>,
}

#[derive(Serialize)]
struct Source<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
}

fn record<'a>(key: &'a str, event: Option<&'a Event>, topic: &'a str) -> Record<'a> {
    let mut parts = key.split('/');
    let [event_class, event_type, match_key] = [(); 3].map(|()| parts.next().unwrap());
    Record {
        event_class,
        event_type,
        match_key,
        time: event.map(|event| Shown(Timestamp(event.time))),
        data: event.map(|event| serde_json::from_str(&event.data).unwrap()),
        source: event.map(|&Event { partition, offset, .. }| Source { topic, partition, offset }),
    }
}

pub fn send(producer: &BaseProducer, namespace: &str, activity_id: &str, activity: &Activity) {
    let [topic, completions] = [".events", ".completions"].map(|name| [namespace, name].concat());
    let records = activity.records.iter().map(|(key, event)| record(key, event.as_ref(), &topic));
    let (events, missing): (Vec<_>, Vec<_>) = records.partition(|record| record.time.is_some());
    let time = activity.records.iter().filter_map(|(_, e)| Some(e.as_ref()?.time)).max().unwrap();
    let id = uuid::Uuid::from_u128(fastrand::u128(..)).to_string();
    let value = to_json(&Completion {
        id: &id,
        r#type: "activity-completed",
        activity_id,
        outcome: "satisfied",
        registered_at: Shown(Timestamp(activity.registered_at)),
        completed_at: Shown(Timestamp(time)),
        next_since: Shown(Timestamp(time + 1)),
        satisfied: events.len(),
        total: activity.records.len(),
        events,
        missing,
    });
    let (source, time) = (["/eventwait/", namespace].concat(), Timestamp(time).to_string());
    let headers = [
        ("content-type", "application/json"),
        ("ce_specversion", "1.0"),
        ("ce_id", &id),
        ("ce_source", &source),
        ("ce_type", "eventwait.activity-completed"),
        ("ce_subject", activity_id),
        ("ce_time", &time),
        ("outcome", "satisfied"),
    ];
    let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
    let headers = headers.into_iter().fold(OwnedHeaders::new_with_capacity(headers.len()), add);
    let record = BaseRecord::to(&completions).key(activity_id).payload(&value).headers(headers);
    producer.send(record).map_err(|(error, _)| error).unwrap();
}
