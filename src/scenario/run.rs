//! Doing the steps of a scenario.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::engine::{Engine, Environment};
use super::expectable::Expectable;
use super::matching::differences;
use super::steps::{self, LineError, Step, Verb};
use crate::base::wording::{quote, suggestion};
use crate::base::{EventKey, Millis, Partition, Source, Timestamp};
use crate::kafka::Record;
use crate::rules::Labels;
use crate::wire::outgoing::{Shown, labels_view, to_json};
use crate::wire::sources::Trial;

#[derive(Default, Serialize)]
pub struct ScenarioResult {
    /// It passed if there are none.
    pub failures: Vec<StepFailure>,
    pub records: Vec<SentRecord>,
    /// Every completion and notice, as the service would publish it.
    pub messages: Vec<Box<RawValue>>,
    /// After a failure, those of the activities that still wait.
    pub explanations: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
pub struct StepFailure {
    pub line: usize,
    pub message: String,
    pub differences: Vec<String>,
}

#[derive(Serialize)]
pub struct SentRecord {
    time: Shown<Timestamp>,
    topic: String,
    #[serde(flatten)]
    content: ProducedRecord,
    #[serde(skip)]
    line: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProducedRecord {
    key: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    value: Option<Box<RawValue>>,
    /// The full name of the Avro or Protobuf type that the value stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
}

struct ScenarioRun<'a> {
    environment: &'a Environment,
    engine: Engine<'a>,
    /// Those of the engine, each with whether a step has expected it.
    messages: Vec<(Value, bool)>,
    /// Refused commands, each with the place of its notice. They fail unless a step expects that.
    refusals: Vec<(Option<usize>, LineError)>,
    records: Vec<SentRecord>,
}

/// Stops at the first step that fails.
pub fn run(text: &str, environment: &Environment) -> ScenarioResult {
    let failure = |(line, message)| StepFailure { line, message, differences: Vec::new() };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let steps = match steps::read(&text) {
        Ok(steps) => steps,
        Err(error) => {
            return ScenarioResult { failures: vec![failure(error)], ..ScenarioResult::default() };
        }
    };
    let engine = Engine::new(environment);
    let mut run = ScenarioRun {
        environment,
        engine,
        messages: Vec::new(),
        refusals: Vec::new(),
        records: Vec::new(),
    };
    let mut time = environment.start;
    let failed = steps.iter().try_for_each(|step| {
        time = environment.start + step.time;
        run.take(step, time).map_err(|(message, differences)| StepFailure {
            line: step.line,
            message,
            differences,
        })
    });
    run.advance(time);
    for (notice, refused) in &run.engine.refused {
        let source = refused.place.source(refused.firing.as_ref(), &environment.topics.commands);
        let line = run.records[source.offset as usize].line;
        run.refusals
            .push((Some(*notice), (line, format!("this is refused as {}", refused.refusal))));
    }
    let is_expected = |notice: &Option<usize>| notice.is_some_and(|place| run.messages[place].1);
    let refusals = run.refusals.iter().filter(|(notice, _)| !is_expected(notice));
    let failures =
        Vec::from_iter(refusals.map(|(_, error)| failure(error.clone())).chain(failed.err()));
    let raw =
        |all: &[Vec<u8>]| all.iter().filter_map(|json| serde_json::from_slice(json).ok()).collect();
    let explanations = if failures.is_empty() { Vec::new() } else { run.engine.explanations(time) };
    ScenarioResult {
        failures,
        messages: raw(&run.engine.messages),
        explanations: raw(&explanations),
        records: run.records,
    }
}

impl ScenarioRun<'_> {
    fn advance(&mut self, time: Timestamp) {
        self.engine.advance(time);
        let new = self.engine.messages[self.messages.len()..].iter();
        self.messages
            .extend(new.map(|json| (serde_json::from_slice(json).unwrap_or_default(), false)));
    }

    fn take(&mut self, step: &Step, time: Timestamp) -> Result<(), (String, Vec<String>)> {
        if matches!(step.verb, Verb::Expect | Verb::ExpectNothing) {
            self.advance(time);
            return self.expect(step);
        }
        // Records with one time compete with each other, whatever their order.
        if self.records.last().is_none_or(|last| last.time.0 < time) {
            self.advance(time - Millis(1));
        }
        let (topic, content) = self.content(step, time).map_err(|message| (message, Vec::new()))?;
        let partition = Partition { topic: topic.as_str().into(), number: 0 };
        let source = self.environment.settings.sources.decoder(&topic);
        let key = content.key.as_deref().map(|text| match step.verb {
            Verb::Produce => source.key_from_text(text),
            _ => Ok(text.into()),
        });
        let trial = Trial { is_decoded: true, schema: content.schema.clone(), ..Trial::default() };
        let record = Record {
            source: Source { partition, offset: self.records.len() as i64 },
            time: Some(time),
            key: key.transpose().map_err(|message| (message, Vec::new()))?,
            value: content.value.as_ref().map(|value| value.get().into()),
            headers: content
                .headers
                .iter()
                .map(|(name, text)| (name.into(), Some(text.clone().into())))
                .collect(),
        };
        self.records.push(SentRecord { time: Shown(time), topic, content, line: step.line });
        let before = self.engine.messages.len();
        if let Err(refusal) = self.engine.apply(&record, &trial, time) {
            let notice = (self.engine.messages.len() > before).then_some(before);
            self.refusals.push((notice, (step.line, format!("this is refused as {refusal}"))));
        }
        Ok(())
    }

    /// The topic and the record for a step that sends one.
    fn content(
        &mut self,
        step: &Step,
        time: Timestamp,
    ) -> Result<(String, ProducedRecord), String> {
        let (topics, subject) = (&self.environment.topics, &step.subject);
        let (topic, key, added) = match step.verb {
            Verb::Produce if topics.events.contains(subject) || topics.is_matched(subject) => {
                let content = serde_json::from_str(step.fields);
                return Ok((
                    subject.clone(),
                    content.map_err(|error| format!("in the record, {error}"))?,
                ));
            }
            Verb::Produce => {
                let remedy =
                    suggestion(subject, &topics.events).unwrap_or("; give --config".into());
                return Err(format!("no source reads the topic {}{remedy}", quote(subject)));
            }
            Verb::Raise => {
                let key: EventKey = subject.parse()?;
                (&topics.events[0], format!("{}/{}", key.event_class, key.event_type), json!(key))
            }
            Verb::CancelLabelled => {
                let labels =
                    Labels::parse(&Vec::from_iter(subject.split(','))).map_err(|r| r.message)?;
                let fields = json!({"command": "cancel", "labels": labels_view(&labels)});
                (&topics.commands, subject.clone(), fields)
            }
            verb => {
                let mut fields = json!({"command": "register", "activity_id": subject});
                if verb == Verb::Cancel {
                    fields["command"] = json!("cancel");
                } else if verb == Verb::Amend {
                    let given: Value = serde_json::from_str(step.fields).unwrap_or_default();
                    fields["command"] = json!("amend");
                    fields["id"] =
                        json!(given["id"].is_null().then(|| format!("line-{}", step.line)));
                }
                (&topics.commands, subject.clone(), fields)
            }
        };
        let root = crate::wire::json::parse(step.fields.as_bytes())
            .map_err(|error| error.refusal.message)?;
        let mut members = Vec::from_iter(
            added
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| format!("{}:{value}", json!(name))),
        );
        for (name, value) in root.members() {
            let round = value.string().filter(|_| name.string().as_deref() == Some("cursor"));
            let value = round
                .and_then(|id| self.cursor_after(&id, time))
                .unwrap_or(value.minified().into());
            members.push(format!("{}:{value}", name.text()));
        }
        let value = RawValue::from_string(format!("{{{}}}", members.join(","))).ok();
        Ok((
            topic.clone(),
            ProducedRecord { key: Some(key), headers: BTreeMap::new(), value, schema: None },
        ))
    }

    /// The JSON of the `next_cursor` of the activity `id`, if it has completed by `time`.
    fn cursor_after(&mut self, id: &str, time: Timestamp) -> Option<String> {
        self.advance(time);
        let mut own =
            self.messages.iter().rev().filter(|(message, _)| message["activity_id"] == id);
        String::from_utf8(to_json(own.find_map(|(message, _)| message.get("next_cursor"))?)).ok()
    }

    fn expect(&mut self, step: &Step) -> Result<(), (String, Vec<String>)> {
        let (id, start) = (&step.subject, self.environment.start);
        let expected: Value =
            serde_json::from_str(step.fields).map_err(|error| (error.to_string(), Vec::new()))?;
        Expectable::get().vet(&expected).map_err(|why| (why, Vec::new()))?;
        let is_known = |record: &SentRecord| record.content.key.as_ref() == Some(id);
        if !self.records.iter().any(is_known) && self.environment.settings.triggers.is_empty() {
            let remedy = suggestion(
                id,
                self.records.iter().filter_map(|record| record.content.key.as_ref()),
            );
            return Err((
                format!(
                    "no earlier step names the activity {}{}",
                    quote(id),
                    remedy.unwrap_or_default()
                ),
                Vec::new(),
            ));
        }
        let new = self
            .messages
            .iter_mut()
            .filter(|(message, seen)| message["activity_id"] == **id && !*seen);
        let compared = new.map(|(message, is_expected)| {
            let mut found = Vec::new();
            differences("", &expected, message, start, &mut found);
            (found, &*message, is_expected)
        });
        let (id, time) = (quote(id), step.time);
        match (compared.min_by_key(|(found, ..)| found.len()), step.verb == Verb::Expect) {
            (Some((found, _, is_expected)), true) if found.is_empty() => *is_expected = true,
            (Some((found, message, _)), true) => {
                return Err((format!("the {} message about {id} differs", message["type"]), found));
            }
            (None, true) => {
                return Err((format!("there is no new message about {id} by {time}"), Vec::new()));
            }
            (Some((found, message, _)), false) if found.is_empty() => {
                return Err((
                    format!("there is a message about {id} by {time}"),
                    vec![message.to_string()],
                ));
            }
            (_, false) => {}
        }
        Ok(())
    }
}
