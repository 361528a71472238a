//! `eventwait activity amend`.

use serde_json::{Value, json};

use crate::base::EventKey;

#[derive(clap::Args)]
pub struct AmendArgs {
    /// An event to wait for as well; may be repeated
    #[arg(long, value_name = "CLASS/TYPE/KEY")]
    add: Vec<EventKey>,
    /// The group that those join, in place of the top
    #[arg(long, value_name = "NAME", requires = "add")]
    into: Option<String>,
    /// Count their events from this long before now
    #[arg(long, value_name = "DURATION", requires = "add")]
    lookback: Option<String>,
    /// A wait record, or a member's name, that no longer counts; may be repeated
    #[arg(long, value_name = "CLASS/TYPE/KEY|NAME")]
    remove: Vec<String>,
    /// One that counts as met; may be repeated
    #[arg(long, value_name = "CLASS/TYPE/KEY|NAME")]
    waive: Vec<String>,
    /// End it this long from now, whatever its deadline was
    #[arg(long, value_name = "DURATION")]
    deadline: Option<String>,
    /// Send a reminder this long before the new deadline; may be repeated
    #[arg(long, value_name = "DURATION", requires = "deadline")]
    reminder: Vec<String>,
    /// Remove its deadline
    #[arg(long, conflicts_with = "deadline")]
    no_deadline: bool,
    /// Let an open activity be satisfied
    #[arg(long)]
    seal: bool,
    /// Who makes the change
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why; comes back in the completion
    #[arg(long)]
    reason: Option<String>,
    /// The same id again does nothing; one is made up if this is absent
    #[arg(long = "id", value_name = "ID")]
    amendment_id: Option<String>,
}

impl AmendArgs {
    pub fn to_json(&self) -> Value {
        let target = |text: &String| {
            text.parse::<EventKey>().map_or(json!({"name": text}), |key| json!(key))
        };
        let list = |items: Vec<Value>| Some(items).filter(|items| !items.is_empty());
        let deadline =
            self.deadline.as_ref().map(|after| json!({"after": after, "reminders": self.reminder}));
        json!({
            "id": self.amendment_id,
            "by": self.by,
            "reason": self.reason,
            "add": list(self.add.iter().map(|key| json!(key)).collect()),
            "into": self.into,
            "lookback": self.lookback,
            "remove": list(self.remove.iter().map(target).collect()),
            "waive": list(self.waive.iter().map(target).collect()),
            "deadline": deadline.or(self.no_deadline.then_some(Value::Bool(false))),
            "seal": self.seal.then_some(true),
        })
    }
}
