//! Registering, reading and cancelling one activity, and raising events.

use super::session::{ApiError, ApiResult, ApiSession, invalid};
use crate::base::wording::quote;
use crate::base::{Code, Digest, Millis, Refusal, Source, Timestamp};
use crate::kafka::{BrokerError, Header, Record, Topic};
use crate::rules::{
    Activity, Command, Effect, Entry, EntryView, Labels, MessageKind, Patience, RefusedCommand,
    Report,
};
use crate::service::reader::refusals::RefusalHint;
use crate::service::state::Pressure;
use crate::store::{Detail, Hint};
use crate::wire;
use crate::wire::api::{
    Accepted, ActivityStatus, ActivityView, CancelAccepted, LabelCancelQuery, WarningView,
};
use crate::wire::json::{self, Node};
use crate::wire::outgoing::{Content, labels_view, to_json};
use crate::wire::sources::Parts;

const MOST_EVENTS: usize = 10_000;
/// All that a view adds to a completion when nothing else is kept of its activity.
pub(super) const COMPLETED: &str = r#""state":"completed""#;

/// A registration that Kafka has, and the service may not have applied yet.
#[derive(Clone)]
pub struct SentRegistration {
    digest: Digest,
    sent_at: Timestamp,
    /// Refusals that were there before it.
    earlier: Vec<Source>,
}

pub(super) fn command_record(activity_id: &str, value: Vec<u8>, headers: Vec<Header>) -> Content {
    Content { key: Some(activity_id.into()), value, headers }
}

pub(super) fn other_command() -> ApiError {
    invalid("the body names another command or activity_id than the route; leave those fields out")
}

/// Whether `body` has a value under any of these spellings.
pub(super) fn has_field(body: Node, names: &[&str]) -> bool {
    body.members().any(|(name, value)| {
        !value.is_null() && name.string().is_some_and(|name| names.contains(&&*name))
    })
}

/// `body` after `members`, and with the two fields that the route gives unless it has them already.
pub(super) fn as_command(
    (verb, what): (&str, &str),
    activity_id: &str,
    body: Node,
    mut members: Vec<String>,
) -> Result<Vec<u8>, ApiError> {
    if body.kind() != json::Kind::Object {
        return Err(invalid(format!("{what} must be a JSON object, not {}", body.describe())));
    }
    if !has_field(body, &["command"]) {
        members.push(format!(r#""command":"{verb}""#));
    }
    if !has_field(body, &["activity_id", "activity-id", "activityId"]) {
        members.push(format!(r#""activity_id":{}"#, serde_json::Value::from(activity_id)));
    }
    members.extend(
        body.members().map(|(name, value)| format!("{}:{}", name.text(), value.minified())),
    );
    Ok(format!("{{{}}}", members.join(",")).into_bytes())
}

/// Those that pending input would give.
pub(super) fn refusals_among(effects: &[Effect]) -> impl Iterator<Item = &RefusedCommand> {
    effects.iter().filter_map(|effect| {
        if let Effect::Refused(refused) = effect { Some(&**refused) } else { None }
    })
}

impl ApiSession<'_> {
    pub(super) async fn read(
        &mut self,
        activity_id: &str,
        detail: Detail<'_>,
    ) -> Result<EntryView, ApiError> {
        let rules = &self.service.state.config.rules;
        Ok(self.store().await?.view(activity_id, detail, rules).await?)
    }

    /// Sends a registration. There is nothing to wait for if the store has it already.
    pub async fn register(
        &mut self,
        activity_id: &str,
        body: &[u8],
        headers: Vec<Header>,
    ) -> Result<Option<SentRegistration>, ApiError> {
        let value = as_command(
            ("register", "a registration"),
            activity_id,
            json::parse(body)?,
            Vec::new(),
        )?;
        let digest = match wire::read_command(&value, self.limits())? {
            Command::Register(register) if register.activity_id == activity_id => register.digest,
            _ => {
                return Err(other_command());
            }
        };
        let config = &self.service.state.config;
        let store = self.store().await?;
        let (sent_at, full) =
            (store.now(), Pressure::read(store, config).await?.refuses_registrations());
        let entry = store.view(activity_id, Detail::Head, &config.rules).await?.entry;
        if entry.claim(sent_at, &config.rules) == Some(digest) {
            return Ok(None);
        }
        // The worker leaves no hint of a refusal while the store is full.
        if full {
            return Err(Refusal::store_full().into());
        }
        let earlier = self.refusals(activity_id, sent_at - config.rules.tolerance).await?;
        self.send(&Topic::Commands, vec![command_record(activity_id, value, headers)])?;
        Ok(Some(SentRegistration {
            digest,
            sent_at,
            earlier: earlier.into_iter().map(|refused| refused.source).collect(),
        }))
    }

    /// Whether the service has applied the registration. It is an error if it was refused.
    pub async fn is_registered(
        &mut self,
        activity_id: &str,
        pending: &SentRegistration,
    ) -> Result<bool, ApiError> {
        let rules = &self.service.state.config.rules;
        let EntryView { entry, effects, is_ending } = self.read(activity_id, Detail::Head).await?;
        if entry.claim(pending.sent_at, rules) == Some(pending.digest) {
            // One that an earlier cancel or a held event ends at once is shown as ended.
            let is_prompt =
                entry.activity().is_some_and(|one| one.patience() < Patience::Tolerance);
            return Ok(
                !(is_ending && is_prompt) || self.now()?.since(pending.sent_at) > rules.tolerance
            );
        }
        if let Some(refused) = refusals_among(&effects)
            .find(|refused| refused.gets_dead_letter() && refused.time >= pending.sent_at)
        {
            return Err(refused.refusal.clone().into());
        }
        let mut refusals =
            self.refusals(activity_id, pending.sent_at - rules.tolerance).await?.into_iter();
        match refusals
            .find(|r| r.digest == Some(pending.digest) && !pending.earlier.contains(&r.source))
        {
            Some(refused) => Err(Refusal::new(Code::named(&refused.error), refused.message).into()),
            None => Ok(false),
        }
    }

    pub(super) async fn refusals(
        &mut self,
        activity_id: &str,
        since: Timestamp,
    ) -> Result<Vec<RefusalHint>, ApiError> {
        Ok(self.store().await?.read_hints(&Hint::Refusals(activity_id), since, 256).await?)
    }

    pub async fn activity_status(&mut self, activity_id: &str) -> Result<ActivityStatus, ApiError> {
        Ok(match self.read(activity_id, Detail::Head).await?.entry {
            Entry::Free | Entry::Early(_) => ActivityStatus::Unknown,
            entry if entry.is_waiting() => ActivityStatus::Waiting,
            _ => ActivityStatus::Completed,
        })
    }

    /// The JSON of an [`ActivityView`].
    pub(super) fn view(&self, activity_id: &str, activity: &Activity) -> ApiResult {
        let (head, namespace) = (&activity.head, &self.service.state.config.namespace);
        let warnings = WarningView::all(head.warnings);
        if let Some(source) = &head.completion {
            let (since, need) = (head.since(), head.need);
            let mut members = format!(r#""state":"completed","since":"{since}","need":{need}"#);
            if !warnings.is_empty() {
                members += &format!(r#","warnings":{}"#, serde_json::json!(warnings));
            }
            return self.completion_after(&members, activity_id, source);
        }
        Ok(to_json(&ActivityView::new(activity, &self.report(activity_id, activity), namespace)))
    }

    /// The completion as it was sent, or as it would be now.
    pub(super) fn report<'r>(&self, activity_id: &'r str, activity: &'r Activity) -> Report<'r> {
        let (state, now) = (&self.service.state, self.service.connector.now());
        let frontier = now - Millis((state.figures().frontier.delay_seconds * 1e3) as i64);
        activity.report_by(
            activity_id,
            &MessageKind::Completion,
            state.config.rules.read_through(frontier),
        )
    }

    /// The completion at `source`, with `members` before its own.
    fn completion_after(&self, members: &str, activity_id: &str, source: &Source) -> ApiResult {
        completion_view(members, activity_id, &self.fetch(source)?)
    }

    /// The JSON of an [`ActivityView`], if `entry` has an activity.
    pub(super) fn entry_view(&self, activity_id: &str, entry: &Entry) -> Option<ApiResult> {
        entry.activity().map(|activity| self.view(activity_id, activity))
    }

    /// Shows an activity that the store knows.
    pub async fn show(&mut self, activity_id: &str) -> ApiResult {
        let entry = self.read(activity_id, Detail::Whole).await?.entry;
        let history = self.service.state.config.rules.history;
        self.entry_view(activity_id, &entry)
            .unwrap_or_else(|| Err(ApiError::NotFound(not_found(activity_id, history))))
    }

    /// Shows an activity, or else the last completion with its id among Kafka's latest.
    pub async fn look_up(&mut self, activity_id: &str) -> ApiResult {
        let entry = self.read(activity_id, Detail::Whole).await?.entry;
        self.entry_view(activity_id, &entry).unwrap_or_else(|| {
            match self.find_completion(activity_id, None)? {
                Ok(record) => completion_view(COMPLETED, activity_id, &record),
                Err(previous) => {
                    Err(ApiError::NotFound(not_in_kafka(activity_id, previous.is_some())))
                }
            }
        })
    }

    pub async fn cancel(
        &mut self,
        activity_id: &str,
        reason: Option<&str>,
        headers: Vec<Header>,
    ) -> ApiResult {
        let value = to_json(
            &serde_json::json!({"command": "cancel", "activity_id": activity_id, "reason": reason}),
        );
        wire::read_command(&value, self.limits())?;
        // A cancel needs only Kafka.
        let found = match self.healthy_store().await {
            Ok(_) => self.activity_status(activity_id).await.ok(),
            Err(_) => None,
        };
        self.send(&Topic::Commands, vec![command_record(activity_id, value, headers)])?;
        Ok(to_json(&CancelAccepted { accepted: 1, found }))
    }

    pub fn cancel_labelled(&mut self, query: &LabelCancelQuery, headers: Vec<Header>) -> ApiResult {
        let (labels, reason) = (labels_view(&Labels::parse(&query.label)?), &query.reason);
        let value =
            to_json(&serde_json::json!({"command": "cancel", "labels": labels, "reason": reason}));
        wire::read_command(&value, self.limits())?;
        self.send(&Topic::Commands, vec![command_record(&query.label[0], value, headers)])?;
        Ok(to_json(&Accepted { accepted: 1 }))
    }

    /// Sends one event or an array of them: all, or none if one is faulty.
    pub fn raise(&mut self, body: &[u8], headers: &[Header]) -> ApiResult {
        let root = json::parse(body)?;
        let is_array = root.kind() == json::Kind::Array;
        let topic = self.service.kafka.options.topics.name(&Topic::Events);
        let reader = self.service.state.config.sources.reader(topic);
        if is_array && root.items().nth(MOST_EVENTS).is_some() {
            return Err(Refusal::new(
                Code::LimitExceeded,
                format!("send at most {MOST_EVENTS} events at once"),
            )
            .into());
        }
        let mut records = Vec::new();
        for (place, node) in
            if is_array { root.items().collect() } else { vec![root] }.into_iter().enumerate()
        {
            let (value, mut events) = (node.minified().as_bytes().to_vec(), Vec::new());
            let about = |message: &str| {
                if is_array { format!("event {place}: {message}") } else { message.to_owned() }
            };
            let read = reader.read(
                Parts { key: None, value: Some(&value), headers: &[] },
                &Default::default(),
                self.limits(),
                &mut events,
            );
            read.map_err(|error| Refusal::new(error.refusal.code, about(&error.refusal.message)))?;
            let event = events
                .first()
                .ok_or_else(|| invalid(about(&format!("the source of {topic} would skip it"))))?;
            let key = format!("{}/{}", event.key.event_class, event.key.event_type);
            records.push(Content { key: Some(key.into_bytes()), value, headers: headers.to_vec() });
        }
        if records.iter().any(|record| record.size() > self.sink.sizes().events) {
            return Err(BrokerError::TooLarge.into());
        }
        let accepted = records.len();
        self.send(&Topic::Events, records)?;
        Ok(to_json(&Accepted { accepted }))
    }
}

/// The completion in `record`, with `members` before its own.
pub(super) fn completion_view(members: &str, activity_id: &str, record: &Record) -> ApiResult {
    // The topic may have been deleted and made again.
    let is_its_own = record.key.as_deref() == Some(activity_id.as_bytes());
    let completion = record.value.as_ref().and_then(|value| value.get(1..)).filter(|_| is_its_own);
    let gone =
        || ApiError::NotFound(format!("Kafka no longer has the completion at {}", record.source));
    Ok([b"{", members.as_bytes(), b",", completion.ok_or_else(gone)?].concat())
}

pub(super) fn not_found(activity_id: &str, history: Millis) -> String {
    format!(
        "No activity has the id {}: it is not registered yet, or completed more than {history} ago.",
        quote(activity_id)
    )
}

pub(super) fn not_in_kafka(activity_id: &str, has_older: bool) -> String {
    let doubt = match has_older {
        true => "its completion is older than those looked at, and explain can look further",
        false => "Kafka no longer has its completion",
    };
    format!("No activity has the id {}: it is not registered yet, or {doubt}.", quote(activity_id))
}
