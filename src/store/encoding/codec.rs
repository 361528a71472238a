//! Values that are plain postcard.

use serde::{Deserialize, Serialize};

use super::ValueEncoder;
use crate::store::{Bytes, StoreError};

pub fn encode<T: Serialize + ?Sized>(prefix: &[u8], value: &T) -> Bytes {
    let mut bytes = Vec::with_capacity(48);
    bytes.extend(prefix);
    ValueEncoder(&mut bytes).put(value);
    bytes
}

pub fn decode<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
    what: &'static str,
) -> Result<T, StoreError> {
    postcard::from_bytes(bytes).map_err(|_| StoreError::Corrupt(what))
}
