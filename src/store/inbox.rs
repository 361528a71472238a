//! Each shard's inbox, through which readers give all input to the shard's owner.
//!
//! An element has what one batch of records had for the shard, and then how far the batch went. So the
//! owner never learns of an offset before it has the input that comes before that offset.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::encoding::{Name, Symbols, ValueDecoder, ValueEncoder};
use super::status::{PUSHED, partition_field};
use super::{Bytes, Key, Op, Raise, Reply, Shard, Store, StoreError};
use crate::base::{EventKey, Occurrence, Partition, Source, Text, Timestamp};
use crate::rules::{Repeat, TimedCommand, TriggerResult};

/// The first byte of an item.
const COMMAND: u8 = 0;
const LABEL_CANCEL: u8 = 1;
const EVENTS: u8 = 2;
const REPEAT: u8 = 3;
const COUNT: u8 = 4;

/// How far a batch went in one partition. This is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub partition: Partition,
    pub offsets: std::ops::Range<i64>,
    /// All that Kafka held of the partition at this time has been read.
    pub watermark: Option<Timestamp>,
    /// The same without the tolerance: the earliest timestamp among its last records, or among its next.
    pub passed: Option<Timestamp>,
    /// The time of its latest event.
    pub latest: Option<Timestamp>,
    /// The earliest time of an event that was refused for being too far ahead.
    pub too_far_ahead: Option<Timestamp>,
}

#[derive(Debug)]
pub enum Item {
    Command(Text, TimedCommand),
    LabelCancel(TimedCommand),
    Events(Delivery),
    /// With the ids that may have the repeat or its commands.
    Repeat {
        repeat: Repeat,
        activity_ids: Vec<Text>,
        cancels_by_label: bool,
    },
    /// A trigger's command that goes to no id.
    Count(Text, TriggerResult, Source),
}

/// The events of one key, sorted, for those of its subscribers that are in one shard.
#[derive(Debug)]
pub struct Delivery {
    pub key: EventKey,
    pub events: SmallVec<[Occurrence; 1]>,
    pub activity_ids: SmallVec<[Text; 1]>,
    /// The events can be found under their key too.
    pub is_held: bool,
}

#[derive(Debug)]
pub struct InboxElement {
    pub items: Vec<Item>,
    pub spans: Vec<Span>,
}

/// The elements that one batch is making.
pub struct Parcels {
    /// Each begins with the symbols, which it gets when it is pushed.
    bodies: Vec<Bytes>,
    symbols: Symbols,
    /// How many times an id is named in them all, with each wait record of a registration.
    pub ids: usize,
}

impl Parcels {
    pub fn new(shards: Shard) -> Self {
        Self {
            bodies: vec![Bytes::new(); shards.into()],
            symbols: Symbols::growing(Vec::new()),
            ids: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.bodies.iter().map(Vec::len).sum()
    }

    fn shard_of(&self, activity_id: &str) -> usize {
        super::shard_of(activity_id, self.bodies.len() as Shard).into()
    }

    pub fn add_command(&mut self, activity_id: &str, command: &TimedCommand) {
        let shard = self.shard_of(activity_id);
        let mut encoder = ValueEncoder(&mut self.bodies[shard]);
        encoder.put(&(COMMAND, activity_id));
        encoder.command(command, &self.symbols);
        self.ids += command.activity().map_or(1, |activity| 1 + activity.head.slots as usize);
    }

    pub fn add_label_cancel(&mut self, command: &TimedCommand) {
        for mut encoder in self.bodies.iter_mut().map(ValueEncoder) {
            encoder.put(&LABEL_CANCEL);
            encoder.command(command, &self.symbols);
        }
    }

    pub fn add_events<'i>(
        &mut self,
        (key, events): (&EventKey, &[Occurrence]),
        ids: impl IntoIterator<Item = &'i Text>,
        is_held: bool,
    ) {
        let mut ids =
            SmallVec::<[_; 2]>::from_iter(ids.into_iter().map(|id| (self.shard_of(id), id)));
        ids.sort_unstable();
        ids.dedup();
        for own in ids.chunk_by(|a, b| a.0 == b.0) {
            let mut encoder = ValueEncoder(&mut self.bodies[own[0].0]);
            encoder.put(&(EVENTS, is_held, own.len(), events.len()));
            encoder.key(key, &self.symbols);
            own.iter().for_each(|(_, id)| encoder.put(id.as_str()));
            for event in events {
                encoder.put(&event.time);
                encoder.event(event, true, &self.symbols);
            }
        }
        self.ids += ids.len();
    }

    /// It `is_for_every_shard` if the repeat gave a cancel by label.
    pub fn add_repeat(&mut self, repeat: &Repeat, ids: &[Text], cancels_by_label: bool) {
        for shard in 0..self.bodies.len() {
            let own = Vec::from_iter(ids.iter().filter(|id| self.shard_of(id) == shard));
            if cancels_by_label || !own.is_empty() {
                ValueEncoder(&mut self.bodies[shard]).put(&(REPEAT, repeat, own, cancels_by_label));
            }
        }
    }

    /// The owner cannot tell a second copy of this, unless it comes together with its span.
    pub fn add_count(&mut self, trigger: &Text, result: TriggerResult, source: &Source) {
        ValueEncoder(&mut self.bodies[0]).put(&(COUNT, trigger, result, source));
    }
}

impl Item {
    /// About how many bytes it takes in memory, beyond those that it has in the inbox.
    pub fn weight(&self) -> usize {
        let Self::Command(_, command) = self else { return 0 };
        command.activity().map_or(0, |activity| activity.weight())
    }
}

impl InboxElement {
    pub fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let mut decoder = ValueDecoder(bytes);
        let (spans, names): (_, Vec<Name>) = decoder.take()?;
        let (symbols, mut items) = (&Symbols::new(names), Vec::with_capacity(bytes.len() / 48));
        while !decoder.0.is_empty() {
            items.push(match decoder.take()? {
                COMMAND => Item::Command(decoder.take()?, decoder.command(symbols)?),
                LABEL_CANCEL => Item::LabelCancel(decoder.command(symbols)?),
                EVENTS => {
                    let (is_held, ids, events): (_, usize, usize) = decoder.take()?;
                    let key = decoder.key(symbols)?;
                    let activity_ids =
                        (0..ids).map(|_| decoder.take()).collect::<Result<_, _>>()?;
                    let event = |_| decoder.take().and_then(|time| decoder.event(time, symbols));
                    let events = (0..events).map(event).collect::<Result<_, _>>()?;
                    Item::Events(Delivery { key, events, activity_ids, is_held })
                }
                REPEAT => Item::Repeat {
                    repeat: decoder.take()?,
                    activity_ids: decoder.take()?,
                    cancels_by_label: decoder.take()?,
                },
                COUNT => Item::Count(decoder.take()?, decoder.take()?, decoder.take()?),
                _ => return Err(StoreError::Corrupt("an inbox")),
            });
        }
        Ok(Self { items, spans })
    }
}

fn fullest(replies: Vec<Reply>) -> u64 {
    let size = |reply| if let Reply::Number(bytes) = reply { bytes } else { 0 };
    replies.into_iter().map(size).max().unwrap_or(0)
}

impl Store {
    /// Empties `parcels` into the inboxes. Returns the bytes in the fullest of those.
    pub async fn push(&mut self, parcels: &mut Parcels, spans: &[Span]) -> Result<u64, StoreError> {
        let Parcels { bodies, symbols, .. } =
            std::mem::replace(parcels, Parcels::new(self.token().shards));
        let start =
            super::encoding::codec::encode(b"", &(spans, symbols.grown().unwrap_or_default()));
        let raises = Vec::from_iter(spans.iter().map(|Span { partition, offsets, .. }| Raise {
            field: partition_field(PUSHED, partition),
            least: offsets.start,
            to: offsets.end,
        }));
        let bodies =
            self.shards().zip(bodies).filter(|(_, body)| !body.is_empty() || !spans.is_empty());
        let ops = Vec::from_iter(bodies.map(|(shard, body)| {
            (shard, Op::Push { raises: raises.clone(), element: [&start[..], &body].concat() })
        }));
        self.call(&ops).await.map(fullest)
    }

    /// The bytes in the fullest inbox. This costs Redis far less than a status does.
    pub async fn inbox_bytes(&mut self) -> Result<u64, StoreError> {
        let op = |shard| (shard, Op::Push { raises: Vec::new(), element: Bytes::new() });
        self.call(&Vec::from_iter(self.shards().map(op))).await.map(fullest)
    }

    /// For each shard, at most `count` of the elements after those that it is to skip.
    pub async fn read_inboxes(
        &mut self,
        shards: impl Iterator<Item = (Shard, usize)>,
        count: NonZeroUsize,
    ) -> Result<Vec<Vec<Bytes>>, StoreError> {
        let op = |(shard, skip)| (shard, Op::Elements { list: Key::INBOX, skip, count });
        self.call(&Vec::from_iter(shards.map(op))).await?.into_iter().map(Reply::members).collect()
    }
}
