//! The short texts by which activities are found, and cancelled together.

use serde::{Deserialize, Serialize};

use crate::base::wording::quote;
use crate::base::{Code, Refusal, Text};

pub const MAX_LABELS: usize = 8;
const NAME_SIZE: usize = 64;
const VALUE_SIZE: usize = 256;

/// A name and its value.
pub type Label = (Text, Text);

/// In order of their names, of which no two are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(Box<[Label]>);

impl Labels {
    /// A label that is given twice counts once.
    pub fn new(mut labels: Vec<Label>) -> Result<Self, Refusal> {
        let refuse = |code, message: String| Err(Refusal::new(code, message));
        if labels.len() > MAX_LABELS {
            let message =
                format!("there may be {MAX_LABELS} labels; move the rest into the context");
            return refuse(Code::LimitExceeded, message);
        }
        labels.sort();
        labels.dedup();
        for (place, (name, value)) in labels.iter().enumerate() {
            let label = quote(name);
            if name.is_empty() || value.is_empty() || name.contains('=') {
                let message =
                    format!("the label {label} needs a value, and a name without = in it");
                return refuse(Code::Invalid, message);
            } else if name.len() > NAME_SIZE || value.len() > VALUE_SIZE {
                let message = format!(
                    "the label {label} is too long; a name may have {NAME_SIZE} bytes, and a value {VALUE_SIZE}"
                );
                return refuse(Code::LimitExceeded, message);
            } else if labels[..place].last().is_some_and(|(other, _)| other == name) {
                return refuse(
                    Code::Invalid,
                    format!("the label {label} has two values; keep one"),
                );
            }
        }
        Ok(Self(labels.into()))
    }

    /// Reads labels that are each written as `name=value`.
    pub fn parse(texts: &[impl AsRef<str>]) -> Result<Self, Refusal> {
        let split = |text: &str| {
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            (name.into(), value.into())
        };
        Self::new(texts.iter().map(|text| split(text.as_ref())).collect())
    }

    pub fn all(&self) -> &[Label] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, others: &Self) -> bool {
        others.0.iter().all(|label| self.0.contains(label))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_have_an_equals_sign_and_a_name_has_one_value() {
        let labels = Labels::parse(&["b=x=y", "a=1", "a=1"]).unwrap();
        assert_eq!(labels.all(), [("a".into(), "1".into()), ("b".into(), "x=y".into())]);
        for faulty in [&["a"][..], &["=1"], &["a=1", "a=2"]] {
            assert_eq!(Labels::parse(faulty).unwrap_err().code, Code::Invalid);
        }
    }
}
