//! Telling the parts of an expression that depend on its input from those made of literals alone.
//!
//! The two have different rules. Marking the values themselves would not do, since every function
//! of the library would drop the mark.

use std::collections::HashSet;

use cel::common::ast::{Expr, IdedExpr, LiteralValue, operators};

use super::tree::{is_input, parts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// CEL's own rules hold.
    Literals,
    /// A value means what a person reads in it.
    Input,
}

/// Whether both sides of a `/` say that they are whole, as in `int(total) / 7`. Whoever writes that
/// means CEL's own division, which drops the remainder.
fn is_whole_division(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Call(call) if call.func_name == operators::DIVIDE)
        && is_whole(expression)
}

fn is_whole(expression: &IdedExpr) -> bool {
    use operators::{ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBSTRACT};
    match &expression.expr {
        Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_)) => true,
        Expr::Call(call) => match call.func_name.as_str() {
            "int" | "uint" => true,
            ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO | NEGATE => call.args.iter().all(is_whole),
            _ => false,
        },
        _ => false,
    }
}

/// The ids of the parts that have the input's rules.
pub struct InputParts(HashSet<u64>);

impl InputParts {
    pub fn of(expression: &IdedExpr) -> Self {
        let mut found = Self(HashSet::new());
        found.visit(expression, &mut Vec::new());
        found
    }

    pub fn provenance(&self, expression: &IdedExpr) -> Provenance {
        if self.0.contains(&expression.id) { Provenance::Input } else { Provenance::Literals }
    }

    /// `bound` has the variables of the macros around it, and whether each depends on the input.
    fn visit<'a>(&mut self, expression: &'a IdedExpr, bound: &mut Vec<(&'a str, bool)>) -> bool {
        let depends = match &expression.expr {
            Expr::Ident(name) => match bound.iter().rfind(|(variable, _)| variable == name) {
                Some(&(_, depends)) => depends,
                None => is_input(name),
            },
            Expr::Comprehension(each) => {
                let range = self.visit(&each.iter_range, bound);
                let start = self.visit(&each.accu_init, bound);
                let outer = bound.len();
                bound.push((&each.accu_var, start));
                let result = self.visit(&each.result, bound);
                bound.push((&each.iter_var, range));
                let step = self.visit(&each.loop_step, bound);
                bound.truncate(outer);
                range || start || result || step
            }
            other => {
                let mut depends = false;
                for part in parts(other) {
                    depends |= self.visit(part, bound);
                }
                depends
            }
        };
        if depends && !is_whole_division(expression) {
            self.0.insert(expression.id);
        }
        depends
    }
}
