//! Sending an amendment, and learning what became of it.

use super::activities::{as_command, command_record, has_field, not_found, other_command};
use super::session::{ApiError, ApiSession};
use crate::domain::{Command, CommandPlace, Entry, Part, Refusal, Text, amendment_hash, bucket_of};
use crate::kafka::{Header, Topic};
use crate::wire::{self, json};

/// An amendment that Kafka has, and the service may not have applied yet.
#[derive(Clone)]
pub struct SentAmendment {
    id: Text,
    /// The records with its `id` that had been refused before.
    earlier: Vec<CommandPlace>,
}

/// Whether `entry` has applied the amendment. It is an error if it never will.
fn is_applied(entry: &Entry, sent: &SentAmendment) -> Result<bool, Refusal> {
    let Entry::Activity(activity) = entry else {
        let hash = amendment_hash(&sent.id);
        let is_listed =
            matches!(entry, Entry::Restored(one) if one.details.amendments.contains(&hash));
        return is_listed.then_some(true).ok_or_else(Refusal::already_completed);
    };
    let own = activity.logged(&sent.id).filter(|record| !sent.earlier.contains(&record.place));
    match own.map(|record| &record.result).min_by_key(|result| result.is_err()) {
        Some(result) => result.as_ref().map(|_| true).map_err(Refusal::clone),
        None if activity.head.is_closed() => Err(Refusal::already_completed()),
        None => {
            let settled = activity.head.amendments.as_ref().filter(|all| all.next.is_none());
            settled.map_or(Ok(()), |progress| progress.check_room()).map(|()| false)
        }
    }
}

impl ApiSession<'_> {
    async fn with_log(&mut self, activity_id: &str, id: &str) -> Result<Entry, ApiError> {
        let history = self.service.state.config.rules.history;
        match self.store().await?.head_with(activity_id, Part::Log(bucket_of(id))).await? {
            Entry::Free | Entry::Early(_) => {
                Err(ApiError::NotFound(not_found(activity_id, history)))
            }
            entry => Ok(entry),
        }
    }

    /// Sends an amendment. There is nothing to wait for if it has been applied already.
    pub async fn amend(
        &mut self,
        activity_id: &str,
        body: &[u8],
        headers: Vec<Header>,
    ) -> Result<Option<SentAmendment>, ApiError> {
        let body = json::parse(body)?;
        let id =
            (!has_field(body, &["id"])).then(|| format!(r#""id":"{:016x}""#, fastrand::u64(..)));
        let value = as_command(("amend", "an amendment"), activity_id, body, Vec::from_iter(id))?;
        let id = match wire::read_command(&value, self.limits())? {
            Command::Amend(amend) if amend.activity_id == activity_id => amend.id,
            _ => return Err(other_command()),
        };
        let (entry, mut earlier) = (self.with_log(activity_id, &id).await?, Vec::new());
        if let Entry::Activity(activity) = &entry {
            earlier.extend(
                activity.logged(&id).filter(|one| one.result.is_err()).map(|one| one.place),
            );
        }
        let sent = SentAmendment { id, earlier };
        if is_applied(&entry, &sent)? {
            return Ok(None);
        }
        self.send(&Topic::Commands, vec![command_record(activity_id, value, headers)])?;
        Ok(Some(sent))
    }

    /// Whether the service has applied the amendment. It is an error if it was refused.
    pub async fn is_amended(
        &mut self,
        activity_id: &str,
        sent: &SentAmendment,
    ) -> Result<bool, ApiError> {
        Ok(is_applied(&self.with_log(activity_id, &sent.id).await?, sent)?)
    }
}
