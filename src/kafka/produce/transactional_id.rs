//! Which `transactional.id` a relay gets. The broker keeps each for a week.
//!
//! Some brokers can lose the marker that aborts a transaction, and the next commit under the same
//! id would then make its messages visible after all. So an id is used again only if its last
//! transaction is known to have committed. Any other is abandoned.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::kafka::BrokerError;

/// After this many ids are abandoned with no commit between them, each new one waits for `PAUSE`.
const WITHOUT_PAUSE: u32 = 10;
const PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct TransactionalIds(Mutex<IdPool>);

#[derive(Default)]
struct IdPool {
    idle: Vec<String>,
    /// How many were abandoned since the last commit.
    abandoned: u32,
    /// When the last of them was, and why.
    last_failure: Option<(Instant, BrokerError)>,
}

/// One producer's id. Dropping it gives it back, unless it is abandoned.
pub struct TransactionalId<'a> {
    pool: &'a Mutex<IdPool>,
    pub name: String,
    abandoned: bool,
}

impl TransactionalIds {
    /// During a pause, this repeats the error that led to it.
    pub fn take(&self, namespace: &str, now: Instant) -> Result<TransactionalId<'_>, BrokerError> {
        let pool = &mut *self.0.lock();
        let name = match (pool.idle.pop(), &pool.last_failure) {
            (Some(name), _) => name,
            (None, Some((at, error))) if pool.abandoned >= WITHOUT_PAUSE && now < *at + PAUSE => {
                return Err(match error {
                    BrokerError::Misconfigured(_) => error.clone(),
                    // The caller has acted on the first report, as by making messages smaller.
                    _ => BrokerError::Unavailable(error.to_string()),
                });
            }
            (None, _) => format!("{namespace}.relay.{:016x}", fastrand::u64(..)),
        };
        Ok(TransactionalId { pool: &self.0, name, abandoned: false })
    }
}

impl TransactionalId<'_> {
    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Runs one whole transaction.
    pub fn transact(
        &mut self,
        transaction: impl FnOnce() -> Result<(), BrokerError>,
    ) -> Result<(), BrokerError> {
        // First, so that it holds after a panic too.
        self.abandoned = true;
        let result = transaction();
        let pool = &mut *self.pool.lock();
        match &result {
            Ok(()) => (self.abandoned, pool.abandoned) = (false, 0),
            Err(error) => {
                pool.abandoned += 1;
                pool.last_failure = Some((Instant::now(), error.clone()));
            }
        }
        result
    }
}

impl Drop for TransactionalId<'_> {
    fn drop(&mut self) {
        if !self.abandoned {
            self.pool.lock().idle.push(std::mem::take(&mut self.name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denied() -> BrokerError {
        BrokerError::Misconfigured("denied".to_owned())
    }

    /// The id of a relay that makes one transaction, and then stops.
    fn run(ids: &TransactionalIds, now: Instant, commits: bool) -> Result<String, BrokerError> {
        let mut id = ids.take("n", now)?;
        let result = id.transact(|| if commits { Ok(()) } else { Err(denied()) });
        assert_eq!((result.is_ok(), id.is_abandoned()), (commits, !commits));
        Ok(id.name.clone())
    }

    #[test]
    fn an_id_is_used_again_after_a_commit_and_never_after_a_failure() {
        let (ids, now) = (TransactionalIds::default(), Instant::now());
        let [first, second, third] =
            [true, false, true].map(|commits| run(&ids, now, commits).unwrap());
        assert_eq!(first, second);
        assert_ne!(second, third);
    }

    #[test]
    fn two_producers_never_share_an_id() {
        let (ids, now) = (TransactionalIds::default(), Instant::now());
        run(&ids, now, true).unwrap();
        let [one, other] = [(); 2].map(|()| ids.take("n", now).unwrap());
        assert_ne!(one.name, other.name);
    }

    #[test]
    fn transactions_that_keep_failing_get_new_ids_slowly_until_one_commits() {
        let (ids, start) = (TransactionalIds::default(), Instant::now());
        (0..WITHOUT_PAUSE).for_each(|_| drop(run(&ids, start, false).unwrap()));
        assert_eq!(run(&ids, start, false), Err(denied()));
        run(&ids, Instant::now() + PAUSE, false).unwrap();
        assert_eq!(run(&ids, start, true), Err(denied()));

        run(&ids, Instant::now() + PAUSE, true).unwrap();
        (0..WITHOUT_PAUSE).for_each(|_| drop(run(&ids, start, false).unwrap()));
    }
}
