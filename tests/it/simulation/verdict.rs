//! What must hold at the end of a run.

use eventwait::kafka::{Message, Topic};
use eventwait::store::{Key, Op};

use super::store::{MOST_SHARDS, SimulatedRedis};
use super::world::World;
use crate::histories::judge::{Delivery, Published, Terms, violations};

/// The fields that a shard's state keeps for good: its symbols, the triggers' counts and the window.
const LEDGER: [&[u8]; 3] = [b"Y", b"T", b"W"];

pub fn judge(world: &World, history: &[Delivery], terms: Terms) -> Result<(), String> {
    // The dead letters are left out, since the judge would let a refusal that has one come twice.
    let state = world.state();
    let messages = state.output.iter().filter(|message| message.topic != Topic::DeadLetters);
    let json = |message: &Message| serde_json::from_slice(&message.value).unwrap();
    let published = Published { messages: messages.map(json).collect(), ..Published::default() };
    let found = violations(history, &published, terms);
    let kind = if terms.is_at_least_once { "without transactions" } else { "with transactions" };
    found.first().map_or(Ok(()), |first| Err(format!("{kind}, {}", first.account)))
}

/// What the store has besides its ledgers, if it has anything.
pub fn leftovers(redis: &SimulatedRedis) -> Option<String> {
    let ledger = Op::Get { hash: Key::STATE, fields: LEDGER.map(Vec::from).into() };
    let count = |shard| redis.primary.run("", shard, &ledger).unwrap().members().unwrap().len();
    let allowed = |key| if key == Key::STATE { (0..MOST_SHARDS).map(count).sum() } else { 0 };
    let keys = Key::all().filter(|key| ![Key::META, Key::DOCUMENTS].contains(key));
    let left = Vec::from_iter(keys.filter(|&key| redis.primary.len(key) > allowed(key)));
    (!left.is_empty()).then(|| {
        let shards =
            (0..MOST_SHARDS).filter(|_| super::is_alone()).map(|one| redis.primary.snapshot(one));
        format!("something is left in {left:?}\n{:?}", Vec::from_iter(shards))
    })
}
