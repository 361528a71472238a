//! Keeping the order in which a map is hashed, which differs from run to run, out of an outcome.

use cel::common::types::{CelList, CelMap};
use cel::common::value::CowVal;

/// A map's keys as a sorted list, for a loop or for adding to a list. Any other value is returned
/// as it is.
pub fn items<'b, 'v>(value: CowVal<'b, 'v>) -> CowVal<'b, 'v> {
    let Some(map) = value.downcast_ref::<CelMap>() else { return value };
    let mut keys = Vec::from_iter(map.keys());
    keys.sort_unstable();
    CowVal::owned(CelList::from(Vec::from_iter(
        keys.iter().map(|key| key.inner().clone_as_boxed()),
    )))
}
