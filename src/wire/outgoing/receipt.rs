//! The header by which the service knows its own messages when it reads them back.

use serde::{Deserialize, Serialize};

use crate::domain::{Digest, MessageKind, RegistrationId, Timestamp, TriggeredEnd};

pub const RECEIPT_HEADER: &str = "eventwait-receipt";

/// Part of the stored format: a rebuild reads receipts written by every earlier release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub epoch: u64,
    pub shard: u16,
    /// Of the outbox element.
    pub position: u64,
    pub registration: RegistrationId,
    pub digest: Digest,
    pub closed_at: Option<Timestamp>,
    pub kind: MessageKind,
    /// When an amendment set the deadline that a notice is about. It follows the rest, if present.
    #[serde(skip)]
    pub deadline_set_at: Option<Timestamp>,
    /// In a completion, this follows instead.
    #[serde(skip)]
    pub triggered_end: Option<TriggeredEnd>,
}

impl Receipt {
    const VERSION: u8 = 1;

    /// Hexadecimal, so that tools which print headers show text.
    pub fn encode(&self) -> Vec<u8> {
        let bytes = postcard::to_extend(&(Self::VERSION, self), Vec::with_capacity(64));
        let bytes = bytes.and_then(|bytes| match (&self.deadline_set_at, &self.triggered_end) {
            (Some(time), _) => postcard::to_extend(time, bytes),
            (_, Some(end)) => postcard::to_extend(end, bytes),
            (None, None) => Ok(bytes),
        });
        let bytes = bytes.expect("plain values can be encoded");
        let mut text = vec![0; 2 * bytes.len()];
        hex::encode_to_slice(bytes, &mut text).expect("there are two digits for each byte");
        text
    }

    pub fn decode(header: &[u8]) -> Option<Self> {
        let bytes = hex::decode(header).ok()?;
        let ((version, mut receipt), rest): ((u8, Self), _) =
            postcard::take_from_bytes(&bytes).ok()?;
        match receipt.kind {
            MessageKind::Completion => receipt.triggered_end = postcard::from_bytes(rest).ok(),
            _ => receipt.deadline_set_at = postcard::from_bytes(rest).ok(),
        }
        (version == Self::VERSION).then_some(receipt)
    }
}
