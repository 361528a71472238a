//! Evaluating the top of a tree, where its comparisons are joined, and leaving the rest to the library.
//!
//! Setting the library up costs about as much as a comparison, and so does each call from it to one
//! of our operators. Most filters need neither.

use std::cell::OnceCell;
use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr, IdedExpr, operators as names};
use cel::common::types::CelBool;
use cel::common::value::CowVal;
use cel::{Context, Env, ExecutionError, Value};

use super::error::{failure, mismatch};
use super::operators::Operator;
use super::terms::{self, Resolver};

pub struct Interpreter<'a> {
    env: &'a Arc<Env>,
    resolver: &'a Resolver<'a>,
    library: OnceCell<Context<'a, 'a>>,
}

impl<'a> Interpreter<'a> {
    pub fn new(env: &'a Arc<Env>, resolver: &'a Resolver<'a>) -> Self {
        Self { env, resolver, library: OnceCell::new() }
    }

    /// What the library would give for `expression`.
    pub fn value<'e>(&'e self, expression: &'e IdedExpr) -> Result<CowVal<'e, 'a>, ExecutionError> {
        match &expression.expr {
            Expr::Ident(name) if let Some(term) = terms::named(self.resolver.terms, name) => {
                let failed = |_| ExecutionError::UndeclaredReference(name.clone().into());
                term.value(self.resolver.inputs).map_err(failed)
            }
            Expr::Call(call) if call.func_name == names::LOGICAL_AND => self.join(call, false),
            Expr::Call(call) if call.func_name == names::LOGICAL_OR => self.join(call, true),
            _ if let Some((operator, [left, right])) = Operator::of(expression) => {
                operator.apply(self.value(left)?, self.value(right)?)
            }
            _ => Value::resolve_val(expression, self.library.get_or_init(|| self.scope())),
        }
    }

    /// `&&` or `||`. Either side gives the result if it is `decisive`, even if the other fails.
    fn join<'e>(
        &'e self,
        call: &'e CallExpr,
        decisive: bool,
    ) -> Result<CowVal<'e, 'a>, ExecutionError> {
        let truth = |side: &CowVal| side.downcast_ref::<CelBool>().map(|truth| *truth.inner());
        let left = self.value(&call.args[0]);
        if left.as_ref().is_ok_and(|left| truth(left) == Some(decisive)) {
            return left;
        }
        let right = self.value(&call.args[1])?;
        if truth(&right) == Some(decisive) {
            return Ok(right);
        }
        let left = left?;
        if truth(&left).and(truth(&right)).is_none() {
            let types = [left.get_type().name(), right.get_type().name()];
            return Err(failure(mismatch(&call.func_name, &types)));
        }
        Ok(right)
    }

    fn scope(&self) -> Context<'a, 'a> {
        let mut scope = Context::with_env(self.env.clone());
        scope.set_variable_resolver(self.resolver);
        scope
    }
}
