//! Finding the events that repeat the `id` of one within the event window before them.
//!
//! Which is the repeat follows from their order, and not from which is read first. So an event may also
//! show that one which was read before it is a repeat after all.

use foldhash::HashMap;

use super::ReadEvent;
use crate::base::Timestamp;
use crate::rules::{Repeat, Rules};
use crate::store::{Claim, Fired, Identity, Store, StoreError};

fn identity(ReadEvent { event: (key, event, origin), .. }: &ReadEvent) -> Option<Identity<'_>> {
    Some(Identity { key, origin: origin.as_deref(), id: event.id.as_deref()? })
}

fn claim(ReadEvent { event: (_, event, _), fired }: &ReadEvent) -> Claim {
    Claim { time: event.time, source: event.source.clone(), item: event.item, fired: fired.clone() }
}

/// Whether one of `sorted` comes within the window before `claim`.
fn repeats(claim: &Claim, sorted: &[Claim], rules: &Rules) -> bool {
    let before = sorted.partition_point(|other| other.order() < claim.order());
    sorted[..before].last().is_some_and(|last| last.time + rules.event_window >= claim.time)
}

/// Says of each event whether it is a repeat, with an empty list if none has an id. Also returns the
/// events that these show to be repeats. No registration can look back to the time `old`. Events up to the
/// time `lost` may have been read before, by a reader whose claims the store has lost.
pub async fn find_repeats(
    store: &mut Store,
    events: &[ReadEvent],
    (old, lost): (Timestamp, Timestamp),
    rules: &Rules,
) -> Result<(Vec<bool>, Vec<(Repeat, Fired)>), StoreError> {
    let mut own = HashMap::<Identity, Vec<Claim>>::default();
    for (identity, event) in events.iter().filter_map(|event| Some((identity(event)?, event))) {
        own.entry(identity).or_default().push(claim(event));
    }
    if own.is_empty() {
        return Ok(Default::default());
    }
    let mut claims = Vec::from_iter(own);
    claims.iter_mut().for_each(|(_, own)| own.sort_unstable());
    claims.sort_unstable_by_key(|(identity, _)| *identity);
    // Of a backlog, only the ids that some activity could care about are worth their memory. A
    // repeat may come a window later, and a registration look back to it from a window after that.
    let is_old =
        |(_, own): &(_, Vec<Claim>)| own.iter().all(|one| one.time <= old - rules.event_window);
    let keys =
        Vec::from_iter(claims.iter().filter(|one| is_old(one)).map(|(identity, _)| identity.key));
    let mut found = store.look_up(&keys).await?.into_iter();
    claims.retain(|one| {
        !is_old(one) || found.next().is_some_and(|found| found.may_have_subscribers())
    });

    let (mut known, mut overtaken) = (HashMap::default(), Vec::new());
    let earlier = store.claim(&claims, rules.event_window).await?;
    for ((identity, mut all), mut earlier) in claims.into_iter().zip(earlier) {
        earlier.sort_unstable();
        earlier.dedup();
        let is_own =
            |one: &Claim| all.binary_search_by(|own| own.order().cmp(&one.order())).is_ok();
        let (mut doubtful, mut others): (Vec<_>, Vec<_>) = earlier.into_iter().partition(is_own);
        // One that is read again may have passed for new the first time.
        doubtful.retain(|one| one.time > lost);
        doubtful.extend(all.iter().take_while(|one| one.time <= lost).cloned());
        // So may the one that follows each. Even if others show it to be a repeat, their reader may have died
        // before it could say so.
        let next = |own: &Claim| others.partition_point(|other| other.order() < own.order());
        let mut following = Vec::from_iter(all.iter().map(next));
        following.dedup();
        doubtful.extend(following.into_iter().filter_map(|place| others.get(place)).cloned());
        all.append(&mut others);
        all.sort_unstable();
        for claim in doubtful.iter().filter(|one| repeats(one, &all, rules)) {
            let (time, source, fired) =
                (claim.time, claim.source.clone(), claim.fired.clone().unwrap_or_default());
            let (key, id) = (identity.key.clone(), identity.id.into());
            let number = claim.fired.as_ref().map_or(u16::MAX, |fired| fired.number);
            overtaken.push((Repeat { time, source, number, key, id }, fired));
        }
        known.insert(identity, all);
    }
    let is_repeat = |event| {
        let all = identity(event).and_then(|identity| known.get(&identity));
        all.is_some_and(|all| all.len() > 1 && repeats(&claim(event), all, rules))
    };
    Ok((events.iter().map(is_repeat).collect(), overtaken))
}
