//! `where`: a CEL expression that an event must make true to count.

mod meter;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::{Context, Env, Value};

use super::{Data, EventKey, Occurrence};

pub const MAX_FILTER_SIZE: usize = 2048;
/// Distinct filters in one activity.
pub const MAX_FILTERS: usize = 256;
/// What a thread needs to parse the deepest filter of that size, in a build without optimisation.
pub const STACK_SIZE: usize = 64 << 20;
/// Compiled filters that a thread keeps.
const CACHED: usize = 4096;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(meter::environment()));

thread_local! {
    static COMPILED: RefCell<HashMap<String, Rc<IdedExpr>>> = RefCell::default();
}

fn compile(source: &str) -> Result<Rc<IdedExpr>, String> {
    if let Some(known) = COMPILED.with_borrow(|compiled| compiled.get(source).cloned()) {
        return Ok(known);
    }
    // The text is a user's, and a panic in a library must not stop the partition that it came on.
    let parsed = catch_unwind(AssertUnwindSafe(|| {
        ENV.parser().max_recursion_depth(meter::DEPTH).parse(source)
    }));
    let mut expression = parsed.map_err(|_| "the parser failed")?.map_err(|errors| {
        let first = errors.errors.first();
        first.map_or_else(String::new, |e| {
            format!("at line {}, column {}: {}", e.pos.0, e.pos.1, e.msg)
        })
    })?;
    meter::install(&mut expression)?;
    let expression = Rc::new(expression);
    COMPILED.with_borrow_mut(|compiled| {
        if compiled.len() >= CACHED {
            compiled.clear();
        }
        compiled.insert(source.to_owned(), expression.clone());
    });
    Ok(expression)
}

/// Says why `source` cannot be a filter, if it cannot.
pub fn check_filter(source: &str) -> Result<(), String> {
    compile(source).map(drop)
}

/// What the filter makes of an event. An error counts as false.
pub fn evaluate_filter(
    source: &str,
    key: &EventKey,
    event: &Occurrence,
    context: Option<&str>,
) -> Result<bool, String> {
    let expression = compile(source)?;
    let mut variables = Context::with_env(ENV.clone());
    variables.add_variable_from_value("event", event_value(key, event)?);
    // Reading JSON is most of the cost, so a context that is not mentioned is left unread.
    let context = context.filter(|_| source.contains("context"));
    variables.add_variable_from_value("context", context.map_or(Ok(Value::Null), json_value)?);
    let result =
        meter::within_budget(|| catch_unwind(AssertUnwindSafe(|| variables.resolve(&expression))))?;
    match result.map_err(|_| "the evaluator failed")? {
        Ok(Value::Bool(truth)) => Ok(truth),
        Ok(other) => Err(format!("its result is of type {}, not bool", other.type_of())),
        Err(error) => Err(error.to_string()),
    }
}

fn event_value(key: &EventKey, event: &Occurrence) -> Result<Value, String> {
    let texts = [
        ("event_class", Some(&key.event_class)),
        ("event_type", Some(&key.event_type)),
        ("match_key", Some(&key.match_key)),
        ("id", event.id.as_ref()),
        ("raised_by", event.raised_by.as_ref()),
    ];
    let mut fields: HashMap<_, _> = texts
        .into_iter()
        .filter_map(|(name, text)| Some((name, Value::from(text?.as_str()))))
        .collect();
    fields.extend(event.time.to_string().parse().ok().map(|time| ("time", Value::Timestamp(time))));
    if let Data::Kept(json) = &event.data {
        fields.insert("data", json_value(json)?);
    }
    Ok(fields.into())
}

fn json_value(json: &str) -> Result<Value, String> {
    serde_json::from_str(json)
        .map(convert)
        .map_err(|error| format!("the JSON is beyond CEL: {error}"))
}

/// The library's own conversion would make positive integers `uint`, which do not add to `1`.
fn convert(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or(number.as_u64().map(Value::UInt))
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
        Json::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, convert(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
