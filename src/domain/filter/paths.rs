//! Reading paths such as `event.data.amount` quickly.
//!
//! On every evaluation the library joins a dotted name into a string, and tries each prefix as a
//! variable. That, and the call that pays for the value, take most of a simple filter's time. So
//! each path is replaced in the tree by a name of its own, which [`Resolver`] follows and pays for.

#[cfg(test)]
mod tests;

use cel::common::ast::{EntryExpr, Expr, IdedExpr};
use cel::common::types::{CelMap, CelMapKey, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;

use super::{meter, steps};
use crate::domain::wording::{quote, suggestion};

/// With its number after it, this names a path. CEL source cannot spell it.
const PREFIX: char = '#';

pub struct Path {
    variable: Variable,
    fields: Vec<String>,
    /// Its whole value is used, and so is paid for.
    weighed: bool,
}

#[derive(Clone, Copy, Debug)]
enum Variable {
    Event,
    Context,
}

impl Variable {
    fn named(name: &str) -> Option<Self> {
        match name {
            "event" => Some(Self::Event),
            "context" => Some(Self::Context),
            _ => None,
        }
    }
}

impl Path {
    fn of(expression: &IdedExpr) -> Option<Self> {
        let weighed = meter::weighed(expression);
        let (mut rest, mut fields) = (&weighed.unwrap_or(expression).expr, Vec::new());
        while let Expr::Select(select) = rest
            && !select.test
        {
            fields.insert(0, select.field.clone());
            rest = &select.operand.expr;
        }
        let Expr::Ident(name) = rest else { return None };
        let variable = Variable::named(name)?;
        Some(Self { variable, fields, weighed: weighed.is_some() })
    }

    /// Says which of its fields `inputs` lack, if any.
    pub fn dead_end(&self, inputs: Inputs) -> Option<String> {
        let root = format!("{:?}", self.variable).to_lowercase();
        descend(&root, inputs.value(self.variable), &self.fields).err()
    }
}

/// Replaces the paths in a metered tree by their names, and returns them.
pub fn extract(expression: &mut IdedExpr) -> Vec<Path> {
    let mut paths = Vec::new();
    replace(expression, &mut paths);
    paths.shrink_to_fit();
    paths
}

fn replace(expression: &mut IdedExpr, paths: &mut Vec<Path>) {
    if let Some(path) = Path::of(expression) {
        expression.expr = Expr::Ident(format!("{PREFIX}{}", paths.len()));
        return paths.push(path);
    }
    let mut visit = |part: &mut IdedExpr| replace(part, paths);
    match &mut expression.expr {
        Expr::Select(select) => visit(&mut select.operand),
        Expr::Call(call) => {
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(visit)
        }
        Expr::Comprehension(each) => {
            visit(&mut each.iter_range);
            // A loop's variable may hide `event` or `context`.
            if Variable::named(&each.iter_var).is_none() {
                visit(&mut each.loop_step);
            }
        }
        Expr::List(list) => list.elements.iter_mut().for_each(visit),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    visit(&mut entry.key);
                    visit(&mut entry.value);
                }
            }
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

pub fn named<'a>(paths: &'a [Path], name: &str) -> Option<&'a Path> {
    paths.get(name.strip_prefix(PREFIX)?.parse::<usize>().ok()?)
}

/// The values of the two variables. For a mapping, `event` holds the parts of a record.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub event: &'a (dyn Val + 'static),
    pub context: &'a (dyn Val + 'static),
}

/// What names mean in one evaluation.
pub struct Resolver<'a> {
    pub inputs: Inputs<'a>,
    pub paths: &'a [Path],
}

impl<'a> Inputs<'a> {
    fn value(self, variable: Variable) -> &'a dyn Val {
        match variable {
            Variable::Event => self.event,
            Variable::Context => self.context,
        }
    }
}

impl Resolver<'_> {
    /// Nothing, if a field is absent or the steps run out.
    fn follow<'b>(&'b self, path: &'b Path) -> Option<&'b dyn Val> {
        let mut value = self.inputs.value(path.variable);
        for field in &path.fields {
            value = member(value.downcast_ref()?, field)?;
        }
        if path.weighed {
            steps::weigh(value).ok()?;
        }
        Some(value)
    }
}

impl VariableResolver for Resolver<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let value = match named(self.paths, name) {
            Some(path) => self.follow(path),
            None if let Some(part) = meter::RECORD_PARTS.into_iter().find(|&one| one == name) => {
                member(self.inputs.event.downcast_ref()?, part)
            }
            None => Variable::named(name).map(|variable| self.inputs.value(variable)),
        };
        value.map(CowVal::Borrowed)
    }
}

/// The value at `fields` under `value`, which is called `root`; or else which field is absent.
pub fn descend<'a>(
    root: &str,
    mut value: &'a dyn Val,
    fields: &'a [String],
) -> Result<&'a dyn Val, String> {
    for (depth, field) in fields.iter().enumerate() {
        let map = value.downcast_ref::<CelMap>();
        value = map.and_then(|map| member(map, field)).ok_or_else(|| {
            // Thousands of activities may each ask this, so a large map gives no suggestion.
            let keys = map.iter().filter(|map| map.len() <= 64).flat_map(|map| map.keys());
            let mut known: Vec<&str> = keys
                .filter_map(|key| Some(key.inner().downcast_ref::<CelString>()?.inner()))
                .collect();
            known.sort_unstable();
            let parent: String = fields[..depth].iter().map(|field| format!(".{field}")).collect();
            let remedy = suggestion(field, known).unwrap_or_default();
            format!("{root}{parent} has no field {}{remedy}", quote(field))
        })?;
    }
    Ok(value)
}

fn member<'a>(map: &'a CelMap, name: &'a str) -> Option<&'a dyn Val> {
    let is_named = |key: &CelMapKey| matches!(key, CelMapKey::String(key) if key.inner() == name);
    let found = match map.len() {
        // Comparing a few names is quicker than hashing one.
        ..=16 => map.iter().find_map(|(key, value)| is_named(key).then_some(value)),
        _ => map.inner().get(&CelMapKey::from(name)),
    };
    found.map(Box::as_ref)
}
