//! The string types.

/// A string that needs no allocation while it is short, as most identifiers are.
pub type Text = compact_str::CompactString;

/// Valid JSON without insignificant white space. It is kept as text so that numbers keep
/// their digits.
pub type Json = Text;
