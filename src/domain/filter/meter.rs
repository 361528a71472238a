//! Bounding what a filter costs.
//!
//! The library has no limit of its own, and CEL can take exponential time and memory. So the tree
//! is rewritten to pay for each value that it uses, and for each loop before it starts. The count
//! depends only on the filter and its input, so every instance reaches the same verdict.

use std::cell::{Cell, RefCell};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelBool, CelInt, CelString, DYN_TYPE, Kind, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex::{Regex, RegexBuilder};

/// Of the tree, since evaluating it recurses.
pub const DEPTH: u16 = 48;
/// A step is an operation, a value, or 16 bytes of text.
const STEPS: u64 = 1_000_000;
const REGEX_SIZE: usize = 1 << 20;
const REGEX_STEPS: u64 = 20_000;

/// CEL source cannot spell these names.
const PAY: &str = "@pay";
const MATCHES: &str = "@matches";

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
    /// Those that this evaluation has paid for, before the last one's.
    static REGEXES: RefCell<[Vec<Regex>; 2]> = RefCell::default();
}

pub fn environment() -> Env {
    let mut env = Env::stdlib();
    env.add_overload(PAY, PAY, vec![DYN_TYPE, DYN_TYPE], pay)
        .and_then(|()| env.add_overload(MATCHES, MATCHES, vec![STRING_TYPE, STRING_TYPE], matches))
        .expect("the names are unused");
    env
}

/// Adds what `evaluate` spent to `steps`. Fails if it ran out of steps, even where `||` or `exists`
/// swallowed that error.
pub fn within_budget<T>(steps: &mut u64, evaluate: impl FnOnce() -> T) -> Result<T, String> {
    SPENT.set(0);
    let result = evaluate();
    // A charge beyond the budget is for work that was then not done.
    *steps += SPENT.get().min(STEPS);
    REGEXES.with_borrow_mut(|[paid, spare]| {
        if !paid.is_empty() {
            *spare = std::mem::take(paid);
        }
    });
    spend(0).map(|()| result).map_err(|_| format!("it takes more than {STEPS} steps"))
}

fn spend(steps: u64) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(steps));
    if SPENT.get() > STEPS {
        Err(ExecutionError::function_error(PAY, "out of steps"))
    } else {
        Ok(())
    }
}

fn size(value: &dyn Val) -> u64 {
    match value.downcast_ref::<CelString>() {
        Some(text) => text.inner().len() as u64,
        None => value.as_sizer().map_or(0, |sizer| sizer.size().inner().unsigned_abs()),
    }
}

/// Pays for the whole of a value.
pub fn weigh(value: &dyn Val) -> Result<(), ExecutionError> {
    let Some(iterable) = value.as_iterable() else {
        return spend(1 + size(value) / 16);
    };
    spend(1)?;
    let map = value.as_indexer().filter(|_| value.get_type().kind() == Kind::Map);
    let mut items = iterable.iter();
    while let Some(item) = items.next() {
        weigh(item)?;
        map.map_or(Ok(()), |map| weigh(map.get(item)?.as_ref()))?;
    }
    Ok(())
}

/// Returns its first argument, having paid for it, and the second's steps for each of its items.
fn pay<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let each = args[1].downcast_ref::<CelInt>().map_or(0, |each| each.inner().unsigned_abs());
    weigh(args[0].as_ref())?;
    spend(each.saturating_mul(size(args[0].as_ref())))?;
    Ok(args.swap_remove(0))
}

/// Unlike the library's, this bounds the pattern, and does not compile it for every call.
fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [text, pattern] =
        [0, 1].map(|n| args[n].downcast_ref::<CelString>().map_or("", |s| s.inner()));
    spend(text.len() as u64 * (1 + pattern.len() as u64 / 16) / 4)?;
    REGEXES.with_borrow_mut(|[paid, spare]| {
        let find = |regexes: &[Regex]| regexes.iter().position(|regex| regex.as_str() == pattern);
        let place = find(paid).unwrap_or(paid.len());
        if place == paid.len() {
            spend(REGEX_STEPS)?;
            let compiled = match find(spare) {
                Some(place) => Ok(spare.swap_remove(place)),
                None => RegexBuilder::new(pattern).size_limit(REGEX_SIZE).build(),
            };
            paid.push(compiled.map_err(|error| ExecutionError::function_error("matches", error))?);
        }
        Ok(CowVal::owned(CelBool::from(paid[place].is_match(text))))
    })
}

pub fn install(expression: &mut IdedExpr) -> Result<(), String> {
    used(expression, &mut vec!["event".to_owned(), "context".to_owned()], 0).map(drop)
}

fn charge(expression: &mut IdedExpr, each: i64) {
    let each = IdedExpr { id: expression.id, expr: Expr::Literal(LiteralValue::Int(each.into())) };
    let args =
        vec![IdedExpr { id: expression.id, expr: std::mem::take(&mut expression.expr) }, each];
    expression.expr = Expr::Call(CallExpr { func_name: PAY.to_owned(), target: None, args });
}

/// The expression inside, if `expression` does no more than [`weigh`] its value.
pub fn weighed(expression: &IdedExpr) -> Option<&IdedExpr> {
    match &expression.expr {
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == PAY => {
            (args[1].expr == Expr::Literal(LiteralValue::Int(0.into()))).then(|| &args[0])
        }
        _ => None,
    }
}

/// Meters an expression whose whole value is used. Returns its steps apart from what it pays.
fn used(expression: &mut IdedExpr, variables: &mut Vec<String>, depth: u16) -> Result<i64, String> {
    let steps = walk(expression, variables, depth)?;
    let reads = match &expression.expr {
        // Other names are types, namespaces, and the accumulators of loops.
        Expr::Ident(name) => variables.contains(name),
        Expr::Select(select) => !select.test,
        Expr::Call(call) => call.func_name == operators::INDEX,
        _ => false,
    };
    if reads {
        charge(expression, 0);
    }
    Ok(steps)
}

/// Meters what is inside an expression. Picking a part out of a value costs nothing for the rest.
fn walk(expression: &mut IdedExpr, variables: &mut Vec<String>, depth: u16) -> Result<i64, String> {
    if depth > DEPTH {
        return Err(format!("it is nested more than {DEPTH} deep"));
    }
    let depth = depth + 1;
    let mut steps = 1;
    match &mut expression.expr {
        Expr::Select(select) => steps += walk(&mut select.operand, variables, depth)?,
        Expr::Call(call) => {
            if call.func_name == "matches" {
                MATCHES.clone_into(&mut call.func_name);
                call.args.splice(..0, call.target.take().map(|target| *target));
            }
            let indexes = call.func_name == operators::INDEX;
            for (place, arg) in
                call.target.as_deref_mut().into_iter().chain(&mut call.args).enumerate()
            {
                steps += if indexes && place == 0 { walk } else { used }(arg, variables, depth)?;
            }
        }
        Expr::Comprehension(each) => {
            steps += walk(&mut each.iter_range, variables, depth)?;
            variables.push(each.iter_var.clone());
            let body = walk(&mut each.loop_step, variables, depth)?;
            variables.pop();
            charge(&mut each.iter_range, body);
        }
        Expr::List(list) => {
            for item in &mut list.elements {
                steps += used(item, variables, depth)?;
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    steps += used(&mut entry.key, variables, depth)?
                        + used(&mut entry.value, variables, depth)?;
                }
            }
        }
        Expr::Literal(literal) => steps += size(literal.to_val().as_ref()) as i64 / 16,
        Expr::Struct(_) | Expr::Unspecified => {
            return Err("it builds a message type, and none is defined".to_owned());
        }
        Expr::Ident(_) => {}
    }
    Ok(steps)
}
