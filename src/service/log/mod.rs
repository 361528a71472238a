//! Each shard's log in the state topic, of which Redis has a copy.
//!
//! A commit is one record, or a few if it is large, with all that it changed. A record for each activity
//! would cost the brokers more than the completions do, and would leave healing as slow as the
//! brokers' cleaner is late. So each key is used once. Now and then the owner writes a *snapshot*, which is
//! all its state again spread over some commits, and what came before that is then deleted.
//!
//! | file | job |
//! |---|---|
//! | `record` | a commit as Kafka records |
//! | `follower` | putting one shard's commits together again |
//! | `janitor` | deleting what snapshots have replaced |

mod follower;
mod janitor;
mod record;

pub use follower::Follower;
pub use janitor::delete_replaced;
pub use record::{LogKey, claim, records};
