//! An ended activity of which a rebuild kept only the place of its completion. Now even such an activity
//! has a head, so the completion is read for what that needs.

use serde::Deserialize;

use super::entry::{OldActivity, OldState, Restored};
use super::outbox::Receipt;
use crate::base::{Text, Timestamp};
use crate::rules::{
    AmendmentProgress, AmendmentRecord, AppliedChanges, CommandPlace, Firing, Outcome, Triggered,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct PublishedCompletion {
    outcome: Text,
    definition: Option<Text>,
    trigger: Text,
    registered_at: Text,
    completed_at: Text,
    satisfied: u32,
    total: u32,
    amendments: Vec<PublishedAmendment>,
}

#[derive(Deserialize)]
struct PublishedAmendment {
    id: Text,
}

impl Restored {
    /// `value` and `receipt` are those of its completion. If Kafka has dropped that, the activity still
    /// keeps its id, and is listed as satisfied.
    pub fn into_activity(self, value: &[u8], receipt: Option<Receipt>) -> OldActivity {
        let Self { digest, closed_at, completion, details } = self;
        let published: PublishedCompletion = serde_json::from_slice(value).unwrap_or_default();
        let time = |text: &str| text.parse::<Timestamp>().unwrap_or(closed_at);
        let outcome = Outcome::ALL.into_iter().find(|one| one.as_str() == published.outcome);
        let (outcome, decided_at) =
            (outcome.unwrap_or(Outcome::Satisfied), time(&published.completed_at));
        let place = receipt.map_or(CommandPlace { partition: 0, offset: -1 }, |r| r.registration);

        let state = OldState::Closed { outcome, decided_at, closed_at };
        let identity = (place, time(&published.registered_at), digest);
        let mut old = OldActivity::new(state, identity, published.total);
        let head = &mut old.activity.head;
        head.marked = published.satisfied;
        if outcome == Outcome::Satisfied {
            head.need = published.satisfied;
        }
        head.definition = published.definition;
        head.labels = details.labels;
        head.triggered = details.triggered_end.map(|(end, rearms)| {
            // The event that started it is not known, and nothing asks for that once it has ended.
            let (source, trigger) = (completion.clone(), published.trigger);
            let firing = Firing { source, event: 0, number: 0, trigger };
            Box::new(Triggered { firing, item: 0, rearms, after: None, end: Some(end) })
        });
        head.completion = Some(Box::new(completion));

        // An amendment that is sent again must still be known by its id.
        let progress = AmendmentProgress::new(head.slots, head.total, false);
        head.amendments = (!published.amendments.is_empty()).then(|| Box::new(progress));
        let record = |PublishedAmendment { id }| AmendmentRecord {
            number: 0,
            id,
            by: None,
            reason: None,
            time: decided_at,
            place,
            firing: None,
            slots: 0..0,
            result: Ok(AppliedChanges::default()),
        };
        old.log = published.amendments.into_iter().map(record).collect();
        old
    }
}
