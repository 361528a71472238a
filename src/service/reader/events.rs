//! Reading records of event topics: hold each event, and give it to those who wait on its key.

use smallvec::SmallVec;

use super::batch::{BYTES_AT_ONCE, BatchContext};
use super::holding::{Holder, Holding};
use super::triggers::{self, TriggerCommand, replayed_firing};
use super::{ReadEvent, commands, decode, hints};
use crate::base::{EventKey, Text, Timestamp};
use crate::kafka::Record;
use crate::rules::TriggerResult;
use crate::service::ServiceError;
use crate::service::telemetry::Metrics;
use crate::store::{KeyEntries, Store, StoreError, Subscriber};

/// What some records gave.
#[derive(Default)]
struct Chunk {
    events: Vec<ReadEvent>,
    /// Each with its record's place, and with its event's unless the record is a dead letter that was
    /// sent again.
    commands: Vec<(usize, Option<usize>, TriggerCommand)>,
    /// About how many bytes they take.
    weight: usize,
}

pub async fn read(batch: &mut BatchContext<'_>, records: &[Record]) -> Result<(), ServiceError> {
    let (mut chunk, mut found, mut skipped) = (Chunk::default(), Vec::new(), 0);
    chunk.events.reserve(records.len());
    for (place, record) in records.iter().enumerate() {
        let mut result = decode(batch.settings, batch.schemas, record, &mut found);
        skipped += usize::from(found.is_empty() && result.is_ok() && record.value.is_some());
        if let Err(refusal) = batch.check_event_times(record, &found) {
            (result, found) = (Err(refusal), Vec::new());
        }
        result.unwrap_or_else(|refusal| batch.found.refusals.add(place, refusal, None));
        let counts = replayed_firing(record).is_none();
        for (number, event) in found.drain(..).enumerate() {
            let Some(time) = event.time else { continue };
            let event = event.occurred(time, record.source.clone());
            let commands = triggers::fire(batch.settings, record, (number, &event));
            let fired = triggers::fired(&commands);
            chunk.weight += event.1.data.size();
            for command in commands {
                chunk.weight += command.weight();
                chunk.commands.push((place, counts.then_some(chunk.events.len()), command));
            }
            chunk.events.extend(counts.then_some(ReadEvent { event, fired }));
            // A small record may decode to much, and its triggers may build more still.
            if chunk.weight > BYTES_AT_ONCE {
                deliver(batch, records, std::mem::take(&mut chunk)).await?;
            }
        }
    }
    Metrics::add(&batch.state.metrics.events, "result", "skipped", skipped);
    deliver(batch, records, chunk).await
}

async fn deliver(
    batch: &mut BatchContext<'_>,
    records: &[Record],
    chunk: Chunk,
) -> Result<(), ServiceError> {
    let (state, settings, rules) = (batch.state, batch.settings, &batch.settings.rules);
    // Even an event that is far too late may follow the trigger that is read just before it.
    let old = settings.triggers.is_empty().then(|| rules.outside_window(batch.frontier.commands));
    let lost = Timestamp(batch.store.token().epoch as i64) + settings.rules.tolerance;
    let holder =
        Holder { state, kafka: batch.kafka, settings, old, lost, pressure: batch.pressure };
    let Holding { is_repeat, mut groups, overtaken } =
        holder.hold(batch.store, chunk.events).await?;
    let is_wanted =
        |event: &Option<usize>| event.and_then(|event| is_repeat.get(event)) != Some(&true);
    let commands =
        Vec::from_iter(chunk.commands.into_iter().filter(|(_, event, _)| is_wanted(event)));
    add_commands(batch, records, commands).await?;
    for (repeat, fired, found) in overtaken {
        let mut ids = fired.activity_ids;
        let mut subscribers = Subscribers::new(&repeat.key, &found);
        while let Some(more) =
            subscribers.next(batch.store, state.config.batching.subscribers).await?
        {
            ids.extend(more);
        }
        batch.found.parcels.add_repeat(&repeat, &ids, fired.cancels_by_label);
    }
    let (mut matched, mut unmatched) = (0, Vec::new());
    for group in &mut groups {
        let is_sole = group.found.is_one_subscriber();
        group.events.iter_mut().for_each(|event| event.is_sole = is_sole);
        let group = &*group;
        if !group.found.may_have_subscribers() {
            unmatched.push(group);
            continue;
        }
        matched += group.events.len();
        let mut subscribers = Subscribers::new(&group.key, &group.found);
        while let Some(ids) =
            subscribers.next(batch.store, state.config.batching.subscribers).await?
        {
            batch.found.parcels.add_events((&group.key, &group.events), &ids, group.is_held);
            if !is_sole {
                batch.push_if_full().await?;
            }
        }
    }
    let (repeated, count) =
        (is_repeat.iter().filter(|&&is| is), unmatched.iter().map(|g| g.events.len()));
    Metrics::add(&state.metrics.events, "result", "matched", matched);
    Metrics::add(&state.metrics.events, "result", "unmatched", count.sum());
    Metrics::add(&state.metrics.events, "result", "repeated", repeated.count());
    let rules = &batch.settings.rules;
    let outside = rules.outside_window(batch.frontier.commands);
    hints::hint_at_spellings(batch.store, outside, &unmatched).await?;
    hints::hint_at_types(state, batch.store, rules, &groups).await?;
    Ok(batch.push_if_full().await?)
}

async fn add_commands(
    batch: &mut BatchContext<'_>,
    records: &[Record],
    commands: Vec<(usize, Option<usize>, TriggerCommand)>,
) -> Result<(), StoreError> {
    let given = commands.iter().filter_map(|(.., one)| one.command.as_ref().ok());
    batch.catalog.refresh(batch.store, given).await?;
    for (place, _, command) in commands {
        let (record, firing) = (&records[place], command.firing.clone());
        let definition =
            command.command.as_ref().ok().and_then(|one| batch.catalog.definition_for(one));
        let result = match command.into_timed(definition, batch.settings) {
            Ok((id, mut command)) => {
                commands::add(batch, id.as_ref(), &mut command, record);
                id.is_none().then_some(TriggerResult::Applied)
            }
            Err(refusal) => {
                let source = batch.settings.sources.decoder(&record.source.partition.topic);
                batch.found.refusals.add_firing(place, refusal, &firing, source.reads_items());
                Some(TriggerResult::Refused)
            }
        };
        result
            .into_iter()
            .for_each(|one| batch.found.parcels.add_count(&firing.trigger, one, &firing.source));
    }
    Ok(())
}

/// The ids that wait on a key, a page at a time.
struct Subscribers<'a> {
    key: &'a EventKey,
    /// Until they have been given.
    packed: Option<&'a KeyEntries>,
    /// Present while more may have spilled, with the last that was given.
    spilled: Option<Option<Subscriber>>,
}

impl<'a> Subscribers<'a> {
    fn new(key: &'a EventKey, found: &'a KeyEntries) -> Self {
        Self { key, packed: Some(found), spilled: found.has_more().then_some(None) }
    }

    async fn next(
        &mut self,
        store: &mut Store,
        limit: usize,
    ) -> Result<Option<SmallVec<[Text; 1]>>, StoreError> {
        let mut ids = SmallVec::new();
        if self.packed.is_none() && self.spilled.is_none() {
            return Ok(None);
        }
        for subscriber in self.packed.take().into_iter().flat_map(KeyEntries::subscribers) {
            ids.push(subscriber?.activity_id);
        }
        if let Some(after) = self.spilled.take() {
            let page =
                Box::pin(store.more_subscribers(&[(self.key, after)], limit)).await?.concat();
            self.spilled = page.get(limit - 1).cloned().map(Some);
            ids.extend(page.into_iter().map(|subscriber| subscriber.activity_id));
        }
        Ok(Some(ids))
    }
}
