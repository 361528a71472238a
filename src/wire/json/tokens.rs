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
        while matches!(*bytes.get(self.position)?, b',' | b':' | ..=b' ') {
            self.position += 1;
        }
        let first = self.step()?;
        let mut depth: usize = match bytes[first] {
            b']' | b'}' => return None,
            b'[' | b'{' => 1,
            _ => 0,
        };
        let mut end = self.position;
        while depth > 0 {
            end += 1;
            match *bytes.get(end - 1)? {
                b'"' => end = past_string(bytes, end)?,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        self.position = end;
        Some(first..end)
    }

    /// Steps over one token, and returns where it starts.
    #[inline(always)]
    fn step(&mut self) -> Option<usize> {
        let bytes = self.text.as_bytes();
        let mut start = self.position;
        while *bytes.get(start)? <= b' ' {
            start += 1;
        }
        let mut end = start + 1;
        match bytes[start] {
            b'{' | b'}' | b'[' | b']' | b':' | b',' => {}
            b'"' => end = past_string(bytes, end)?,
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

/// The offset after the quote that closes the string which `at` is in.
#[inline]
fn past_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        // Most strings are shorter than what `memchr2` needs to earn its set-up.
        while let Some(&word) = bytes.get(at..)?.first_chunk() {
            let plain = plain_bytes(u64::from_le_bytes(word));
            at += plain;
            if plain < word.len() {
                break;
            }
        }
        match *bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// How many of eight bytes come before the first quote or backslash.
#[inline]
fn plain_bytes(word: u64) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets is the top bit of the first byte that equals `byte`.
    let find = |byte: u8| {
        let differs = word ^ (ONES * u64::from(byte));
        differs.wrapping_sub(ONES) & !differs & (ONES << 7)
    };
    (find(b'"') | find(b'\\')).trailing_zeros() as usize / 8
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let start = self.step()?;
        Some(&self.text[start..self.position])
    }
}
