//! Judges what the service published by the documented rules alone.
//!
//! It sees the whole history at once, so it needs no state and knows nothing of partitions or of
//! the order of reading. Where the rules let close times go either way, it accepts both.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::output::{self, Output};
use super::time::{Millis, instant};

#[derive(Clone, Debug)]
pub struct Activity {
    pub id: String,
    pub registered: Millis,
    pub since: Millis,
    pub need: Need,
    /// As `Class/Type/match key`; one may be listed twice.
    pub waits: Vec<String>,
    pub deadline: Option<Deadline>,
    pub cancelled: Option<Millis>,
    /// Whether a different registration under the same id follows.
    pub conflicts: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Need {
    All,
    AtLeast(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Millis,
    pub completes: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub name: String,
    pub time: Millis,
}

impl Activity {
    fn records(&self) -> BTreeSet<&str> {
        self.waits.iter().map(String::as_str).collect()
    }

    fn needed(&self) -> usize {
        match self.need {
            Need::All => self.records().len(),
            Need::AtLeast(count) => count,
        }
    }

    pub fn is_refused(&self) -> bool {
        self.needed() > self.records().len()
    }

    fn completing_deadline(&self) -> Option<Millis> {
        self.deadline.filter(|deadline| deadline.completes).map(|deadline| deadline.at)
    }

    fn counts(&self, event: &Event) -> bool {
        event.time >= self.since && self.completing_deadline().is_none_or(|at| event.time <= at)
    }
}

/// Everything in `completions` and `notices` that breaks a rule, one text for each activity.
///
/// All input must have been applied and every deadline must have passed. Times no more than
/// `slack` apart, which is twice the tolerance, may go either way.
pub fn violations(
    activities: &[Activity],
    events: &[Event],
    slack: Millis,
    completions: &[Output],
    notices: &[Output],
) -> Vec<String> {
    let events = index(events, |event| &event.name);
    let completions_of = index(completions, Output::activity);
    let notices_of = index(notices, Output::activity);
    let mut found = Vec::new();

    for activity in activities {
        let raised = activity.records().into_iter().flat_map(|name| entries(&events, name));
        let counting = raised.copied().filter(|event| activity.counts(event)).collect();
        let case = Case { activity, counting, slack };
        let completions = entries(&completions_of, &activity.id);
        if let Err(broken) = case.judge(completions, entries(&notices_of, &activity.id)) {
            found.push(format!("{broken}\n  {case:?}\n  completions: {completions:?}"));
        }
    }

    let registered: HashSet<_> = activities.iter().map(|activity| activity.id.as_str()).collect();
    let mut ids = HashSet::new();
    for completion in completions {
        if !registered.contains(completion.activity()) {
            found.push(format!("a completion that nobody registered: {completion:?}"));
        } else if !ids.insert(completion.json["id"].to_string()) {
            found.push(format!("a message id that was used before: {completion:?}"));
        }
    }
    found
}

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($otherwise)+));
        }
    };
}

/// One activity, with the events that count for it.
#[derive(Debug)]
struct Case<'a> {
    activity: &'a Activity,
    counting: Vec<&'a Event>,
    slack: Millis,
}

impl Case<'_> {
    fn judge(&self, completions: &[&Output], notices: &[&Output]) -> Verdict {
        let refusals: Vec<_> = of_type(notices, "command-refused").collect();
        if self.activity.is_refused() {
            require!(completions.is_empty(), "a quorum that cannot be met was not refused");
            require!(!refusals.is_empty(), "a refused registration has no notice");
            return Ok(());
        }
        require!(refusals.iter().all(|n| n.json["error"] == "conflict"), "refused: {refusals:?}");
        require!(refusals.is_empty() != self.activity.conflicts, "conflicts: {refusals:?}");

        let allowed = self.allowed_outcomes();
        match completions {
            [] => {
                require!(allowed.is_empty(), "no completion, but one of {allowed:?} is due");
            }
            [completion] => {
                require!(
                    allowed.contains(&completion.outcome()),
                    "the outcome is not in {allowed:?}"
                );
                self.judge_content(completion)?;
            }
            _ => return Err("more than one completion".to_owned()),
        }
        let ended = completions.first().map(|completion| instant(&completion.json["completed_at"]));
        self.judge_deadline_notices(of_type(notices, "deadline-passed").count(), ended)
    }

    fn clearly_before(&self, earlier: Millis, later: Millis) -> bool {
        earlier + self.slack < later
    }

    fn first_event(&self, record: &str) -> Option<Millis> {
        self.counting.iter().filter(|event| event.name == record).map(|event| event.time).min()
    }

    /// When enough wait records had their event.
    fn satisfied_at(&self) -> Option<Millis> {
        let records = self.activity.records();
        let mut firsts: Vec<_> = records.iter().filter_map(|r| self.first_event(r)).collect();
        firsts.sort_unstable();
        match self.activity.needed().checked_sub(1) {
            Some(last) => firsts.get(last).copied(),
            None => Some(self.activity.registered),
        }
    }

    /// Every ending that no other clearly came before. None means that it waits on.
    fn allowed_outcomes(&self) -> Vec<&'static str> {
        let Activity { registered, cancelled, .. } = *self.activity;
        if cancelled.is_some_and(|time| self.clearly_before(time, registered)) {
            return vec!["cancelled"];
        }
        let (satisfied, deadline) = (self.satisfied_at(), self.activity.completing_deadline());
        let in_time = satisfied.zip(deadline).is_some_and(|(s, d)| self.clearly_before(s, d));
        let endings = [
            ("satisfied", satisfied),
            ("cancelled", cancelled),
            ("deadline", deadline.filter(|_| !in_time)),
        ];
        // Nothing ends before it has been registered.
        let endings =
            endings.map(|(outcome, time)| time.map(|time| (outcome, time.max(registered))));
        let first = endings.iter().flatten().map(|&(_, time)| time).min().unwrap_or_default();
        let close = endings.into_iter().flatten().filter(|&(_, t)| !self.clearly_before(first, t));
        close.map(|(outcome, _)| outcome).collect()
    }

    fn judge_content(&self, completion: &Output) -> Verdict {
        let Activity { registered, since, cancelled, .. } = *self.activity;
        let json = &completion.json;
        let reported = self.reported_events(completion)?;
        let last = reported.last().map(|event| event.time);

        let mut listed = [completion.events(), completion.missing()].concat();
        listed.sort();
        let records = self.activity.records();
        require!(listed.iter().eq(&records), "`events` and `missing` are not each record once");
        require!(json["satisfied"] == reported.len(), "`satisfied` is not the count of `events`");
        require!(json["total"] == records.len(), "`total` is not the count of wait records");
        require!(reported.is_sorted_by_key(|event| event.time), "`events` is not oldest first");
        require!(instant(&json["registered_at"]) == registered, "`registered_at` is wrong");
        let next_since = last.map_or(since, |time| time + 1);
        require!(instant(&json["next_since"]) == next_since, "`next_since` is not {next_since}");

        let decided = match completion.outcome() {
            "satisfied" => {
                require!(reported.len() == self.activity.needed(), "not as many events as needed");
                last
            }
            "cancelled" => cancelled,
            _ => self.activity.completing_deadline(),
        };
        let decided = decided.unwrap_or(registered);
        let ended = decided.max(registered);
        require!(instant(&json["completed_at"]) == ended, "`completed_at` is not {ended}");
        self.judge_choice_of_events(completion, &reported, decided)
    }

    fn reported_events(&self, completion: &Output) -> Result<Vec<&Event>, String> {
        let find = |entry: &serde_json::Value| {
            let (name, time) = (output::name(entry), instant(&entry["time"]));
            let same = |event: &&Event| {
                entry["id"] == event.id && (&event.name, event.time) == (&name, time)
            };
            self.counting.iter().copied().find(same).ok_or(format!("{entry} does not count"))
        };
        completion.list("events").iter().map(find).collect()
    }

    fn judge_choice_of_events(
        &self,
        completion: &Output,
        reported: &[&Event],
        decided: Millis,
    ) -> Verdict {
        let activity = self.activity;
        let satisfied = completion.outcome() == "satisfied";
        // When every record is needed, any event that counts may stand for its record.
        let order_decides = activity.needed() < activity.records().len();
        for event in reported {
            let ended = decided.max(activity.registered);
            require!(!self.clearly_before(ended, event.time), "{} came after the end", event.id);
            let first = self.first_event(&event.name).unwrap_or(event.time);
            let overtook = satisfied && order_decides && self.clearly_before(first, event.time);
            require!(!overtook, "{} overtook an earlier event for its record", event.id);
        }
        // An activity that is cancelled as it begins may never have looked at any event.
        if completion.outcome() == "cancelled" && !self.clearly_before(activity.registered, decided)
        {
            return Ok(());
        }
        for record in completion.missing() {
            let came = self.first_event(&record).is_some_and(|t| self.clearly_before(t, decided));
            require!(!came, "{record} is missing, though its event came before the end");
        }
        Ok(())
    }

    fn judge_deadline_notices(&self, count: usize, ended: Option<Millis>) -> Verdict {
        let allowed = match self.activity.deadline.filter(|deadline| !deadline.completes) {
            None => 0..=0,
            Some(Deadline { at, .. }) => match ended {
                Some(ended) if self.clearly_before(ended, at) => 0..=0,
                Some(ended) if !self.clearly_before(at.max(self.activity.registered), ended) => {
                    0..=1
                }
                _ => 1..=1,
            },
        };
        require!(allowed.contains(&count), "{count} `deadline-passed` notices, not {allowed:?}");
        Ok(())
    }
}

fn of_type<'a>(notices: &[&'a Output], kind: &str) -> impl Iterator<Item = &'a Output> {
    notices.iter().copied().filter(move |notice| notice.json["type"] == kind)
}

fn index<'a, T>(items: &'a [T], key: impl Fn(&'a T) -> &'a str) -> HashMap<&'a str, Vec<&'a T>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for item in items {
        index.entry(key(item)).or_default().push(item);
    }
    index
}

fn entries<'m, 'a, T>(index: &'m HashMap<&str, Vec<&'a T>>, key: &str) -> &'m [&'a T] {
    index.get(key).map_or(&[], Vec::as_slice)
}
