//! Activities and events to send, and which of the activities those events complete.

use std::collections::HashSet;

use crate::settings::count;

/// Kafka's partitioner puts these on three different partitions of eight.
pub const TYPES: [(&str, &str); 3] =
    [("Payment", "Settled"), ("Document", "Signed"), ("Claim", "Approved")];
const DATA: &str = r#"{"result":"ok"}"#;
pub const ID_PREFIX: &str = "case-";
/// Activities in every workload that lack one event, and so must not complete.
const DECOYS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// An index into [`TYPES`].
    pub kind: usize,
    pub match_key: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    All,
    Any,
    Sequence,
    /// Its one key, or else an hour without this heartbeat.
    OrQuiet(Key),
}

pub struct Activity {
    pub number: u32,
    pub need: Need,
    /// In ascending order.
    pub keys: Vec<Key>,
}

impl Activity {
    pub fn id(&self) -> String {
        format!("{ID_PREFIX}{}", self.number)
    }
}

#[derive(Default)]
pub struct Workload {
    pub activities: Vec<Activity>,
    /// In the order of sending.
    pub events: Vec<Key>,
    pub events_have_ids: bool,
    /// Its events are in Avro, with the usual data and no ids.
    pub is_avro: bool,
    /// An event starts each activity, through a trigger.
    pub is_triggered: bool,
    /// Of every event, if not the usual 15 bytes.
    pub large_data: Option<String>,
    /// Otherwise records are keyed `Class/Type`, which loads only three partitions.
    pub keyed_by_match_key: bool,
}

impl Workload {
    pub fn data(&self) -> &str {
        self.large_data.as_deref().unwrap_or(DATA)
    }

    pub fn completing(&self) -> Vec<&Activity> {
        let raised: HashSet<_> = self.events.iter().collect();
        let completes = |activity: &&Activity| {
            let mut keys = activity.keys.iter().map(|key| raised.contains(key));
            if activity.need == Need::Any {
                keys.any(|raised| raised)
            } else {
                keys.all(|raised| raised)
            }
        };
        self.activities.iter().filter(completes).collect()
    }

    pub fn wait_records(&self) -> usize {
        self.activities.iter().map(|activity| activity.keys.len()).sum()
    }
}

pub fn warm_up() -> Workload {
    Maker::new().all(count("WARM_UP", 150_000))
}

/// Makes workloads that share no id and no key, and the same ones each time.
pub struct Maker {
    activity: u32,
    match_key: u32,
    random: fastrand::Rng,
}

impl Maker {
    pub fn new() -> Self {
        Self { activity: 100_000, match_key: 10_000_000, random: fastrand::Rng::with_seed(1) }
    }

    /// Activities of three records, and no events.
    pub fn waiting(&mut self, activities: usize) -> Workload {
        Workload { activities: self.activities(activities, 3), ..Workload::default() }
    }

    /// Activities that each need one key that they all share, and `own` others. Only that key is raised.
    pub fn one_event(&mut self, activities: usize, own: usize) -> Workload {
        let (events, mut activities) = (self.keys(1), self.activities(activities, own));
        activities.iter_mut().for_each(|activity| activity.keys.insert(0, events[0]));
        Workload { activities, events, ..Workload::default() }
    }

    /// Events that nothing waits for.
    pub fn strays(&mut self, events: usize) -> Workload {
        Workload { events: self.keys(events), ..Workload::default() }
    }

    /// Activities that need all of three events.
    pub fn all(&mut self, activities: usize) -> Workload {
        self.fan_in(activities, 3)
    }

    /// Like [`Self::all`], with the events of an activity close together.
    pub fn steady(&mut self, activities: usize, horizon: usize) -> Workload {
        let mut workload = self.all(activities);
        // Match keys ascend from one activity to the next.
        let place = |key: &Key| key.match_key as usize + self.random.usize(..horizon);
        workload.events.sort_by_cached_key(place);
        workload
    }

    /// Activities that need any of three events, all of which come.
    pub fn any(&mut self, activities: usize) -> Workload {
        let mut workload = self.all(activities);
        workload.activities[..activities].iter_mut().for_each(|activity| activity.need = Need::Any);
        workload
    }

    /// Activities that need three events in order.
    pub fn sequences(&mut self, activities: usize) -> Workload {
        let mut workload = self.all(activities);
        workload.activities.iter_mut().for_each(|activity| activity.need = Need::Sequence);
        workload.events.sort_unstable();
        workload
    }

    /// Activities that each see `beats` heartbeats, and then the event that ends them.
    pub fn heartbeats(&mut self, activities: usize, beats: usize) -> Workload {
        let (hearts, mut activities) = (self.keys(activities), self.activities(activities, 1));
        activities
            .iter_mut()
            .zip(&hearts)
            .for_each(|(one, &heart)| one.need = Need::OrQuiet(heart));
        let events = [hearts.repeat(beats), keys_of(&activities)].concat();
        Workload { activities, events, ..Workload::default() }
    }

    /// Nine events in ten match nothing.
    pub fn unmatched(&mut self, events: usize) -> Workload {
        let activities = self.activities(events / 30, 3);
        let events = [keys_of(&activities), self.keys(events / 10 * 9)].concat();
        self.finish(activities, events)
    }

    pub fn fan_in(&mut self, activities: usize, records: usize) -> Workload {
        let activities = self.activities(activities, records);
        let events = keys_of(&activities);
        self.finish(activities, events)
    }

    /// Activities that each need one key that they all share, and `own` others. The shared key is
    /// raised `repeats` times.
    pub fn hot_key(&mut self, activities: usize, own: usize, repeats: usize) -> Workload {
        let hot = self.keys(1)[0];
        let mut activities = self.activities(activities, own);
        let events = [keys_of(&activities), vec![hot; repeats]].concat();
        activities.iter_mut().for_each(|activity| activity.keys.insert(0, hot));
        self.finish(activities, events)
    }

    fn keys(&mut self, count: usize) -> Vec<Key> {
        let first = self.match_key;
        self.match_key += count as u32;
        let key = |n| Key { kind: n * TYPES.len() / count, match_key: first + n as u32 };
        (0..count).map(key).collect()
    }

    fn activities(&mut self, count: usize, records: usize) -> Vec<Activity> {
        let first = self.activity;
        self.activity += count as u32;
        let activity = |number| Activity { number, need: Need::All, keys: self.keys(records) };
        (first..first + count as u32).map(activity).collect()
    }

    fn finish(&mut self, mut activities: Vec<Activity>, mut events: Vec<Key>) -> Workload {
        for decoy in self.activities(DECOYS, 3) {
            events.extend(&decoy.keys[1..]);
            activities.push(decoy);
        }
        self.random.shuffle(&mut events);
        Workload { activities, events, ..Workload::default() }
    }
}

fn keys_of(activities: &[Activity]) -> Vec<Key> {
    activities.iter().flat_map(|activity| &activity.keys).copied().collect()
}
