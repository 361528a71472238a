//! Paths such as `event.data.amount`, and the inputs that they lead into.

use cel::common::ast::{Expr, IdedExpr};
use cel::common::types::{CelMap, CelMapKey, CelString};
use cel::common::value::Val;

use super::tree::RECORD_PARTS;
use crate::base::wording::{quote, suggestion};

pub struct Path {
    variable: Variable,
    fields: Vec<String>,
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
    pub fn can_start_from(name: &str) -> bool {
        Variable::named(name).is_some()
    }

    pub fn of(expression: &IdedExpr) -> Option<Self> {
        let (mut rest, mut fields) = (&expression.expr, Vec::new());
        while let Expr::Select(select) = rest
            && !select.test
        {
            fields.insert(0, select.field.clone());
            rest = &select.operand.expr;
        }
        let Expr::Ident(name) = rest else { return None };
        let variable = Variable::named(name)?;
        Some(Self { variable, fields })
    }

    /// Nothing, if a field is absent.
    pub fn follow<'a>(&'a self, inputs: Inputs<'a>) -> Option<&'a dyn Val> {
        let start = inputs.value(self.variable);
        self.fields.iter().try_fold(start, |value, field| member(value.downcast_ref()?, field))
    }

    /// Says which of its fields `inputs` lack, if any.
    pub fn dead_end(&self, inputs: Inputs) -> Option<String> {
        let root = format!("{:?}", self.variable).to_lowercase();
        descend(&root, inputs.value(self.variable), &self.fields).err()
    }
}

/// The values of the two variables. For a mapping, `event` holds the parts of a record.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub event: &'a (dyn Val + 'static),
    pub context: &'a (dyn Val + 'static),
}

impl<'a> Inputs<'a> {
    fn value(self, variable: Variable) -> &'a dyn Val {
        match variable {
            Variable::Event => self.event,
            Variable::Context => self.context,
        }
    }

    /// The value of a variable, or of a part of a record.
    pub fn named(self, name: &str) -> Option<&'a dyn Val> {
        match RECORD_PARTS.into_iter().find(|&part| part == name) {
            Some(part) => member(self.event.downcast_ref()?, part),
            None => Variable::named(name).map(|variable| self.value(variable)),
        }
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
