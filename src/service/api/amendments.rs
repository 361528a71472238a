//! Sending an amendment, and learning what became of it.

use super::activities::{
    as_command, command_record, has_field, not_found, other_command, refusals_among,
};
use super::session::{ApiError, ApiSession};
use crate::base::{Refusal, Text};
use crate::kafka::{Header, Topic};
use crate::rules::{Command, CommandPlace, EntryView, RefusedCommand};
use crate::store::Detail;
use crate::wire::{self, json};

/// An amendment that Kafka has, and the service may not have applied yet.
#[derive(Clone)]
pub struct SentAmendment {
    id: Text,
    /// The records with its `id` that had been refused before.
    earlier: Vec<CommandPlace>,
}

/// Whether the view has applied the amendment. It is an error if it never will.
fn is_applied(view: &EntryView, sent: &SentAmendment) -> Result<bool, Refusal> {
    let Some(activity) = view.entry.activity() else { return Err(Refusal::already_completed()) };
    let own = activity.logged(&sent.id).filter(|record| !sent.earlier.contains(&record.place));
    let is_own = |one: &&RefusedCommand| {
        one.amendment_id.as_ref() == Some(&sent.id) && !sent.earlier.contains(&one.place)
    };
    match own.map(|record| &record.result).min_by_key(|result| result.is_err()) {
        Some(result) => result.as_ref().map(|_| true).map_err(Refusal::clone),
        None if activity.head.is_closed() => Err(Refusal::already_completed()),
        None if let Some(refused) = refusals_among(&view.effects).find(is_own) => {
            Err(refused.refusal.clone())
        }
        None => {
            activity.head.amendments.as_ref().map_or(Ok(()), |all| all.check_room()).map(|()| false)
        }
    }
}

impl ApiSession<'_> {
    async fn with_log(&mut self, activity_id: &str, id: &str) -> Result<EntryView, ApiError> {
        let history = self.service.state.config.rules.history;
        let view = self.read(activity_id, Detail::Amendment(id)).await?;
        view.entry.activity().ok_or_else(|| ApiError::NotFound(not_found(activity_id, history)))?;
        Ok(view)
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
        let (view, mut earlier) = (self.with_log(activity_id, &id).await?, Vec::new());
        if let Some(activity) = view.entry.activity() {
            earlier.extend(
                activity.logged(&id).filter(|one| one.result.is_err()).map(|one| one.place),
            );
        }
        let sent = SentAmendment { id, earlier };
        if is_applied(&view, &sent)? {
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
