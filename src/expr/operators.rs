//! The operators that replace the library's, and putting them into a tree.
//!
//! The library looks up a function by its name on every call, and that is most of a call's cost. So
//! all operators share one function, which also pays for its operands. A literal says what it does.

use std::cmp::Ordering;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators as names};
use cel::common::types::{CelBool, CelInt, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{DeclarationError, Env, ExecutionError};

use super::arithmetic::calculate;
use super::comparison::{contains, equal, order, stands_for_another_type};
use super::error::{failure, mismatch};
use super::fraction::Arithmetic;
use super::index::index;
use super::meter;
use super::paths::Path;
use super::provenance::{InputParts, Provenance};
use super::steps::weigh;
use super::tree::parts_mut;

/// CEL source cannot spell it. It takes the two operands, and then [`Operator::code`].
const APPLY: &str = "@apply";

#[derive(Clone, Copy)]
enum Operation {
    Calculate(Arithmetic),
    Order(fn(Ordering) -> bool),
    /// What it gives for equal values.
    Equal(bool),
    In,
    Index {
        is_optional: bool,
    },
}

/// With the library's names for them.
const OPERATIONS: [(&str, Operation); 14] = [
    (names::ADD, Operation::Calculate(Arithmetic::Add)),
    (names::SUBSTRACT, Operation::Calculate(Arithmetic::Subtract)),
    (names::MULTIPLY, Operation::Calculate(Arithmetic::Multiply)),
    (names::DIVIDE, Operation::Calculate(Arithmetic::Divide)),
    (names::MODULO, Operation::Calculate(Arithmetic::Remainder)),
    (names::LESS, Operation::Order(Ordering::is_lt)),
    (names::LESS_EQUALS, Operation::Order(Ordering::is_le)),
    (names::GREATER, Operation::Order(Ordering::is_gt)),
    (names::GREATER_EQUALS, Operation::Order(Ordering::is_ge)),
    (names::EQUALS, Operation::Equal(true)),
    (names::NOT_EQUALS, Operation::Equal(false)),
    (names::IN, Operation::In),
    (names::INDEX, Operation::Index { is_optional: false }),
    (names::OPT_INDEX, Operation::Index { is_optional: true }),
];

#[derive(Clone, Copy)]
pub struct Operator {
    /// In [`OPERATIONS`].
    place: u8,
    provenance: Provenance,
    /// Whether it pays for the left operand, and for the right.
    pays: [bool; 2],
}

impl Operator {
    fn code(self) -> i64 {
        let is_input = self.provenance == Provenance::Input;
        i64::from_le_bytes([
            self.place,
            is_input.into(),
            self.pays[0].into(),
            self.pays[1].into(),
            0,
            0,
            0,
            0,
        ])
    }

    fn of_code(code: &CelInt) -> Self {
        let [place, is_input, left, right, ..] = code.inner().to_le_bytes();
        let provenance = if is_input == 1 { Provenance::Input } else { Provenance::Literals };
        Self { place, provenance, pays: [left == 1, right == 1] }
    }

    /// The operator that `expression` applies, and its operands.
    pub fn of(expression: &IdedExpr) -> Option<(Self, [&IdedExpr; 2])> {
        let Expr::Call(CallExpr { func_name, args, .. }) = &expression.expr else { return None };
        match &args[..] {
            [left, right, IdedExpr { expr: Expr::Literal(LiteralValue::Int(code)), .. }]
                if func_name == APPLY =>
            {
                Some((Self::of_code(code), [left, right]))
            }
            _ => None,
        }
    }

    pub fn apply<'b, 'v>(
        self,
        left: CowVal<'b, 'v>,
        right: CowVal<'b, 'v>,
    ) -> Result<CowVal<'b, 'v>, ExecutionError> {
        let (a, b) = (left.as_ref(), right.as_ref());
        if self.pays[0] {
            weigh(a)?;
        }
        if self.pays[1] {
            weigh(b)?;
        }
        let (name, operation) = OPERATIONS[usize::from(self.place)];
        let result = match operation {
            Operation::Calculate(arithmetic) => calculate(arithmetic, self.provenance, a, b)?,
            Operation::Order(holds) => order(a, b, self.provenance)?.map(holds).map(truth),
            Operation::Equal(if_equal) => Some(truth(equal(a, b, self.provenance)? == if_equal)),
            Operation::In => contains(b, a, self.provenance)?.map(truth),
            Operation::Index { is_optional } => {
                return index(left, b, is_optional, self.provenance);
            }
        };
        result.ok_or_else(|| failure(mismatch(name, &[a.get_type().name(), b.get_type().name()])))
    }
}

fn truth<'b, 'v>(truth: bool) -> CowVal<'b, 'v> {
    CowVal::Borrowed(if truth { &CelBool::TRUE } else { &CelBool::FALSE })
}

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(APPLY, APPLY, vec![DYN_TYPE, DYN_TYPE, DYN_TYPE], |args| {
        let Ok([left, right, code]) = <[_; 3]>::try_from(args) else {
            unreachable!("it takes three")
        };
        Operator::of_code(code.downcast_ref().expect("it is a literal")).apply(left, right)
    })
}

/// Replaces the operators in a metered tree.
pub fn install(expression: &mut IdedExpr, inputs: &InputParts) {
    parts_mut(&mut expression.expr).into_iter().for_each(|part| install(part, inputs));
    let provenance = inputs.provenance(expression);
    let Expr::Call(call) = &mut expression.expr else { return };
    let Some(place) = OPERATIONS.iter().position(|(name, _)| *name == call.func_name) else {
        return;
    };
    if is_left_to_library(OPERATIONS[place].1, [&call.args[0], &call.args[1]]) {
        return;
    }
    let pays = [0, 1].map(|side| meter::take_payment(&mut call.args[side]));
    let code = Operator { place: place as u8, provenance, pays }.code();
    APPLY.clone_into(&mut call.func_name);
    call.args.push(IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(code.into())) });
}

/// Whether the library's own operator is right for these operands, and so spares a call.
fn is_left_to_library(operation: Operation, [left, right]: [&IdedExpr; 2]) -> bool {
    let equals_only_itself = |operand: &IdedExpr| match &operand.expr {
        Expr::Literal(LiteralValue::String(text)) => !stands_for_another_type(text),
        Expr::Literal(LiteralValue::Boolean(_) | LiteralValue::Bytes(_) | LiteralValue::Null) => {
            true
        }
        _ => false,
    };
    // CEL source cannot spell the accumulator of a macro. That of `exists_one` is an `int`, and the
    // library's fast way to run `map` and `filter` needs their `+` as it is.
    let is_accumulator = matches!(&left.expr, Expr::Ident(name) if name.starts_with('@'));
    // With a path, a literal makes a term, which is quicker still.
    let is_path = |operand| meter::weighed(operand).and_then(Path::of).is_some();
    match operation {
        Operation::Equal(_) if is_path(left) || is_path(right) => false,
        Operation::Calculate(_) => is_accumulator,
        Operation::Equal(_) => {
            is_accumulator || equals_only_itself(left) || equals_only_itself(right)
        }
        Operation::Index { .. } => equals_only_itself(right),
        Operation::Order(_) | Operation::In => false,
    }
}
