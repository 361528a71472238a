//! Making a failed index cheap.
//!
//! Given a `double` that is no `int`, the library copies the whole list into its error. Indexing
//! does not pay for the list, so such a number is swapped for one that fails without the copy.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelUInt, Type};
use cel::common::value::{CowVal, Val};

/// Returns an index that finds whatever its argument finds.
pub fn index<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let index = args.swap_remove(0);
    let Some(&number) = index.downcast_ref::<CelDouble>().map(CelDouble::inner) else {
        return Ok(index);
    };
    let whole = (number.fract() == 0.0).then_some(number as i128);
    // The library does not take the least `int` from a `double`.
    if whole.is_some_and(|whole| i64::try_from(whole.unsigned_abs()).is_ok()) {
        return Ok(index);
    }
    Ok(match whole.and_then(|whole| u64::try_from(whole).ok()) {
        Some(large) => CowVal::owned(CelUInt::from(large)),
        None => CowVal::owned(Unusable),
    })
}

/// A `double` that is no place in any list and no key of any map.
#[derive(Debug)]
struct Unusable;

impl Val for Unusable {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelDouble::cel_type()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self)
    }
}
