//! Expressions that compute a value from a record, for a mapping.

use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::types::{CelMap, CelMapKey, CelNull};

use super::cache::compiled;
use super::paths::Inputs;
use super::program::{ENV, Failure, parse};
use super::results;
use super::values::json_value;
use super::vet::vet_over_record;

/// Says why `source` could never give a value, if that shows.
pub fn vet_computed(source: &str) -> Result<(), String> {
    vet_over_record(&parse(source)?.0, &ENV)
}

/// Those of `value`, `key`, `headers` and `schema` that it may use.
pub fn record_parts(source: &str) -> Vec<&'static str> {
    compiled(source).map(|program| program.record_parts.clone()).unwrap_or_default()
}

/// The headers that it names. It may also go through them all, or work out a name.
pub fn headers_read(source: &str) -> Vec<String> {
    compiled(source).map(|program| program.headers.clone()).unwrap_or_default()
}

/// Whether it takes `value` for an object, and names a member of it.
pub fn names_value_member(source: &str) -> bool {
    compiled(source).is_ok_and(|program| program.names_value_member)
}

/// The JSON of what `source` gives, with each of its variables given as JSON. There is none if that
/// is `null`, or if it reads a field that is absent.
pub fn compute(source: &str, parts: &[(&str, impl AsRef<str>)]) -> Result<Option<String>, String> {
    let mut variables = HashMap::new();
    for (name, json) in parts {
        variables.insert(CelMapKey::from((*name).to_owned()), json_value(json.as_ref())?);
    }
    let (program, variables) = (compiled(source)?, CelMap::from(variables));
    let inputs = Inputs { event: &variables, context: &CelNull };
    match program.run(inputs, &mut 0, results::json) {
        Ok(json) => Ok(Some(json).filter(|json| json != "null")),
        Err(Failure::Execution(ExecutionError::NoSuchKey(_))) => Ok(None),
        Err(failure) => Err(program.explain(inputs, failure)),
    }
}
