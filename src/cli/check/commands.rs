//! Puts registrations and amendments through the service's own rules.

use std::collections::HashMap;

use super::places;
use crate::base::wording::{quote, suggestion};
use crate::base::{Code, Refusal, Text, Timestamp};
use crate::curam::Definition;
use crate::expr::{UNKNOWN_CONTEXT, vet_filter};
use crate::rules::{
    Activity, Amend, Cancel, Command, CommandPlace, Effect, Entry, Register, Since, Tick,
};
use crate::service::{OutcomeSettings, create_activity, timed_command};
use crate::store::DefinitionId;
use crate::wire::{self, ParseError};

/// A warning, with the field that it concerns.
pub type FieldWarning = (&'static str, String);

pub struct CommandChecker<'a> {
    definitions: HashMap<&'a Text, (DefinitionId, &'a Definition)>,
    settings: &'a OutcomeSettings,
    now: Timestamp,
    /// Those that earlier messages registered, as later ones have amended them.
    pub entries: HashMap<Text, Entry>,
    /// That of the last command.
    place: CommandPlace,
}

impl<'a> CommandChecker<'a> {
    pub fn new(
        definitions: impl Iterator<Item = &'a Definition>,
        settings: &'a OutcomeSettings,
        now: Timestamp,
    ) -> Self {
        let named = |one: &'a Definition| {
            let id = DefinitionId::of(one);
            one.names().map(move |name| (name, (id, one)))
        };
        let (definitions, place) = (definitions.flat_map(named).collect(), FIRST_PLACE);
        Self { definitions, settings, now, entries: HashMap::new(), place }
    }

    pub fn definition(&self, name: Option<&Text>) -> Option<(DefinitionId, &'a Definition)> {
        self.definitions.get(name?).copied()
    }

    /// `value` is the command's text, in which an error is located.
    pub fn register(
        &mut self,
        register: &Register,
        value: &[u8],
        warnings: &mut Vec<FieldWarning>,
    ) -> Result<Activity, ParseError> {
        let window = self.settings.rules.event_window;
        // When a message will be sent is not known, so an old `since` does not make it invalid.
        let at = match register.since {
            Some(Since::Instant(since)) if self.now.since(since) > window => {
                let warning = format!(
                    "since is older than the event_window of {window}, so the registration would \
                     be refused if it were sent now; use a later instant"
                );
                warnings.push(("since", warning));
                since
            }
            _ => register.cursor.as_ref().map_or(self.now, |cursor| cursor.ended()),
        };
        let definition = self.definition(register.definition());
        let created = create_activity(register, definition, FIRST_PLACE, at, &self.settings.rules);
        let activity = created.map_err(|refusal| match (refusal.code, register.definition()) {
            (Code::UnknownDefinition, Some(name)) => {
                let at = places::of_field("definition", value);
                ParseError { at, ..self.unknown_definition(name).into() }
            }
            (code, definition) => {
                let field = if code == Code::Invalid { "need" } else { "" };
                let field = if definition.is_some() { "wdos" } else { field };
                located(refusal, value, register.context.as_deref(), field)
            }
        })?;
        let first = self.entries.entry(register.activity_id.clone());
        let first = first.or_insert_with(|| Entry::Activity(Box::new(activity.clone())));
        if first.activity().is_some_and(|first| first.head.digest != register.digest) {
            let warning = format!(
                "{} is registered differently earlier on, so sending both gives a conflict; use \
                 another activity_id",
                quote(&register.activity_id)
            );
            warnings.push(("activity_id", warning));
        }
        Ok(activity)
    }

    /// Applies it to the activity that an earlier message registered. Without one, it applies all
    /// of it that names no member to a stand-in.
    pub fn amend(&mut self, amend: &Amend, value: &[u8]) -> Result<(), ParseError> {
        let mut amend = amend.clone();
        let known = self.entries.remove(&amend.activity_id);
        let (id, is_known) = (amend.activity_id.clone(), known.is_some());
        let mut entry = known.unwrap_or_else(|| {
            (amend.remove, amend.waive, amend.into) = Default::default();
            Entry::Activity(Box::new(open_activity(self.settings, self.now)))
        });
        let refusal = self.apply(&mut entry, Command::Amend(Box::new(amend)));
        let context = entry.activity().and_then(|activity| activity.context.as_deref());
        let result = refusal.map_or(Ok(()), |why| Err(located(why, value, context, "")));
        self.entries.extend(is_known.then_some((id, entry)));
        result
    }

    pub fn cancel(&mut self, cancel: &Cancel) {
        if let Some((id, mut entry)) = self.entries.remove_entry(&cancel.activity_id) {
            self.apply(&mut entry, Command::Cancel(cancel.clone()));
            self.entries.insert(id, entry);
        }
    }

    /// Gives its refusal, if any.
    fn apply(&mut self, entry: &mut Entry, command: Command) -> Option<Refusal> {
        self.place.offset += 1;
        let (rules, source, mut effects) =
            (&self.settings.rules, self.place.source(None, ""), Vec::new());
        let (_, command) = timed_command(command, None, (self.now, &source), rules);
        let tick = Tick {
            time: self.now,
            commands: &[command],
            events: &[],
            last_applied: Timestamp::MIN,
        };
        entry.apply(tick, rules, &mut effects).expect("it is whole");
        effects
            .into_iter()
            .find_map(|one| if let Effect::Refused(own) = one { Some(own.refusal) } else { None })
    }

    fn unknown_definition(&self, name: &Text) -> Refusal {
        let of_file = self.definitions.keys().filter(|known| {
            known.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with(':'))
        });
        let remedy = (of_file.min())
            .map(|one| format!("; that file has several, so name one, such as {}", quote(one)))
            .or_else(|| suggestion(name, self.definitions.keys()))
            .unwrap_or_else(|| "; add its XML file to the paths".to_owned());
        let message = format!("no valid definition given is named {}{remedy}", quote(name));
        Refusal::new(Code::UnknownDefinition, message)
    }
}

const FIRST_PLACE: CommandPlace = CommandPlace { partition: 0, offset: 0 };

/// An activity that takes whatever an amendment may add to any.
fn open_activity(settings: &OutcomeSettings, now: Timestamp) -> Activity {
    let command = br#"{"command": "register", "activity_id": "a", "events": [], "open": true}"#;
    let Ok(Command::Register(register)) = wire::read_command(command, &Default::default()) else {
        unreachable!("it is a valid registration")
    };
    let activity = create_activity(&register, None, FIRST_PLACE, now, &settings.rules);
    Activity { context: Some(UNKNOWN_CONTEXT.into()), ..activity.expect("it breaks no limit") }
}

/// Places a refusal at the filter that cannot work, if there is one, and otherwise at `field`.
fn located(refusal: Refusal, value: &[u8], context: Option<&str>, field: &str) -> ParseError {
    let is_faulty = |source: &str| vet_filter(source, context).is_err();
    let filter = places::of_filter(value, is_faulty).filter(|_| refusal.code == Code::Invalid);
    ParseError { at: filter.unwrap_or_else(|| places::of_field(field, value)), ..refusal.into() }
}
