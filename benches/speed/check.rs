//! Reading every committed completion of a run, and requiring that they are exactly the right ones.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::offsets::Offsets;
use crate::stage::Stage;
use crate::support::arrivals;
use crate::support::wait::TIMEOUT;
use crate::workload::{Activity, Key, Need, TYPES};

#[derive(Deserialize)]
struct Completion<'a> {
    activity_id: &'a str,
    outcome: &'a str,
    satisfied: usize,
    total: usize,
    events: Vec<Entry<'a>>,
    #[serde(default)]
    missing: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    event_class: &'a str,
    event_type: &'a str,
    match_key: &'a str,
    data: Option<&'a RawValue>,
}

/// Checks all that follows `from`. Gives the offset after each partition's last completion.
pub fn check(stage: &Stage, from: &Offsets, completing: &[&Activity], data: &str) -> Offsets {
    let mut due: HashMap<_, _> = completing.iter().map(|&one| (one.id(), one)).collect();
    let mut last = HashMap::new();
    read(stage, from, |partition, offset, key, value| {
        if let Err(problem) = judge(key, value, data, &mut due) {
            panic!("a completion {problem}: {:.2000}", String::from_utf8_lossy(value));
        }
        last.insert(partition, offset + 1);
    });
    if let Some(id) = due.keys().min() {
        panic!("{} activities have no completion, such as {id}", due.len());
    }
    let topic = stage.ns.topic("completions");
    last.into_iter().map(|(partition, next)| ((topic.clone(), partition), next)).collect()
}

fn judge(
    key: &[u8],
    value: &[u8],
    data: &str,
    due: &mut HashMap<String, &Activity>,
) -> Result<(), String> {
    let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
    let Completion { activity_id, outcome, satisfied, total, events, missing } =
        serde_json::from_slice(value).map_err(|error| format!("is malformed ({error})"))?;
    let activity = due.remove(activity_id).ok_or("is a repeat, or of what must still wait")?;
    require(key == activity_id.as_bytes(), "has the wrong record key")?;
    require(outcome == "satisfied", "has the wrong outcome")?;
    let need = if activity.need == Need::Any { 1 } else { activity.keys.len() };
    require([satisfied, events.len(), total] == [need, need, activity.keys.len()], "miscounts")?;
    require(events.iter().all(|e| e.data.map(RawValue::get) == Some(data)), "has the wrong data")?;
    let mut keys = Vec::from_iter(events.iter().chain(&missing).map(Entry::key));
    keys.sort_unstable();
    require(keys.into_iter().eq(activity.keys.iter().copied().map(Some)), "has the wrong events")
}

impl Entry<'_> {
    fn key(&self) -> Option<Key> {
        let kind = TYPES.iter().position(|&kind| kind == (self.event_class, self.event_type))?;
        Some(Key { kind, match_key: self.match_key.parse().ok()? })
    }
}

/// Gives `each` the partition, offset, key and value of every completion up to the topic's end.
fn read(stage: &Stage, from: &Offsets, mut each: impl FnMut(i32, i64, &[u8], &[u8])) {
    let starts = Vec::from_iter(from.iter().map(|((_, partition), &next)| (*partition, next)));
    let consumer = arrivals::consumer(&stage.ns, &starts);
    let mut unread = stage.watcher.ends(from);
    unread.retain(|partition, end| *end > from[partition]);
    let mut heard_at = Instant::now();
    while !unread.is_empty() {
        while let Some(message) = consumer.poll(Duration::from_millis(20)) {
            let message = message.unwrap();
            let [key, value] = [message.key(), message.payload()].map(Option::unwrap_or_default);
            each(message.partition(), message.offset(), key, value);
            heard_at = Instant::now();
        }
        // The position passes transaction markers, which the last record's offset does not.
        let positions = consumer.position().unwrap();
        unread.retain(|(topic, partition), end| {
            positions.find_partition(topic, *partition).unwrap().offset().to_raw() < Some(*end)
        });
        assert!(heard_at.elapsed() < TIMEOUT, "gave up reading completions, short of {unread:?}");
    }
}
