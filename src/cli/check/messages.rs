//! Puts commands and events through the service's own checks.

use encoding_rs::UTF_8;

use super::commands::{CommandChecker, FieldWarning};
use super::places;
use super::sample::SampleRecord;
use super::split::split;
use crate::base::wording::quote;
use crate::base::{EventKey, Text, Timestamp};
use crate::curam::{Definition, Diagnostic, Findings};
use crate::kafka::Record;
use crate::rules::{Activity, Amend, Cancel, CancelLabelled, Command, Register};
use crate::service::{DecodedEvent, OutcomeSettings, decode_on_trial, fire};
use crate::wire::schemas::SchemaSet;
use crate::wire::{self, ParseError};

/// What the service would make of a message that it accepts.
pub enum CheckedMessage {
    Event(EventKey),
    /// An event of a topic that was named, which is shown in full. It has its time only if that is
    /// from the record's content.
    Sourced(Box<DecodedEvent>, Option<Timestamp>),
    /// A record in which its source finds no event.
    Skipped,
    Amend(Box<Amend>),
    Cancel(Cancel),
    CancelLabelled(CancelLabelled),
    Register(Box<(Register, Activity)>),
    /// The command that the trigger with this name gives for the event before.
    Triggered(Text, Box<Self>),
}

pub struct Checker<'a> {
    commands: CommandChecker<'a>,
    sample: &'a SampleRecord<'a>,
    settings: &'a OutcomeSettings,
    now: Timestamp,
    schemas: SchemaSet,
    /// Those about the message in hand.
    warnings: Vec<FieldWarning>,
}

impl<'a> Checker<'a> {
    pub fn new(
        definitions: impl Iterator<Item = &'a Definition>,
        sample: &'a SampleRecord<'a>,
        settings: &'a OutcomeSettings,
        now: Timestamp,
    ) -> Self {
        let commands = CommandChecker::new(definitions, settings, now);
        Self { commands, sample, settings, now, schemas: SchemaSet::default(), warnings: vec![] }
    }

    pub fn check_file(
        &mut self,
        file: &str,
        bytes: &[u8],
    ) -> (Vec<CheckedMessage>, Vec<Diagnostic>) {
        let mut findings = Findings::default();
        let (text, encoding, lossy) = UTF_8.decode(bytes);
        let is_control = |c: char| c.is_control() && !c.is_whitespace();
        let is_json = text.trim_start().starts_with(['{', '[']) && !text.contains(is_control);
        let is_binary = lossy || text.contains('\0') || (self.sample.has_schema() && !is_json);
        let is_empty = !is_binary && text.trim().is_empty();
        if self.sample.is_record() && (is_binary || is_empty || self.sample.is_cloudevent()) {
            // The file is the value as it stands, and an empty one is a null value.
            let (mut messages, value) = (Vec::new(), (!is_empty).then_some(bytes));
            if let Err(error) = self.check_events(value, is_binary, &mut messages) {
                findings.error(0, format!("{} [{}]", error.refusal.message, error.refusal.code));
            }
            if is_empty && matches!(messages[..], [CheckedMessage::Skipped]) {
                messages.clear();
                findings.error(0, "the file has no message; write the record's value in it");
            }
            self.warnings.drain(..).for_each(|(_, warning)| findings.warning(0, warning));
            return (messages, findings.locate(file, &text));
        }
        if is_binary {
            let at = text.find([char::REPLACEMENT_CHARACTER, '\0']).unwrap_or(0);
            findings.error(at, "this is not UTF-8 text, as JSON must be; save the file as UTF-8");
            return (Vec::new(), findings.locate(file, &text));
        }
        if encoding != UTF_8 {
            findings.warning(0, "the file is in UTF-16; send its messages to Kafka as UTF-8");
        }
        let values = split(&text, self.sample.is_record());
        if values.is_empty() {
            findings.error(0, "the file has no message; write a command or an event in it");
        }
        let mut messages = Vec::new();
        for (start, value) in values {
            let checked = if !self.sample.is_record() && wire::is_command(value.as_bytes()) {
                wire::read_command(value.as_bytes(), &self.settings.rules.limits)
                    .and_then(|command| self.check_command(command, value.as_bytes()))
                    .map(|message| messages.push(message))
            } else {
                self.check_events(Some(value.as_bytes()), false, &mut messages)
            };
            if let Err(ParseError { refusal, at, .. }) = checked {
                findings.error(start + at, format!("{} [{}]", refusal.message, refusal.code));
            }
            for (field, warning) in self.warnings.drain(..) {
                findings.warning(start + places::of_field(field, value.as_bytes()), warning);
            }
        }
        (messages, findings.locate(file, &text))
    }

    fn check_events(
        &mut self,
        value: Option<&[u8]>,
        is_binary: bool,
        messages: &mut Vec<CheckedMessage>,
    ) -> Result<(), ParseError> {
        let (record, trial) = self.sample.with_value(value, is_binary);
        self.sample.fetch_schemas((&record, &trial), &mut self.schemas)?;
        let (events, mut result) =
            decode_on_trial(self.settings, (&trial, &self.schemas), &record, self.now);
        self.warnings.extend(trial.warnings.take().into_iter().map(|warning| ("", warning)));
        if result.is_ok() && events.is_empty() {
            messages.push(CheckedMessage::Skipped);
        }
        for (number, decoded @ (key, event, _)) in events.iter().enumerate() {
            let most = self.settings.rules.limits.event_data_size;
            if event.data.size() > most {
                let warning = format!(
                    "data is over the max_event_data_size of {most} bytes, so the event counts but \
                     its data is omitted; send less, or raise the setting"
                );
                self.warnings.push(("data", warning));
            }
            self.warn_of_lookalikes([key]);
            let time = Some(event.time).filter(|&time| time != self.now);
            messages.push(match self.sample.is_record() {
                true => CheckedMessage::Sourced(decoded.clone().into(), time),
                false => CheckedMessage::Event(key.clone()),
            });
            result = result.and(self.check_triggers(&record, (number, decoded), messages));
        }
        result
    }

    /// `event` comes with its place in its record.
    fn check_triggers(
        &mut self,
        record: &Record,
        event: (usize, &DecodedEvent),
        messages: &mut Vec<CheckedMessage>,
    ) -> Result<(), ParseError> {
        let (settings, mut result) = (self.settings, Ok(()));
        for fired in fire(settings, record, event) {
            let trigger = &settings.triggers[usize::from(fired.firing.number)];
            let checked = fired.command.clone().and_then(|command| {
                // Many events may give one id, and then the first wins.
                let registered = std::mem::take(&mut self.commands.entries);
                let checked = self.check_command(command, b"");
                self.commands.entries = registered;
                let checked = checked.map_err(|error| trigger.refusal(error.refusal))?;
                let definition = self
                    .commands
                    .definition(fired.command.as_ref().ok().and_then(Command::definition));
                fired.into_timed(definition, settings).map(|_| checked)
            });
            match checked {
                Ok(one) => {
                    messages.push(CheckedMessage::Triggered(trigger.name.clone(), one.into()))
                }
                Err(refusal) => result = result.and(Err(refusal.into())),
            }
        }
        result
    }

    /// `value` is its text, in which an error is located.
    fn check_command(
        &mut self,
        command: Command,
        value: &[u8],
    ) -> Result<CheckedMessage, ParseError> {
        let register = match command {
            Command::Cancel(cancel) => {
                self.commands.cancel(&cancel);
                return Ok(CheckedMessage::Cancel(cancel));
            }
            Command::CancelLabelled(cancel) => return Ok(CheckedMessage::CancelLabelled(cancel)),
            Command::Amend(amend) => {
                self.commands.amend(&amend, value)?;
                self.warn_of_lookalikes(amend.add.iter().map(|record| &record.key));
                return Ok(CheckedMessage::Amend(amend));
            }
            Command::Register(register) => *register,
        };
        let activity = self.commands.register(&register, value, &mut self.warnings)?;
        for warning in activity.head.warnings.iter() {
            self.warnings.push(("", format!("{} [{}]", warning.message(), warning.code())));
        }
        self.warn_of_lookalikes(activity.slots.iter().map(|slot| &slot.key));
        Ok(CheckedMessage::Register(Box::new((register, activity))))
    }

    /// Keys compare exactly, so one that only looks like another fails to match without a trace.
    fn warn_of_lookalikes<'k>(&mut self, keys: impl IntoIterator<Item = &'k EventKey>) {
        let mut parts =
            keys.into_iter().flat_map(|k| [&k.event_class, &k.event_type, &k.match_key]);
        if let Some((part, what)) = parts.find_map(|part| Some((part, unseen_in(part)?))) {
            let warning = format!(
                "{} has {what}, and matches only text that has the same; write it alike in the \
                 event and the registration",
                quote(part)
            );
            self.warnings.push(("", warning));
        }
    }
}

/// What the text holds that a reader would not see.
fn unseen_in(text: &str) -> Option<&'static str> {
    if text.trim() != text {
        Some("white space around it")
    } else if text.contains(|c: char| c.is_control() || matches!(c, '\u{200b}' | '\u{feff}')) {
        Some("an invisible character")
    } else if text.contains(|c| matches!(c, '\u{300}'..='\u{36f}')) {
        Some("an accent as a character of its own")
    } else {
        None
    }
}
