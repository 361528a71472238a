//! The names of a shard's keys. They share a hash tag, and so a cluster slot.

use crate::store::{MAX_SHARDS, Queue, Shard};

pub const SLOTS: u16 = 16384;

pub struct ShardKeys {
    pub slot: u16,
    pub meta: String,
    pub activities: String,
    pub keys: String,
    pub spill: String,
    pub index: String,
    pub outbox: String,
    pub hours: String,
    pub queues: [String; 5],
    /// For each [`Legacy`](crate::store::Legacy), the key that format 1 used.
    pub legacy: [String; 4],
}

impl ShardKeys {
    /// The keys of every shard that a store may have.
    pub fn of_all_shards(namespace: &str) -> Vec<Self> {
        let keys = |shard| {
            let (tag, slot) = tag(shard);
            let key = |name: &str| format!("{namespace}:{{{tag}}}:{name}");
            Self {
                slot,
                meta: key("meta"),
                activities: key("activities"),
                keys: key("keys2"),
                spill: key("spill2"),
                index: key("index"),
                outbox: key("outbox"),
                hours: key("hours"),
                queues: ["timers", "held2", "history", "ids2", "commands"].map(key),
                legacy: ["keys", "spill", "held", "ids"].map(key),
            }
        };
        (0..MAX_SHARDS).map(keys).collect()
    }

    pub fn queue(&self, queue: Queue) -> &String {
        &self.queues[queue as usize]
    }
}

/// The least number whose slot lies in the shard's stretch of slots, with that slot. Stretches
/// go in bit-reversed order, so any number of shards spreads evenly over the slots.
fn tag(shard: Shard) -> (u32, u16) {
    let stretch = u16::from((shard as u8).reverse_bits());
    let slot = |tag: u32| {
        crc16::State::<crc16::XMODEM>::calculate(compact_str::format_compact!("{tag}").as_bytes())
            % SLOTS
    };
    (0..)
        .map(|tag| (tag, slot(tag)))
        .find(|(_, slot)| slot / (SLOTS / MAX_SHARDS) == stretch)
        .expect("numbers reach every slot")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_shards_take_one_sixteenth_of_the_slots_each() {
        let mut stretches: Vec<_> = (0..16).map(|shard| tag(shard).1 / 1024).collect();
        stretches.sort_unstable();
        assert_eq!(stretches, (0..16).collect::<Vec<_>>());
    }
}
