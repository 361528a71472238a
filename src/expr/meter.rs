//! Bounding what a filter costs.
//!
//! The library has no limit of its own, and CEL can take exponential time and memory. So the tree
//! is rewritten to pay for each value that it uses, and for each loop before it starts. The count
//! depends only on the filter and its input, so every instance reaches the same verdict.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::common::types::{CelInt, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{DeclarationError, Env, ExecutionError};

use super::steps::{held, size, spend, weigh};
use super::tree::is_input;
use super::{functions, order};

/// Of the tree, since evaluating it recurses.
pub const DEPTH: u16 = 48;
/// The most operations that a macro itself writes as a loop's start, condition or result. The step
/// for the loop, or for the item, covers them.
const BOOKKEEPING: i64 = 3;

/// CEL source cannot spell these names.
const PAY: &str = "@pay";
const LOOP: &str = "@loop";
const PICK: &str = "@pick";

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(PAY, PAY, vec![DYN_TYPE], pay)?;
    env.add_overload(LOOP, LOOP, vec![DYN_TYPE, DYN_TYPE], start_loop)?;
    env.add_overload(PICK, PICK, vec![DYN_TYPE], pick)
}

pub fn too_deep() -> String {
    format!("it is nested more than {DEPTH} deep")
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

/// The variables that the macros around one place in a filter bind.
type Bindings = Vec<String>;

pub fn install(expression: &mut IdedExpr) -> Result<(), String> {
    used(expression, &mut Bindings::new(), 0).map(drop)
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

/// Leaves it to the caller to [`weigh`] the value of `expression`. Returns whether it must.
pub fn take_payment(expression: &mut IdedExpr) -> bool {
    match &mut expression.expr {
        Expr::Call(CallExpr { func_name, args, .. }) if func_name == PAY => {
            *expression = args.swap_remove(0);
            true
        }
        _ => false,
    }
}

/// Meters an expression whose whole value is used. Returns its steps apart from what it pays.
fn used(expression: &mut IdedExpr, scope: &mut Bindings, depth: u16) -> Result<i64, String> {
    let steps = walk(expression, scope, depth)?;
    let reads = match &expression.expr {
        // Other names are types, namespaces, and the accumulators of loops.
        Expr::Ident(name) => scope.contains(name) || is_input(name),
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
fn picked(expression: &mut IdedExpr, scope: &mut Bindings, depth: u16) -> Result<i64, String> {
    // The inputs hold no optionals, and any other value was paid for as it was built.
    let may_be_optional = root(expression).is_some_and(|name| scope.contains(name));
    let steps = walk(expression, scope, depth)?;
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
fn walk(expression: &mut IdedExpr, scope: &mut Bindings, depth: u16) -> Result<i64, String> {
    if depth > DEPTH {
        return Err(too_deep());
    }
    let depth = depth + 1;
    let mut steps = 1;
    match &mut expression.expr {
        Expr::Select(select) => steps += picked(&mut select.operand, scope, depth)?,
        Expr::Call(call) => {
            functions::redirect(call);
            let indexes = call.func_name == operators::INDEX;
            for (place, arg) in
                call.target.as_deref_mut().into_iter().chain(&mut call.args).enumerate()
            {
                steps += if indexes && place == 0 { picked } else { used }(arg, scope, depth)?;
            }
        }
        Expr::Comprehension(each) => {
            let counted = |steps: i64| (steps - BOOKKEEPING).max(0);
            steps += walk(&mut each.iter_range, scope, depth)?;
            steps += counted(used(&mut each.accu_init, scope, depth)?);
            let outer = scope.len();
            // `optMap` binds its variable as an accumulator. Those that CEL source cannot spell hold
            // what is already paid for.
            if !each.accu_var.starts_with('@') {
                scope.push(each.accu_var.clone());
            }
            steps += counted(used(&mut each.result, scope, depth)?);
            scope.push(each.iter_var.clone());
            scope.extend(each.iter_var2.clone());
            let body = counted(used(&mut each.loop_cond, scope, depth)?)
                + used(&mut each.loop_step, scope, depth)?;
            scope.truncate(outer);
            wrap(&mut each.iter_range, LOOP, Some(body));
        }
        Expr::List(list) => {
            for item in &mut list.elements {
                steps += used(item, scope, depth)?;
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    steps +=
                        used(&mut entry.key, scope, depth)? + used(&mut entry.value, scope, depth)?;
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
