//! The bytes of stored format 2, and reading those of format 1.
//!
//! Redis spends memory and CPU on every byte. So what is usual is left out, a name is a small
//! number, and a time is counted from the registration. Each set of flags has bits to spare, for
//! parts that a later release adds.

mod activity;
mod binary;
mod symbols;
#[cfg(test)]
mod tests;
pub mod v1;

pub use binary::{ValueDecoder, ValueEncoder};
pub use symbols::{MOST_SYMBOLS, Name, SymbolCache, Symbols, UNKNOWN_SYMBOL};
