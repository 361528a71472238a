//! Activities, and the rules that give them their input. No I/O and no clock: time is an argument.

mod activity;
mod amendment;
mod apply;
mod condition;
mod effect;
#[cfg(test)]
pub mod fixture;
mod input;
mod limits;
mod timeline;
mod timing;

pub use activity::cursor::{LoopCursor, key_hash};
pub use activity::mark::{MAX_REMEMBERED_IDS, event_hash};
pub use activity::membership::{Addition, Membership};
pub use activity::paging::{Lacking, LoadedParts, PAGE, Paging, Part};
pub use activity::report::{MessageKind, Report, Unsatisfied};
pub use activity::sift::Sifted;
pub use activity::slot::{Amount, FilterError, Mark, Moment, OwnedMoment, Reading, Slot, Slots};
pub use activity::state::{Activity, Cancellation, Deadline, Head, Outcome, State, Trace};
pub use activity::warning::{RegistrationWarning, RegistrationWarnings};
pub use amendment::{
    AmendmentLog, AmendmentProgress, AmendmentRecord, AppliedChanges, ChangedMember, amendment_hash,
};
pub use apply::{Entry, Tick};
pub use condition::{
    Condition, MAX_COUNT, MAX_DEPTH, MAX_TREE_SIZE, Member, MemberKind, MemberState, MemberStatus,
};
pub use effect::{Effect, RefusedCommand, TriggerResult};
pub use input::command::{
    Amend, Cancel, CancelLabelled, Command, CommandPlace, DeadlineSpec, Due, MemberForm,
    MemberSpec, Need, Register, RegistrationId, Reminder, Since, Tally, Target, Template,
    WaitRecord, Waits,
};
pub use input::firing::{Firing, Firings, MAX_TRIGGERS, Triggered};
pub use input::labels::{Label, Labels, MAX_LABELS};
pub use input::timed::{Action, KeyedEvent, Rank, Repeat, TimedCommand, UnfitRegistration};
pub use limits::{Limits, Rules};
pub use timeline::{Advanced, Awaited, EntryView, Lookup, Timeline, Timer};
pub use timing::{Assurance, Certainty, Frontier, Patience, is_before};
