//! What `check` found, for people and as JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::messages::CheckedMessage;
use crate::base::wording::printable;
use crate::base::{EventKey, Text, Timestamp};
use crate::cli::client::tree_text::tree;
use crate::curam::{Definition, Diagnostic, Severity};
use crate::rules::{Activity, Amend, Due, Labels, MessageKind, Need, Register, Since};
use crate::service::DecodedEvent;
use crate::wire::api::ActivityView;
use crate::wire::outgoing::labels_view;

/// The most wait records of one registration that are printed for people.
const LISTED: usize = 50;

/// Definitions and messages come with the name of their file.
#[derive(Default)]
pub struct CheckReport {
    pub definitions: Vec<(String, Definition)>,
    pub messages: Vec<(String, Vec<CheckedMessage>)>,
    pub diagnostics: Vec<Diagnostic>,
}

impl CheckReport {
    pub fn is_valid(&self) -> bool {
        self.count(Severity::Error) == 0
    }

    fn count(&self, severity: Severity) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let definitions = self.definitions.iter().map(|(file, d)| (file, describe_definition(d)));
        let messages = (self.messages.iter())
            .flat_map(|(file, messages)| messages.iter().map(move |m| (file, describe_message(m))));
        for (file, (heading, details)) in definitions.chain(messages) {
            writeln!(out, "{}: {}", printable(file), printable(&heading))?;
            details.iter().try_for_each(|detail| writeln!(out, "  {}", printable(detail)))?;
        }
        Ok(())
    }

    pub fn write_diagnostics(&self, out: &mut impl Write) -> io::Result<()> {
        self.diagnostics.iter().try_for_each(|diagnostic| writeln!(out, "{diagnostic}"))?;
        let messages = self.messages.iter().map(|(_, messages)| messages.len()).sum();
        writeln!(
            out,
            "{}: {}, {}, {}, {}",
            if self.is_valid() { "valid" } else { "invalid" },
            counted(self.definitions.len(), "definition"),
            counted(messages, "message"),
            counted(self.count(Severity::Error), "error"),
            counted(self.count(Severity::Warning), "warning"),
        )
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let definitions = self.definitions.iter().map(|(file, d)| definition_json(file, d));
        let messages = (self.messages.iter())
            .flat_map(|(file, messages)| messages.iter().map(move |m| MessageJson::new(file, m)));
        let document = ReportJson {
            valid: self.is_valid(),
            definitions: definitions.collect(),
            messages: messages.collect(),
            diagnostics: &self.diagnostics,
        };
        serde_json::to_writer_pretty(&mut *out, &document)?;
        writeln!(out)
    }
}

#[derive(Serialize)]
struct ReportJson<'a> {
    valid: bool,
    definitions: Vec<Value>,
    messages: Vec<MessageJson<'a>>,
    diagnostics: &'a [Diagnostic],
}

#[derive(Serialize)]
struct MessageJson<'a> {
    #[serde(flatten)]
    fields: Value,
    /// Apart from the fields, since a `Value` would round its numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
    /// Of a registration that a trigger gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a RawValue>,
}

impl<'a> MessageJson<'a> {
    fn new(file: &str, message: &'a CheckedMessage) -> Self {
        let data = match message {
            CheckedMessage::Sourced(event, _) => {
                event.1.data.json().and_then(|data| serde_json::from_str(data).ok())
            }
            _ => None,
        };
        let context = match message {
            CheckedMessage::Triggered(_, command) => context_of(command),
            _ => None,
        };
        let context = context.and_then(|context| serde_json::from_str(context).ok());
        Self { fields: message_json(file, message), data, context }
    }
}

/// The optional identifiers that an event has.
fn labels((_, event, origin): &DecodedEvent) -> impl Iterator<Item = (&'static str, &Text)> {
    let all = [("id", &event.id), ("origin", origin), ("raised_by", &event.raised_by)];
    all.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?)))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn need_of(definition: &Definition) -> &'static str {
    if definition.need() == Need::All { "all" } else { "any" }
}

#[derive(Serialize)]
struct CheckedRecord<'a> {
    #[serde(flatten)]
    key: &'a EventKey,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    filter: Option<&'a str>,
}

/// The wait records, and those of `cancel_on`.
fn keys(activity: &Activity) -> (Vec<CheckedRecord<'_>>, Vec<CheckedRecord<'_>>) {
    let slots = activity.slots.iter();
    let mut waits =
        Vec::from_iter(slots.map(|s| CheckedRecord { key: &s.key, filter: activity.filter(s) }));
    let cancels = waits.split_off(activity.condition().cancel_from as usize);
    waits.truncate(activity.head.total as usize);
    (waits, cancels)
}

/// The `condition` and `cancel_condition` that the activity would show, unless it is flat.
fn trees(activity: &Activity) -> Vec<(&'static str, Value)> {
    let report = activity.report_by("", &MessageKind::Completion, Timestamp::MIN);
    let ActivityView { condition, cancel_condition, .. } = ActivityView::new(activity, &report, "");
    let trees = [("condition", condition), ("cancel_condition", cancel_condition)];
    trees.into_iter().filter_map(|(field, tree)| Some((field, json!(tree?)))).collect()
}

fn describe_definition(definition: &Definition) -> (String, Vec<String>) {
    let also: String = definition.names().skip(1).map(|name| format!(" (or {name:?})")).collect();
    let heading =
        format!("definition {:?}{also} waits for {} of", definition.name, need_of(definition));
    let events = definition.describe_events().map(|(c, t, from)| format!("{c}/{t} on {from}"));
    let reminders = (definition.describe_reminders())
        .map(|(_, before)| format!("and reminds {before} before a deadline"));
    (heading, events.chain(reminders).collect())
}

fn describe_message(message: &CheckedMessage) -> (String, Vec<String>) {
    match message {
        CheckedMessage::Event(key) => (format!("event {key}"), Vec::new()),
        CheckedMessage::Sourced(event, time) => {
            let labels = labels(event).map(|(name, text)| format!("{name} {text:?}"));
            let time = time.map(|time| format!("time {time}"));
            let data = event.1.data.json().map(|data| format!("data {data}"));
            (format!("event {}", event.0), labels.chain(time).chain(data).collect())
        }
        CheckedMessage::Skipped => {
            ("skipped: its source finds no event in it".to_owned(), Vec::new())
        }
        CheckedMessage::Cancel(cancel) => {
            (format!("cancel of {:?}", cancel.activity_id), Vec::new())
        }
        CheckedMessage::CancelLabelled(cancel) => (
            "cancel of every activity with these labels".to_owned(),
            describe_labels(&cancel.labels),
        ),
        CheckedMessage::Amend(amend) => describe_amendment(amend),
        CheckedMessage::Register(pair) => describe_registration(&pair.0, &pair.1),
        CheckedMessage::Triggered(trigger, command) => {
            let (heading, mut details) = describe_message(command);
            details.extend(context_of(command).map(|context| format!("has the context {context}")));
            (format!("trigger {trigger} gives: {heading}"), details)
        }
    }
}

fn context_of(message: &CheckedMessage) -> Option<&Text> {
    if let CheckedMessage::Register(pair) = message { pair.0.context.as_ref() } else { None }
}

fn describe_labels(labels: &Labels) -> Vec<String> {
    labels.all().iter().map(|(name, value)| format!("label {name:?} is {value:?}")).collect()
}

fn describe_amendment(amend: &Amend) -> (String, Vec<String>) {
    let added = amend.add.len() + amend.add_nested.len();
    let mut details =
        Vec::from_iter((added > 0).then(|| format!("adds {}", counted(added, "member"))));
    for (verb, targets) in [("removes", &amend.remove), ("waives", &amend.waive)] {
        details.extend(targets.iter().take(LISTED).map(|target| format!("{verb} {target}")));
    }
    details.extend(
        amend.deadline.as_ref().map(|new| {
            format!("{} the deadline", if new.is_some() { "replaces" } else { "removes" })
        }),
    );
    details.extend(amend.seal.then(|| "seals it".to_owned()));
    (format!("amendment {:?} of {:?}", amend.id, amend.activity_id), details)
}

fn describe_registration(register: &Register, activity: &Activity) -> (String, Vec<String>) {
    let head = &activity.head;
    let waits_for = match (head.need, head.total) {
        _ if head.is_tree => "this condition".to_owned(),
        (_, 0) if register.open => "what amendments add".to_owned(),
        (_, 0) => "nothing, and completes at once".to_owned(),
        (need, total) if need == total => format!("all of {total}"),
        (1, total) => format!("any of {total}"),
        (need, total) => format!("{need} of {total}"),
    };
    let (waits, cancels) = keys(activity);
    let mut details = Vec::new();
    for (field, condition) in trees(activity) {
        details.extend((field != "condition").then(|| "and is cancelled by".to_owned()));
        details.extend(tree(&condition, false));
    }
    for (prefix, keys) in
        [("", waits), ("cancelled by ", cancels)].into_iter().filter(|_| !head.is_tree)
    {
        details.extend(keys.iter().take(LISTED).map(
            |CheckedRecord { key, filter }| match filter {
                Some(filter) => format!("{prefix}{key} where {filter}"),
                None => format!("{prefix}{key}"),
            },
        ));
        if keys.len() > LISTED {
            details.push(format!("and {} more, which --json lists", keys.len() - LISTED));
        }
    }
    details.extend(register.open.then(|| "is open until an amendment seals it".to_owned()));
    details.extend(describe_labels(&register.labels));
    details.extend(register.since.map(|since| match since {
        Since::Lookback(span) => format!("counts events from {span} before it is registered"),
        Since::Instant(instant) => format!("counts events from {instant}"),
    }));
    if let Some((spec, deadline)) = register.deadline.as_ref().zip(head.deadline.as_ref()) {
        let effect = if spec.complete { "completes" } else { "gives a notice and waits on" };
        details.push(match spec.due {
            Due::After(span) => format!("{effect} at its deadline, after {span}"),
            Due::At(instant) => format!("{effect} at its deadline, {instant}"),
        });
        details.extend(deadline.reminders.iter().map(|r| format!("reminds {} before", r.before)));
    }
    (format!("activity {:?} waits for {waits_for}", register.activity_id), details)
}

fn definition_json(file: &str, definition: &Definition) -> Value {
    let events = definition.describe_events().map(
        |(class, kind, from)| json!({"event_class": class, "event_type": kind, "match_on": from}),
    );
    let reminders =
        definition.describe_reminders().map(|(id, before)| json!({"id": id, "before": before}));
    json!({
        "file": file,
        "name": definition.name,
        "names": definition.names().collect::<Vec<_>>(),
        "need": need_of(definition),
        "events": Value::from_iter(events),
        "reminders": Value::from_iter(reminders),
    })
}

fn message_json(file: &str, message: &CheckedMessage) -> Value {
    let (register, activity) = match message {
        CheckedMessage::Event(key) => {
            return json!({"file": file, "type": "event", "event": key});
        }
        CheckedMessage::Sourced(event, time) => {
            let mut json = json!({"file": file, "type": "event", "event": event.0});
            labels(event).for_each(|(name, text)| json[name] = text.as_str().into());
            time.iter().for_each(|time| json["time"] = time.to_string().into());
            return json;
        }
        CheckedMessage::Skipped => return json!({"file": file, "type": "skipped"}),
        CheckedMessage::Cancel(cancel) => {
            return json!({"file": file, "type": "cancel", "activity_id": cancel.activity_id});
        }
        CheckedMessage::CancelLabelled(cancel) => {
            return json!({"file": file, "type": "cancel", "labels": labels_view(&cancel.labels)});
        }
        CheckedMessage::Amend(amend) => {
            return json!({"file": file, "type": "amend", "activity_id": amend.activity_id, "id": amend.id});
        }
        CheckedMessage::Triggered(trigger, command) => {
            let mut json = message_json(file, command);
            json["trigger"] = trigger.as_str().into();
            return json;
        }
        CheckedMessage::Register(pair) => &**pair,
    };
    let (waits, cancels) = keys(activity);
    let head = &activity.head;
    let mut json = json!({
        "file": file,
        "type": "register",
        "activity_id": register.activity_id,
        "definition": head.definition,
        "need": head.need,
        "total": head.total,
        "events": waits,
        "cancel_on": cancels,
    });
    trees(activity).into_iter().for_each(|(field, tree)| json[field] = tree);
    match register.since {
        Some(Since::Lookback(span)) => json["lookback"] = span.to_string().into(),
        Some(Since::Instant(instant)) => json["since"] = instant.to_string().into(),
        None => {}
    }
    if let Some((spec, deadline)) = register.deadline.as_ref().zip(head.deadline.as_ref()) {
        let (field, due) = match spec.due {
            Due::After(span) => ("after", span.to_string()),
            Due::At(instant) => ("at", instant.to_string()),
        };
        let reminders = Value::from_iter(deadline.reminders.iter().map(|r| r.before.to_string()));
        json["deadline"] = json!({field: due, "complete": spec.complete, "reminders": reminders});
    }
    json
}
