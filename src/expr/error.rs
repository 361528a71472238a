//! Wording the errors of an evaluation.
//!
//! They go into completions, so the same input must give the same words. The library would print
//! whole values, and a map in the order of its hashes. These name only the types.

use cel::ExecutionError;

/// Marks an error that is worded already.
const WORDED: &str = "@worded";
/// Characters of a message, which may quote an event's text.
const LONGEST: usize = 160;

pub fn failure(message: impl ToString) -> ExecutionError {
    ExecutionError::function_error(WORDED, message)
}

/// How a filter spells the library's name for an operator or a function.
pub fn spelling(name: &str) -> &str {
    match name {
        "_[_]" => "[]",
        "_?_:_" => "?:",
        _ => name.trim_matches(['_', '@']),
    }
}

/// Says that `function` takes no arguments of these types.
pub fn mismatch(function: &str, types: &[impl AsRef<str>]) -> String {
    let types = Vec::from_iter(types.iter().map(|name| match name.as_ref() {
        "null_type" => "null",
        name => name.trim_start_matches("google.protobuf."),
    }));
    let is_number = |name: &&str| matches!(*name, "int" | "uint" | "double" | "decimal");
    let is_arithmetic = matches!(spelling(function), "+" | "-" | "*" | "/" | "%");
    let remedy = match is_arithmetic && types.contains(&"string") && types.iter().any(is_number) {
        true => "; use decimal() on a number that is written as text",
        false => "",
    };
    format!("`{}` cannot take {}{remedy}", spelling(function), types.join(" and ").to_lowercase())
}

pub fn message(error: ExecutionError) -> String {
    use ExecutionError::*;
    let mut message = match error {
        FunctionError { function, message } if function == WORDED => message,
        FunctionError { function, message } => format!("`{function}` failed: {message}"),
        NoSuchOverload(call) => mismatch(call.function(), call.argument_types()),
        UnsupportedKeyType(value) => format!("a {} cannot be a key", value.type_of()),
        UnsupportedTargetType { target } | NotSupportedAsMethod { target, .. } => {
            format!("a function cannot take a {}", target.type_of())
        }
        UnsupportedBinaryOperator(_, left, right)
        | UnsupportedIndex(left, right)
        | ValuesNotComparable(left, right) => {
            format!("an operator cannot take {} and {}", left.type_of(), right.type_of())
        }
        DivisionByZero(_) | RemainderByZero(_) => "it divides by zero".to_owned(),
        Overflow(..) => "a result is too large for its type".to_owned(),
        IndexOutOfBounds(_) => "an index is beyond the end of its list".to_owned(),
        DuplicateKey(_) => "a map has a key twice".to_owned(),
        // The rest hold only names.
        other => other.to_string(),
    };
    if let Some((end, _)) = message.char_indices().nth(LONGEST) {
        message.replace_range(end.., "…");
    }
    message
}
