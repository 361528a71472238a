//! Taking the timelines in hand as far as is certain, and carrying out what they call for.

use super::desk::InHand;
use super::tenure::Tenure;
use crate::base::Timestamp;
use crate::rules::{Advanced, Awaited, Effect, Lacking, MessageKind, Timer, is_before};
use crate::service::ServiceError;
use crate::store::{Queue, StoreError, UnsentMessage, greatest};

/// Timelines whose effects are in memory together.
const AT_ONCE: usize = 256;

impl Tenure<'_> {
    pub(super) async fn advance(&mut self) -> Result<(), ServiceError> {
        self.touch_those_allowed_to_end();
        let mut todo = self.desk.take_touched();
        if !todo.is_empty() {
            self.changed_since.get_or_insert(self.store.now());
        }
        for &place in &todo {
            let InHand { shard, draft, is_changed, .. } = &mut self.desk.all[place];
            self.shards[shard].cancels.give_to(&mut draft.timeline);
            draft.timeline.tidy(&self.state.config.rules);
            *is_changed = true;
        }
        // The first always has its turn, however large it is.
        let (touched, mut has_begun) = (todo.clone(), false);
        while !todo.is_empty() {
            let (mut lacking, mut wanted) = (Vec::new(), 0);
            for chunk in todo.chunks(AT_ONCE.div_ceil(self.kafka.slowdown())) {
                if std::mem::replace(&mut has_begun, true) && self.is_overfull() {
                    chunk.iter().for_each(|&place| self.put_off(place));
                    continue;
                }
                let mut effects = Vec::new();
                for &place in chunk {
                    match self.advance_one(place, &mut effects) {
                        Err(_) if wanted > self.state.config.batching.desk_bytes => {
                            self.put_off(place)
                        }
                        Err(parts) => wanted += lacking.push_mut((place, parts)).1.weight(),
                        Ok(()) => {}
                    }
                }
                self.carry_out(effects).await?;
            }
            todo = lacking.iter().map(|(place, _)| *place).collect();
            has_begun = false;
            self.desk.load(&mut self.store, lacking).await?;
        }
        for place in touched {
            let (read, rules) = (self.horizon.certainty.all.through, &self.state.config.rules);
            self.desk.all[place].draft.timeline.put_off_forgetting(read, rules);
        }
        self.ask_for_sample();
        Ok(())
    }

    /// A step may go well past what calls for a commit, since putting a timeline off costs a write.
    fn is_overfull(&self) -> bool {
        self.outgoing.bytes
            >= 2 * self.state.config.batching.transaction_bytes / self.kafka.slowdown()
    }

    fn advance_one(&mut self, place: usize, all: &mut Vec<(usize, Effect)>) -> Result<(), Lacking> {
        let InHand { shard, draft, awaited, .. } = &mut self.desk.all[place];
        let (known, mut effects) =
            ((&self.horizon.certainty, &self.shards[shard].received), Vec::new());
        let advanced = draft.timeline.advance(known, &self.state.config.rules, &mut effects);
        all.extend(effects.into_iter().map(|effect| (place, effect)));
        let Advanced { timer, awaited: new } = advanced?;
        self.desk.awaiting.extend((awaited.is_none() && new.is_some()).then_some(place));
        (draft.timer, *awaited) = (timer, new);
        Ok(())
    }

    /// Leaves a timeline to a timer that is due at once.
    fn put_off(&mut self, place: usize) {
        let InHand { shard, draft, awaited, .. } = &mut self.desk.all[place];
        (draft.timer, *awaited) = (Some(Timer { time: Timestamp::MIN, is_prompt: true }), None);
        let shard = *shard;
        self.shard(shard).due[Queue::Prompt as usize] = Some(Timestamp::MIN);
    }

    fn touch_those_allowed_to_end(&mut self) {
        let mut awaiting = std::mem::take(&mut self.desk.awaiting);
        awaiting.retain(|&place| {
            let awaited = &mut self.desk.all[place].awaited;
            let is_allowed = |one: &mut Awaited| {
                self.horizon.certainty.allows(one.patience, one.time, &one.source)
            };
            if awaited.take_if(is_allowed).is_some() {
                self.desk.touch(place);
            }
            self.desk.all[place].awaited.is_some()
        });
        self.desk.awaiting = awaiting;
    }

    /// One sample serves every end that waits for it.
    fn ask_for_sample(&self) {
        let mut awaited = self
            .desk
            .awaiting
            .iter()
            .rev()
            .filter_map(|&place| self.desk.all[place].awaited.as_ref());
        let sample = self.state.sample();
        let is_unknown =
            |one: &Awaited| !sample.as_ref().is_some_and(|s| is_before(&one.source, &s.known));
        if awaited.any(is_unknown) {
            self.state.want_sample(greatest(self.shards.values().map(|shard| &shard.received)));
        }
    }

    async fn carry_out(&mut self, mut effects: Vec<(usize, Effect)>) -> Result<(), StoreError> {
        let marks = effects.iter_mut().flat_map(|(place, effect)| {
            let activity =
                if let Effect::Message(_, activity) = effect { Some(activity) } else { None };
            let marks = activity
                .filter(|one| one.head.data_size > 0)
                .into_iter()
                .flat_map(|one| one.slots.marks_mut());
            let shard = self.desk.all[*place].shard;
            marks.map(move |mark| (shard, &mut mark.event))
        });
        self.store.load_large_data(marks).await?.then_some(()).ok_or(StoreError::Overtaken)?;
        for (place, effect) in effects {
            let InHand { id, shard, .. } = &self.desk.all[place];
            let uncommitted = &mut self.shards.get_mut(shard).expect("it is owned").uncommitted;
            match effect {
                Effect::Message(kind, activity) => {
                    if kind == MessageKind::Completion {
                        self.store.release_all(&mut uncommitted.removals, id, &activity);
                    }
                    self.send(place, UnsentMessage::Report(kind, activity));
                }
                Effect::Refused(refused) => self.send(place, UnsentMessage::Refusal(refused)),
                Effect::Released(command, keys) => {
                    let release = |key| {
                        self.store.release(&mut uncommitted.removals, (id, command), (key, None))
                    };
                    keys.iter().for_each(release);
                }
                Effect::Triggered(trigger, result) => {
                    uncommitted.counts.entry(trigger).or_default()[result as usize] += 1
                }
                Effect::NearMiss(source, gap) => self.outgoing.near_misses.push((source, gap)),
                Effect::FilterFailed(source) => self.outgoing.filter_errors.push(source),
            }
        }
        Ok(())
    }
}
