//! The service's rules, on activities in memory and records that come in order of time.

use std::collections::BTreeMap;
use std::slice;

use crate::base::{EventKey, Occurrence, Offsets, Refusal, Text, Timestamp};
use crate::curam::Definition;
use crate::expr::KeyEvents;
use crate::kafka::{Record, Topics};
use crate::rules::{Certainty, Command, Effect, RefusedCommand, TimedCommand, Timeline};
use crate::service::api::explain_offline;
use crate::service::{DecodedEvent, OutcomeSettings, decode_on_trial, fire, timed_command};
use crate::store::DefinitionId;
use crate::wire;
use crate::wire::outgoing::{body, later_refusal_notice, refusal_notice, to_json};
use crate::wire::sources::Trial;

/// What every scenario of one run shares.
pub struct Environment {
    pub namespace: String,
    pub topics: Topics,
    pub settings: OutcomeSettings,
    pub definitions: Vec<Definition>,
    /// The time of a step at `0s`.
    pub start: Timestamp,
}

impl Environment {
    fn definition(&self, command: &Command) -> Option<(DefinitionId, &Definition)> {
        let name = command.definition();
        let found = self.definitions.iter().find(|one| one.names().any(|own| Some(own) == name))?;
        Some((DefinitionId::of(found), found))
    }
}

/// Each with its id, unless it is a cancel by label.
type Commands = Vec<(Option<Text>, TimedCommand)>;

/// It stands for the readers and the store. The timelines are the service's own.
pub struct Engine<'a> {
    environment: &'a Environment,
    timelines: BTreeMap<Text, Timeline>,
    /// Every event so far, by its key, each with its origin and whether it repeats an earlier one.
    events: BTreeMap<EventKey, Vec<(Occurrence, Option<Text>, bool)>>,
    /// The input since time last moved on. It competes, whatever its order.
    commands: Commands,
    unsorted: Vec<(DecodedEvent, Commands)>,
    received: Offsets,
    /// The JSON of each completion and notice.
    pub messages: Vec<Vec<u8>>,
    /// The commands that were refused at their turn, each with the place of its notice.
    pub refused: Vec<(usize, RefusedCommand)>,
}

impl<'a> Engine<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        let (timelines, events, commands, unsorted, received, messages, refused) =
            Default::default();
        Self { environment, timelines, events, commands, unsorted, received, messages, refused }
    }

    /// Decides all that can be, given that there is no more input up to `time`.
    pub fn advance(&mut self, time: Timestamp) {
        let Environment { namespace, topics, settings: OutcomeSettings { rules, .. }, .. } =
            self.environment;
        self.deliver();
        let certainty = Certainty::through(time);
        for (id, timeline) in &mut self.timelines {
            let mut effects = Vec::new();
            timeline.tidy(rules);
            timeline
                .advance((&certainty, &self.received), rules, &mut effects)
                .expect("it is whole");
            for effect in effects {
                match effect {
                    Effect::Message(kind, one) => {
                        self.messages.push(to_json(&body(&one.report(id, &kind), namespace)))
                    }
                    Effect::Refused(refused) => {
                        self.messages.push(
                            later_refusal_notice(namespace, &topics.commands, id, &refused).value,
                        );
                        self.refused.push((self.messages.len() - 1, *refused));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Gives the timelines the new input, as a reader and an owner would.
    fn deliver(&mut self) {
        let rules = &self.environment.settings.rules;
        self.unsorted.sort_by(|((_, a, _), _), ((_, b, _), _)| a.order().cmp(&b.order()));
        let mut new = Vec::new();
        for ((key, event, origin), commands) in std::mem::take(&mut self.unsorted) {
            let known = self.events.entry(key.clone()).or_default();
            let is_repeat = event.id.is_some()
                && known.iter().any(|(other, its_origin, _)| {
                    let is_close = other.order() < event.order()
                        && other.time + rules.event_window >= event.time;
                    is_close && (&other.id, its_origin) == (&event.id, &origin)
                });
            known.push((event.clone(), origin, is_repeat));
            if !is_repeat {
                self.commands.extend(commands);
                new.push((key, event));
            }
        }
        for (key, event) in &new {
            for timeline in self.timelines.values_mut() {
                timeline.receive_events(&KeyEvents::new(key, slice::from_ref(event)), None, rules);
            }
        }
        // A cancel by label must find the registrations of its own millisecond.
        self.commands.sort_by_key(|(id, _)| id.is_none());
        for (id, command) in std::mem::take(&mut self.commands) {
            let Some(id) = id else {
                for timeline in self.timelines.values_mut() {
                    timeline.receive_command(command.clone());
                }
                continue;
            };
            let keys = Vec::from_iter(command.keys().into_iter().cloned());
            let timeline = self.timelines.entry(id).or_default();
            timeline.receive_command(command);
            for key in &keys {
                let firsts =
                    self.events.get(key).into_iter().flatten().filter(|(.., is_repeat)| !is_repeat);
                let mut held = Vec::from_iter(firsts.map(|(event, ..)| event.clone()));
                held.sort_by(|a, b| a.order().cmp(&b.order()));
                timeline.receive_events(&KeyEvents::new(key, &held), Some(&self.received), rules);
            }
        }
    }

    /// The refusal of a command that cannot be read also gives a notice, if it has an `activity_id`.
    pub fn apply(
        &mut self,
        record: &Record,
        trial: &Trial,
        time: Timestamp,
    ) -> Result<(), Refusal> {
        let Environment { namespace, topics, settings, .. } = self.environment;
        self.received.insert(record.source.partition.clone(), record.source.offset + 1);
        if record.source.partition.topic != topics.commands {
            return self.raise(record, trial, time);
        }
        match wire::read_command(
            record.value.as_deref().unwrap_or_default(),
            &settings.rules.limits,
        ) {
            Ok(command) => {
                let definition = self.environment.definition(&command);
                self.commands.push(timed_command(
                    command,
                    definition,
                    (time, &record.source),
                    &settings.rules,
                ));
                Ok(())
            }
            Err(error) => {
                let notice = |id| {
                    refusal_notice(namespace, None, id, &error.refusal, &record.source, record.time)
                };
                self.messages.extend(error.activity_id.as_deref().map(|id| notice(id).value));
                Err(error.refusal)
            }
        }
    }

    fn raise(&mut self, record: &Record, trial: &Trial, time: Timestamp) -> Result<(), Refusal> {
        let settings = &self.environment.settings;
        let (found, result) = decode_on_trial(settings, (trial, &Default::default()), record, time);
        let mut result = result.map_err(|error| error.refusal);
        for (number, event) in found.into_iter().enumerate() {
            let mut commands = Vec::new();
            for given in fire(settings, record, (number, &event)) {
                let definition =
                    given.command.as_ref().ok().and_then(|one| self.environment.definition(one));
                result = result
                    .and(given.into_timed(definition, settings).map(|timed| commands.push(timed)));
            }
            self.unsorted.push((event, commands));
        }
        result
    }

    /// The explanation of each activity that still waits at `time`.
    pub fn explanations(&self, time: Timestamp) -> Vec<Vec<u8>> {
        let occurrences = |all: &[(Occurrence, _, _)]| {
            Vec::from_iter(all.iter().map(|(event, ..)| event.clone()))
        };
        let held =
            BTreeMap::from_iter(self.events.iter().map(|(key, all)| (key, occurrences(all))));
        let explain = |(id, timeline): (&Text, &Timeline)| {
            Some(explain_offline(
                id,
                timeline.waiting_activity()?,
                &held,
                time,
                &self.environment.namespace,
            ))
        };
        self.timelines.iter().filter_map(explain).collect()
    }
}
