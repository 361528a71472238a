//! Changing an activity that waits.
//!
//! | file | job |
//! |---|---|
//! | `state` | what is stored about amendments |
//! | `apply` | carrying one out, whole or not at all |
//! | `edit` | its changes to the members, and whether those are valid |

mod apply;
mod edit;
mod state;
#[cfg(test)]
mod tests;

pub use state::{
    AmendmentLog, AmendmentProgress, AmendmentRecord, AppliedChanges, ChangedMember, amendment_hash,
};
