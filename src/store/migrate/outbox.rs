//! A shard's outbox: the messages that were decided in Redis first, and published afterwards.

use std::num::NonZeroUsize;

use super::entry::{OldActivity, OldEntry};
use super::shard::{OUTBOX, OldShard};
use super::v2;
use crate::base::{Text, Timestamp};
use crate::rules::{MessageKind, RefusedCommand, RegistrationId};
use crate::store::backend::packed::unpack;
use crate::store::encoding::{ValueDecoder, codec};
use crate::store::{Op, Shard, StoreError};

pub const RECEIPT_HEADER: &str = "eventwait-receipt";
const RECEIPT_VERSION: u8 = 1;

/// Begins a refusal. Any other message begins with the length of its id, which is never 0.
const REFUSAL: u8 = 0;
/// Comes before the version of a message's entry. Format 1 had neither.
const VERSIONED: u8 = 0xff;
/// Elements that are read in one round trip. One may have thousands of messages.
const AT_ONCE: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// How much of an outbox is published. The relay's group had this as the metadata of the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutboxPosition {
    pub epoch: u64,
    /// Of the elements, from the first that the outbox ever had.
    pub count: u64,
    /// Of the last of those.
    pub digest: u64,
}

impl OutboxPosition {
    pub fn parse(metadata: &str) -> Option<Self> {
        let mut numbers = metadata.strip_prefix("published ")?.split(' ').map(|n| n.parse().ok());
        Some(Self { epoch: numbers.next()??, count: numbers.next()??, digest: numbers.next()?? })
    }

    pub fn metadata(self, now: Timestamp) -> String {
        format!("published {} {} {} {}", self.epoch, self.count, self.digest, now.0)
    }
}

/// What the header of a published message says of where it came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Receipt {
    /// Of its element.
    pub position: u64,
    pub epoch: u64,
    pub shard: Shard,
    pub registration: RegistrationId,
    pub header: Vec<u8>,
}

impl Receipt {
    pub fn parse(header: &[u8]) -> Option<Self> {
        let bytes = hex::decode(header).ok()?;
        let (version, epoch, shard, position, registration): (u8, _, _, _, _) =
            ValueDecoder(&bytes).take().ok()?;
        let header = header.into();
        (version == RECEIPT_VERSION).then_some(Self {
            position,
            epoch,
            shard,
            registration,
            header,
        })
    }
}

pub struct OutboxElement {
    pub position: OutboxPosition,
    pub messages: Vec<OldMessage>,
    /// These had no receipts.
    pub refusals: Vec<(Text, RefusedCommand)>,
}

pub struct OldMessage {
    pub activity_id: Text,
    pub kind: MessageKind,
    /// As it stood, without its parts.
    pub old: Box<OldActivity>,
    pub receipt: Receipt,
}

fn receipt(old: &OldActivity, kind: &MessageKind, shard: Shard, at: OutboxPosition) -> Receipt {
    let (head, OutboxPosition { epoch, count: position, .. }) = (&old.activity.head, at);
    let own = (head.registration, head.digest, old.closed_at(), kind);
    let bytes = codec::encode(&[RECEIPT_VERSION], &(epoch, shard, position, own));
    let end = head.triggered.as_ref().and_then(|own| Some((own.end.as_ref()?, own.rearms)));
    let longer = match kind {
        MessageKind::Completion => end.map(|end| codec::encode(&bytes, &end)),
        _ => head.deadline_set_at().map(|time| codec::encode(&bytes, &time)),
    };
    let header = hex::encode(longer.unwrap_or(bytes)).into_bytes();
    Receipt { position, epoch, shard, registration: head.registration, header }
}

impl OldShard {
    /// Some of the elements after the first `after` that the outbox ever had, of which `trimmed` are gone.
    pub async fn outbox(
        &mut self,
        epoch: u64,
        trimmed: u64,
        after: u64,
    ) -> Result<Vec<OutboxElement>, StoreError> {
        let op = Op::Elements { list: OUTBOX, skip: (after - trimmed) as usize, count: AT_ONCE };
        let elements = self.run(op).await?.members()?;
        self.refresh_symbols().await?;
        let decode = |(bytes, count): (&Vec<u8>, u64)| {
            let digest = xxhash_rust::xxh3::xxh3_64(bytes);
            self.element(bytes, OutboxPosition { epoch, count, digest })
        };
        elements.iter().zip(after + 1..).map(decode).collect()
    }

    fn element(&self, bytes: &[u8], position: OutboxPosition) -> Result<OutboxElement, StoreError> {
        let mut element = OutboxElement { position, messages: Vec::new(), refusals: Vec::new() };
        for message in unpack(bytes) {
            if let [REFUSAL, rest @ ..] = message {
                element.refusals.push(ValueDecoder(rest).take()?);
                continue;
            }
            let mut decoder = ValueDecoder(message);
            let (activity_id, kind) = decoder.take()?;
            decoder.take_if::<(u8, [u8; 8])>(decoder.0.first() == Some(&VERSIONED))?;
            let OldEntry::Activity(old) = v2::entry(decoder.0, &self.symbols)? else {
                return Err(StoreError::Corrupt("a message"));
            };
            let receipt = receipt(&old, &kind, self.shard, position);
            element.messages.push(OldMessage { activity_id, kind, old, receipt });
        }
        Ok(element)
    }
}
