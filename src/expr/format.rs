//! Preparing the arguments of `format`, as the library's knows neither fractions nor decimals.

use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelList, CelMap, CelString, Kind};
use cel::common::value::{CowVal, Val};

use super::decimal::{Decimal, exact};

/// Swaps each such number for its digits under `%s` and `%d`, and for the nearest `double` under the
/// other clauses.
pub fn prepare(args: &mut [CowVal<'_, '_>]) -> Result<(), ExecutionError> {
    let [template, values] = args else { return Ok(()) };
    let both = template.downcast_ref::<CelString>().zip(values.downcast_ref::<CelList>());
    let Some((text, list)) = both else { return Ok(()) };
    let (mut rewritten, mut items) = (text.inner().to_owned(), Vec::new());
    for (place, item) in clause_letters(text).zip(list.iter()) {
        let letter = text.as_bytes()[place];
        items.push(match exact(item.as_ref()).filter(|_| is_foreign(item.as_ref())) {
            Some(number) if !matches!(letter, b's' | b'd') => {
                Box::new(CelDouble::from(number.to_double()?))
            }
            Some(_) => {
                rewritten.replace_range(place..=place, "s");
                with_digits(item.as_ref())?
            }
            None => with_digits(item.as_ref())?,
        });
    }
    // What the library says of a faulty template depends on the values that are left.
    items.extend(list.iter().skip(items.len()).cloned());
    *template = CowVal::owned(CelString::from(rewritten));
    *values = CowVal::owned(CelList::from(items));
    Ok(())
}

/// Whether `value` may be of a type that the library does not have.
fn is_foreign(value: &dyn Val) -> bool {
    value.get_type().kind() == Kind::Opaque
}

/// Where the letter of each clause is, such as the `f` of `%.2f`.
fn clause_letters(template: &str) -> impl Iterator<Item = usize> {
    let mut bytes = template.bytes().enumerate();
    let next = move || {
        bytes.find(|&(_, byte)| byte == b'%')?;
        bytes.find(|&(_, byte)| byte != b'.' && !byte.is_ascii_digit())
    };
    std::iter::from_fn(next).filter(|&(_, letter)| letter != b'%').map(|(place, _)| place)
}

/// `value`, with each fraction and decimal in it as text.
fn with_digits<'v>(value: &(dyn Val + 'v)) -> Result<Box<dyn Val + 'v>, ExecutionError> {
    if let Some(list) = value.downcast_ref::<CelList>() {
        let items: Result<Vec<_>, _> = list.iter().map(|item| with_digits(item.as_ref())).collect();
        return Ok(Box::new(CelList::from(items?)));
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.iter().map(|(key, item)| Ok((key.clone(), with_digits(item.as_ref())?)));
        // Stopping at the first error would make the steps depend on the order of the hashes.
        let entries: Vec<Result<_, ExecutionError>> = entries.collect();
        let entries: Result<HashMap<_, _>, _> = entries.into_iter().collect();
        return Ok(Box::new(CelMap::from(entries?)));
    }
    Ok(match is_foreign(value).then(|| Decimal::of_number(value)).flatten() {
        Some(number) => Box::new(CelString::from(number?.into_inner().to_plain_string())),
        None => value.clone_as_boxed(),
    })
}
