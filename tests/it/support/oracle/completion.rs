//! How an activity may end, and what its completion must then say.

use super::{Activity, Case, Event, Verdict};
use crate::support::output::{self, Output};
use crate::support::time::{Ms, instant};

impl Case<'_> {
    pub(super) fn judge_completions(&self, completions: &[&Output]) -> Verdict {
        let allowed = self.allowed_outcomes();
        match completions {
            [] => {
                require!(allowed.is_empty(), "no completion, but one of {allowed:?} is due");
                Ok(())
            }
            [completion] => {
                require!(
                    allowed.contains(&completion.outcome()),
                    "the outcome is not in {allowed:?}"
                );
                self.judge_content(completion)
            }
            _ => Err("more than one completion".to_owned()),
        }
    }

    fn first_event(&self, record: &str) -> Option<Ms> {
        self.counting.iter().filter(|event| event.name == record).map(|event| event.time).min()
    }

    /// When enough wait records had their event.
    fn satisfied_at(&self) -> Option<Ms> {
        let records = self.activity.records();
        let mut firsts: Vec<_> = records.iter().filter_map(|r| self.first_event(r)).collect();
        firsts.sort_unstable();
        match self.activity.needed().checked_sub(1) {
            Some(last) => firsts.get(last).copied(),
            None => Some(self.activity.registered),
        }
    }

    fn cancelled_at(&self) -> Option<Ms> {
        self.cancelling.iter().map(|event| event.time).chain(self.activity.cancelled).min()
    }

    /// The time of the command or event that the completion gives as what cancelled it.
    fn judge_cancellation(&self, completion: &Output) -> Result<Ms, String> {
        let by = &completion.json["cancelled_by"];
        let same = |event: &&&Event| by["id"] == event.id && instant(&by["time"]) == event.time;
        let time = match by.is_null() {
            true => self.activity.cancelled,
            false => self.cancelling.iter().find(same).map(|event| event.time),
        };
        let time = time.ok_or("what it names did not cancel it")?;
        let first = self.cancelled_at().unwrap_or(time).max(self.activity.registered);
        require!(!self.clearly_before(first, time), "a later cancellation overtook the first");
        Ok(time)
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
            ("cancelled", self.cancelled_at()),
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
        let Activity { registered, since, .. } = *self.activity;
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
                let both =
                    reported.iter().find(|event| self.cancelling.iter().any(|c| c.id == event.id));
                require!(both.is_none(), "{both:?} satisfied it, though it cancels too");
                last
            }
            "cancelled" => Some(self.judge_cancellation(completion)?),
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
        decided: Ms,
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
}
