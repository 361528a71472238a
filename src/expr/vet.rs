//! Finding what is wrong with a filter before any event is seen.
//!
//! A misspelt word or a bad literal is always an error. So is anything else that keeps the whole
//! filter from ever being true.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators as names,
};
use cel::common::value::Val;
use cel::{Context, Env, Value};

use super::comparison::instant;
use super::error::{message, mismatch, spelling};
use super::functions::{self, StaticType, signature_of};
use super::numbers::{is_plain_numeral, numeral};
use super::paths::descend;
use super::pattern::Pattern;
use super::provenance::{InputParts, Provenance};
use super::steps::within_budget;
use super::tree::RECORD_PARTS;
use crate::base::wording::{nearest, quote, suggestion};

/// Those of the key come first.
const EVENT_FIELDS: [(&str, StaticType); 7] = [
    ("event_class", StaticType::String),
    ("event_type", StaticType::String),
    ("match_key", StaticType::String),
    ("time", StaticType::Timestamp),
    ("id", StaticType::String),
    ("raised_by", StaticType::String),
    ("data", StaticType::Unknown),
];
const TYPES: &str = "bool bytes double int list map null_type optional_type string type uint \
                     google.protobuf.Duration google.protobuf.Timestamp";
/// The compiled bytes of a filter's literal patterns together, which bounds the work of this check.
const PATTERNS_SIZE: usize = 4 << 20;

/// What is known of a filter from its text alone.
#[derive(Default)]
pub struct Vetted {
    /// Why it is of no use under any context.
    pub error: Option<String>,
    /// Why it is no filter, though it may give some other value.
    pub not_a_filter: Option<String>,
    pub reads_event: bool,
    /// It reads more of the event than its key.
    pub varies: bool,
    /// Paths in the context, without which it cannot be true.
    required: Vec<Vec<String>>,
}

impl Vetted {
    pub fn new(expression: &IdedExpr, env: &Arc<Env>) -> Self {
        let mut walk = TreeWalk::new(expression, env, false);
        let result = walk.type_of(expression, Demand::True);
        let other =
            result.as_ref().ok().filter(|t| !matches!(t, StaticType::Bool | StaticType::Unknown));
        let not_a_filter = other.map(|other| {
            let name = other.name();
            format!(
                "its result is of type {name}, and must be true or false; compare it with something"
            )
        });
        Self { error: result.err(), not_a_filter, ..walk.found }
    }

    pub fn reads_context(&self) -> bool {
        !self.required.is_empty()
    }

    /// Says why the filter is of no use under this context, if it is not.
    pub fn with_context(&self, context: &dyn Val) -> Result<(), String> {
        self.error.clone().map_or(Ok(()), Err)?;
        self.required.iter().try_for_each(|path| descend("context", context, path).map(drop))
    }
}

/// Refuses what is wrong with an expression over the parts of a record.
pub fn vet_over_record(expression: &IdedExpr, env: &Arc<Env>) -> Result<(), String> {
    TreeWalk::new(expression, env, true).type_of(expression, Demand::Value).map(drop)
}

/// What the whole filter needs of a part of it, to be true.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Demand {
    Nothing,
    /// That it does not fail.
    Value,
    True,
}

struct TreeWalk<'a> {
    env: &'a Arc<Env>,
    /// Those that the macros around this place bind.
    variables: Vec<&'a str>,
    /// It has the parts of a record, and no `event` or `context`.
    is_over_record: bool,
    inputs: InputParts,
    patterns: usize,
    found: Vetted,
}

fn literal_text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The operand and the field of `a.b` or `a['b']`.
fn selection(expression: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &expression.expr {
        Expr::Select(select) if !select.test => Some((&select.operand, &select.field)),
        Expr::Call(call) if call.func_name == names::INDEX => {
            Some((&call.args[0], literal_text(&call.args[1])?))
        }
        _ => None,
    }
}

/// Whether the operands of `call`, which have these types, can ever be compared. `is_numeral` says
/// which texts the operator takes for numbers.
fn are_comparable(
    call: &CallExpr,
    [left, right]: [StaticType; 2],
    provenance: Provenance,
    is_numeral: fn(&str) -> bool,
) -> bool {
    use StaticType::*;
    let is_number = |kind| matches!(kind, Int | Double | Decimal);
    let may_stand_for = |text: &IdedExpr, other| match other {
        _ if provenance == Provenance::Literals => false,
        Timestamp => literal_text(text).is_none_or(|text| instant(text).is_some()),
        _ => is_number(other) && literal_text(text).is_none_or(is_numeral),
    };
    match (left, right) {
        _ if left == right => true,
        (Unknown, _) | (_, Unknown) => true,
        (String, other) => may_stand_for(&call.args[0], other),
        (other, String) => may_stand_for(&call.args[1], other),
        _ => is_number(left) && is_number(right),
    }
}

fn type_of_operator(
    call: &CallExpr,
    types: &[StaticType],
    provenance: Provenance,
    demand: Demand,
) -> Result<StaticType, String> {
    use StaticType::*;
    let name = call.func_name.as_str();
    let unfit = || mismatch(name, &Vec::from_iter(types.iter().copied().map(StaticType::name)));
    let is_truth = |kind: &StaticType| matches!(kind, Bool | Unknown);
    Ok(match (name, types) {
        (names::LOGICAL_AND | names::LOGICAL_OR | names::LOGICAL_NOT, _) => {
            if !types.iter().all(is_truth) {
                return Err(format!("{}; it needs true or false on each side", unfit()));
            }
            Bool
        }
        (names::EQUALS, &[left, right]) if demand == Demand::True => {
            let has_null = types.contains(&Null);
            if !has_null && !are_comparable(call, [left, right], provenance, is_plain_numeral) {
                let (left, right) = (left.name(), right.name());
                return Err(format!(
                    "it compares {left} with {right}, and these two are never equal; write both \
                         sides alike"
                ));
            }
            Bool
        }
        (_, &[left, right]) if spelling(name).starts_with(['<', '>']) => {
            let is_numeral = |text: &str| numeral(text).is_some();
            let is_needed = demand > Demand::Nothing;
            if is_needed && !are_comparable(call, [left, right], provenance, is_numeral) {
                return Err(unfit());
            }
            Bool
        }
        (names::EQUALS | names::NOT_EQUALS | names::IN, _) => Bool,
        (names::CONDITIONAL, &[_, first, second]) if first == second => first,
        (names::CONDITIONAL, _) if types[1..].iter().any(is_truth) => Unknown,
        (names::CONDITIONAL, _) if demand == Demand::True => types[1],
        (names::CONDITIONAL, _) => Unknown,
        (names::NEGATE, &[only]) => only,
        _ => type_of_arithmetic(types, demand),
    })
}

/// The type of what `+`, `-`, `*`, `/` or `%` gives.
fn type_of_arithmetic(types: &[StaticType], demand: Demand) -> StaticType {
    use StaticType::*;
    match types {
        _ if types.contains(&Decimal) => Decimal,
        _ if types.contains(&Double) => Double,
        [Timestamp, Timestamp] => Duration,
        [Timestamp, Duration] | [Duration, Timestamp] => Timestamp,
        [left, right] if left == right && *left != Unknown => *left,
        // Whatever it gives, that is no `bool`.
        _ if demand == Demand::True => {
            types.iter().copied().find(|&kind| kind != Unknown).unwrap_or(Int)
        }
        _ => Unknown,
    }
}

impl<'a> TreeWalk<'a> {
    fn new(expression: &IdedExpr, env: &'a Arc<Env>, is_over_record: bool) -> Self {
        let variables = if is_over_record { RECORD_PARTS.to_vec() } else { Vec::new() };
        let inputs = InputParts::of(expression);
        Self { env, variables, is_over_record, inputs, patterns: 0, found: Vetted::default() }
    }

    /// The names in a chain of selections that starts from no macro's variable.
    fn path(&self, mut expression: &IdedExpr) -> Option<Vec<String>> {
        let mut path = Vec::new();
        while let Some((operand, field)) = selection(expression) {
            path.insert(0, field.to_owned());
            expression = operand;
        }
        let Expr::Ident(name) = &expression.expr else { return None };
        path.insert(0, name.trim_start_matches('.').to_owned());
        (!self.variables.contains(&name.as_str())).then_some(path)
    }

    fn type_of(&mut self, expression: &'a IdedExpr, demand: Demand) -> Result<StaticType, String> {
        if let Some(path) = self.path(expression) {
            return self.type_of_path(&path, demand);
        }
        let inner = demand.min(Demand::Value);
        Ok(match &expression.expr {
            Expr::Select(select) => {
                self.select(&select.operand, Some(&select.field), inner)?;
                if select.test { StaticType::Bool } else { StaticType::Unknown }
            }
            Expr::Call(call) => self.type_of_call(expression, call, demand)?,
            Expr::Comprehension(each) => self.type_of_loop(each, inner)?,
            Expr::List(list) => {
                list.elements.iter().try_for_each(|item| self.type_of(item, inner).map(drop))?;
                StaticType::List
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.type_of(&entry.key, inner)?;
                        self.type_of(&entry.value, inner)?;
                    }
                }
                StaticType::Map
            }
            Expr::Literal(LiteralValue::Boolean(_)) => StaticType::Bool,
            Expr::Literal(LiteralValue::Bytes(_)) => StaticType::Bytes,
            Expr::Literal(LiteralValue::Double(_)) => StaticType::Double,
            Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_)) => StaticType::Int,
            Expr::Literal(LiteralValue::Null) => StaticType::Null,
            Expr::Literal(LiteralValue::String(_)) => StaticType::String,
            Expr::Ident(_) | Expr::Struct(_) | Expr::Unspecified => StaticType::Unknown,
        })
    }

    /// Checks an operand of which a part is tested for, or picked.
    fn select(
        &mut self,
        operand: &'a IdedExpr,
        field: Option<&str>,
        demand: Demand,
    ) -> Result<(), String> {
        if let Some(mut path) = self.path(operand).filter(|path| path[0] == "event") {
            path.extend(field.map(str::to_owned));
            self.type_of_path(&path, demand)?;
        }
        self.type_of(operand, demand).map(drop)
    }

    fn type_of_path(&mut self, path: &[String], demand: Demand) -> Result<StaticType, String> {
        let fields = || EVENT_FIELDS.iter().map(|(name, _)| *name);
        if path[0] == "event" {
            self.found.reads_event = true;
            self.found.varies |=
                path.get(1).is_none_or(|field| !fields().take(3).any(|f| f == field));
        }
        match (path[0].as_str(), &path[1..]) {
            _ if TYPES.split(' ').any(|name| name == path.join(".")) => Ok(StaticType::Type),
            (name, _) if self.is_over_record => {
                let remedy = suggestion(name, &self.variables);
                let remedy =
                    remedy.unwrap_or("; begin with value, key, headers or schema".to_owned());
                Err(format!("nothing is named {}{remedy}", quote(name)))
            }
            ("event", []) => Ok(StaticType::Map),
            ("event", [field, rest @ ..]) => match EVENT_FIELDS.iter().find(|(n, _)| n == field) {
                Some(&(_, kind)) if kind == StaticType::Unknown || rest.is_empty() => Ok(kind),
                Some(&(_, kind)) => {
                    Err(format!("event.{field} is a {}, and has no fields", kind.name()))
                }
                None => {
                    let in_data = || format!("; did you mean {}?", quote(&format!("data.{field}")));
                    let remedy = suggestion(field, fields()).unwrap_or_else(in_data);
                    Err(format!("event has no field {}{remedy}", quote(field)))
                }
            },
            ("context", rest) => {
                if demand > Demand::Nothing && !rest.is_empty() {
                    self.found.required.push(rest.to_vec());
                }
                Ok(StaticType::Unknown)
            }
            (name, _) => {
                let field = fields().find(|field| *field == name).map(str::to_owned);
                let known =
                    self.variables.iter().chain(&["event", "context", "true", "false", "null"]);
                let remedy = match (nearest(name, known), field.or_else(|| nearest(name, fields())))
                {
                    (Some(near), _) => quote(&near),
                    (_, Some(field)) => format!("\"event.{field}\""),
                    _ => format!("the text '{name}' or the field event.data.{name}"),
                };
                Err(format!("nothing is named {}; did you mean {remedy}?", quote(name)))
            }
        }
    }

    fn type_of_loop(
        &mut self,
        each: &'a ComprehensionExpr,
        demand: Demand,
    ) -> Result<StaticType, String> {
        self.type_of(&each.iter_range, demand)?;
        let start = self.type_of(&each.accu_init, Demand::Nothing)?;
        let outer = self.variables.len();
        self.variables.push(&each.accu_var);
        let result = self.type_of(&each.result, Demand::Nothing)?;
        self.variables.push(&each.iter_var);
        self.type_of(&each.loop_step, Demand::Nothing)?;
        self.variables.truncate(outer);
        let gives_accumulator =
            matches!(&each.result.expr, Expr::Ident(name) if *name == each.accu_var);
        Ok(if gives_accumulator { start } else { result })
    }

    fn type_of_call(
        &mut self,
        expression: &IdedExpr,
        call: &'a CallExpr,
        demand: Demand,
    ) -> Result<StaticType, String> {
        use StaticType::*;
        let (name, target) = functions::callee(call);
        if [names::INDEX, names::OPT_INDEX, names::OPT_SELECT].contains(&name.as_str()) {
            self.select(&call.args[0], literal_text(&call.args[1]), demand.min(Demand::Value))?;
            self.type_of(&call.args[1], Demand::Nothing)?;
            return Ok(if name == names::INDEX { Unknown } else { Optional });
        }
        // A misspelt macro binds no variable, so its name is the first thing to report.
        let is_function = name.starts_with(char::is_alphabetic);
        let signature = is_function.then(|| signature_of(&name, target.is_some())).transpose()?;
        let mut types = Vec::new();
        for (place, arg) in target.into_iter().chain(&call.args).enumerate() {
            let of_arg = match name.as_str() {
                names::LOGICAL_AND if demand == Demand::True => demand,
                // These can do without one side.
                names::LOGICAL_AND | names::LOGICAL_OR => Demand::Nothing,
                names::CONDITIONAL if place > 0 => Demand::Nothing,
                _ => demand.min(Demand::Value),
            };
            types.push(self.type_of(arg, of_arg)?);
        }
        let Some(signature) = signature else {
            return type_of_operator(call, &types, self.inputs.provenance(expression), demand);
        };
        signature.check(&name, &types)?;
        self.try_literals(expression, &name, call)?;
        Ok(signature.result)
    }

    /// Compiles a literal pattern, and makes a conversion of literals.
    fn try_literals(
        &mut self,
        expression: &IdedExpr,
        name: &str,
        call: &CallExpr,
    ) -> Result<(), String> {
        if name == "matches" {
            if let Some(source) = call.args.last().and_then(literal_text) {
                self.patterns += Pattern::new(source)?.size();
            }
            if self.patterns > PATTERNS_SIZE {
                return Err(format!("its patterns compile to more than {PATTERNS_SIZE} bytes"));
            }
        } else if call.target.is_none()
            && call.args.iter().all(|a| matches!(a.expr, Expr::Literal(_)))
        {
            let scope = Context::with_env(self.env.clone());
            within_budget(&mut 0, || Value::resolve_val(expression, &scope).map(drop))?.map_err(
                |error| match name {
                    "duration" => "a duration's units are h, m, s and ms, as in '24h'".to_owned(),
                    "timestamp" => "a timestamp is written as in '2026-03-01T10:00:00Z'".to_owned(),
                    _ => message(error),
                },
            )?;
        }
        Ok(())
    }
}
