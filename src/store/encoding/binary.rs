//! Numbers, texts and names as bytes.

use compact_str::ToCompactString;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::symbols::{Symbols, UNKNOWN_SYMBOL};
use crate::base::{Text, Timestamp};
use crate::store::{Bytes, StoreError};

const CORRUPT: StoreError = StoreError::Corrupt("a value");

/// How a text is written. Most ids are in one of the last three, which take half the room.
const LITERAL: u64 = 0;
const DECIMAL: u64 = 1;
const HEX: u64 = 2;
const UUID: u64 = 3;

/// Lets postcard write straight to the end of a vector.
struct Tail<'a>(&'a mut Bytes);

impl postcard::ser_flavors::Flavor for Tail<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            // Most numbers and lengths, for which a call to copy memory would be the main cost.
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Adds to the end of a value.
pub struct ValueEncoder<'a>(pub &'a mut Bytes);

impl ValueEncoder<'_> {
    /// Writes it as postcard does.
    #[inline]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) {
        postcard::serialize_with_flavor(value, Tail(self.0)).expect("a vector can grow");
    }

    /// postcard would write a slice one byte at a time.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.put(&bytes.len());
        self.0.extend_from_slice(bytes);
    }

    pub fn time(&mut self, time: Timestamp, base: Timestamp) {
        self.put(&time.0.wrapping_sub(base.0));
    }

    /// Equal texts give equal bytes, so an entry can be removed by its bytes.
    pub fn text(&mut self, text: &str) {
        let bytes = text.as_bytes();
        let is_hex = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let mut header = |form: u64, length: usize| self.put(&((length as u64) << 2 | form));
        if matches!(bytes, [b'1'..=b'9', ..])
            && let Ok(number) = text.parse::<u64>()
        {
            header(DECIMAL, 0);
            self.put(&number);
        } else if bytes.len() >= 8
            && bytes.iter().all(is_hex)
            && let Ok(raw) = hex::decode(text)
        {
            header(HEX, raw.len());
            self.0.extend(raw);
        } else if bytes.len() == uuid::fmt::Hyphenated::LENGTH
            && !bytes.iter().any(u8::is_ascii_uppercase)
            && let Ok(uuid) = Uuid::try_parse(text)
        {
            header(UUID, 16);
            self.0.extend(uuid.as_bytes());
        } else {
            header(LITERAL, bytes.len());
            self.0.extend(bytes);
        }
    }

    /// Writes a name of two parts: as its symbol, or in full while it has none.
    pub fn name(&mut self, first: &str, second: &str, symbols: &Symbols) {
        match symbols.find(first, second) {
            Some(number) => self.put(&(number + 1)),
            None => self.put(&(0u32, first, second)),
        }
    }
}

/// The part of a value that is still unread.
pub struct ValueDecoder<'a>(pub &'a [u8]);

impl<'a> ValueDecoder<'a> {
    #[inline]
    pub fn take<T: Deserialize<'a>>(&mut self) -> Result<T, StoreError> {
        let Ok((value, rest)) = postcard::take_from_bytes(self.0) else { return Err(CORRUPT) };
        self.0 = rest;
        Ok(value)
    }

    #[inline]
    pub fn take_if<T: Deserialize<'a>>(&mut self, present: bool) -> Result<Option<T>, StoreError> {
        present.then(|| self.take()).transpose()
    }

    #[inline]
    pub fn time(&mut self, base: Timestamp) -> Result<Timestamp, StoreError> {
        Ok(Timestamp(base.0.wrapping_add(self.take()?)))
    }

    pub fn text(&mut self) -> Result<Text, StoreError> {
        let header: u64 = self.take()?;
        let bytes = self.0.split_off(..(header >> 2) as usize).ok_or(CORRUPT)?;
        match header & 3 {
            DECIMAL => Ok(self.take::<u64>()?.to_compact_string()),
            HEX => Ok(hex::encode(bytes).into()),
            UUID => Ok(Uuid::from_slice(bytes).or(Err(CORRUPT))?.to_compact_string()),
            _ => Text::from_utf8(bytes).or(Err(CORRUPT)),
        }
    }

    #[inline]
    pub fn text_if(&mut self, present: bool) -> Result<Option<Text>, StoreError> {
        present.then(|| self.text()).transpose()
    }

    #[inline]
    pub fn name(&mut self, symbols: &Symbols) -> Result<(Text, Text), StoreError> {
        match self.take::<u32>()?.checked_sub(1) {
            Some(number) => symbols.get(number).cloned().ok_or(UNKNOWN_SYMBOL),
            None => self.take(),
        }
    }
}
