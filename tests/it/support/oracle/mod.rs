//! Judges what the service published by the documented rules alone.
//!
//! It sees the whole history at once, so it needs no state and knows nothing of partitions or of
//! the order of reading. Where the rules let close times go either way, it accepts both.

macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($otherwise)+));
        }
    };
}

pub mod amendments;
mod completion;
mod notices;
pub mod tree;
pub mod triggers;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::output::Output;
use super::time::{Ms, instant};

#[derive(Clone, Debug)]
pub struct Activity {
    pub id: String,
    pub registered: Ms,
    pub since: Ms,
    pub need: Need,
    /// As `Class/Type/match key`; one may be listed twice.
    pub waits: Vec<String>,
    pub cancel_on: Vec<String>,
    /// With this, each of `waits` has a filter that wants at least this amount.
    pub least: Option<u8>,
    pub deadline: Option<Deadline>,
    /// When each reminder is due. One may be listed twice, or lie before the registration.
    pub reminders: Vec<Ms>,
    pub cancelled: Option<Ms>,
    /// Whether a different registration under the same id follows.
    pub conflicts: bool,
    /// It stands in place of `need`, `least` and `cancel_on`, and `waits` has all of its keys.
    pub tree: Option<tree::Tree>,
}

#[derive(Clone, Copy, Debug)]
pub enum Need {
    All,
    AtLeast(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Ms,
    pub completes: bool,
}

/// A record that repeats its id is the same event, and so is not listed again.
#[derive(Clone, Debug)]
pub struct Event {
    pub amount: u8,
    pub id: String,
    pub name: String,
    pub partition: i32,
    pub time: Ms,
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

    fn completing_deadline(&self) -> Option<Ms> {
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
    slack: Ms,
    completions: &[Output],
    notices: &[Output],
) -> Vec<String> {
    let events = index(events, |event| &event.name);
    let completions_of = index(completions, Output::activity);
    let notices_of = index(notices, Output::activity);
    let mut found = Vec::new();

    for activity in activities {
        let counting = |names: BTreeSet<&str>, least: Option<u8>| {
            let raised = names.into_iter().flat_map(|name| entries(&events, name)).copied();
            raised.filter(|event| activity.counts(event) && Some(event.amount) >= least).collect()
        };
        let cancelling = counting(activity.cancel_on.iter().map(String::as_str).collect(), None);
        let counting = counting(activity.records(), activity.least);
        let case = Case { activity, counting, cancelling, slack };
        let completions = entries(&completions_of, &activity.id);
        let notices = entries(&notices_of, &activity.id);
        if let Err(broken) = case.judge(completions, notices) {
            found.push(format!("{broken}\n  {case:?}\n  {completions:?}\n  {notices:?}"));
        }
    }

    let registered: HashSet<_> = activities.iter().map(|activity| activity.id.as_str()).collect();
    let mut ids = HashSet::new();
    // Refusals come at least once, and may be about any id.
    let once = notices.iter().filter(|notice| notice.json["type"] != "command-refused");
    for message in completions.iter().chain(once) {
        if !registered.contains(message.activity()) {
            found.push(format!("a message about what nobody registered: {message:?}"));
        } else if !ids.insert(message.json["id"].to_string()) {
            found.push(format!("a message id that was used before: {message:?}"));
        }
    }
    found
}

type Verdict = Result<(), String>;

/// One activity, with the events that count for it.
#[derive(Debug)]
struct Case<'a> {
    activity: &'a Activity,
    counting: Vec<&'a Event>,
    cancelling: Vec<&'a Event>,
    slack: Ms,
}

impl Case<'_> {
    fn judge(&self, completions: &[&Output], notices: &[&Output]) -> Verdict {
        let refusals: Vec<_> = of_type(notices, "command-refused").collect();
        if self.activity.is_refused() {
            require!(completions.is_empty(), "a quorum that cannot be met was not refused");
            require!(!refusals.is_empty(), "a refused registration has no notice");
            require!(refusals.len() == notices.len(), "a refused registration has other notices");
            return Ok(());
        }
        require!(refusals.iter().all(|n| n.json["error"] == "conflict"), "refused: {refusals:?}");
        require!(refusals.is_empty() != self.activity.conflicts, "conflicts: {refusals:?}");

        match &self.activity.tree {
            Some(tree) => tree.judge(self.activity, &self.counting, self.slack, completions)?,
            None => self.judge_completions(completions)?,
        }
        let ended = completions.first().map(|completion| instant(&completion.json["completed_at"]));
        self.judge_notices(notices, ended)
    }

    fn clearly_before(&self, earlier: Ms, later: Ms) -> bool {
        earlier + self.slack < later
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
