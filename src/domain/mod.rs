//! Events, activities and the rules that join them. No I/O and no clock: time is an argument.

mod activity;
mod amendment;
mod command;
mod condition;
mod cursor;
mod decide;
mod effect;
mod entry;
mod event;
mod filter;
mod firing;
#[cfg(test)]
pub mod fixture;
mod input;
mod labels;
mod limits;
mod mark;
mod membership;
mod paging;
mod parts;
mod reading;
mod refusal;
mod report;
mod rounds;
mod secret;
mod sift;
mod slot;
mod text;
mod time;
mod timeline;
mod timing;
mod warning;
pub mod wording;

pub use activity::{Activity, Cancellation, Deadline, Head, Outcome, State, Trace};
pub use amendment::{
    AmendmentLog, AmendmentProgress, AmendmentRecord, AppliedChanges, ChangedMember, amendment_hash,
};
pub use command::{
    Amend, Cancel, CancelLabelled, Command, CommandPlace, DeadlineSpec, Due, MemberForm,
    MemberSpec, Need, Register, RegistrationId, Reminder, Since, Tally, Target, Template,
    WaitRecord, Waits,
};
pub use condition::{
    Condition, MAX_COUNT, MAX_DEPTH, MAX_TREE_SIZE, Member, MemberKind, MemberState, MemberStatus,
};
pub use cursor::{LoopCursor, key_hash};
pub use effect::{Effect, RefusedCommand, TriggerResult};
pub use entry::{Entry, Tick};
pub use event::{
    Data, Digest, Event, EventKey, LARGE_DATA, LargeData, Occurrence, Offsets, Partition, Source,
    secure_hash,
};
pub use filter::{
    Filter, KeyEvents, MAX_FILTER_SIZE, MAX_FILTERS, STACK_SIZE, UNKNOWN_CONTEXT, check_filter,
    compute, evaluate_filter, headers_read, names_value_member, record_parts, vet_computed,
    vet_filter, vet_value,
};
pub use firing::{Firing, Firings, MAX_TRIGGERS, Triggered};
pub use input::{Action, KeyedEvent, Rank, Repeat, TimedCommand, UnfitRegistration};
pub use labels::{Label, Labels, MAX_LABELS};
pub use limits::{Limits, Rules};
pub use mark::{MAX_REMEMBERED_IDS, event_hash};
pub use membership::{Addition, Membership};
pub use paging::{Lacking, LoadedParts, PAGE, Paging, Part};
pub use refusal::{Code, Refusal};
pub use report::{MessageKind, Report, Unsatisfied};
pub use secret::Secret;
pub use sift::Sifted;
pub use slot::{Amount, FilterError, Mark, Moment, OwnedMoment, Reading, Slot, Slots};
pub use text::{Json, Text};
pub use time::{Millis, Timestamp};
pub use timeline::{Advanced, Awaited, EntryView, Lookup, Timeline, Timer};
pub use timing::{Assurance, Certainty, Frontier, Patience, is_before};
pub use warning::{RegistrationWarning, RegistrationWarnings};
