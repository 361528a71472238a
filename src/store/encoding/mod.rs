//! The bytes of the stored format.
//!
//! Redis spends memory and CPU on every byte. So what is usual is left out, a name is a small
//! number, and a time is counted from the registration. Each set of flags has bits to spare, for
//! parts that a later release adds.

mod activity;
mod binary;
pub mod codec;
mod event;
mod input;
mod symbols;
#[cfg(test)]
mod tests;

pub use binary::{ValueDecoder, ValueEncoder};
pub use symbols::{MOST_SYMBOLS, Name, SymbolCache, Symbols, UNKNOWN_SYMBOL};

/// The sum of the flags whose parts are present.
#[inline]
pub fn flags<const N: usize>(parts: [(u32, bool); N]) -> u32 {
    parts.into_iter().map(|(flag, present)| if present { flag } else { 0 }).sum()
}
