//! What is wrong in a file, and where.

use std::path::Path;
use std::{fmt, io};

use serde::Serialize;

use crate::base::wording::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    /// From 1. What concerns a whole file is at its start.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The cause and the remedy.
    pub message: String,
}

impl Diagnostic {
    pub fn about_file(severity: Severity, file: &str, message: impl Into<String>) -> Self {
        Self { severity, file: file.to_owned(), line: 1, column: 1, message: message.into() }
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        let message = format!("cannot be read: {error}; check the path and its permissions");
        Self::about_file(Severity::Error, &path.to_string_lossy(), message)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        let (file, message) = (printable(&self.file), printable(&self.message));
        write!(f, "{file}:{}:{}: {severity}: {message}", self.line, self.column)
    }
}

/// Collects what is wrong in one text by byte offset.
#[derive(Debug, Default)]
pub struct Findings {
    found: Vec<(usize, Severity, String)>,
    warnings: usize,
    errors: usize,
}

impl Findings {
    /// How many of each severity are reported for one file.
    const MOST: usize = 100;

    pub fn error(&mut self, at: usize, message: impl Into<String>) {
        self.errors += 1;
        self.add(self.errors, at, Severity::Error, message.into());
    }

    pub fn warning(&mut self, at: usize, message: impl Into<String>) {
        self.warnings += 1;
        self.add(self.warnings, at, Severity::Warning, message.into());
    }

    fn add(&mut self, count: usize, at: usize, severity: Severity, message: String) {
        if count <= Self::MOST {
            self.found.push((at, severity, message));
        } else if count == Self::MOST + 1 {
            let message = format!("only the first {} are shown; fix those to see more", Self::MOST);
            self.found.push((at, severity, message));
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Whether more errors would go unreported, so that looking for them is wasted work.
    pub fn is_full(&self) -> bool {
        self.errors > Self::MOST
    }

    /// Gives each finding its line and column in `text`, in one pass.
    pub fn locate(mut self, file: &str, text: &str) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(at, ..)| *at);
        let mut characters = text.char_indices().peekable();
        let (mut line, mut column) = (1, 1);
        let located = self.found.into_iter().map(|(at, severity, message)| {
            while let Some((offset, character)) = characters.next_if(|(offset, _)| *offset < at) {
                let lone_return = character == '\r' && !text[offset..].starts_with("\r\n");
                let is_break = character == '\n' || lone_return;
                (line, column) = if is_break { (line + 1, 1) } else { (line, column + 1) };
            }
            Diagnostic { severity, file: file.to_owned(), line, column, message }
        });
        located.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_characters_and_every_kind_of_line_end() {
        let text = "a\r\nb\rc\nüö!";
        let mut findings = Findings::default();
        findings.error(text.find('!').unwrap(), "second\u{1b}[2J");
        findings.warning(text.find('b').unwrap(), "first");
        let shown: Vec<_> = findings.locate("f\n", text).iter().map(|d| d.to_string()).collect();
        assert_eq!(shown, [r"f\n:2:1: warning: first", r"f\n:4:3: error: second\u{1b}[2J"]);
    }

    #[test]
    fn a_flood_of_warnings_is_cut_and_hides_no_error() {
        let mut findings = Findings::default();
        (0..500).for_each(|_| findings.warning(0, "warning"));
        findings.error(0, "error");
        let located = findings.locate("f", "");
        assert_eq!(located.len(), 102);
        assert_eq!(located[101].message, "error");
    }
}
