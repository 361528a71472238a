//! A definition's pointer to a value in the WDOs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub wdo: Text,
    pub select: Select,
    pub attribute: Text,
    /// The attribute's declared constant, which stands in for whatever a registration gives.
    pub constant: Option<Text>,
}

/// Which records of the WDO are read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Select {
    /// The WDO is one record.
    Record,
    /// One item of a list, counted from 0.
    Item(u32),
    /// The item of a list whose index is an attribute of another WDO.
    ItemAt {
        wdo: Text,
        attribute: Text,
    },
    EachItem,
}

impl Reference {
    /// Reads a `wdo-name`: `Name`, `Name[2]` or `Name[Other.attribute]`.
    pub fn parse(wdo_name: &str, attribute: &str) -> Option<Self> {
        let name = |text: &str| {
            let text = text.trim();
            (!text.is_empty() && !text.contains(['[', ']'])).then(|| Text::from(text))
        };
        let (wdo, select) = match wdo_name.split_once('[') {
            None => (wdo_name, Select::Record),
            Some((list, rest)) => {
                let index = rest.strip_suffix(']')?.trim();
                let select = match index.split_once('.') {
                    Some(_) if index.parse::<f64>().is_ok() => return None,
                    Some((wdo, counter)) => {
                        Select::ItemAt { wdo: name(wdo)?, attribute: name(counter)? }
                    }
                    None => Select::Item(index.parse().ok()?),
                };
                (list, select)
            }
        };
        Some(Self { wdo: name(wdo)?, select, attribute: attribute.into(), constant: None })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wdo: list, attribute: name, .. } = self;
        match &self.select {
            Select::Record => write!(f, "{list}.{name}"),
            Select::Item(index) => write!(f, "{list}[{index}].{name}"),
            Select::ItemAt { wdo, attribute } => write!(f, "{list}[{wdo}.{attribute}].{name}"),
            Select::EachItem => write!(f, "{list}[*].{name}"),
        }?;
        self.constant.iter().try_for_each(|constant| write!(f, " = {constant:?}"))
    }
}
