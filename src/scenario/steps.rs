//! Reading a scenario. Each step is `TIME VERB SUBJECT`, and then perhaps a JSON object.

use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::base::Millis;
use crate::base::wording::{quote, suggestion_or_list};

/// Each step may look at every activity.
const MOST_STEPS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Register,
    Amend,
    Cancel,
    CancelLabelled,
    Raise,
    Produce,
    Expect,
    ExpectNothing,
}

const VERBS: [(&str, Verb); 8] = [
    ("register", Verb::Register),
    ("amend", Verb::Amend),
    ("cancel", Verb::Cancel),
    ("cancel-labelled", Verb::CancelLabelled),
    ("raise", Verb::Raise),
    ("produce", Verb::Produce),
    ("expect", Verb::Expect),
    ("expect-nothing", Verb::ExpectNothing),
];

pub struct Step<'a> {
    pub line: usize,
    /// From the start.
    pub time: Millis,
    pub verb: Verb,
    /// An id, labels, an event key or a topic.
    pub subject: String,
    /// A JSON object.
    pub fields: &'a str,
}

/// A line, and what is wrong there.
pub type LineError = (usize, String);

pub fn read(text: &str) -> Result<Vec<Step<'_>>, LineError> {
    let (mut steps, mut rest, mut line) = (Vec::<Step>::new(), text, 1);
    while !rest.is_empty() {
        let before = rest;
        if !is_at_end_of_line(rest) {
            let last = steps.last().map_or(Millis(0), |step| step.time);
            steps.push(step(&mut rest, line, last).map_err(|(down, error)| (line + down, error))?);
        }
        if steps.len() > MOST_STEPS {
            return Err((line, format!("a scenario has at most {MOST_STEPS} steps; split it")));
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next);
        line += before[..before.len() - rest.len()].matches('\n').count();
    }
    if !steps.iter().any(|step| matches!(step.verb, Verb::Expect | Verb::ExpectNothing)) {
        return Err((
            1,
            "the scenario expects nothing, and so tests nothing; add an expect step".into(),
        ));
    }
    Ok(steps)
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n')
}

fn is_at_end_of_line(text: &str) -> bool {
    skip_blanks(text).chars().next().is_none_or(|next| matches!(next, '\n' | '#'))
}

/// Takes a JSON value off the front of `rest`. An error has the number of lines down.
fn json<'a>(rest: &mut &'a str) -> Result<&'a str, LineError> {
    let mut values = Deserializer::from_str(rest).into_iter::<&RawValue>();
    let value = values.next().transpose().map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        (error.line().saturating_sub(1), format!("this is not JSON: {cause}"))
    })?;
    *rest = &rest[values.byte_offset()..];
    Ok(value.map_or("", RawValue::get))
}

/// Takes a word, or a JSON string, off the front of `rest`.
fn word(rest: &mut &str, what: &str) -> Result<String, LineError> {
    *rest = skip_blanks(rest);
    if rest.starts_with('"') {
        return serde_json::from_str(json(rest)?).map_err(|error| (0, error.to_string()));
    }
    let (word, after) =
        rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '{').unwrap_or(rest.len()));
    *rest = after;
    match word {
        "" => Err((0, format!("{what} is missing; write a step as in: 5m raise Task/Close/42"))),
        _ => Ok(word.to_owned()),
    }
}

/// Takes a duration off the front of `rest`. It may have several words, as `2 days 4h` has.
fn time_words(rest: &mut &str) -> Result<String, LineError> {
    let mut given = word(rest, "the time")?;
    loop {
        let mut after = *rest;
        let Ok(next) = word(&mut after, "the verb") else { return Ok(given) };
        let is_digit = |character: char| character.is_ascii_digit();
        let is_unit = given.ends_with(is_digit) && VERBS.iter().all(|(name, _)| *name != next);
        if !is_unit && !next.starts_with(is_digit) {
            return Ok(given);
        }
        given.extend([" ", &next]);
        *rest = after;
    }
}

fn step<'a>(rest: &mut &'a str, line: usize, last: Millis) -> Result<Step<'a>, LineError> {
    let (start, given) = (*rest, time_words(rest)?);
    let span: Millis =
        given.parse().map_err(|cause| (0, format!("the time is {}: {cause}", quote(&given))))?;
    let time = if given.starts_with('+') { Millis(last.0.saturating_add(span.0)) } else { span };
    if time < last {
        return Err((
            0,
            format!("{time} is before the last step's {last}; put the steps in order of time"),
        ));
    }
    let (given, names) = (word(rest, "the verb")?, VERBS.map(|(name, _)| name));
    let Some(&(_, verb)) = VERBS.iter().find(|(name, _)| *name == given) else {
        let remedy = suggestion_or_list(&given, &names);
        return Err((0, format!("there is no verb {}{remedy}", quote(&given))));
    };
    let (subject, mut fields) = (word(rest, "the id, key or topic")?, "{}");
    let down = |rest: &str| start[..start.len() - rest.len()].matches('\n').count();
    if rest.trim_start().starts_with('{') {
        fields = json(rest)?;
    }
    if !is_at_end_of_line(rest) {
        return Err((
            down(rest),
            "more follows the step; put its fields in one JSON object".into(),
        ));
    }
    Ok(Step { line, time, verb, subject, fields })
}
