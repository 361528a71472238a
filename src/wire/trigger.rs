//! A trigger of the settings, and the command that it gives for an event.

use serde::{Deserialize, Serialize};

use super::command::read_command;
use super::json::{self, Kind};
use super::sources::Only;
use crate::base::wording::{quote, sentence};
use crate::base::{Code, EventKey, Refusal, Text};
use crate::expr::{Filter, KeyEvents};
use crate::rules::{Command, Firing, Limits};

/// Its JSON is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    pub name: Text,
    pub on: Only,
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    pub verb: TriggerVerb,
    /// CEL that gives the command's fields.
    pub expression: Text,
    pub rearm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerVerb {
    Register,
    Amend,
    Cancel,
}

impl TriggerVerb {
    pub const ALL: [Self; 3] = [Self::Register, Self::Amend, Self::Cancel];

    pub fn as_str(self) -> &'static str {
        ["register", "amend", "cancel"][self as usize]
    }
}

impl Trigger {
    pub fn is_on(&self, key: &EventKey) -> bool {
        self.on.admits(Some(&key.event_class), Some(&key.event_type))
    }

    /// The command for the first of `events`, unless that fails `where`.
    pub fn command(
        &self,
        events: &KeyEvents,
        firing: &Firing,
        limits: &Limits,
    ) -> Result<Option<Command>, Refusal> {
        let failed = |field: &str, cause: String| {
            let message = format!("{field} failed: {}", sentence(&cause));
            self.refusal(Refusal::new(Code::Invalid, message))
        };
        if let Some(source) = &self.filter {
            let mut filter = Filter::new(source, None, events);
            if !filter.passes(0) {
                return filter.error().map_or(Ok(None), |cause| Err(failed("where", cause)));
            }
        }
        let mut expression = Filter::new(&self.expression, None, events);
        let Some(value) = expression.json(0) else {
            return Err(failed(self.verb.as_str(), expression.error().unwrap_or_default()));
        };
        let mut command = (self.with_verb(&value, firing))
            .and_then(|value| read_command(value.as_bytes(), limits).map_err(|error| error.refusal))
            .map_err(|refusal| self.refusal(refusal))?;
        if let Command::Amend(amend) = &mut command {
            amend.firing = Some(firing.clone());
        }
        Ok(Some(command))
    }

    /// Says whose refusal it is.
    pub fn refusal(&self, Refusal { code, message }: Refusal) -> Refusal {
        Refusal::new(code, format!("in the trigger {}, {message}", quote(&self.name)))
    }

    /// Adds to the expression's value what a command must have, and a trigger need not say.
    fn with_verb(&self, value: &str, firing: &Firing) -> Result<String, Refusal> {
        let (verb, root) =
            (self.verb.as_str(), json::parse(value.as_bytes()).map_err(|e| e.refusal)?);
        if root.string().is_some() && self.verb == TriggerVerb::Cancel {
            return Ok(format!(r#"{{"command":"cancel","activity_id":{value}}}"#));
        } else if root.kind() != Kind::Object {
            let message = format!(
                r#"{verb} gives {}; it must give a map, such as {{"activity_id": …}}"#,
                root.describe()
            );
            return Err(Refusal::new(Code::Invalid, message));
        }
        let mut members = vec![format!(r#""command":"{verb}""#)];
        let mut needs_id = self.verb == TriggerVerb::Amend;
        for (name, value) in root.members().filter(|(_, value)| !value.is_null()) {
            needs_id &= name.string().as_deref() != Some("id");
            if (name.string().as_deref(), value.string().as_deref())
                != (Some("command"), Some(verb))
            {
                members.push(format!("{}:{}", name.text(), value.text()));
            }
        }
        // Neither a trigger's name nor a topic's has a character that JSON escapes.
        members.extend(needs_id.then(|| format!(r#""id":"{firing}/{}""#, firing.source)));
        Ok(format!("{{{}}}", members.join(",")))
    }
}
