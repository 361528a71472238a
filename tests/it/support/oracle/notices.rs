//! Which reminders and `deadline-passed` notices an activity may get, and which it must.

use super::{Case, Deadline, Verdict, of_type};
use crate::support::output::Output;
use crate::support::time::{Ms, instant};

impl Case<'_> {
    /// `ended` is the completion's `completed_at`, if there is one.
    pub(super) fn judge_notices(&self, notices: &[&Output], ended: Option<Ms>) -> Verdict {
        let times = |kind| of_type(notices, kind).map(|n| instant(&n.json["due_at"])).collect();
        let (reminded, passed): (Vec<_>, Vec<_>) = (times("reminder"), times("deadline-passed"));
        let deadline = self.activity.deadline.map(|deadline| deadline.at);
        for notice in of_type(notices, "reminder").chain(of_type(notices, "deadline-passed")) {
            require!(Some(instant(&notice.json["deadline"])) == deadline, "`deadline` is wrong");
        }
        // Like a completion, a notice is never dated before the registration.
        let due = deadline.map(|at| at.max(self.activity.registered));
        require!(passed.iter().all(|&time| Some(time) == due), "`due_at` is not {due:?}");
        self.judge_reminders(&reminded, ended)?;
        self.judge_deadline_notices(passed.len(), ended)
    }

    fn judge_reminders(&self, sent: &[Ms], ended: Option<Ms>) -> Verdict {
        let activity = self.activity;
        require!(sent.is_sorted_by(|a, b| a < b), "reminders are repeated or out of order");
        for &due in sent {
            require!(activity.reminders.contains(&due), "no reminder was asked for at {due}");
            require!(due > activity.registered, "a reminder is not after the registration");
            let late = ended.is_some_and(|ended| self.clearly_before(ended, due));
            require!(!late, "the reminder at {due} is due after the completion");
        }
        // A reminder gives way to a later one, or to the completion, that fell due with it.
        let last = activity.reminders.iter().filter(|&&due| due > activity.registered).max();
        require!(ended.is_some() || sent.last() == last, "the last reminder was not sent");
        Ok(())
    }

    fn judge_deadline_notices(&self, count: usize, ended: Option<Ms>) -> Verdict {
        let allowed = match self.activity.deadline.filter(|deadline| !deadline.completes) {
            None => 0..=0,
            Some(Deadline { at, .. }) => match ended {
                Some(ended) if self.clearly_before(ended, at) => 0..=0,
                Some(ended) if !self.clearly_before(at.max(self.activity.registered), ended) => {
                    0..=1
                }
                _ => 1..=1,
            },
        };
        require!(allowed.contains(&count), "{count} `deadline-passed` notices, not {allowed:?}");
        Ok(())
    }
}
