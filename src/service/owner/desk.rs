//! The timelines that an owner has in hand: those changed since its last commit, and those whose ends it awaits.
//!
//! Only its shelf keeps others between commits, up to a limit. So memory follows the size of a commit and not of the store.

use foldhash::HashMap;

use crate::base::Text;
use crate::rules::{Awaited, Lacking};
use crate::service::state::Batching;
use crate::store::{Draft, Shard, Shelf, Store, StoreError};

pub struct InHand {
    pub id: Text,
    pub shard: Shard,
    pub draft: Draft,
    pub awaited: Option<Awaited>,
    /// The next commit must save it.
    pub is_changed: bool,
    /// It is to be advanced in this step.
    is_touched: bool,
}

#[derive(Default)]
pub struct Desk {
    pub all: Vec<InHand>,
    /// None of these is among those.
    pub shelf: Shelf,
    places: HashMap<Text, usize>,
    touched: Vec<usize>,
    /// The places of those that await an end, and perhaps of others.
    pub awaiting: Vec<usize>,
    /// About how many bytes they have taken since the last commit.
    pub weight: usize,
}

impl Desk {
    /// For the owner of these shards.
    pub fn new(shards: &[Shard]) -> Self {
        Self { shelf: Shelf::new(shards), ..Self::default() }
    }

    /// The place of each id's timeline, which is read unless it is in hand, and is then to be advanced.
    pub async fn take<'i>(
        &mut self,
        store: &mut Store,
        ids: impl Iterator<Item = &'i Text>,
    ) -> Result<Vec<usize>, StoreError> {
        self.take_within(store, ids, usize::MAX).await
    }

    /// The same, but it reads no more once it has `most` bytes, and leaves out the rest.
    pub async fn take_within<'i>(
        &mut self,
        store: &mut Store,
        ids: impl Iterator<Item = &'i Text>,
        most: usize,
    ) -> Result<Vec<usize>, StoreError> {
        let (first, mut new) = (self.all.len(), Vec::new());
        let place = |id: &'i Text| {
            *self.places.entry(id.clone()).or_insert_with(|| {
                new.push(id);
                first + new.len() - 1
            })
        };
        let mut places = Vec::from_iter(ids.map(place));
        let drafts = self.shelf.take(store, &new, most).await?;
        new.drain(drafts.len()..).for_each(|id| _ = self.places.remove(id));
        places.retain(|&place| place < first + new.len());
        self.all.reserve(new.len());
        for (&id, (shard, draft)) in new.iter().zip(drafts) {
            self.weight += draft.weight();
            self.all.push(InHand {
                id: id.clone(),
                shard,
                draft,
                awaited: None,
                is_changed: false,
                is_touched: false,
            });
        }
        let pending = self.all[first..].iter_mut().flat_map(|InHand { shard, draft, .. }| {
            draft.timeline.events.iter_mut().map(|one| (*shard, &mut one.event))
        });
        store.load_large_data(pending).await?.then_some(()).ok_or(StoreError::Overtaken)?;
        places.iter().for_each(|&place| self.touch(place));
        Ok(places)
    }

    pub fn has(&self, id: &str) -> bool {
        self.places.contains_key(id)
    }

    pub fn touch(&mut self, place: usize) {
        if !std::mem::replace(&mut self.all[place].is_touched, true) {
            self.touched.push(place);
        }
    }

    pub fn touched(&self) -> &[usize] {
        &self.touched
    }

    pub fn take_touched(&mut self) -> Vec<usize> {
        self.touched.iter().for_each(|&place| self.all[place].is_touched = false);
        std::mem::take(&mut self.touched)
    }

    /// Loads the parts that the timelines at distinct places lack.
    pub async fn load(
        &mut self,
        store: &mut Store,
        mut lacking: Vec<(usize, Lacking)>,
    ) -> Result<(), StoreError> {
        lacking.sort_unstable_by_key(|(place, _)| *place);
        let (mut rest, mut next, mut wanted) = (self.all.iter_mut(), 0, Vec::new());
        for (place, parts) in lacking {
            let InHand { id, draft, .. } = rest.nth(place - next).expect("it is in hand");
            next = place + 1;
            self.weight += parts.weight();
            wanted.push((id.as_str(), draft, parts));
        }
        store.load_parts(&mut wanted).await?.then_some(()).ok_or(StoreError::Overtaken)
    }

    /// Call it after a commit. It keeps some of those that await an end, which have timers as well.
    pub fn clear(&mut self, batching: &Batching) {
        let mut weight = 0;
        self.all.retain(|one| {
            weight += one.awaited.as_ref().map_or(0, |_| one.draft.weight());
            let stays = one.awaited.is_some() && weight <= batching.desk_bytes / 2;
            if !stays {
                self.shelf.keep(one.id.clone(), one.shard, &one.draft);
            }
            stays
        });
        self.shelf.trim(batching.shelf_bytes);
        self.places.clear();
        self.places.extend(self.all.iter().map(|one| one.id.clone()).zip(0..));
        (self.awaiting, self.weight) = (Vec::from_iter(0..self.all.len()), 0);
    }
}
