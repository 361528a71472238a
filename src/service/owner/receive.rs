//! Giving timelines what the inboxes have for them.

use std::num::NonZeroUsize;

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use super::desk::InHand;
use super::tenure::Tenure;
use crate::base::{EventKey, Refusal, Source, Text, Timestamp};
use crate::expr::KeyEvents;
use crate::rules::{CommandPlace, Lacking, Repeat, TimedCommand, is_before};
use crate::service::ServiceError;
use crate::service::state::Pressure;
use crate::store::{Delivery, InboxElement, Item, LabelCancel, Shard, StoreError, Subscriber};

/// Of one inbox, in one step.
const MOST_ELEMENTS: usize = 64;

/// The new input of one step.
#[derive(Default)]
struct Arrivals {
    commands: Vec<(Text, TimedCommand)>,
    deliveries: Vec<Delivery>,
    repeats: Vec<(Repeat, Vec<Text>)>,
}

impl Tenure<'_> {
    /// Returns whether the inboxes may have more.
    pub(super) async fn receive(&mut self) -> Result<bool, ServiceError> {
        let budget = self.state.config.batching.inbox_bytes.div_ceil(32 * self.shards.len());
        let count = self.elements_at_once;
        let skipped = self.shards.iter().map(|(&shard, own)| (shard, own.uncommitted.consumed.0));
        let inboxes = self.store.read_inboxes(skipped, count).await?;
        // A script could stop at a number of bytes, but takes Redis ten times as long over each byte. A wrong
        // guess reads no more than the readers let an inbox have.
        if let Some(largest) = inboxes.iter().flatten().map(Vec::len).max() {
            let next = (budget / largest).min(MOST_ELEMENTS).min(4 * count.get());
            self.elements_at_once = NonZeroUsize::new(next).unwrap_or(NonZeroUsize::MIN);
        }
        let (mut arrivals, mut has_more, mut weight) = (Arrivals::default(), false, 0);
        for (shard, elements) in
            Vec::from_iter(self.shards.keys().copied()).into_iter().zip(inboxes)
        {
            has_more |= elements.len() == count.get();
            for bytes in elements {
                // A few bytes can stand for a large activity. What is left is read again.
                if weight > self.state.config.batching.desk_bytes {
                    has_more = true;
                    break;
                }
                let InboxElement { items, spans } = InboxElement::decode(&bytes)?;
                self.received_at = self.store.now();
                for item in items {
                    weight += item.weight();
                    self.sort_item(shard, item, &mut arrivals);
                }
                let own = self.shard(shard);
                spans.iter().try_for_each(|span| own.pass(span))?;
                let (count, size) = &mut own.uncommitted.consumed;
                (*count, *size) = (*count + 1, *size + bytes.len());
            }
        }
        let Arrivals { commands, mut deliveries, repeats } = arrivals;
        // Commands come first, since a timeline keeps only the events that its commands can use.
        let subscriptions = self.receive_commands(commands).await?;
        for (repeat, ids) in repeats {
            let places = self.desk.take(&mut self.store, ids.iter()).await?;
            for place in places {
                self.receive_repeat(place, repeat.clone());
            }
        }
        self.shelve_events(&mut deliveries).await?;
        self.receive_events(&deliveries).await?;
        for chunk in subscriptions.chunks(self.state.config.batching.subscriptions) {
            self.subscribe(chunk).await?;
        }
        Ok(has_more)
    }

    /// A reader that starts again pushes some input a second time, and that is dropped here.
    fn sort_item(&mut self, shard: Shard, item: Item, arrivals: &mut Arrivals) {
        let own = self.shard(shard);
        own.uncommitted.has_input = true;
        let is_new = |source: &Source| !is_before(source, &own.received);
        match item {
            Item::Command(id, command) if is_new(&command.source) => {
                arrivals.commands.push((id, command))
            }
            Item::LabelCancel(command) if is_new(&command.source) => {
                own.cancels.add(LabelCancel { command, after: None });
            }
            Item::Events(mut delivery) => {
                delivery.events.retain(|event| is_new(&event.source));
                arrivals.deliveries.extend((!delivery.events.is_empty()).then_some(delivery));
            }
            Item::Repeat { repeat, activity_ids, cancels_by_label } => {
                if cancels_by_label {
                    own.cancels.make_void(repeat.clone());
                }
                arrivals.repeats.push((repeat, activity_ids));
            }
            Item::Count(trigger, result, source) if is_new(&source) => {
                own.uncommitted.counts.entry(trigger).or_default()[result as usize] += 1;
            }
            Item::Command(..) | Item::LabelCancel(_) | Item::Count(..) => {}
        }
    }

    /// Returns the subscriptions that they call for.
    async fn receive_commands(
        &mut self,
        commands: Vec<(Text, TimedCommand)>,
    ) -> Result<Vec<Subscription>, StoreError> {
        let config = &self.state.config;
        let is_full = commands.iter().any(|(_, command)| command.activity().is_some())
            && Pressure::read(&mut self.store, config).await?.refuses_registrations();
        let places = self.desk.take(&mut self.store, commands.iter().map(|(id, _)| id)).await?;
        let mut subscriptions = Vec::with_capacity(3 * commands.len());
        for (place, (_, mut command)) in places.into_iter().zip(commands) {
            if is_full {
                command.make_unfit(Refusal::store_full());
            }
            self.desk.weight += command.activity().map_or(0, |activity| activity.weight());
            let InHand { shard, draft, .. } = &mut self.desk.all[place];
            let (timeline, read) = (&mut draft.timeline, self.horizon.certainty.all.through);
            let cancel = self.shards[shard].cancels.due(read).next();
            timeline.screen(
                &mut command,
                cancel.map_or(read, |((time, _), _)| time),
                &config.rules,
            );
            let last_start = timeline.entry.activity().filter(|_| command.round().is_some());
            // A round has no events from before the one that it follows.
            let earliest = last_start.map_or(Timestamp::MIN, |last| last.head.registered_at);
            let Some(command) = timeline.receive_command(command) else { continue };
            let Some(from) = command.reach(&config.rules).map(|reach| reach.max(earliest)) else {
                continue;
            };
            let own = |key: &EventKey| Subscription {
                key: key.clone(),
                place,
                command: command.place(),
                from,
            };
            subscriptions.extend(command.keys().into_iter().map(own));
        }
        Ok(subscriptions)
    }

    /// Returns whether the timeline had the event.
    pub(super) fn receive_repeat(&mut self, place: usize, repeat: Repeat) -> bool {
        let InHand { id, shard, draft, .. } = &mut self.desk.all[place];
        let removals = &mut self.shards.get_mut(shard).expect("it is owned").uncommitted.removals;
        let before = draft.timeline.events.len();
        for command in draft.timeline.receive_repeat(repeat) {
            let release = |key| self.store.release(removals, (id, command.place()), (key, None));
            command.keys().into_iter().for_each(release);
        }
        draft.timeline.events.len() < before
    }

    /// Adds events to the timelines that have room for them, and leaves the rest in `deliveries`.
    async fn shelve_events(&mut self, deliveries: &mut Vec<Delivery>) -> Result<(), StoreError> {
        if !deliveries.is_empty() {
            self.changed_since.get_or_insert(self.store.now());
        }
        let Self { desk, store, .. } = self;
        // Most are on the shelf already, so only the rest are looked for.
        desk.shelf.add_events(store, deliveries);
        let ids = deliveries.iter().flat_map(|delivery| &delivery.activity_ids);
        let ids = Vec::from_iter(ids.filter(|id| !desk.has(id)));
        if desk.shelf.fill(store, ids.into_iter()).await? {
            desk.shelf.add_events(store, deliveries);
        }
        Ok(())
    }

    async fn receive_events(&mut self, deliveries: &[Delivery]) -> Result<(), StoreError> {
        let ids = deliveries.iter().flat_map(|delivery| &delivery.activity_ids);
        let places = self.desk.take(&mut self.store, ids).await?;
        let each =
            deliveries.iter().flat_map(|one| std::iter::repeat_n(one, one.activity_ids.len()));
        let several = each.zip(&places).filter(|(delivery, _)| delivery.events.len() > 1);
        self.load_keys(several.map(|(delivery, &place)| (place, &delivery.key))).await?;
        let mut places = places.into_iter();
        for Delivery { key, events, activity_ids, is_held } in deliveries {
            let (first, shared) = (events[0].time, KeyEvents::new(key, events));
            self.desk.weight += events.iter().map(|event| event.data.size()).sum::<usize>();
            for place in places.by_ref().take(activity_ids.len()) {
                let timeline = &mut self.desk.all[place].draft.timeline;
                // Filters on a hot key must not hold up the rest, so they find these among the held events.
                let may_wait = *is_held
                    && self.budget.is_spent()
                    && timeline.candidates().any(|activity| !activity.filters.is_empty())
                    && !timeline.entry.activity().is_some_and(|one| one.head.has_passed(first));
                match may_wait {
                    true => timeline.look_up(key, first),
                    false => self.budget.spend(
                        key,
                        timeline.receive_events(&shared, None, &self.state.config.rules).cost,
                    ),
                }
            }
        }
        Ok(())
    }

    /// Loads what the timelines at these places need, to tell which events of a key matter.
    pub(super) async fn load_keys<'k>(
        &mut self,
        keys: impl Iterator<Item = (usize, &'k EventKey)>,
    ) -> Result<(), StoreError> {
        let mut lacking = HashMap::<usize, Lacking>::new();
        for (place, key) in keys {
            let activity = self.desk.all[place].draft.timeline.waiting_activity();
            if let Some(Err(Lacking(parts))) = activity.map(|activity| activity.require_key(key)) {
                lacking.entry(place).or_default().0.extend(parts);
            }
        }
        self.desk.load(&mut self.store, lacking.into_iter().collect()).await
    }

    /// Subscribes, and gives each timeline the events that its keys already held.
    async fn subscribe(&mut self, subscriptions: &[Subscription]) -> Result<(), StoreError> {
        let mut groups = HashMap::with_capacity(subscriptions.len());
        let mut keys =
            Vec::<(&EventKey, SmallVec<[Subscriber; 1]>)>::with_capacity(subscriptions.len());
        let mut takers =
            Vec::<SmallVec<[(usize, Timestamp); 1]>>::with_capacity(subscriptions.len());
        for Subscription { key, place, command, from } in subscriptions {
            let group = *groups.entry(key).or_insert_with(|| {
                keys.push((key, SmallVec::new()));
                takers.push(SmallVec::new());
                keys.len() - 1
            });
            keys[group].1.push(Subscriber {
                activity_id: self.desk.all[*place].id.clone(),
                place: *command,
            });
            takers[group].push((*place, *from));
        }
        self.relies_on_keys = true;
        for (((key, _), mut takers), found) in
            keys.iter().zip(takers).zip(self.store.subscribe(&keys).await?)
        {
            if !found.has_more() && !found.has_events() {
                continue;
            }
            takers.sort_unstable();
            takers.dedup_by_key(|(place, _)| *place);
            let held = self.store.held(&found).await?;
            let is_slow =
                found.has_more() || held.events.iter().any(|event| event.data.unloaded().is_some());
            let shared = KeyEvents::new(key, &held.events);
            for (place, from) in takers {
                if is_slow || self.budget.is_spent() {
                    self.desk.all[place].draft.timeline.look_up(key, from);
                } else {
                    self.receive_repeats(place, &held.repeats);
                    self.receive_held(place, &shared);
                }
            }
        }
        Ok(())
    }
}

/// One command's interest in a key's events from some time on.
struct Subscription {
    key: EventKey,
    /// Of its timeline on the desk.
    place: usize,
    command: CommandPlace,
    from: Timestamp,
}
