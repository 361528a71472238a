//! Reading timelines, their parts and their large data from the state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::fields::{SYMBOLS, data_field, part_field, timeline_field};
use crate::base::{Data, Digest, EventKey, LargeData, Occurrence, Text};
use crate::rules::{Entry, EntryView, Lacking, Part, Rules, Timeline};
use crate::store::encoding::{Name, Symbols, UNKNOWN_SYMBOL, codec};
use crate::store::{Bytes, Draft, Key, Op, Reply, Shard, Store, StoreError};

/// The owner may change an activity between two reads of it. It is read again up to this many times.
const READ_ATTEMPTS: usize = 16;

/// Which parts of its activity a view is to have.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Head,
    /// The page that has the amendments with this id.
    Amendment(&'a str),
    /// The page that has the slots with this key.
    Key(&'a EventKey),
    Whole,
}

const NO_DATA: StoreError = StoreError::Corrupt("an event's data");

/// Large data by its digest, which all its events then share.
pub(in crate::store) struct LoadedData(BTreeMap<Digest, Arc<LargeData>>);

impl LoadedData {
    pub fn new(texts: Vec<(Digest, Text)>) -> Self {
        let shared = |(digest, json): (Digest, Text)| {
            (digest, Arc::new(LargeData { digest, size: json.len(), json: Some(json) }))
        };
        Self(texts.into_iter().map(shared).collect())
    }

    /// Gives their data to the events that lack it.
    pub fn fill<'e>(
        &self,
        events: impl Iterator<Item = &'e mut Occurrence>,
    ) -> Result<(), StoreError> {
        for event in events {
            if let Some(LargeData { digest, .. }) = event.data.unloaded() {
                event.data = Data::Large(self.0.get(digest).ok_or(NO_DATA)?.clone());
            }
        }
        Ok(())
    }
}

impl Store {
    /// A plain value of a shard's state.
    pub(in crate::store) async fn read_state<T: DeserializeOwned + Default>(
        &mut self,
        fields: impl IntoIterator<Item = (Shard, Bytes)>,
    ) -> Result<Vec<T>, StoreError> {
        let read =
            |value: Option<Bytes>| value.map_or(Ok(T::default()), |v| codec::decode(&v, "a value"));
        self.get(Key::STATE, fields).await?.into_iter().map(read).collect()
    }

    pub async fn refresh_symbols(&mut self, shards: &[Shard]) -> Result<(), StoreError> {
        let names =
            self.read_state::<Vec<Name>>(shards.iter().map(|&shard| (shard, SYMBOLS.into())));
        shards
            .iter()
            .zip(names.await?)
            .for_each(|(&shard, names)| self.state_symbols.set(shard, names));
        Ok(())
    }

    /// Decodes something from a shard's state, which may use symbols that are new.
    pub(in crate::store) async fn decode_state<T>(
        &mut self,
        shard: Shard,
        mut decode: impl FnMut(&Symbols) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        match decode(&self.state_symbols.of(shard)) {
            Err(error) if error == UNKNOWN_SYMBOL => {
                Box::pin(self.refresh_symbols(&[shard])).await?
            }
            decoded => return decoded,
        }
        let decoded = decode(&self.state_symbols.of(shard));
        self.unless_emptied(shard, decoded).await
    }

    /// Without their parts.
    pub async fn drafts(&mut self, ids: &[impl AsRef<str>]) -> Result<Vec<Draft>, StoreError> {
        let shards = Vec::from_iter(ids.iter().map(|id| self.shard_of_activity(id.as_ref())));
        let fields =
            shards.iter().zip(ids).map(|(&shard, id)| (shard, timeline_field(id.as_ref())));
        let (values, mut drafts) =
            (self.get(Key::STATE, fields).await?, Vec::with_capacity(ids.len()));
        for (shard, mut value) in
            shards.into_iter().zip(values.into_iter().map(Option::unwrap_or_default))
        {
            drafts.push(self.decode_state(shard, |all| Draft::decode(&mut value, all)).await?);
        }
        Ok(drafts)
    }

    /// Loads parts. False if some draft is no longer what the store has, which its owner never finds.
    pub async fn load_parts(
        &mut self,
        wanted: &mut [(&str, &mut Draft, Lacking)],
    ) -> Result<bool, StoreError> {
        let mut fields = Vec::new();
        for (id, _, Lacking(parts)) in &*wanted {
            let own =
                [timeline_field(id)].into_iter().chain(parts.iter().map(|&p| part_field(id, p)));
            fields.extend(own.map(|field| (self.shard_of_activity(id), field)));
        }
        let mut values =
            self.get(Key::STATE, fields).await?.into_iter().map(Option::unwrap_or_default);
        for (id, draft, Lacking(parts)) in wanted {
            if !values.next().is_some_and(|value| draft.has_value(&value)) {
                return Ok(false);
            }
            let parts = Vec::from_iter(parts.iter().copied().zip(values.by_ref()));
            self.decode_state(self.shard_of_activity(id), |all| draft.load(&parts, all)).await?;
        }
        Ok(true)
    }

    /// Loads the large data that these events of some shards lack. False if some is gone.
    pub async fn load_large_data<'e>(
        &mut self,
        events: impl IntoIterator<Item = (Shard, &'e mut Occurrence)>,
    ) -> Result<bool, StoreError> {
        let events =
            Vec::from_iter(events.into_iter().filter(|(_, one)| one.data.unloaded().is_some()));
        let digest = |event: &Occurrence| event.data.large().map(|large| large.digest);
        let shards =
            BTreeMap::from_iter(events.iter().filter_map(|(s, one)| Some((digest(one)?, *s))));
        let fields = shards.iter().map(|(digest, &shard)| (shard, data_field(digest)));
        let mut texts = Vec::new();
        for (&digest, value) in shards.keys().zip(self.get(Key::STATE, fields).await?) {
            let Some(value) = value else { return Ok(false) };
            texts.push((digest, Text::from_utf8(value).or(Err(NO_DATA))?));
        }
        LoadedData::new(texts).fill(events.into_iter().map(|(_, one)| one)).map(|()| true)
    }

    /// What each id stands for, with all the input that its owner has committed.
    pub async fn views(
        &mut self,
        ids: &[impl AsRef<str>],
        detail: Detail<'_>,
        rules: &Rules,
    ) -> Result<Vec<EntryView>, StoreError> {
        let mut views = Vec::with_capacity(ids.len());
        for (id, draft) in ids.iter().zip(self.drafts(ids).await?) {
            views.push(self.view_of(id.as_ref(), draft, detail, rules).await?);
        }
        Ok(views)
    }

    pub async fn view(
        &mut self,
        id: &str,
        detail: Detail<'_>,
        rules: &Rules,
    ) -> Result<EntryView, StoreError> {
        Ok(self.views(&[id], detail, rules).await?.pop().unwrap_or_default())
    }

    async fn view_of(
        &mut self,
        id: &str,
        mut draft: Draft,
        detail: Detail<'_>,
        rules: &Rules,
    ) -> Result<EntryView, StoreError> {
        let (shard, mut wanted) = (self.shard_of_activity(id), BTreeSet::<Part>::new());
        for _ in 0..READ_ATTEMPTS {
            let needs_data = matches!(detail, Detail::Whole) || !draft.timeline.events.is_empty();
            let events = crate::store::occurrences(&mut draft.timeline).filter(|_| needs_data);
            if self.load_large_data(events.map(|event| (shard, event))).await? {
                match lacking(&draft.timeline, detail).and_then(|()| draft.timeline.view(rules)) {
                    Ok(view) => return Ok(view),
                    Err(Lacking(parts)) => wanted.extend(parts),
                }
            }
            draft = self.draft_with(id, &wanted).await?;
        }
        Err(StoreError::Corrupt("an activity without its parts"))
    }

    /// Reads a timeline together with those of `parts` that it has, at one instant.
    async fn draft_with(&mut self, id: &str, parts: &BTreeSet<Part>) -> Result<Draft, StoreError> {
        let shard = self.shard_of_activity(id);
        let fields =
            [timeline_field(id)].into_iter().chain(parts.iter().map(|&p| part_field(id, p)));
        let mut values =
            self.get(Key::STATE, fields.map(|field| (shard, field))).await?.into_iter();
        let mut value = values.next().flatten().unwrap_or_default();
        let mut draft = self.decode_state(shard, |all| Draft::decode(&mut value, all)).await?;
        let found = parts.iter().zip(values).filter_map(|(&part, value)| Some((part, value?)));
        let found = Vec::from_iter(found);
        self.decode_state(shard, |all| draft.load(&found, all)).await?;
        Ok(draft)
    }

    /// With every part, and without large data. Nobody may be writing to the state.
    pub async fn whole_drafts(&mut self, ids: &[Text]) -> Result<Vec<Draft>, StoreError> {
        let mut drafts = self.drafts(ids).await?;
        let wanted = ids.iter().zip(&mut drafts).filter_map(|(id, draft)| {
            let parts = lacking(&draft.timeline, Detail::Whole).err()?;
            Some((id.as_str(), draft, parts))
        });
        match self.load_parts(&mut Vec::from_iter(wanted)).await? {
            true => Ok(drafts),
            false => Err(StoreError::Overtaken),
        }
    }

    /// About `count` fields of a hash with their values, and the cursor after them unless they are the last.
    pub async fn scan_fields(
        &mut self,
        (shard, hash): (Shard, Key),
        cursor: Option<Bytes>,
        count: usize,
    ) -> Result<(Vec<(Bytes, Bytes)>, Option<Bytes>), StoreError> {
        let op = Op::Fields { hash, cursor: cursor.unwrap_or(b"0".into()), count };
        let reply = self.call(&[(shard, op)]).await?.pop().ok_or(Reply::UNEXPECTED)?;
        let mut members = reply.members()?.into_iter();
        let cursor = members.next().filter(|cursor| cursor != b"0");
        Ok((std::iter::from_fn(|| members.next().zip(members.next())).collect(), cursor))
    }
}

fn lacking(timeline: &Timeline, detail: Detail) -> Result<(), Lacking> {
    match (&timeline.entry, detail) {
        (Entry::Activity(activity), Detail::Whole) => activity.require_whole(),
        (Entry::Activity(activity), Detail::Amendment(id)) => activity.require_amendment(id),
        (Entry::Activity(activity), Detail::Key(key)) => activity.require_key(key),
        _ => Ok(()),
    }
}
