//! Finds the event waits in one file, and names them.

use std::path::Path;

use compact_str::format_compact;
use foldhash::HashSet;

use super::declarations::Declarations;
use super::wait::WaitReader;
use super::xml::{self, Element, Tree};
use super::{Definition, Diagnostic, Findings, Loaded, Severity};
use crate::base::Text;
use crate::base::wording::quote;
use crate::rules::Limits;

/// Reads a process file or a bare activity. The stem of `file_name` names its definitions.
pub fn parse(file_name: &str, bytes: &[u8], limits: &Limits) -> Loaded {
    if bytes.len() > limits.definition_size {
        return too_large(file_name, limits).into();
    }
    let mut findings = Findings::default();
    let text = xml::decode(bytes, &mut findings);
    let mut definitions = Vec::new();
    if !findings.has_errors()
        && let Some(tree) = Tree::parse(&text, limits, &mut findings)
    {
        let stem = Path::new(file_name).file_stem().unwrap_or_default().to_string_lossy();
        definitions = read(tree.root(), &stem, limits, &mut findings);
    }
    if findings.has_errors() {
        definitions.clear();
    }
    Loaded { definitions, diagnostics: findings.locate(file_name, &text) }
}

pub(super) fn too_large(file_name: &str, limits: &Limits) -> Diagnostic {
    let message = format!(
        "the file is larger than max_definition_size, which is {} bytes; split it, or raise the \
         setting",
        limits.definition_size
    );
    Diagnostic::about_file(Severity::Error, file_name, message)
}

fn read(
    root: Element<'_>,
    stem: &str,
    limits: &Limits,
    findings: &mut Findings,
) -> Vec<Definition> {
    let waits: Vec<_> = root.find_all("event-wait").collect();
    if waits.is_empty() {
        // A directory of exported processes has some that wait for nothing.
        if root.name() == "workflow-process" {
            findings.warning(root.at(), "this process has no event-wait; it can be left out");
        } else {
            let found = quote(root.name());
            let message = format!("{found} holds no event-wait; give a Cúram process or activity");
            findings.error(root.at(), message);
        }
    }
    let declarations = Declarations::read(root, findings);
    let mut ids = HashSet::default();
    let mut definitions = Vec::new();
    for &wait in &waits {
        if findings.is_full() {
            break;
        }
        let id = wait.ancestors().find_map(|ancestor| ancestor.attribute("id"));
        let full_name = id.map(|id| format_compact!("{stem}:{id}"));
        let (name, alias) = match full_name {
            alias if waits.len() == 1 => (Text::from(stem), alias),
            Some(name) if ids.insert(id) => (name, None),
            Some(name) => {
                let remedy = "give each an enclosing element with an id of its own";
                let message = format!("a second event-wait is named {}; {remedy}", quote(&name));
                findings.error(wait.at(), message);
                continue;
            }
            None => {
                let message = "the file has several event waits, and no element around this one \
                               has an id to name it by; give its activity an id";
                findings.error(wait.at(), message);
                continue;
            }
        };
        if alias.as_ref().unwrap_or(&name).len() > limits.id_size {
            let message = format!(
                "the definition's name is over the max_id_size of {} bytes; shorten the file's \
                 name or the activity's id",
                limits.id_size
            );
            findings.error(wait.at(), message);
        }
        let mut reader = WaitReader { declarations: &declarations, limits, findings };
        definitions.push(reader.read(wait, name, alias));
    }
    definitions
}
