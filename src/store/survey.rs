//! Noting how far input is applied, and looking at every shard.

use super::{Error, Note, Op, Reply, Shard, ShardSurvey, Store};
use crate::domain::{Offsets, Partition, Source, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub shards: Vec<ShardSurvey>,
    /// What every shard has noted. A shard that lost writes lost its later notes with them, so
    /// this never claims more than the store holds.
    pub applied: Offsets,
}

impl Survey {
    /// Whether `shard` has noted the record at `source` as applied.
    pub fn has_noted(&self, shard: Shard, source: &Source) -> bool {
        let noted =
            self.shards.get(usize::from(shard)).and_then(|s| s.noted.get(&source.partition));
        noted.is_some_and(|&next| next > source.offset)
    }

    /// Whether every shard has noted the record at `source` as applied.
    pub fn has_applied(&self, source: &Source) -> bool {
        self.applied.get(&source.partition).is_some_and(|&next| next > source.offset)
    }

    /// A partition of which less is applied than `known` says, with both offsets.
    pub fn falls_short_of<'a>(&self, known: &'a Offsets) -> Option<(&'a Partition, i64, i64)> {
        known
            .iter()
            .map(|(partition, &next)| {
                (partition, self.applied.get(partition).map_or(0, |&n| n), next)
            })
            .find(|(_, applied, next)| applied < next)
    }
}

impl Store {
    /// Leaves out the outboxes and the queues, which cost the most.
    pub async fn survey(&mut self, notes: &[Note]) -> Result<Survey, Error> {
        self.look(notes, false).await
    }

    pub async fn survey_with_queues(&mut self) -> Result<Survey, Error> {
        self.look(&[], true).await
    }

    async fn look(&mut self, notes: &[Note], queues: bool) -> Result<Survey, Error> {
        let ops: Vec<_> = self
            .shards()
            .map(|shard| (shard, Op::Survey { notes: notes.to_vec(), queues }))
            .collect();
        let shards: Vec<_> =
            self.call(&ops).await?.into_iter().map(Reply::survey).collect::<Result<_, _>>()?;
        if shards.iter().any(|shard| shard.stamp.as_ref() != Some(&self.token)) {
            return Err(Error::Restamped);
        }
        let least = |partition: &Partition| {
            shards.iter().map(|shard| shard.noted.get(partition).copied()).min().flatten()
        };
        let applied = shards[0].noted.keys().filter_map(|p| Some((p.clone(), least(p)?))).collect();
        Ok(Survey { shards, applied })
    }

    /// The start of the hour in which the oldest waiting activity was registered.
    pub async fn oldest_waiting(&mut self) -> Result<Option<Timestamp>, Error> {
        let ops: Vec<_> = self.shards().map(|shard| (shard, Op::Hours)).collect();
        let mut hours = Vec::new();
        for reply in self.call(&ops).await? {
            let parse = |hour: Vec<u8>| String::from_utf8(hour).ok()?.parse::<i64>().ok();
            hours.extend(reply.values()?.into_iter().flatten().filter_map(parse));
        }
        Ok(hours.into_iter().min().map(|hour| Timestamp(hour * super::codec::HOUR)))
    }

    pub fn shard_of_activity(&self, activity_id: &str) -> Shard {
        self.shard_of(activity_id.as_bytes())
    }
}
