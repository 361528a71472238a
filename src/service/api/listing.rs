//! Listing activities: by filters, or by the key that they wait on.

use super::session::{ApiResult, ApiSession, duration, page_size};
use crate::base::{EventKey, Text, Timestamp};
use crate::rules::{self, Entry, EntryView, Head, Labels};
use crate::store::{Detail, Listed};
use crate::wire::api::{ActivityPage, ActivitySummary, KeyQuery, KeyView, ListQuery, PublicState};
use crate::wire::outgoing::{Shown, event, labels_view, to_json};

/// Activities that one page may look at.
const EXAMINED: usize = 10_000;
const AT_ONCE: usize = 256;
const WAITING_SHOWN: usize = 100;

fn head(entry: &Entry) -> Option<&Head> {
    if let Entry::Activity(activity) = entry { Some(&activity.head) } else { None }
}

fn summary(activity_id: &str, entry: &Entry) -> ActivitySummary {
    let head = head(entry);
    ActivitySummary {
        activity_id: activity_id.to_owned(),
        state: if entry.is_waiting() { PublicState::Waiting } else { PublicState::Completed },
        outcome: match head.map(|head| head.state) {
            Some(rules::State::Closed { outcome, .. }) => Some(outcome.as_str()),
            _ => None,
        },
        definition: head.and_then(|head| Some(head.definition.as_ref()?.to_string())),
        labels: head.map(|head| labels_view(&head.labels)).unwrap_or_default(),
        registered_at: head.map(|head| Shown(head.registered_at)),
        deadline: head.and_then(|head| Some(Shown(head.deadline.as_ref()?.at))),
        satisfied: head.map(|head| head.marked.min(head.need)),
        need: head.map(|head| head.need),
    }
}

impl ApiSession<'_> {
    pub async fn list(&mut self, query: &ListQuery) -> ApiResult {
        let limit = page_size(query.limit, 1)?;
        let older = duration("older_than", query.older_than.as_deref())?;
        let newer = duration("newer_than", query.newer_than.as_deref())?;
        let labels = Labels::parse(&query.label)?;
        let halves: &[Listed] = match query.state {
            Some(PublicState::Waiting) => &[Listed::Waiting],
            Some(PublicState::Completed) => &[Listed::Completed],
            None => &[Listed::Waiting, Listed::Completed],
        };
        let rules = &self.service.state.config.rules;
        let store = self.store().await?;
        let now = store.now();
        // A file's only definition goes by `stem` and by `stem:id`.
        let mut names = Vec::from_iter(query.definition.as_deref().map(Text::from));
        let asked = Vec::from_iter(query.definition.as_deref());
        if let Some(Some(id)) = store.definition_ids(&asked).await?.pop() {
            names.extend(store.definition(id).await?.names().cloned());
        }
        let wanted = |entry: &Entry| {
            let age = head(entry).map(|head| now.since(head.registered_at));
            let definition = head(entry).and_then(|head| head.definition.as_ref());
            halves.contains(&if entry.is_waiting() { Listed::Waiting } else { Listed::Completed })
                && head(entry).is_some_and(|head| head.labels.include(&labels))
                && (names.is_empty() || definition.is_some_and(|name| names.contains(name)))
                && older.is_none_or(|least| age >= Some(least))
                && newer.is_none_or(|most| age.is_some_and(|age| age <= most))
        };

        let count = (query.count == Some(true)).then_some(0);
        let mut page = ActivityPage { activities: Vec::new(), count, next: query.after.clone() };
        let (mut examined, each) = (0, 1024_usize.div_ceil(store.shards().count()));
        while examined < EXAMINED {
            let (prefix, after) = (query.prefix.as_deref().unwrap_or(""), page.next.as_deref());
            let (ids, more) = match labels.is_empty() {
                true => store.list(halves, prefix, after, each).await?,
                false => store.list_labelled((halves, &labels), prefix, after, each).await?,
            };
            for ids in ids.chunks(AT_ONCE) {
                for (id, EntryView { entry, .. }) in
                    ids.iter().zip(store.views(ids, Detail::Head, rules).await?)
                {
                    match &mut page.count {
                        _ if !wanted(&entry) => {}
                        Some(count) => *count += 1,
                        None if page.activities.len() == limit => return Ok(to_json(&page)),
                        None => page.activities.push(summary(id, &entry)),
                    }
                    page.next = Some(id.to_string());
                }
            }
            examined += ids.len();
            if !more {
                page.next = None;
                break;
            }
        }
        Ok(to_json(&page))
    }

    pub async fn who_waits(&mut self, query: &KeyQuery) -> ApiResult {
        let key = EventKey::new(&query.event_class, &query.event_type, &query.match_key);
        if key.event_class.is_empty() {
            return Err(super::invalid("event_class is empty"));
        }
        let rules = &self.service.state.config.rules;
        let store = self.store().await?;
        let found = store.look_up(&[&key]).await?.pop().unwrap_or_default();
        let mut subscribers: Vec<_> = found.subscribers().collect::<Result<_, _>>()?;
        subscribers
            .extend(store.more_subscribers(&[(&key, None)], WAITING_SHOWN + 1).await?.concat());
        let mut subscribers = Vec::from_iter(subscribers.into_iter().map(|one| one.activity_id));
        subscribers.sort_unstable();
        subscribers.dedup();
        let more = subscribers.len() > WAITING_SHOWN;
        subscribers.truncate(WAITING_SHOWN);

        // A subscription can outlast its activity, and the id be used again.
        let views = store.views(&subscribers, Detail::Key(&key), rules).await?;
        let waits = |EntryView { entry, .. }: &EntryView| {
            entry.is_waiting()
                && entry.activity().is_some_and(|one| !one.slots.with_key(&key).is_empty())
        };
        let waiting = Vec::from_iter(subscribers.iter().zip(views).filter(|(_, view)| waits(view)));
        let events = self.held(&key, &found, &[Timestamp::MIN]).await?;
        Ok(to_json(&KeyView {
            waiting: waiting.iter().map(|(id, view)| summary(id, &view.entry)).collect(),
            more,
            held: events.iter().map(|occurrence| event((&key, occurrence))).collect(),
        }))
    }
}
