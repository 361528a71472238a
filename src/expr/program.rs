//! Compiling a filter, and running it on values that are already parsed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::{Env, ExecutionError};

use super::interpreter::Interpreter;
use super::paths::Inputs;
use super::provenance::InputParts;
use super::results::Conversion;
use super::terms::{self, Resolver, Term};
use super::tree::RECORD_PARTS;
use super::vet::Vetted;
use super::{error, functions, members, meter, operators, pattern, steps};

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [meter::extension, operators::extension, functions::extension] {
        env.add_extension(extension).expect("the names are unused");
    }
    Arc::new(env)
});

pub struct Program {
    expression: IdedExpr,
    terms: Vec<Term>,
    /// It runs whatever this found, for a stored wait may be older than a check.
    pub vetted: Vetted,
    /// Those that it names.
    pub record_parts: Vec<&'static str>,
    pub headers: Vec<String>,
    pub names_value_member: bool,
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
        let terms = terms::extract(&mut expression);
        let vetted = catch_unwind(AssertUnwindSafe(|| Vetted::new(&written, &ENV)));
        let named = written.references();
        let record_parts = RECORD_PARTS.into_iter().filter(|&part| named.has_variable(part));
        let (vetted, record_parts) = (vetted.unwrap_or_default(), record_parts.collect());
        let headers = members::named(&written, "headers");
        let names_value_member = !members::named(&written, "value").is_empty();
        Ok(Self { expression, terms, vetted, record_parts, headers, names_value_member })
    }

    /// Adds what the run cost to `spent`.
    pub fn run<T>(
        &self,
        inputs: Inputs,
        spent: &mut u64,
        convert: Conversion<T>,
    ) -> Result<T, Failure> {
        let resolver = Resolver { inputs, terms: &self.terms };
        let interpreter = Interpreter::new(&ENV, &resolver);
        let verdict = || {
            let result = interpreter.value(&self.expression);
            result.and_then(|result| convert(result.as_ref())).map_err(Failure::Execution)
        };
        let outcome = steps::within_budget(spent, || catch_unwind(AssertUnwindSafe(verdict)));
        pattern::end_evaluation();
        (outcome.map_err(Failure::Other)?)
            .unwrap_or_else(|_| Err(Failure::Other("the evaluator failed".to_owned())))
    }

    /// Words the error of a run on `inputs`. A term fails as an unknown name, so it is run again.
    pub fn explain(&self, inputs: Inputs, failure: Failure) -> String {
        let error = match failure {
            Failure::Execution(error) => error,
            Failure::Other(message) => return message,
        };
        let term = match &error {
            ExecutionError::UndeclaredReference(name) => terms::named(&self.terms, name),
            _ => None,
        };
        let cause = steps::within_budget(&mut 0, || term.and_then(|term| term.error(inputs)));
        error::message(cause.ok().flatten().unwrap_or(error))
    }
}

/// The tree of `source` as it is written, and rewritten to pay for what it uses and to have this
/// module's operators.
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
    meter::install(&mut metered)?;
    operators::install(&mut metered, &InputParts::of(&written));
    Ok((written, metered))
}
