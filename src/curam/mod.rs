//! Cúram XML to definitions, and definitions with their WDOs to wait records.

mod declarations;
mod definition;
mod diagnostic;
mod document;
mod files;
mod reference;
mod wait;
mod wdos;
mod xml;

pub use definition::Definition;
pub use diagnostic::{Diagnostic, Findings, Severity};
pub use document::parse;
pub use files::{Names, load, visible_files};

/// What a file or directory gave. A file with an error gives no definitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    pub definitions: Vec<Definition>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Loaded {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

impl From<Diagnostic> for Loaded {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { definitions: Vec::new(), diagnostics: vec![diagnostic] }
    }
}

#[cfg(test)]
mod tests;
