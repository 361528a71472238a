//! What triggers must give: sorts the input of one id, and goes through it round by round.

use serde_json::{Value, json};

use super::{Event, Verdict};
use crate::support::output::Output;
use crate::support::time::{Ms, rfc3339};

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// No tick for the length.
    Quiet,
    ThreeTicks,
    /// An answer, by a deadline after the length.
    Answer,
}

#[derive(Clone, Debug)]
pub struct TriggerAmendment {
    pub id: String,
    pub time: Ms,
    /// It adds a wait for this event, or else renews the deadline.
    pub adds: Option<String>,
}

/// All that concerns one `activity_id`.
#[derive(Clone, Debug)]
pub struct Triggered {
    pub id: String,
    pub rearms: bool,
    pub form: Form,
    pub length: Ms,
    /// In order of time, partition and offset. A tick with an amount above 1 may start a round.
    pub events: Vec<Event>,
    pub cancels: Vec<Ms>,
    /// In order. Their times are no other record's, and no deadline's.
    pub amendments: Vec<TriggerAmendment>,
}

/// A time, and a place in `events`. [`BEFORE`] and [`AFTER`] are around all with that time.
type Moment = (Ms, isize);
const BEFORE: isize = -1;
const AFTER: isize = isize::MAX;
const NEVER: Moment = (Ms::MAX, AFTER);

struct Round<'a> {
    start: &'a Event,
    outcome: &'static str,
    end: Moment,
    amendments: Vec<&'a str>,
}

impl Triggered {
    /// The events of a type from `since` on that are after `earlier`.
    fn raised(&self, name: &str, since: Ms, earlier: Moment) -> Vec<(Moment, &Event)> {
        let all = (0..).zip(&self.events).map(|(place, event)| ((event.time, place), event));
        let fits = |(at, event): &(Moment, &Event)| {
            event.name.starts_with(name) && event.time >= since && *at > earlier
        };
        all.filter(fits).collect()
    }

    fn round<'a>(&'a self, (at, start): (Moment, &'a Event), earlier: Moment) -> Round<'a> {
        let first = |name: &str, since, skip| {
            self.raised(name, since, earlier).get(skip).map_or(NEVER, |(at, _)| *at)
        };
        let (mut met, mut deadline) = match self.form {
            Form::Quiet => {
                let ticks = self.raised("Beat/Tick", start.time, earlier).into_iter();
                let renew =
                    |end, ((time, _), _)| if time <= end { time + self.length } else { end };
                ((ticks.fold(start.time + self.length, renew), AFTER), NEVER)
            }
            Form::ThreeTicks => (first("Beat/Tick", start.time, 2), NEVER),
            Form::Answer => {
                (first("Beat/Answer", start.time, 0), (start.time + self.length, AFTER))
            }
        };
        let cancels = self.cancels.iter().filter(|&&time| !self.rearms || time > start.time);
        let cancelled = cancels.min().map_or(NEVER, |&time| (time, BEFORE));
        let mut amendments = Vec::new();
        for amendment in self.amendments.iter().filter(|one| one.time > start.time) {
            if met.min(deadline).min(cancelled).0 > amendment.time {
                amendments.push(amendment.id.as_str());
                match &amendment.adds {
                    Some(name) => met = met.max(first(name, amendment.time, 0)),
                    None => deadline = (amendment.time + self.length + 2, AFTER),
                }
            }
        }
        let ends = [(cancelled, "cancelled"), (met, "satisfied"), (deadline, "deadline")];
        let (end, outcome) = ends.into_iter().min_by_key(|(end, _)| *end).unwrap();
        Round { start, outcome, end: end.max(at), amendments }
    }

    fn rounds(&self) -> Vec<Round<'_>> {
        let (mut rounds, mut earlier) = (Vec::new(), (Ms::MIN, BEFORE));
        while let Some(start) =
            self.raised("Beat/Tick", Ms::MIN, earlier).into_iter().find(|(_, tick)| tick.amount > 1)
        {
            rounds.push(self.round(start, earlier));
            earlier = if self.rearms { rounds.last().unwrap().end } else { NEVER };
        }
        rounds
    }

    pub fn has_ended(&self) -> bool {
        self.rounds().iter().all(|round| round.end != NEVER)
    }

    /// Whether some round starts in the millisecond in which the last one ended.
    pub fn has_tie(&self) -> bool {
        self.rounds().windows(2).any(|pair| pair[0].end.0 == pair[1].start.time)
    }

    pub fn judge(&self, completions: &[Output], notices: &[Output]) -> Verdict {
        let rounds = self.rounds();
        let ended = rounds.iter().filter(|round| round.end != NEVER);
        let expected = ended.map(|Round { start, outcome, end, amendments }| {
            json!([start.id, rfc3339(start.time), outcome, rfc3339(end.0), amendments])
        });
        let own = |output: &&Output| output.activity() == self.id;
        let found = completions.iter().filter(own).map(|Output { json, .. }| {
            let amendments = json["amendments"].as_array().into_iter().flatten();
            let ids = Value::from_iter(amendments.map(|amendment| amendment["id"].clone()));
            json!([
                json["context"],
                json["registered_at"],
                json["outcome"],
                json["completed_at"],
                ids
            ])
        });
        let (expected, found) = (Value::from_iter(expected), Value::from_iter(found));
        require!(found == expected, "the rounds are\n  {found}, and not\n  {expected}\n  {self:?}");
        for TriggerAmendment { id, .. } in &self.amendments {
            let is_applied = rounds.iter().any(|round| round.amendments.contains(&id.as_str()));
            let is_refused = notices.iter().filter(own).any(|one| one.json["amendment_id"] == **id);
            require!(is_applied != is_refused, "{id} is refused: {is_refused}\n  {self:?}");
        }
        Ok(())
    }
}
