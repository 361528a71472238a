//! Judging events by a filter.

use std::rc::Rc;
use std::slice;

use super::cache::compiled;
use super::events::KeyEvents;
use super::paths::Inputs;
use super::program::{Failure, Program};
use super::results::{self, Conversion};
use super::values::{Parsed, context_value};
use crate::base::{Digest, EventKey, Occurrence, Text};

/// A filter with its activity's context, judging events of one key.
pub struct Filter<'a> {
    program: Result<Rc<Program>, String>,
    context: Rc<Parsed>,
    events: &'a KeyEvents<'a>,
    /// The first failure, and the place of its event.
    failure: Option<(usize, Failure)>,
    pub evaluations: u64,
    pub steps: u64,
}

impl<'a> Filter<'a> {
    pub fn new(source: &str, context: Option<&str>, events: &'a KeyEvents) -> Self {
        // Reading JSON is costly, so a context that is not mentioned is left unread.
        let context = context.filter(|_| source.contains("context"));
        let (program, context) = (compiled(source), context_value(context.unwrap_or("null")));
        Self { program, context, events, failure: None, evaluations: 0, steps: 0 }
    }

    /// Whether the event at `place` passes. An error counts as false.
    pub fn passes(&mut self, place: usize) -> bool {
        self.run(place, results::truth).unwrap_or(false)
    }

    /// A hash of the value that it gives for that event.
    pub fn identity(&mut self, place: usize) -> Option<Digest> {
        self.run(place, results::identity)
    }

    /// The number that it gives for that event.
    pub fn amount(&mut self, place: usize) -> Option<Text> {
        self.run(place, results::amount)
    }

    /// The JSON of the value that it gives for that event.
    pub fn json(&mut self, place: usize) -> Option<String> {
        self.run(place, results::json)
    }

    fn run<T>(&mut self, place: usize, convert: Conversion<T>) -> Option<T> {
        let mut steps = 0;
        let verdict = match self.prepare(place) {
            Ok((program, inputs)) => program.run(inputs, &mut steps, convert),
            Err(message) => Err(Failure::Other(message.clone())),
        };
        self.evaluations += 1;
        self.steps += steps;
        verdict.map_err(|failure| self.failure.get_or_insert((place, failure))).ok()
    }

    /// The place of the first event on which it failed.
    pub fn failed_at(&self) -> Option<usize> {
        self.failure.as_ref().map(|(place, _)| *place)
    }

    /// Why it failed on that event.
    pub fn error(mut self) -> Option<String> {
        let (place, failure) = self.failure.take()?;
        Some(
            self.prepare(place)
                .map_or_else(String::clone, |(program, inputs)| program.explain(inputs, failure)),
        )
    }

    fn prepare(&self, place: usize) -> Result<(&Program, Inputs<'_>), &String> {
        let program = self.program.as_deref()?;
        let event = self.events.parsed(place).as_deref()?;
        Ok((program, Inputs { event, context: (*self.context).as_deref()? }))
    }
}

/// For vetting an expression apart from its activity. No real context is empty, as that is not JSON.
pub const UNKNOWN_CONTEXT: &str = "";

/// Says why `source` cannot be run, if it cannot.
pub fn check_filter(source: &str) -> Result<(), String> {
    compiled(source).map(drop)
}

/// Says why a filter of a new activity could never do what it says, if that shows.
pub fn vet_filter(source: &str, context: Option<&str>) -> Result<(), String> {
    let program = compiled(source)?;
    program.vetted.not_a_filter.clone().map_or(Ok(()), Err)?;
    vet(&program, context)
}

/// The same for an expression that gives a number, or else a `distinct` value, which `must_vary`
/// between the events of one key if several are counted.
pub fn vet_value(
    source: &str,
    context: Option<&str>,
    is_number: bool,
    must_vary: bool,
) -> Result<(), String> {
    let program = compiled(source)?;
    vet(&program, context)?;
    if must_vary && !program.vetted.varies {
        return Err(
            "it is the same for every event with this key, so count can never be reached".into()
        );
    }
    let known = context.filter(|&context| context != UNKNOWN_CONTEXT);
    let may_need_context = known != context && source.contains("context");
    if is_number && !program.vetted.reads_event && !may_need_context {
        let (none, context) = (context_value("null"), known.unwrap_or("null"));
        let context = context_value(context);
        let [event, context] = [&none, &context].map(|value| (**value).as_deref());
        let inputs = Inputs { event: event?, context: context? };
        program
            .run(inputs, &mut 0, results::amount)
            .map_err(|failure| program.explain(inputs, failure))?;
    }
    Ok(())
}

fn vet(program: &Program, context: Option<&str>) -> Result<(), String> {
    let vetted = &program.vetted;
    if context == Some(UNKNOWN_CONTEXT) {
        return vetted.error.clone().map_or(Ok(()), Err);
    }
    let context = context_value(context.filter(|_| vetted.reads_context()).unwrap_or("null"));
    vetted.with_context((*context).as_deref().map_err(String::clone)?)
}

/// What the filter makes of a single event. An error counts as false.
pub fn evaluate_filter(
    source: &str,
    key: &EventKey,
    event: &Occurrence,
    context: Option<&str>,
) -> Result<bool, String> {
    let events = KeyEvents::new(key, slice::from_ref(event));
    let mut filter = Filter::new(source, context, &events);
    let passes = filter.passes(0);
    filter.error().map_or(Ok(passes), Err)
}
