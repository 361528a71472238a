//! CEL's string extensions, metered.
//!
//! Some take time or memory in the product of their arguments' sizes, and others double a text at
//! each call. So a call is paid for before the library sees it, and its result afterwards.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr};
use cel::common::types::{CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError, Value};

use super::format;
use super::steps::{size, spend, weigh};

/// Takes the name of a function, and then that function's own arguments.
pub const CALL: &str = "@string";
pub const QUOTE: &str = "strings.quote";
const ARGUMENTS: [&str; 4] = ["a", "b", "c", "d"];

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::default();
    env.add_extension(cel::extensions::strings).expect("the names are unused");
    Arc::new(env)
});

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    (1..=ARGUMENTS.len()).try_for_each(|count| {
        env.add_overload(
            CALL,
            &count.to_string(),
            Vec::from_iter((0..=count).map(|_| DYN_TYPE)),
            call,
        )
    })
}

fn text(value: &dyn Val) -> &str {
    value.downcast_ref::<CelString>().map_or("", |text| text.inner())
}

/// The steps that a call may take beyond reading its arguments.
fn cost(name: &str, args: &[CowVal<'_, '_>]) -> u64 {
    let size = |place: usize| args.get(place).map_or(0, |arg| size(arg.as_ref()));
    match (name, args) {
        ("indexOf" | "lastIndexOf", _) => size(0).saturating_mul(1 + size(1) / 16) / 16,
        ("join", _) => size(0).saturating_mul(size(1)) / 16,
        ("replace", [all, part, ..]) => {
            let found = text(all.as_ref()).matches(text(part.as_ref())).count() as u64;
            found.saturating_mul(1 + size(2)) / 16
        }
        ("split", [all, part, ..]) => {
            text(all.as_ref()).matches(text(part.as_ref())).count() as u64
        }
        _ => 0,
    }
}

fn call<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let func_name = text(args.remove(0).as_ref()).to_owned();
    spend(cost(&func_name, &args))?;
    if func_name == "format" {
        format::prepare(&mut args)?;
    }
    let (mut scope, mut names) = (Context::with_env(LIBRARY.clone()), Vec::new());
    for (name, value) in ARGUMENTS.into_iter().zip(args) {
        scope.add_variable_as_val(name, value.into_owned());
        names.push(IdedExpr { id: 0, expr: Expr::Ident(name.to_owned()) });
    }
    let target = (func_name != QUOTE).then(|| Box::new(names.remove(0)));
    let call = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name, target, args: names }) };
    let result = Value::resolve_val(&call, &scope)?.into_owned();
    weigh(result.as_ref())?;
    Ok(CowVal::Owned(result))
}
