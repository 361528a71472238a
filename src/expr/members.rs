//! The members of a variable that a mapping's expression names.

use cel::common::ast::{Expr, IdedExpr, LiteralValue, operators};

use super::tree::parts;

/// Each name in `variable.name`, `variable['name']`, their optional forms, and `'name' in variable`.
pub fn named(expression: &IdedExpr, variable: &str) -> Vec<String> {
    let is_variable = |part: &IdedExpr| matches!(&part.expr, Expr::Ident(name) if name == variable);
    let text = |part: &IdedExpr| match &part.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner().to_owned()),
        _ => None,
    };
    let own = match &expression.expr {
        Expr::Select(select) if is_variable(&select.operand) => Some(select.field.clone()),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [map, name])
            | (operators::IN, [name, map]) => text(name).filter(|_| is_variable(map)),
            _ => None,
        },
        _ => None,
    };
    let inner = parts(&expression.expr).into_iter().flat_map(|part| named(part, variable));
    own.into_iter().chain(inner).collect()
}
