//! When each event `id` was seen, so that its repeats can be told whichever is read first.

use serde::Serialize;

use crate::base::{EventKey, Millis, Source, Text, Timestamp};
use crate::store::backend::packed::{pack, timed, unpack, untimed};
use crate::store::encoding::{Symbols, ValueDecoder, ValueEncoder, codec};
use crate::store::{Queue, Store, StoreError};

/// What makes two events the same one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Identity<'a> {
    pub key: &'a EventKey,
    pub origin: Option<&'a str>,
    pub id: &'a str,
}

/// One occurrence of an identity. They sort in the order of events.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub time: Timestamp,
    pub source: Source,
    pub item: u16,
    /// Present if its triggers gave commands.
    pub fired: Option<Fired>,
}

/// Where the commands of an event's triggers went. This is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
pub struct Fired {
    /// The event's place among those of its record.
    pub number: u16,
    pub activity_ids: Vec<Text>,
    pub cancels_by_label: bool,
}

impl Claim {
    pub fn order(&self) -> (Timestamp, &Source, u16) {
        (self.time, &self.source, self.item)
    }
}

fn read<'a>(
    entries: impl Iterator<Item = &'a [u8]>,
    symbols: &Symbols,
) -> Result<Vec<Claim>, StoreError> {
    let claim = |(time, rest)| {
        let mut decoder = ValueDecoder(rest);
        let (source, item) = (decoder.source(symbols)?, decoder.take()?);
        Ok(Claim { time, source, item, fired: decoder.take_if(!decoder.0.is_empty())? })
    };
    entries.filter_map(untimed).map(claim).collect()
}

impl Store {
    /// Records sorted claims under distinct identities, and returns the others that are near them.
    pub async fn claim(
        &mut self,
        claims: &[(Identity<'_>, Vec<Claim>)],
        window: Millis,
    ) -> Result<Vec<Vec<Claim>>, StoreError> {
        // No encoded key begins so, as a class is never empty.
        let locate =
            |store: &Self, identity: &Identity| store.locate_subject(codec::encode(&[0], identity));
        let item = |(identity, own): &(Identity, Vec<Claim>)| {
            let ((shard, field), mut packed) = (locate(self, identity), Vec::with_capacity(32));
            let symbols = self.symbols.of(shard);
            for Claim { time, source, item, fired } in own {
                pack(&mut packed, |bytes| {
                    bytes.extend(timed(*time));
                    let mut encoder = ValueEncoder(bytes);
                    encoder.source(source, &symbols);
                    encoder.put(item);
                    fired.iter().for_each(|fired| encoder.put(fired));
                });
            }
            (shard, (own[own.len() - 1].time, (field, packed)))
        };
        let found = self.append_timed(claims.iter().map(item).collect(), Queue::Ids).await?;
        let mut others = Vec::with_capacity(found.len());
        for ((identity, own), found) in claims.iter().zip(found) {
            let mut spilled = Vec::new();
            if found.has_more() {
                // An id that is sent this often needs only one claim before these, and a few among them.
                let from = |time| (locate(self, identity), timed(time).to_vec());
                let ranges = vec![from(own[0].time - window), from(own[0].time)];
                spilled = self.scan_spilled(ranges, 2 * own.len() + 16).await?.concat();
            }
            let entries = || unpack(&found.packed).chain(spilled.iter().map(Vec::as_slice));
            others.push(self.decode_with_symbols(found.shard, |all| read(entries(), all)).await?);
        }
        Ok(others)
    }
}
