//! Compiling a filter, and running it on values that are already parsed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::{Context, Env, ExecutionError, Value};

use super::paths::{self, Inputs, Path, Resolver};
use super::results::Conversion;
use super::vet::Vetted;
use super::{error, functions, meter, pattern, steps};

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    let added = env.add_extension(meter::extension).and_then(|()| functions::extension(&mut env));
    added.expect("the names are unused");
    Arc::new(env)
});

pub struct Program {
    expression: IdedExpr,
    paths: Vec<Path>,
    /// It runs whatever this found, for a stored wait may be older than a check.
    pub vetted: Vetted,
    /// Those that it names.
    pub record_parts: Vec<&'static str>,
}

/// Why a run gave no verdict. Wording an error costs as much as a run, and few are ever read, so
/// that is left to [`Program::explain`].
pub enum Failure {
    Execution(ExecutionError),
    Other(String),
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, String> {
        let (written, mut expression) = parse(source)?;
        let paths = paths::extract(&mut expression);
        let vetted = catch_unwind(AssertUnwindSafe(|| Vetted::new(&written, &ENV)));
        let named = written.references();
        let record_parts = meter::RECORD_PARTS.into_iter().filter(|&part| named.has_variable(part));
        let (vetted, record_parts) = (vetted.unwrap_or_default(), record_parts.collect());
        Ok(Self { expression, paths, vetted, record_parts })
    }

    /// Adds what the run cost to `spent`.
    pub fn run<T>(
        &self,
        inputs: Inputs,
        spent: &mut u64,
        convert: Conversion<T>,
    ) -> Result<T, Failure> {
        let resolver = Resolver { inputs, paths: &self.paths };
        let scope = scope(&resolver);
        let verdict = || {
            let result = Value::resolve_val(&self.expression, &scope);
            result.and_then(|result| convert(result.as_ref())).map_err(Failure::Execution)
        };
        let outcome = steps::within_budget(spent, || catch_unwind(AssertUnwindSafe(verdict)));
        pattern::end_evaluation();
        (outcome.map_err(Failure::Other)?)
            .unwrap_or_else(|_| Err(Failure::Other("the evaluator failed".to_owned())))
    }

    /// Words the error of a run on `inputs`. A path that leads nowhere fails as an unknown name.
    pub fn explain(&self, inputs: Inputs, failure: Failure) -> String {
        let error = match failure {
            Failure::Execution(error) => error,
            Failure::Other(message) => return message,
        };
        let path = match &error {
            ExecutionError::UndeclaredReference(name) => paths::named(&self.paths, name),
            _ => None,
        };
        error::message(path.and_then(|path| path.dead_end(inputs)).map_or(error, error::failure))
    }
}

fn scope<'a>(resolver: &'a Resolver) -> Context<'a, 'a> {
    let mut scope = Context::with_env(ENV.clone());
    scope.set_variable_resolver(resolver);
    scope
}

/// The tree of `source` as it is written, and rewritten to pay for what it uses.
pub fn parse(source: &str) -> Result<(IdedExpr, IdedExpr), String> {
    // The text is a user's, and a panic in a library must not stop the partition that it came on.
    let parsed = catch_unwind(AssertUnwindSafe(|| {
        ENV.parser()
            .enable_ident_escape_syntax(true)
            .max_recursion_depth(meter::DEPTH)
            .parse(source)
    }));
    let written = parsed.map_err(|_| "the parser failed")?.map_err(|errors| {
        if errors.errors.iter().any(|error| error.msg.contains("Recursion limit of")) {
            return meter::too_deep();
        }
        let first = errors.errors.first();
        first.map_or_else(String::new, |e| {
            format!("at line {}, column {}: {}", e.pos.0, e.pos.1, e.msg)
        })
    })?;
    let mut metered = written.clone();
    meter::install(&mut metered, source.contains("decimal"))?;
    Ok((written, metered))
}
