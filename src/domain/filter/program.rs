//! Compiling a filter, and running it on values that are already parsed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::{Context, Env, ExecutionError, Value};

use super::paths::{self, Inputs, Path, Resolver};
use super::{meter, order};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(meter::environment()));

pub struct Program {
    expression: IdedExpr,
    paths: Vec<Path>,
}

/// Why a run gave no verdict. Wording an error costs as much as a run, and few are ever read, so
/// that is left to [`Program::explain`].
pub enum Failure {
    Execution(ExecutionError),
    Other(String),
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, String> {
        let mut expression = metered(source)?;
        let paths = paths::extract(&mut expression);
        Ok(Self { expression, paths })
    }

    /// Adds what the run cost to `steps`.
    pub fn run(&self, inputs: Inputs, steps: &mut u64) -> Result<bool, Failure> {
        let resolver = Resolver { inputs, paths: &self.paths };
        let scope = scope(&resolver);
        let evaluate = || catch_unwind(AssertUnwindSafe(|| scope.resolve(&self.expression)));
        match meter::within_budget(steps, evaluate).map_err(Failure::Other)? {
            Ok(Ok(Value::Bool(truth))) => Ok(truth),
            Ok(Ok(other)) => {
                Err(Failure::Other(format!("its result is of type {}, not bool", other.type_of())))
            }
            Ok(Err(error)) => Err(Failure::Execution(error)),
            Err(_) => Err(Failure::Other("the evaluator failed".to_owned())),
        }
    }

    /// Words the error of a run on `inputs`. A path that leads nowhere fails as an unknown name,
    /// and the library says why when it is given the path as that was written.
    pub fn explain(&self, inputs: Inputs, error: ExecutionError) -> String {
        let path = match &error {
            ExecutionError::UndeclaredReference(name) => paths::named(&self.paths, name),
            _ => None,
        };
        let resolver = Resolver { inputs, paths: &[] };
        let cause = path.and_then(|path| scope(&resolver).resolve(&path.written).err());
        order::message(cause.unwrap_or(error))
    }
}

fn scope<'a>(resolver: &'a Resolver) -> Context<'a, 'a> {
    let mut scope = Context::with_env(ENV.clone());
    scope.set_variable_resolver(resolver);
    scope
}

/// The tree of `source`, rewritten to pay for what it uses.
pub fn metered(source: &str) -> Result<IdedExpr, String> {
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
    Ok(expression)
}
