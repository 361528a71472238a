//! What an activity had to be sure of when it ended.

use serde_json::Value;

use super::Rank;
use super::activity::Activity;
use super::member::{Form, Member};

/// Which records cannot be overtaken by an activity's end.
#[derive(Clone, Copy, Debug)]
pub enum Sureness {
    /// The commands that were acknowledged before the deciding record was sent.
    Commands,
    /// All records that were acknowledged before the deciding one was sent.
    Acknowledged,
    /// All records that keep to the tolerance.
    Punctual,
}

pub struct Ending {
    pub sureness: Sureness,
    /// The place of the deciding record. Amendments with one time decide together, and a timer
    /// decides without any record.
    pub deciders: Vec<usize>,
}

impl Member<'_> {
    /// Whether more events, in any order, can only bring it nearer to being met.
    fn needs_all(&self) -> bool {
        match &self.form {
            Form::Record(_) => self.json["sum"].is_null() && self.json["latest"].is_null(),
            Form::Group(None, members) => members.iter().all(Self::needs_all),
            Form::Group(Some(_), _) | Form::Sequence(..) | Form::Quiet { .. } => false,
        }
    }
}

impl Activity<'_> {
    pub fn ending(&self, completion: &Value) -> Ending {
        let (time, rank, place) = self.ended.unwrap();
        if rank == Rank::Timer || completion["outcome"] == "deadline" {
            return Ending { sureness: Sureness::Punctual, deciders: Vec::new() };
        }
        let deciders = if place == usize::MAX {
            self.amended_at.iter().filter(|at| at.0 == time).map(|at| at.2).collect()
        } else {
            vec![place]
        };
        Ending { sureness: self.sureness(), deciders }
    }

    fn sureness(&self) -> Sureness {
        let is_round = self.registration.trigger == Some("rounds");
        if is_round || self.registration.json["exact"] == true {
            Sureness::Punctual
        } else if self.top.needs_all() && self.cancel_on.members().is_empty() {
            Sureness::Commands
        } else if self.is_tree {
            Sureness::Punctual
        } else {
            Sureness::Acknowledged
        }
    }
}
