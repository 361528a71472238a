//! The names and the parts of an expression's tree.

use cel::common::ast::{EntryExpr, Expr, IdedExpr};

const INPUTS: [&str; 2] = ["event", "context"];
/// What an expression in a mapping has instead.
pub const RECORD_PARTS: [&str; 4] = ["value", "key", "headers", "schema"];

/// Whether `name` is that of an input, where no macro's variable hides it. A leading dot reaches past
/// those variables.
pub fn is_input(name: &str) -> bool {
    INPUTS.iter().chain(&RECORD_PARTS).any(|&input| input == name.trim_start_matches('.'))
}

/// Defines a function that lists the expressions directly inside another.
macro_rules! parts {
    ($name:ident, $iter:ident, $($borrow:tt)+) => {
        pub fn $name(expression: $($borrow)+ Expr) -> Vec<$($borrow)+ IdedExpr> {
            match expression {
                Expr::Select(select) => vec![$($borrow)+ *select.operand],
                Expr::Call(call) => {
                    let target = call.target.$iter().map(|target| $($borrow)+ **target);
                    target.chain(call.args.$iter()).collect()
                }
                Expr::Comprehension(each) => vec![
                    $($borrow)+ each.iter_range,
                    $($borrow)+ each.accu_init,
                    $($borrow)+ each.loop_cond,
                    $($borrow)+ each.loop_step,
                    $($borrow)+ each.result,
                ],
                Expr::List(list) => list.elements.$iter().collect(),
                Expr::Map(map) => (map.entries.$iter())
                    .filter_map(|entry| match $($borrow)+ entry.expr {
                        EntryExpr::MapEntry(entry) => {
                            Some([$($borrow)+ entry.key, $($borrow)+ entry.value])
                        }
                        EntryExpr::StructField(_) => None,
                    })
                    .flatten()
                    .collect(),
                Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
            }
        }
    };
}

parts!(parts, iter, &);
parts!(parts_mut, iter_mut, &mut);
