//! The search for records that an activity was allowed to miss, and whose absence explains its messages.
//!
//! A partition is read in order, and a record that has been read always counts. So what an activity
//! missed is the rest of each partition from some offset on, and only those offsets are searched.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Delivery, Terms, mismatch};
use crate::histories::model::{self, Ending, Input, Sureness};
use crate::histories::model::{has_key, is_completion, items, may_concern};
use crate::support::time::{Ms, instant};

/// Whether allowed races give just the messages `found` about `id`.
pub fn explain(sorted: &[&Delivery], id: &str, found: &[Value], terms: Terms) -> bool {
    let search = Search {
        sorted,
        inputs: sorted.iter().map(|one| &one.input).collect(),
        relevant: relevant(sorted, id),
        id,
        found,
        completions: found.iter().filter(|message| is_completion(message)).collect(),
        terms,
    };
    search.goes_on_from(&[])
}

/// The places of the commands that may concern `id`, and of the events on their keys.
pub fn relevant(sorted: &[&Delivery], id: &str) -> Vec<usize> {
    let commands = sorted.iter().flat_map(|one| one.input.commands());
    let own = Vec::from_iter(commands.filter(|command| may_concern(command, id)));
    let is_relevant = |input: &Input| {
        let is_event = input.json["command"].is_null();
        is_command_for(input, id) || (is_event && own.iter().any(|one| mentions(one, &input.json)))
    };
    (0..sorted.len()).filter(|&place| is_relevant(&sorted[place].input)).collect()
}

fn is_command_for(input: &Input, id: &str) -> bool {
    input.commands().any(|command| may_concern(command, id))
}

fn mentions(json: &Value, event: &Value) -> bool {
    let mut members = ["events", "cancel_on", "add"].iter().flat_map(|field| items(&json[field]));
    has_key(json, event) || members.any(|member| mentions(member, event))
}

struct Search<'a> {
    sorted: &'a [&'a Delivery],
    inputs: Vec<&'a Input>,
    relevant: Vec<usize>,
    id: &'a str,
    found: &'a [Value],
    /// One for each activity that has had the id, in their order.
    completions: Vec<&'a Value>,
    terms: Terms,
}

impl Search<'_> {
    /// `earlier` has what each of the id's first activities missed. This tries the next one's choices.
    fn goes_on_from(&self, earlier: &[Vec<usize>]) -> bool {
        let number = earlier.len();
        let Some(&completion) = self.completions.get(number) else { return false };
        // Many choices come to the same, and following each would multiply the cost with each activity.
        let mut followed = Vec::new();
        for missed in self.choices(number) {
            let unread = [earlier, &[missed]].concat();
            let (messages, ending) =
                model::messages_without(&self.inputs, self.id, &unread, self.terms.periods);
            let Some(ending) = ending else { continue };
            let is_allowed = |&place: &usize| self.may_miss(place, &ending, completion);
            if !unread[number].iter().all(is_allowed) || followed.contains(&messages) {
                continue;
            }
            let own = messages.iter().filter(|message| is_completion(message)).nth(number);
            if mismatch(std::slice::from_ref(completion), Vec::from_iter(own.cloned())).is_some() {
                continue;
            }
            if mismatch(self.found, messages.clone()).is_none() || self.goes_on_from(&unread) {
                return true;
            }
            followed.push(messages);
        }
        false
    }

    /// The sets of places that the id's activity with this number might have missed.
    fn choices(&self, number: usize) -> Vec<Vec<usize>> {
        let completion = self.completions[number];
        let end = instant(&completion["completed_at"]);
        let mut partitions = BTreeMap::<_, Vec<usize>>::new();
        for &place in self.relevant.iter().filter(|&&place| self.inputs[place].time <= end) {
            let Input { topic, partition, .. } = self.inputs[place];
            partitions.entry((topic, partition)).or_default().push(place);
        }

        // These conditions only prune the search. `may_miss` decides, once the ending is known.
        let at_end = self.sorted.iter().filter(|one| one.input.time == end);
        let first_sent = at_end.map(|one| one.sent).min().unwrap_or(Ms::MAX);
        let could_miss = |place: usize| {
            let Delivery { input, acknowledged, .. } = self.sorted[place];
            let is_reported = self.reported(completion).any(|reported| reported == place);
            let could_race = completion["trigger"] != "rounds"
                && (*acknowledged >= first_sent || !is_command_for(input, self.id));
            let is_in_backlog = *acknowledged < self.terms.started;
            !is_reported && !is_in_backlog && (could_race || self.is_late(place, end))
        };

        let mut choices = vec![Vec::new()];
        for mut places in partitions.into_values() {
            places.sort_by_key(|&place| std::cmp::Reverse(self.inputs[place].offset));
            let most = places.iter().take_while(|&&place| could_miss(place)).count();
            let rests = (0..=most).map(|count| &places[..count]);
            let with = |rest| choices.iter().map(move |choice| [&choice[..], rest].concat());
            choices = rests.flat_map(with).collect();
        }
        choices.sort_by_key(Vec::len);
        choices
    }

    fn may_miss(&self, place: usize, ending: &Ending, completion: &Value) -> bool {
        let Delivery { input, acknowledged, .. } = self.sorted[place];
        let sent = |place: usize| self.sorted[place].sent;
        let deciding = ending.deciders.iter().copied().map(sent).min();
        match ending.sureness {
            Sureness::Commands => {
                let is_satisfied = completion["outcome"] == "satisfied";
                let last_event = self.reported(completion).max().filter(|_| is_satisfied).map(sent);
                !is_command_for(input, self.id) || Some(*acknowledged) >= deciding.max(last_event)
            }
            Sureness::Acknowledged => Some(*acknowledged) >= deciding,
            Sureness::Punctual => self.is_late(place, instant(&completion["completed_at"])),
        }
    }

    /// Whether a record from before `end` was still not in Kafka when the tolerance had run out.
    fn is_late(&self, place: usize, end: Ms) -> bool {
        self.sorted[place].acknowledged > end + self.terms.periods.tolerance
    }

    /// The places of a completion's events.
    fn reported(&self, completion: &Value) -> impl Iterator<Item = usize> {
        items(&completion["events"]).iter().filter_map(|event| {
            let source = &event["source"];
            self.inputs.iter().position(|input| {
                source["offset"] == input.offset
                    && source["partition"] == input.partition
                    && source["topic"] == input.topic
            })
        })
    }
}
