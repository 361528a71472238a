//! Evaluating the commonest parts of a filter without the library.
//!
//! On every evaluation the library joins a dotted name into a string, tries each prefix as a variable,
//! and looks up each function by its name. That takes most of a simple filter's time. So each path, and
//! each operation on paths and literals, is replaced in the tree by a name that [`Resolver`] works out.

#[cfg(test)]
mod tests;

use cel::ExecutionError;
use cel::common::ast::{Expr, IdedExpr};
use cel::common::types::CelList;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;

use super::error::failure;
use super::meter;
use super::operators::Operator;
use super::paths::{Inputs, Path};
use super::steps::weigh;
use super::tree::parts_mut;

/// With its number after it, this names a term. CEL source cannot spell it.
const PREFIX: char = '#';

pub enum Term {
    Path(Path),
    Constant(Box<dyn Val>),
    /// Its whole value is used, and so is paid for.
    Weighed(Box<Term>),
    Operation(Operator, Box<[Term; 2]>),
}

/// Why a term has no value.
pub enum TermError<'a> {
    /// Wording that costs more than an evaluation, and is seldom asked for.
    DeadEnd(&'a Path),
    Failed(Box<ExecutionError>),
}

impl From<ExecutionError> for TermError<'_> {
    fn from(error: ExecutionError) -> Self {
        Self::Failed(error.into())
    }
}

impl Term {
    fn of(expression: &IdedExpr) -> Option<Self> {
        if let Some(inner) = meter::weighed(expression) {
            return Some(Self::Weighed(Self::of(inner)?.into()));
        }
        let Some((operator, [left, right])) = Operator::of(expression) else {
            return Path::of(expression).map(Self::Path);
        };
        let operand = |operand| constant(operand).map(Self::Constant).or_else(|| Self::of(operand));
        Some(Self::Operation(operator, [operand(left)?, operand(right)?].into()))
    }

    pub fn value<'a>(&'a self, inputs: Inputs<'a>) -> Result<CowVal<'a, 'a>, TermError<'a>> {
        Ok(match self {
            Self::Path(path) => {
                CowVal::Borrowed(path.follow(inputs).ok_or(TermError::DeadEnd(path))?)
            }
            Self::Constant(value) => CowVal::Borrowed(value.as_ref()),
            Self::Weighed(term) => {
                let value = term.value(inputs)?;
                weigh(value.as_ref())?;
                value
            }
            Self::Operation(operator, operands) => {
                operator.apply(operands[0].value(inputs)?, operands[1].value(inputs)?)?
            }
        })
    }

    /// Why it has no value for `inputs`, if it has none. This spends steps.
    pub fn error(&self, inputs: Inputs) -> Option<ExecutionError> {
        match self.value(inputs).err()? {
            TermError::DeadEnd(path) => path.dead_end(inputs).map(failure),
            TermError::Failed(error) => Some(*error),
        }
    }
}

/// The value of a literal, or of a list of those.
fn constant(expression: &IdedExpr) -> Option<Box<dyn Val>> {
    match &expression.expr {
        Expr::Literal(literal) => Some(literal.to_val().into_owned()),
        Expr::List(list) if list.optional_indices.is_empty() => {
            let items: Option<Vec<_>> = list.elements.iter().map(constant).collect();
            Some(Box::new(CelList::from(items?)))
        }
        _ => None,
    }
}

/// Replaces the terms in a metered tree by their names, and returns them.
pub fn extract(expression: &mut IdedExpr) -> Vec<Term> {
    let mut terms = Vec::new();
    replace(expression, &mut terms);
    terms.shrink_to_fit();
    terms
}

fn replace(expression: &mut IdedExpr, terms: &mut Vec<Term>) {
    if let Some(term) = Term::of(expression) {
        expression.expr = Expr::Ident(format!("{PREFIX}{}", terms.len()));
        return terms.push(term);
    }
    match &mut expression.expr {
        Expr::Comprehension(each) => {
            replace(&mut each.iter_range, terms);
            // A loop's variable may hide `event` or `context`.
            if !Path::can_start_from(&each.iter_var) {
                replace(&mut each.loop_step, terms);
            }
        }
        other => parts_mut(other).into_iter().for_each(|part| replace(part, terms)),
    }
}

pub fn named<'a>(terms: &'a [Term], name: &str) -> Option<&'a Term> {
    terms.get(name.strip_prefix(PREFIX)?.parse::<usize>().ok()?)
}

/// What names mean in one evaluation. A term that fails means nothing.
pub struct Resolver<'a> {
    pub inputs: Inputs<'a>,
    pub terms: &'a [Term],
}

impl VariableResolver for Resolver<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        match named(self.terms, name) {
            Some(term) => term.value(self.inputs).ok(),
            None => self.inputs.named(name).map(CowVal::Borrowed),
        }
    }
}
