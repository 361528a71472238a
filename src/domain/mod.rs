//! Events, activities and the rules that join them. No I/O and no clock: time is an argument.

mod activity;
mod command;
mod decide;
mod entry;
mod event;
mod filter;
#[cfg(test)]
mod fixture;
mod limits;
mod mark;
mod refusal;
mod report;
mod secret;
mod text;
mod time;
mod warning;
pub mod wording;

pub use activity::{
    Activity, Cancellation, Deadline, FilterError, Head, Outcome, PAGE, Slot, State, Trace,
};
pub use command::{
    Cancel, Command, DeadlineSpec, Due, Need, Register, RegistrationId, Reminder, Since, Template,
    WaitRecord, Waits,
};
pub use decide::{Frontier, Progress};
pub use entry::{Admission, EarlyCancels, Entry, Restored};
pub use event::{
    Data, Digest, Event, EventKey, LARGE_DATA, LargeData, Occurrence, Offsets, Partition, Source,
};
pub use filter::{
    KeyEvents, MAX_FILTER_SIZE, MAX_FILTERS, STACK_SIZE, check_filter, evaluate_filter, vet_filter,
};
pub use limits::{Limits, Rules};
pub use mark::Marked;
pub use refusal::{Code, Refusal};
pub use report::{MessageKind, Report, Unsatisfied};
pub use secret::Secret;
pub use text::{Json, Text};
pub use time::{Millis, Timestamp};
pub use warning::{RegistrationWarning, RegistrationWarnings};
