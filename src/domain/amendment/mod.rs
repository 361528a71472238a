//! Changing an activity that waits.
//!
//! An amendment is *staged* when it is read: the records that it adds get slots, so that they can
//! subscribe and be marked, but they do not count yet. It is *applied* later, in order of time, once
//! the frontier shows what came before it.
//!
//! | file | job |
//! |---|---|
//! | `state` | what is stored about amendments |
//! | `stage` | taking in one that was read |
//! | `apply` | carrying out the earliest, whole or not at all |

mod apply;
mod stage;
mod state;
#[cfg(test)]
mod tests;

pub(super) use apply::SlotIndex;
pub use stage::Staging;
pub use state::{
    AmendmentProgress, AmendmentRecord, AppliedChanges, ChangedMember, Lookup, Pending,
    PendingAmendment, ReadAmendment, RefusedCommand, amendment_hash, bucket_of,
};
