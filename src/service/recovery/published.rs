//! What the output topics show has happened since the store's snapshot. It wins over any replay.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use crate::domain::{
    Code, Digest, MessageKind, Millis, Register, RegistrationId, Restored, Source, Timestamp,
};
use crate::service::state::Config;
use crate::store::{OutboxMessage, OutboxRefusal};
use crate::wire::outgoing::Receipt;

/// Ids are kept as hashes, since there may be very many.
type IdHash = [u8; 16];

fn hash(text: impl AsRef<[u8]>) -> IdHash {
    xxh3_128(text.as_ref()).to_le_bytes()
}

#[derive(Default)]
pub struct Published {
    /// When each id last closed, and the digest of that registration.
    closed: HashMap<IdHash, (Timestamp, Digest)>,
    /// When an id that was used again closed the time before that.
    closed_before: HashMap<IdHash, Timestamp>,
    /// Each activity's last notice.
    noticed: HashMap<(IdHash, RegistrationId), NoticeOrder>,
    /// The sources of dead letters and of refused amendments.
    refused: HashSet<IdHash>,
    /// Activities that closed from here on are put in the store, and answer for themselves.
    pub restored_from: Option<Timestamp>,
    /// Retention has removed completions, and notices, from before these times.
    pub retained_from: [Option<Timestamp>; 2],
}

/// When an amendment set a notice's deadline, and how long before that deadline it is due.
type NoticeOrder = (Option<Timestamp>, Reverse<Millis>);

fn notice_order(kind: &MessageKind, deadline_set_at: Option<Timestamp>) -> Option<NoticeOrder> {
    match kind {
        MessageKind::Reminder(reminder) => Some((deadline_set_at, Reverse(reminder.before))),
        MessageKind::DeadlinePassed => Some((deadline_set_at, Reverse(Millis(-1)))),
        MessageKind::Completion => None,
    }
}

impl Published {
    /// Whether Kafka has this message, or a later one about its activity.
    pub fn has_published(&self, message: &OutboxMessage) -> bool {
        let (id, head) = (hash(&message.activity_id), &message.activity.head);
        let noticed = self
            .noticed
            .get(&(id, head.registration))
            .zip(notice_order(&message.kind, head.deadline_set_at()));
        self.closed.get(&id).is_some_and(|&(closed_at, _)| closed_at >= head.registered_at)
            || noticed.is_some_and(|(&last, this)| last >= this)
    }

    /// Whether Kafka has this refusal, or a completion that shows it to be from a state long past.
    pub fn has_settled(
        &self,
        OutboxRefusal { activity_id, refused, .. }: &OutboxRefusal,
        config: &Config,
    ) -> bool {
        self.has_refused(&refused.place.in_topic(&config.commands_topic))
            || (refused.refusal.code == Code::NotFound
                && self.has_forgotten(activity_id, refused.time, config.rules.history))
    }

    pub fn has_refused(&self, source: &Source) -> bool {
        !self.refused.is_empty() && self.refused.contains(&hash(source.to_string()))
    }

    /// Whether a command with the timestamp `time` concerns an activity that is closed and forgotten.
    pub fn has_forgotten(&self, activity_id: &str, time: Timestamp, history: Millis) -> bool {
        let id = hash(activity_id);
        let last = self.closed.get(&id).map(|(closed_at, _)| closed_at);
        let last = last.filter(|&&closed_at| Some(closed_at) < self.restored_from);
        last.or(self.closed_before.get(&id)).is_some_and(|&closed_at| time <= closed_at + history)
    }

    /// Whether a registration that concerns a forgotten activity is not the one that created it.
    pub fn conflicts(&self, register: &Register, time: Timestamp, history: Millis) -> bool {
        let id = hash(&register.activity_id);
        // Only the digest of the id's last use is kept.
        self.closed_before.get(&id).is_none_or(|&closed_at| time > closed_at + history)
            && self.closed.get(&id).is_some_and(|(_, digest)| *digest != register.digest)
    }

    pub fn add_completion(&mut self, activity_id: &str, completion: &Restored) {
        let (id, this) = (hash(activity_id), (completion.closed_at, completion.digest));
        let last = self.closed.entry(id).or_insert(this);
        if last.0 != this.0 {
            let earlier = this.0.min(last.0);
            *last = this.max(*last);
            let before = self.closed_before.entry(id).or_insert(earlier);
            *before = earlier.max(*before);
        }
    }

    pub fn add_notice(&mut self, activity_id: &str, receipt: &Receipt) {
        if let Some(this) = notice_order(&receipt.kind, receipt.deadline_set_at) {
            let last =
                self.noticed.entry((hash(activity_id), receipt.registration)).or_insert(this);
            *last = this.max(*last);
        }
    }

    /// `source` is a record's place, as a dead letter's header has it.
    pub fn add_refusal(&mut self, source: &[u8]) {
        self.refused.insert(hash(source));
    }
}
