//! The functions that a filter may call, and which code runs them.

use std::ops::RangeInclusive;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue};
use cel::common::types::{CelDouble, CelTimestamp, STRING_TYPE};
use cel::{DeclarationError, Env, ExecutionError};

use super::error::{failure, mismatch};
use super::fraction::Fraction;
use super::{decimal, numbers, pattern, strings, values};
use crate::base::wording::{nearest, quote};

/// What is known of a value before any event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaticType {
    Unknown,
    Bool,
    Int,
    Double,
    Decimal,
    String,
    Bytes,
    Timestamp,
    Duration,
    List,
    Map,
    Null,
    Optional,
    Type,
}

impl StaticType {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct Signature {
    /// Spaces separate them.
    names: &'static str,
    /// What it may be called on, as in `target.name()`. None means `name()`.
    targets: &'static [StaticType],
    arguments: RangeInclusive<usize>,
    pub result: StaticType,
    is_string_extension: bool,
}

impl Signature {
    /// `types` are those of any target, and then of the arguments.
    pub fn check(&self, name: &str, types: &[StaticType]) -> Result<(), String> {
        let has_target = !self.targets.is_empty();
        let (given, least, most) =
            (types.len() - usize::from(has_target), self.arguments.start(), self.arguments.end());
        if !self.arguments.contains(&given) {
            let or_more = if least < most { format!(" or {most}") } else { String::new() };
            return Err(format!("{} takes {least}{or_more} arguments, not {given}", quote(name)));
        }
        if has_target && types[0] != StaticType::Unknown && !self.targets.contains(&types[0]) {
            return Err(mismatch(name, &[types[0].name()]));
        }
        Ok(())
    }
}

const fn standard(
    names: &'static str,
    targets: &'static [StaticType],
    arguments: RangeInclusive<usize>,
    result: StaticType,
) -> Signature {
    Signature { names, targets, arguments, result, is_string_extension: false }
}

const fn extended(
    names: &'static str,
    targets: &'static [StaticType],
    arguments: RangeInclusive<usize>,
    result: StaticType,
) -> Signature {
    Signature { is_string_extension: true, ..standard(names, targets, arguments, result) }
}

static SIGNATURES: [Signature; 33] = {
    use StaticType::*;
    [
        standard("bool", &[], 1..=1, Bool),
        standard("bytes", &[], 1..=1, Bytes),
        standard("decimal", &[], 1..=2, Decimal),
        standard("double", &[], 1..=1, Double),
        standard("duration", &[], 1..=1, Duration),
        standard("dyn", &[], 1..=1, Unknown),
        standard("int uint size", &[], 1..=1, Int),
        standard("matches", &[], 2..=2, Bool),
        standard("string", &[], 1..=1, String),
        standard("timestamp", &[], 1..=1, Timestamp),
        standard("type", &[], 1..=1, Type),
        standard("size", &[String, Bytes, List, Map], 0..=0, Int),
        standard("contains startsWith endsWith matches", &[String], 1..=1, Bool),
        standard("getFullYear getMonth getDate", &[Timestamp], 0..=1, Int),
        standard("getDayOfYear getDayOfMonth getDayOfWeek", &[Timestamp], 0..=1, Int),
        standard("getHours getMinutes", &[Timestamp, Duration], 0..=1, Int),
        standard("getSeconds getMilliseconds", &[Timestamp, Duration], 0..=1, Int),
        standard("optional.none", &[], 0..=0, Optional),
        standard("optional.of optional.ofNonZeroValue", &[], 1..=1, Optional),
        standard("hasValue", &[Optional], 0..=0, Bool),
        standard("value", &[Optional], 0..=0, Unknown),
        standard("or", &[Optional], 1..=1, Optional),
        standard("orValue", &[Optional], 1..=1, Unknown),
        extended("lowerAscii upperAscii", &[String], 0..=0, String),
        extended("trim reverse", &[String], 0..=0, String),
        extended("charAt", &[String], 1..=1, String),
        extended("format", &[String], 1..=1, String),
        extended("indexOf lastIndexOf", &[String], 1..=2, Int),
        extended("substring", &[String], 1..=2, String),
        extended("replace", &[String], 2..=3, String),
        extended("split", &[String], 1..=2, List),
        extended("join", &[List], 0..=1, String),
        extended(strings::QUOTE, &[], 1..=1, String),
    ]
};

/// The parser expands these when they are called rightly.
const MACROS: [&str; 9] =
    ["has", "all", "exists", "exists_one", "existsOne", "map", "filter", "optMap", "optFlatMap"];

/// What other languages call some functions.
const SYNONYMS: [(&str, &str); 8] = [
    ("lower", "lowerAscii"),
    ("upper", "upperAscii"),
    ("len", "size"),
    ("count", "size"),
    ("includes", "contains"),
    ("strip", "trim"),
    ("float", "double"),
    ("number", "decimal"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    SIGNATURES.iter().flat_map(|signature| signature.names.split(' '))
}

fn signatures(name: &str) -> impl Iterator<Item = &'static Signature> {
    SIGNATURES.iter().filter(move |signature| signature.names.split(' ').any(|own| own == name))
}

/// The function that is called so, or else how to call it, or what was meant.
pub fn signature_of(name: &str, has_target: bool) -> Result<&'static Signature, String> {
    if MACROS.contains(&name) {
        let example =
            if name == "has" { "has(event.id)".into() } else { format!("list.{name}(x, …)") };
        return Err(format!("{} is written as in {example}", quote(name)));
    }
    let alike = |known: &&Signature| known.targets.is_empty() != has_target;
    signatures(name).find(alike).ok_or_else(|| match signatures(name).next() {
        Some(_) if has_target => format!("{} is written as {name}(x)", quote(name)),
        Some(_) => format!("{} is written as x.{name}(…)", quote(name)),
        None => format!("there is no function {}; {}", quote(name), function_like(name)),
    })
}

/// Names the function that is nearest to `name`.
fn function_like(name: &str) -> String {
    let lower = name.to_lowercase();
    let synonym = SYNONYMS.iter().find(|(word, _)| lower.contains(word)).map(|(_, own)| *own);
    let closeness =
        |known: &&str| (1e6 * strsim::jaro_winkler(&lower, &known.to_lowercase())) as u32;
    let known = || names().chain(MACROS);
    let near = nearest(name, known())
        .or_else(|| synonym.or_else(|| known().max_by_key(closeness)).map(str::to_owned));
    match lower.as_str() {
        "now" => "an outcome cannot depend on the clock, so use event.time".to_owned(),
        _ => format!("did you mean {}?", quote(&near.unwrap_or_default())),
    }
}

/// The name of the function that `call` calls, and its target unless that is a namespace.
pub fn callee(call: &CallExpr) -> (String, Option<&IdedExpr>) {
    let name = call.func_name.trim_start_matches('.');
    if let Some(IdedExpr { expr: Expr::Ident(namespace), .. }) = call.target.as_deref() {
        let qualified = format!("{}.{name}", namespace.trim_start_matches('.'));
        if signatures(&qualified).next().is_some() {
            return (qualified, None);
        }
    }
    (name.to_owned(), call.target.as_deref())
}

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    let texts = vec![STRING_TYPE, STRING_TYPE];
    env.add_overload(pattern::MATCHES, pattern::MATCHES, texts, pattern::matches)?;
    cel::add_overload!(env, fn double_to_timestamp: (CelDouble) -> Result<CelTimestamp>, name = "timestamp")?;
    cel::add_overload!(env, fn fraction_to_timestamp: (Fraction) -> Result<CelTimestamp>, name = "timestamp", id = "fraction")?;
    env.add_extension(numbers::extension)?;
    env.add_extension(decimal::extension)?;
    env.add_extension(strings::extension)
}

/// Seconds since 1970 need not be whole.
fn double_to_timestamp(seconds: &CelDouble) -> Result<CelTimestamp, ExecutionError> {
    let instant = jiff::Timestamp::from_microsecond((seconds.inner() * 1e6).round() as i64).ok();
    let value = instant.filter(|_| seconds.is_finite()).and_then(values::timestamp);
    let timestamp = value.and_then(|value| value.downcast_ref::<CelTimestamp>().cloned());
    timestamp.ok_or_else(|| failure("a timestamp is out of range"))
}

fn fraction_to_timestamp(seconds: &Fraction) -> Result<CelTimestamp, ExecutionError> {
    double_to_timestamp(&seconds.to_double()?.into())
}

/// Points `call` at this module's function, if that replaces the library's.
pub fn redirect(call: &mut CallExpr) {
    let (name, target) = callee(call);
    if name == "matches" {
        pattern::MATCHES.clone_into(&mut call.func_name);
        call.args.splice(..0, call.target.take().map(|target| *target));
    } else if signatures(&name).any(|known| known.is_string_extension) {
        let has_target = target.is_some();
        let target = call.target.take().filter(|_| has_target).map(|target| *target);
        let name = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(name.into())) };
        strings::CALL.clone_into(&mut call.func_name);
        call.args.splice(..0, [name].into_iter().chain(target));
    }
}
