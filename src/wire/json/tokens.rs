//! Splits valid JSON into tokens.

use std::ops::Range;

/// Yields each scalar and each of `{}[]:,`, as written.
pub struct Tokens<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub(in crate::wire) fn new(valid_json: &'a str) -> Self {
        Self { text: valid_json, position: 0 }
    }

    /// The offset just past the last token.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Steps over the next name or value of the container that the last token was in.
    pub(super) fn value(&mut self) -> Option<Range<usize>> {
        let bytes = self.text.as_bytes();
        let mut first = self.step()?;
        if matches!(bytes[first], b',' | b':') {
            first = self.step()?;
        }
        let mut depth: usize = match bytes[first] {
            b']' | b'}' => return None,
            b'[' | b'{' => 1,
            _ => 0,
        };
        while depth > 0 {
            match bytes[self.step()?] {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        Some(first..self.position)
    }

    /// Steps over one token, and returns where it starts.
    fn step(&mut self) -> Option<usize> {
        let bytes = self.text.as_bytes();
        let mut start = self.position;
        while *bytes.get(start)? <= b' ' {
            start += 1;
        }
        let mut end = start + 1;
        match bytes[start] {
            b'{' | b'}' | b'[' | b']' | b':' | b',' => {}
            b'"' => loop {
                let byte = *bytes.get(end)?;
                end += if byte == b'\\' { 2 } else { 1 };
                if byte == b'"' {
                    break;
                }
            },
            _ => {
                while !matches!(bytes.get(end), None | Some(0..=b' ' | b',' | b']' | b'}')) {
                    end += 1;
                }
            }
        }
        self.position = end;
        Some(start)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let start = self.step()?;
        Some(&self.text[start..self.position])
    }
}
