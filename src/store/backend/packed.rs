//! The entries of [`Key::KEYS`](crate::store::Key::KEYS), as far as a backend must understand them.

use crate::base::Timestamp;

pub type Bytes = Vec<u8>;

/// A key's entries stay in one packed value up to this size; later ones spill into a sorted set.
pub const PACKED_SIZE: usize = 1024;

/// A field is a hash of what it is about. Among a billion fields, the odds that any two share 112
/// bits are one in 10^16. One byte more would take Redis eight more.
pub const FIELD_SIZE: usize = 14;

/// How a subscriber's entry begins.
pub const SUBSCRIBER: u8 = b'S';

/// Adds one entry to a packed value.
pub fn pack(packed: &mut Bytes, write: impl FnOnce(&mut Bytes)) {
    let start = packed.len();
    packed.extend([0; 4]);
    write(packed);
    let length = (packed.len() - start - 4) as u32;
    packed[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// The entries of a packed value.
pub fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = packed.split_first_chunk()?;
        let (entry, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        packed = rest;
        Some(entry)
    })
}

/// The nearest time that fits in the six bytes of [`timed`].
pub fn clamped(time: Timestamp) -> i64 {
    time.0.clamp(0, (1 << 48) - 1)
}

/// How an entry that [`Op::Expire`](crate::store::Op::Expire) removes begins. Entries sort by time under it.
pub fn timed(time: Timestamp) -> [u8; 7] {
    let [_, _, a, b, c, d, e, f] = clamped(time).to_be_bytes();
    [b'H', a, b, c, d, e, f]
}

/// The time with which an entry begins, and the rest of it.
pub fn untimed(entry: &[u8]) -> Option<(Timestamp, &[u8])> {
    let (&[b'H', a, b, c, d, e, f], rest) = entry.split_first_chunk()? else {
        return None;
    };
    Some((Timestamp(i64::from_be_bytes([0, 0, a, b, c, d, e, f])), rest))
}

/// A member of a queue that says which fields have entries up to `time`.
pub fn listing(time: Timestamp, fields: &[&Bytes]) -> Bytes {
    let mut member = timed(time).to_vec();
    fields.iter().for_each(|field| member.extend(*field));
    member
}
