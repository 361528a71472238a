//! Restoring the store from Kafka, on top of whatever it still has.
//!
//! The state is loaded from its log, as at any takeover. What the log lacks is then made again from it and
//! from recent input: the subscriptions, the held events and the inboxes. Nothing is decided or published,
//! and instances stay out until the last step, so a rebuild may stop anywhere.

use tracing::warn;

use super::gaps::{self, Gap};
use super::rehold::Rehold;
use super::resubscribe::resubscribe;
use super::{RebuildMember, RebuildProgress, TakenStore};
use crate::base::Offsets;
use crate::kafka::Kafka;
use crate::service::ServiceError;
use crate::service::journal::{Journal, JournalRecord};
use crate::service::owner::{Loading, Takeover};
use crate::service::state::InstanceState;
use crate::store::{Document, Load, Store, StoreToken, Version};

#[derive(Clone, Copy)]
pub struct Rebuild<'a> {
    pub state: &'a InstanceState,
    pub kafka: &'a dyn Kafka,
    pub progress: &'a RebuildProgress,
    /// Go on although input that the store needs is gone.
    pub accept_gap: bool,
}

pub struct Summary {
    pub waiting: i64,
    /// What Kafka has lost, and what follows from that.
    pub unrecoverable: Vec<String>,
}

impl Rebuild<'_> {
    /// Leaves the store whole, and still taken. The caller lets the instances in.
    pub async fn run(
        &self,
        taken: &mut TakenStore,
        membership: &mut RebuildMember<'_>,
    ) -> Result<Summary, ServiceError> {
        let (Self { state, kafka, progress, accept_gap }, store) = (*self, &mut taken.store);
        let StoreToken { shards, epoch, .. } = store.token();
        progress.set_error(None);
        kafka.sink().send(&[JournalRecord::Store { shards, epoch }.message()])?;
        // Only now that the instances are stopped does the journal have all that they did.
        let journal = Journal::read(kafka)?;
        for (name, id) in &journal.names {
            if let Some(definition) = journal.contents.get(id) {
                store.define(name, definition, Load::Always).await?;
            }
        }
        // If all shards are from one instant, their keys lack only what came after it.
        let before = store.read_status().await?;
        let is_even = taken.is_intact && before.has_written(before.relied_on());
        let report = |total: Option<i64>, read| match total {
            Some(total) => progress.begin("loading the state", total),
            None => progress.advance(read),
        };
        let mut loading = Loading {
            accept_gap,
            progress: &report,
            changed: is_even.then(Default::default),
            gaps: Vec::new(),
        };
        let ranges = gaps::input_ranges(kafka)?;
        let load = async |publisher: &mut dyn crate::kafka::Publisher, shards: &[u16]| {
            let takeover = Takeover { state, kafka, store: store.fork() };
            let mut tenure = takeover.begin(publisher, shards, Some(&mut loading)).await?;
            let gaps = gaps::find(kafka, &store.read_status().await?, &gaps::input_ranges(kafka)?)?;
            self.give_up(store, &gaps).await?;
            gaps.iter().for_each(|gap| tenure.go_on_from(&gap.from, gap.is_replaced));
            loading.gaps.extend(gaps.into_iter().map(|gap| gap.message));
            while !tenure.is_saved() {
                tenure.commit(publisher).await?;
            }
            Ok(store.rewind_inboxes(tenure.number()).await?)
        };
        membership.as_owner(load).await?;
        loading.gaps.sort();
        loading.gaps.dedup();

        progress.begin("subscribing again", 0);
        let publisher = &mut *membership.publisher;
        resubscribe(store, loading.changed, publisher).await?;
        let holds = if is_even && loading.gaps.is_empty() { before.pushed } else { Offsets::new() };
        let rehold = Rehold { state, kafka, journal: &Journal::read(kafka)?, progress };
        loading.gaps.extend(rehold.run(store, (ranges, &holds), publisher).await?);
        store.make_dependable().await?;
        Ok(Summary { waiting: store.read_status().await?.waiting(), unrecoverable: loading.gaps })
    }

    /// Fails unless there are no gaps, or a person has accepted them.
    async fn give_up(&self, store: &mut Store, gaps: &[Gap]) -> Result<(), ServiceError> {
        if self.accept_gap {
            store.write_document(Document::GapAccepted, Version::Any, &store.now()).await?;
        } else if !gaps.is_empty() {
            // If another rebuild has taken over, the instances may have applied that input since.
            store.read_status().await?;
            return Err(ServiceError::Gap(
                Vec::from_iter(gaps.iter().map(|gap| &*gap.message)).join("; "),
            ));
        }
        // Said now as well as at the end, since a second try will find no gap to report.
        gaps.iter().for_each(|gap| warn!("unrecoverable: {}", gap.message));
        let origin = |gap: &Gap| {
            JournalRecord::Origin { from: gap.from.clone(), replaced: gap.is_replaced }.message()
        };
        Ok(self.kafka.sink().send(&Vec::from_iter(gaps.iter().map(origin)))?)
    }
}
