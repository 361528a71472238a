//! The WDOs that a process declares, and checking references against them.

use std::collections::BTreeMap;

use super::Findings;
use super::reference::{Reference, Select};
use super::xml::Element;
use crate::base::Text;
use crate::base::wording::{quote, suggestion};

/// Cúram supplies the WDOs with this prefix, and no process declares them.
const CONTEXT: &str = "Context_";
const CONTEXT_ATTRIBUTES: [(&str, &str); 4] = [
    ("Context_Task", "taskID"),
    ("Context_Loop", "loopCount"),
    ("Context_Parallel", "occurrenceCount"),
    ("Context_RuntimeInformation", "processInstanceID"),
];

/// Empty for a file that declares nothing, in which any reference passes.
pub struct Declarations<'a>(BTreeMap<&'a str, Wdo<'a>>);

struct Wdo<'a> {
    is_list: bool,
    /// Each attribute, with its value if it is a constant.
    attributes: BTreeMap<&'a str, Option<Text>>,
}

impl<'a> Declarations<'a> {
    pub fn read(root: Element<'a>, findings: &mut Findings) -> Self {
        let mut wdos = BTreeMap::new();
        for wdo in root.children_named("wdos").flat_map(|list| list.children_named("wdo")) {
            let Some(name) = property(wdo, "wdo-name") else {
                findings.warning(wdo.at(), "this wdo has no wdo-name and is ignored; add one");
                continue;
            };
            let is_list = flag(wdo, "is-list-wdo", property(wdo, "is-list-wdo"), findings);
            let attributes = (wdo.children_named("attributes"))
                .flat_map(|list| list.children_named("attribute"))
                .filter_map(|each| Some((property(each, "attribute-name")?, constant(each))))
                .collect();
            if wdos.insert(name, Wdo { is_list, attributes }).is_some() {
                let message = format!("the WDO {} is declared twice; keep one", quote(name));
                findings.error(wdo.at(), message);
            }
        }
        Self(wdos)
    }

    /// Checks the reference made at `at`, and gives it the constants that it names.
    pub fn bind(&self, reference: &mut Reference, at: usize, findings: &mut Findings) {
        if let Select::ItemAt { wdo, attribute } = &reference.select
            && let Some(constant) = self.look_up(wdo, attribute, false, at, findings)
        {
            match constant.parse() {
                Ok(index) => reference.select = Select::Item(index),
                Err(_) => {
                    let found = quote(constant);
                    findings.error(at, format!("the index is the constant {found}; use a count"));
                }
            }
        }
        let as_list = reference.select != Select::Record;
        reference.constant =
            self.look_up(&reference.wdo, &reference.attribute, as_list, at, findings).cloned();
    }

    /// The attribute's value, if it is a constant.
    fn look_up(
        &self,
        wdo: &str,
        attribute: &str,
        as_list: bool,
        at: usize,
        findings: &mut Findings,
    ) -> Option<&Text> {
        let Some(declared) = self.0.get(wdo) else {
            if wdo.starts_with(CONTEXT) {
                check_context(wdo, attribute, as_list, at, findings);
            } else if !self.0.is_empty() {
                let remedy = suggestion(wdo, self.0.keys());
                let remedy = remedy.as_deref().unwrap_or("; add it to wdos");
                findings.error(at, format!("the WDO {} is not declared{remedy}", quote(wdo)));
            }
            return None;
        };
        if as_list && !declared.is_list {
            let remedy = "declare it with is-list-wdo=\"true\", or read it as one record";
            findings.error(at, format!("the WDO {} is not a list; {remedy}", quote(wdo)));
        } else if declared.is_list && !as_list {
            let remedy = "pick an item with [index], or add a multiple-occurring-event";
            findings.error(at, format!("the WDO {} is a list; {remedy}", quote(wdo)));
        }
        let Some(constant) = declared.attributes.get(attribute) else {
            let remedy = suggestion(attribute, declared.attributes.keys());
            let remedy = remedy.as_deref().unwrap_or("; add it to the declaration");
            let (wdo, attribute) = (quote(wdo), quote(attribute));
            findings.error(at, format!("the WDO {wdo} has no attribute {attribute}{remedy}"));
            return None;
        };
        constant.as_ref()
    }
}

/// Cúram has more context attributes than are known here, so only a near miss is reported.
fn check_context(wdo: &str, attribute: &str, as_list: bool, at: usize, findings: &mut Findings) {
    let Some((_, known)) = CONTEXT_ATTRIBUTES.iter().find(|(name, _)| *name == wdo) else { return };
    if as_list {
        findings.error(at, format!("{wdo} is not a list; read it as one record"));
    } else if let Some(remedy) = suggestion(attribute, [known]) {
        findings.warning(at, format!("{wdo} has no known attribute {}{remedy}", quote(attribute)));
    }
}

/// A boolean in any letter case; absent means false.
pub fn flag(owner: Element<'_>, name: &str, value: Option<&str>, findings: &mut Findings) -> bool {
    let Some(value) = value else { return false };
    value.to_ascii_lowercase().parse().unwrap_or_else(|_| {
        let message = format!("{name} is {}; write \"true\" or \"false\"", quote(value));
        findings.error(owner.at(), message);
        false
    })
}

/// A value of a declaration, written as an attribute or as a child element.
fn property<'a>(element: Element<'a>, name: &'static str) -> Option<&'a str> {
    element.attribute(name).or_else(|| element.children_named(name).next()?.text())
}

fn constant(attribute: Element<'_>) -> Option<Text> {
    let value = property(attribute, "constant-value")?;
    let is_integer = property(attribute, "type").is_some_and(|name| name.starts_with("INT"));
    // An integer stands for its digits, so 007 must meet the events of 7.
    match value.parse::<i64>() {
        Ok(number) if is_integer => Some(number.to_string().into()),
        _ => Some(value.into()),
    }
}
