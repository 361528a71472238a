//! The names of a shard's keys. They share a hash tag, and so a cluster slot.

use crate::store::{Key, MAX_SHARDS, Shard};

pub const SLOTS: u16 = 16384;

pub struct ShardKeys {
    pub slot: u16,
    /// What comes before each key's own name.
    prefix: String,
}

impl ShardKeys {
    /// Those of every shard that a store may have.
    pub fn of_all_shards(namespace: &str) -> Vec<Self> {
        let keys = |(tag, slot)| Self { slot, prefix: format!("{namespace}:{{{tag}}}:") };
        (0..MAX_SHARDS).map(tag).map(keys).collect()
    }

    pub fn name(&self, key: Key) -> String {
        [&self.prefix, key.0].concat()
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
