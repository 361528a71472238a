//! One activity: how it ends, and what its messages say.

use serde_json::{Value, json};

use super::member::{Form, Member, is_plain, plain_first, wait_record};
use super::{Moment, Ms, Rank, Step, is_same_event, items, millis};
use crate::support::time::{instant, rfc3339};

#[derive(Clone)]
pub struct Deadline {
    pub at: Ms,
    completes: bool,
    /// The notices still to send, earliest first, each with its time and a reminder's `before`.
    notices: Vec<(Ms, Option<Ms>)>,
}

impl Deadline {
    /// As a command with the time `now` sets it. It is no sooner than `earliest`.
    pub fn new(json: &Value, now: Ms, earliest: Ms) -> Option<Self> {
        let at = millis(json.get("after").unwrap_or(&Value::Null)).map(|after| now + after);
        let (at, completes) =
            (at.or_else(|| json.get("at").map(instant))?.max(earliest), json["complete"] != false);
        let reminders = items(&json["reminders"]).iter().filter_map(millis);
        let mut notices = Vec::from_iter(reminders.map(|before| (at - before, Some(before))));
        notices.retain(|&(due, _)| due > now);
        notices.extend((!completes).then_some((at, None)));
        notices.sort();
        Some(Self { at, completes, notices })
    }
}

#[derive(Clone)]
pub struct Activity<'a> {
    pub registration: Step<'a>,
    pub since: Moment,
    /// The end of the round before.
    pub after: Option<Moment>,
    pub top: Member<'a>,
    pub cancel_on: Member<'a>,
    pub deadline: Option<Deadline>,
    pub is_open: bool,
    pub is_tree: bool,
    /// Every event of the input.
    pub events: &'a [Step<'a>],
    /// The events that one of its wait records or quiet periods has heeded.
    pub used: Vec<Step<'a>>,
    /// `cancel_on` has had the events before this.
    cancel_on_has: Moment,
    /// It is to be decided once all amendments with this time are applied. Otherwise a `seal` could
    /// overtake an `add`.
    pub amended: Option<Ms>,
    /// Where each amendment took effect.
    pub amended_at: Vec<Moment>,
    /// Each as the messages have it.
    pub amendments: Vec<Value>,
    pub ended: Option<Moment>,
}

fn reported(event: &Step) -> Value {
    let mut json = event.json.clone();
    (json["time"], json["source"]) = (rfc3339(event.at.0).into(), event.source());
    json
}

impl<'a> Activity<'a> {
    pub fn new(registration: Step<'a>, after: Option<Moment>, events: &'a [Step<'a>]) -> Self {
        let (json, time) = (registration.json, registration.at.0);
        let since = (time - millis(&json["lookback"]).unwrap_or(0), Rank::Cancel, 0);
        let mut top = Member::new(json);
        if json["need"] == "sequence" {
            // What an amendment adds stands beside the sequence.
            top = Member::group(None, vec![top]);
        }
        let mut cancel_on = Member::group(
            Some(1),
            plain_first(&json["cancel_on"]).into_iter().map(Member::new).collect(),
        );
        let start = after.map_or(since, |after| after.max(since));
        for root in [&mut top, &mut cancel_on] {
            root.place(start, true);
            root.begin(start);
        }
        let is_flat = top.members().iter().chain(cancel_on.members()).all(|one| is_plain(one.json))
            && registration.trigger != Some("rounds");
        Self {
            registration,
            since,
            after,
            top,
            cancel_on,
            deadline: Deadline::new(&json["deadline"], time, Ms::MIN),
            is_open: json["open"] == true,
            is_tree: !is_flat,
            events,
            used: Vec::new(),
            cancel_on_has: start,
            amended: None,
            amended_at: Vec::new(),
            amendments: Vec::new(),
            ended: None,
        }
    }

    pub fn is_named_by(&self, cancel: Step) -> bool {
        let own = self.registration.json;
        match cancel.json["labels"].as_object() {
            Some(labels) => labels.iter().all(|(name, value)| own["labels"][name] == *value),
            None => cancel.json["activity_id"] == own["activity_id"],
        }
    }

    /// Goes through what was before its registration. A `cancel` from then beats all of that.
    pub fn look_back(&mut self, cancel: Option<Step>, now: Moment, out: &mut Vec<Value>) {
        if let Some(cancel) = cancel {
            return self.cancel(cancel, out);
        }
        let start = self.top.start.unwrap();
        self.advance(start, out);
        self.decide(start, None, out);
        for &event in self.events.iter().filter(|event| event.at > start && event.at < now) {
            self.advance(event.at, out);
            self.raise(event, out);
        }
        self.advance(now, out);
    }

    pub fn cancel(&mut self, cancel: Step, out: &mut Vec<Value>) {
        self.end(cancel.at, json!({"outcome": "cancelled", "reason": cancel.json["reason"]}), out);
    }

    pub fn raise(&mut self, event: Step<'a>, out: &mut Vec<Value>) {
        if self.ended.is_none() && self.is_new(event) {
            self.decide(event.at, Some(event), out);
        }
    }

    /// Fires the timers before `to`. Of those with one time, a quiet period's is the first.
    pub fn advance(&mut self, to: Moment, out: &mut Vec<Value>) {
        while self.ended.is_none() {
            let amended = self.amended.map(|time| (time, Rank::Amend, usize::MAX));
            let quiet =
                [amended, self.top.timer(), self.cancel_on.timer()].into_iter().flatten().min();
            let due = self.deadline.as_ref().and_then(|Deadline { at, completes, notices }| {
                notices.first().map(|notice| notice.0).or(completes.then_some(*at))
            });
            let due = due.map(|time| (time, Rank::Timer, 1));
            let Some(now) = quiet.into_iter().chain(due).min().filter(|&now| now < to) else {
                return;
            };
            self.amended = None;
            match self.deadline.as_mut().filter(|_| Some(now) == due) {
                None => self.decide(now, None, out),
                Some(deadline) if deadline.notices.is_empty() => {
                    self.end(now, json!({"outcome": "deadline"}), out);
                }
                Some(deadline) => {
                    let (time, before) = deadline.notices.remove(0);
                    let kind = if before.is_some() { "reminder" } else { "deadline-passed" };
                    let reminder = before.map(|before| json!({"before": format!("{before}ms")}));
                    out.push(self.message(json!({"type": kind, "due_at": rfc3339(time.max(self.registration.at.0)), "reminder": reminder})));
                }
            }
        }
    }

    fn decide(&mut self, now: Moment, event: Option<Step<'a>>, out: &mut Vec<Value>) {
        self.try_cancel_on(now, out);
        if self.top.take(now, event) {
            self.used.extend(event);
        }
        if self.top.met().is_some() && !self.is_open {
            self.end(now, json!({"outcome": "satisfied"}), out);
        }
    }

    /// Cancels come first, so `cancel_on` gets the rest of the millisecond before anything else does.
    /// Otherwise an approval could overtake a rejection that was sent before it, on a later partition.
    pub fn try_cancel_on(&mut self, now: Moment, out: &mut Vec<Value>) {
        let from = now.max(self.cancel_on_has);
        let rest = self.events.iter().filter(|event| event.at.0 == now.0 && event.at >= from);
        self.cancel_on_has = (now.0 + 1, Rank::Cancel, 0);
        let rest = rest.map(|event| (event.at, Some(*event)));
        for (at, event) in
            [(now, None)].into_iter().chain(rest).chain([((now.0, Rank::Timer, 0), None)])
        {
            if event.is_some_and(|event| !self.is_new(event)) {
                continue;
            }
            if self.cancel_on.take(at, event) {
                self.used.extend(event);
            }
            if let Some((_, events)) = self.cancel_on.met() {
                let last = events.iter().max_by_key(|event| event.at).map(reported);
                return self.end(at, json!({"outcome": "cancelled", "cancelled_by": last}), out);
            }
        }
    }

    fn end(&mut self, at: Moment, mut fields: Value, out: &mut Vec<Value>) {
        if self.ended.is_some() {
            return;
        }
        // A round has the event that started it.
        let (time, _, place) = self.registration.at;
        let ended = at.max(if self.registration.trigger.is_some() {
            (time, Rank::Event, place)
        } else {
            self.registration.at
        });
        (fields["type"], fields["completed_at"]) =
            ("activity-completed".into(), rfc3339(ended.0).into());
        out.push(self.message(fields));
        self.ended = Some(ended);
    }

    fn message(&self, mut fields: Value) -> Value {
        let Step { json, trigger, at, .. } = self.registration;
        let mut events =
            if self.is_open { self.top.events_of_members() } else { self.top.events() };
        let mut missing = self.top.missing();
        events.sort_by_key(|event| event.at);
        if let (Form::Group(Some(need), _), false) = (&self.top.form, self.is_open) {
            // One event may meet more wait records than are needed.
            let surplus = self.top.met_members().into_iter().skip(*need).map(|(_, member)| member);
            let plain = surplus.filter(|member| is_plain(member.json) && member.waived.is_none());
            missing.extend(plain.map(|member| wait_record(member.json)));
        }
        let mut met = [self.top.names_met(), self.cancel_on.names_met()].concat();
        met.sort_by_key(|(since, _)| *since);
        let waived = Vec::from_iter(self.amendments.iter().flat_map(|amendment| {
            items(&amendment["waived"]).iter().cloned().map(|mut member| {
                ["by", "reason", "time"]
                    .iter()
                    .for_each(|field| member[field] = amendment[field].clone());
                member
            })
        }));
        let shared = json!({
            "activity_id": json["activity_id"], "context": json["context"], "labels": json["labels"],
            "trigger": trigger, "registered_at": rfc3339(at.0),
            "deadline": self.deadline.as_ref().map(|deadline| rfc3339(deadline.at)),
            "next_since": rfc3339(events.last().map_or(self.since.0, |last| last.at.0 + 1)),
            "total": self.top.records(), "satisfied": self.top.records() - missing.len(),
            "events": Value::from_iter(events.iter().map(reported)), "missing": missing,
            "met": self.is_tree.then(|| Value::from_iter(met.iter().map(|(_, name)| *name))),
            "waived": (!waived.is_empty()).then_some(waived),
            "amendments": (!self.amendments.is_empty()).then_some(&self.amendments),
        });
        fields.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
        fields
    }

    /// Beyond the event window, only the activity can know a repeat, and only of an event that it heeded.
    pub fn is_new(&self, event: Step) -> bool {
        !self.used.iter().any(|first| first.at < event.at && is_same_event(event.json, first.json))
    }
}
