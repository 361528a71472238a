//! Events, activities and the rules that join them. No I/O and no clock: time is an argument.

mod activity;
mod command;
mod decide;
mod entry;
mod event;
mod filter;
mod limits;
mod mark;
mod refusal;
mod report;
mod secret;
mod time;

pub use activity::{Activity, Cancellation, Deadline, Head, PAGE, Reminder, Slot, State, Trace};
pub use command::{
    Cancel, Command, DeadlineSpec, Digest, Due, Need, Register, RegistrationId, Since, Template,
    WaitRecord, Waits,
};
pub use decide::{Frontier, Progress};
pub use entry::{Admission, EarlyCancels, Entry, Restored};
pub use event::{Data, Event, EventKey, Occurrence, Offsets, Partition, Source};
pub use filter::{MAX_FILTER_SIZE, MAX_FILTERS, STACK_SIZE, check_filter, evaluate_filter};
pub use limits::{Limits, Rules};
pub use mark::Marked;
pub use refusal::{Code, Refusal};
pub use report::{MessageKind, Outcome, Report};
pub use secret::Secret;
pub use time::{Millis, Timestamp};

/// A string that needs no allocation while it is short, as most identifiers are.
pub type Text = compact_str::CompactString;

/// Valid JSON without insignificant white space. It is kept as text so that numbers keep
/// their digits.
pub type Json = Text;
