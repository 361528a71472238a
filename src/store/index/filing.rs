//! Where a timeline is listed and queued. It follows from the stored value alone, so the log need not
//! have it.

use std::collections::BTreeMap;

use crate::base::{Text, Timestamp};
use crate::rules::{State, Timeline, Timer};
use crate::store::activities::fields::label_cancel_time;
use crate::store::{Bytes, Listed, Queue, StoreError};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filing {
    listed: Option<Listed>,
    /// What comes before the id in each member for its labels.
    labels: Vec<Bytes>,
    queued: Option<(Queue, Timestamp)>,
    forget_at: Option<Timestamp>,
}

impl Filing {
    pub fn is_waiting(&self) -> bool {
        self.listed == Some(Listed::Waiting)
    }

    pub fn of(timeline: &Timeline, timer: Option<Timer>, is_waiting: bool) -> Self {
        let state = timeline.entry.activity().map(|activity| activity.head.state);
        let listed =
            if is_waiting { Some(Listed::Waiting) } else { state.map(|_| Listed::Completed) };
        let each = timeline.labels().flat_map(|labels| labels.all());
        let mut labels = Vec::from_iter(each.filter_map(|label| Some(listed?.under(label))));
        labels.sort_unstable();
        labels.dedup();
        let lookup = timeline.lookups.iter().map(|lookup| (Queue::Lookups, lookup.from)).min();
        Self {
            listed,
            labels,
            queued: lookup.or(timer.map(|timer| (timer.queue(), timer.time))),
            forget_at: if let Some(State::Closed { forget_at, .. }) = state {
                forget_at
            } else {
                None
            },
        }
    }
}

/// What some changes of the state mean for the index and the queues.
#[derive(Debug, Default)]
pub struct Refiling {
    pub list: Vec<Bytes>,
    pub unlist: Vec<Bytes>,
    pub enqueue: BTreeMap<Queue, Vec<(Timestamp, Bytes)>>,
    pub dequeue: BTreeMap<Queue, Vec<Bytes>>,
    /// The activities that have ended, each with the time at which to forget it.
    pub ended: Vec<(Timestamp, Text)>,
    /// The change in the number that wait.
    pub waiting: i64,
}

impl Refiling {
    pub fn add(&mut self, activity_id: &str, before: &Filing, after: &Filing) {
        let id = activity_id.as_bytes();
        if before.listed != after.listed {
            self.unlist.extend(before.listed.map(|half| half.member(activity_id)));
            self.list.extend(after.listed.map(|half| half.member(activity_id)));
            self.waiting += i64::from(after.is_waiting()) - i64::from(before.is_waiting());
        }
        for (members, own, other) in
            [(&mut self.unlist, before, after), (&mut self.list, after, before)]
        {
            let changed =
                own.labels.iter().filter(|start| other.labels.binary_search(start).is_err());
            members.extend(changed.map(|start| [start, id].concat()));
        }
        self.requeue(id, before.queued, after.queued);
        if let Some(time) = after.forget_at.filter(|_| before.forget_at != after.forget_at) {
            self.ended.push((time, activity_id.into()));
        }
    }

    /// Keeps [`Queue::Cancels`] in step with a change of the state, if that is of a cancel by label.
    pub fn add_label_cancel(&mut self, field: &[u8], value: &[u8]) -> Result<(), StoreError> {
        if let Some(time) = label_cancel_time(field).transpose()? {
            let queued = Some((Queue::Cancels, time));
            let (before, after) = if value.is_empty() { (queued, None) } else { (None, queued) };
            self.requeue(field, before, after);
        }
        Ok(())
    }

    fn requeue(
        &mut self,
        member: &[u8],
        before: Option<(Queue, Timestamp)>,
        after: Option<(Queue, Timestamp)>,
    ) {
        if let Some((queue, _)) =
            before.filter(|(queue, _)| after.is_none_or(|(new, _)| new != *queue))
        {
            self.dequeue.entry(queue).or_default().push(member.into());
        }
        if let Some((queue, time)) = after.filter(|_| before != after) {
            self.enqueue.entry(queue).or_default().push((time, member.into()));
        }
    }
}
