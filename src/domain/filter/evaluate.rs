//! Judging events by a filter.

use std::rc::Rc;
use std::slice;

use super::cache::compiled;
use super::events::KeyEvents;
use super::operators::COMPARED_TEXT;
use super::paths::Inputs;
use super::program::{Failure, Program};
use super::values::{Parsed, context_value};
use crate::domain::{EventKey, Occurrence, RegistrationWarnings};

/// A filter with its activity's context, judging events of one key.
pub struct Filter<'a> {
    program: Result<Rc<Program>, String>,
    context: Rc<Parsed>,
    events: &'a KeyEvents<'a>,
    /// The first failure, and the place of its event.
    failure: Option<(usize, Failure)>,
    pub evaluations: u64,
    pub steps: u64,
    /// It put two strings that look like numbers in order as text.
    pub compared_text: bool,
}

impl<'a> Filter<'a> {
    pub fn new(source: &str, context: Option<&str>, events: &'a KeyEvents) -> Self {
        // Reading JSON is costly, so a context that is not mentioned is left unread.
        let context = context.filter(|_| source.contains("context"));
        let (program, context) = (compiled(source), context_value(context.unwrap_or("null")));
        Self {
            program,
            context,
            events,
            failure: None,
            evaluations: 0,
            steps: 0,
            compared_text: false,
        }
    }

    /// Whether the event at `place` passes. An error counts as false.
    pub fn passes(&mut self, place: usize) -> bool {
        let mut steps = 0;
        COMPARED_TEXT.set(false);
        let verdict = match self.prepare(place) {
            Ok((program, inputs)) => program.run(inputs, &mut steps),
            Err(message) => Err(Failure::Other(message.clone())),
        };
        self.evaluations += 1;
        self.steps += steps;
        self.compared_text |= COMPARED_TEXT.get();
        verdict.unwrap_or_else(|failure| {
            self.failure.get_or_insert((place, failure));
            false
        })
    }

    /// The place of the first event on which it failed.
    pub fn failed_at(&self) -> Option<usize> {
        self.failure.as_ref().map(|(place, _)| *place)
    }

    /// Why it failed on that event.
    pub fn error(mut self) -> Option<String> {
        match self.failure.take()? {
            (_, Failure::Other(message)) => Some(message),
            (place, Failure::Execution(error)) => {
                self.prepare(place).ok().map(|(program, inputs)| program.explain(inputs, error))
            }
        }
    }

    fn prepare(&self, place: usize) -> Result<(&Program, Inputs<'_>), &String> {
        let program = self.program.as_deref()?;
        let event = self.events.parsed(place).as_deref()?;
        Ok((program, Inputs { event, context: (*self.context).as_deref()? }))
    }
}

/// Says why `source` cannot be run, if it cannot.
pub fn check_filter(source: &str) -> Result<(), String> {
    compiled(source).map(drop)
}

/// The warnings about a filter of a new activity, or why it could never do what it says.
pub fn vet_filter(source: &str, context: Option<&str>) -> Result<RegistrationWarnings, String> {
    let vetted = &compiled(source)?.vetted;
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
