//! Bounding what a filter costs.
//!
//! The library has no limit of its own, and CEL can take exponential time and memory. So the tree
//! is rewritten to pay for each value that it uses, and for each loop before it starts. The count
//! depends only on the filter and its input, so every instance reaches the same verdict.

use std::cell::{Cell, RefCell};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelBool, CelInt, CelOptional, CelString, DYN_TYPE, Kind, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex::{Regex, RegexBuilder};

use super::{index, order};

/// Of the tree, since evaluating it recurses.
pub const DEPTH: u16 = 48;
/// A step is an operation, a value, or 16 bytes of text.
const STEPS: u64 = 1_000_000;
const REGEX_SIZE: usize = 1 << 20;
const REGEX_STEPS: u64 = 20_000;
/// The most operations that a macro itself writes as a loop's start, condition or result. The step
/// for the loop, or for the item, covers them.
const BOOKKEEPING: i64 = 3;
const INPUTS: [&str; 2] = ["event", "context"];

/// CEL source cannot spell these names.
const PAY: &str = "@pay";
const LOOP: &str = "@loop";
const PICK: &str = "@pick";
const INDEX: &str = "@index";
const ADD: &str = "@add";
const MATCHES: &str = "@matches";

thread_local! {
    static SPENT: Cell<u64> = const { Cell::new(0) };
    /// Those that this evaluation has paid for, before the last one's.
    static REGEXES: RefCell<[Vec<Regex>; 2]> = RefCell::default();
}

pub fn environment() -> Env {
    let mut env = Env::stdlib();
    env.add_overload(PAY, PAY, vec![DYN_TYPE], pay)
        .and_then(|()| env.add_overload(LOOP, LOOP, vec![DYN_TYPE, DYN_TYPE], start_loop))
        .and_then(|()| env.add_overload(PICK, PICK, vec![DYN_TYPE], pick))
        .and_then(|()| env.add_overload(INDEX, INDEX, vec![DYN_TYPE], index::index))
        .and_then(|()| env.add_overload(ADD, ADD, vec![DYN_TYPE, DYN_TYPE], order::add))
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

/// What is in `value`, if that is an optional with something in it.
fn held<'b, 'v>(value: &'b (dyn Val + 'v)) -> Option<&'b (dyn Val + 'v)> {
    value.downcast_ref::<CelOptional>()?.option()
}

/// Pays for the whole of a value.
pub fn weigh(value: &dyn Val) -> Result<(), ExecutionError> {
    let Some(iterable) = value.as_iterable() else {
        spend(1 + size(value) / 16)?;
        return held(value).map_or(Ok(()), weigh);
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

/// Returns its argument, having paid for it.
fn pay<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    weigh(args[0].as_ref())?;
    Ok(args.swap_remove(0))
}

/// Returns the items of its first argument in order, having paid for it, and the second's steps
/// for each item.
fn start_loop<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let each = args[1].downcast_ref::<CelInt>().map_or(0, |each| each.inner().unsigned_abs());
    let range = pay(args)?;
    spend(each.saturating_mul(size(range.as_ref())))?;
    Ok(order::items(range))
}

/// Returns its argument, having paid for what it holds if it is an optional. The library copies
/// the part that it picks out of one.
fn pick<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    held(args[0].as_ref()).map_or(Ok(()), weigh)?;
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
    used(expression, &mut Vec::new(), 0).map(drop)
}

/// Passes the value of `expression` through `function`, with any `number` as a second argument.
fn wrap(expression: &mut IdedExpr, function: &str, number: Option<i64>) {
    let number = number.map(|number| Expr::Literal(LiteralValue::Int(number.into())));
    let args = [std::mem::take(&mut expression.expr)].into_iter().chain(number);
    let args = args.map(|expr| IdedExpr { id: expression.id, expr }).collect();
    expression.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

/// The expression inside, if `expression` does no more than [`weigh`] its value.
pub fn weighed(expression: &IdedExpr) -> Option<&IdedExpr> {
    match &expression.expr {
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == PAY => args.first(),
        _ => None,
    }
}

/// Meters an expression whose whole value is used. Returns its steps apart from what it pays.
fn used(expression: &mut IdedExpr, variables: &mut Vec<String>, depth: u16) -> Result<i64, String> {
    let steps = walk(expression, variables, depth)?;
    let reads = match &expression.expr {
        // Other names are types, namespaces, and the accumulators of loops. A leading dot reaches
        // past the variables of macros.
        Expr::Ident(name) => {
            variables.contains(name) || INPUTS.contains(&name.trim_start_matches('.'))
        }
        Expr::Select(select) => !select.test,
        Expr::Call(call) => call.func_name == operators::INDEX,
        _ => false,
    };
    if reads {
        wrap(expression, PAY, None);
    }
    Ok(steps)
}

/// Meters an expression of whose value only a part is used.
fn picked(
    expression: &mut IdedExpr,
    variables: &mut Vec<String>,
    depth: u16,
) -> Result<i64, String> {
    // The inputs hold no optionals, and any other value was paid for as it was built.
    let may_be_optional = root(expression).is_some_and(|name| variables.contains(name));
    let steps = walk(expression, variables, depth)?;
    if may_be_optional {
        wrap(expression, PICK, None);
    }
    Ok(steps)
}

/// The name at the start of a chain such as `a.b[0].c`.
fn root(mut expression: &IdedExpr) -> Option<&String> {
    loop {
        expression = match &expression.expr {
            Expr::Ident(name) => return Some(name),
            Expr::Select(select) => &select.operand,
            Expr::Call(call) if call.func_name == operators::INDEX => &call.args[0],
            _ => return None,
        };
    }
}

/// Meters what is inside an expression. Picking a part out of a value costs nothing for the rest.
/// `variables` are those that the macros around it bind.
fn walk(expression: &mut IdedExpr, variables: &mut Vec<String>, depth: u16) -> Result<i64, String> {
    if depth > DEPTH {
        return Err(format!("it is nested more than {DEPTH} deep"));
    }
    let depth = depth + 1;
    let mut steps = 1;
    match &mut expression.expr {
        Expr::Select(select) => steps += picked(&mut select.operand, variables, depth)?,
        Expr::Call(call) => {
            if call.func_name.trim_start_matches('.') == "matches" {
                MATCHES.clone_into(&mut call.func_name);
                call.args.splice(..0, call.target.take().map(|target| *target));
            }
            // A literal or a list is no map, and the library's fast way to run `map` and `filter`
            // needs their `+` as it is.
            if call.func_name == operators::ADD
                && !matches!(call.args[1].expr, Expr::Literal(_) | Expr::List(_))
            {
                ADD.clone_into(&mut call.func_name);
            }
            let indexes = call.func_name == operators::INDEX;
            for (place, arg) in
                call.target.as_deref_mut().into_iter().chain(&mut call.args).enumerate()
            {
                steps += if indexes && place == 0 { picked } else { used }(arg, variables, depth)?;
            }
            if indexes
                && !matches!(
                    call.args[1].expr,
                    Expr::Literal(LiteralValue::Int(_) | LiteralValue::String(_))
                )
            {
                wrap(&mut call.args[1], INDEX, None);
            }
        }
        Expr::Comprehension(each) => {
            let counted = |steps: i64| (steps - BOOKKEEPING).max(0);
            steps += walk(&mut each.iter_range, variables, depth)?;
            steps += counted(used(&mut each.accu_init, variables, depth)?);
            let outer = variables.len();
            // `optMap` binds its variable as an accumulator. Those that CEL source cannot spell hold
            // what is already paid for.
            if !each.accu_var.starts_with('@') {
                variables.push(each.accu_var.clone());
            }
            steps += counted(used(&mut each.result, variables, depth)?);
            variables.push(each.iter_var.clone());
            variables.extend(each.iter_var2.clone());
            let body = counted(used(&mut each.loop_cond, variables, depth)?)
                + used(&mut each.loop_step, variables, depth)?;
            variables.truncate(outer);
            wrap(&mut each.iter_range, LOOP, Some(body));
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
