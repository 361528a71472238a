//! The cancels by label that one shard has not finished with.
//!
//! Each timeline is given those that concern it whenever it is touched. Once the frontier has passed a
//! cancel, every registration before it is in the index, and the rest are visited through that.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::base::{Text, Timestamp};
use crate::rules::{Action, CommandPlace, Label, Labels, Repeat, TimedCommand, Timeline};
use crate::store::{Commit, LabelCancel};

type CancelName = (Timestamp, CommandPlace);

#[derive(Default)]
pub struct LabelCancels {
    open: BTreeMap<CancelName, LabelCancel>,
    /// By the names of their labels, and then by the labels. Few sets of names are in use, so a timeline
    /// finds its own cancels without looking at all that share one label with it.
    by_labels: BTreeMap<Vec<Text>, HashMap<Vec<Label>, Vec<CancelName>>>,
    /// Those to save, and those to drop.
    changed: BTreeMap<CancelName, Option<LabelCancel>>,
    /// Events that have turned out to be repeats. Their cancels may come later, or be in timelines already,
    /// so those stay open until they have been taken back.
    void: Vec<Repeat>,
    has_void_changed: bool,
}

pub fn labels_of(command: &TimedCommand) -> &Labels {
    let Action::Cancel { labels, .. } = &command.action else { unreachable!("it is a cancel") };
    labels
}

fn names(labels: &Labels) -> Vec<Text> {
    labels.all().iter().map(|(name, _)| name.clone()).collect()
}

impl LabelCancels {
    pub fn new(stored: Vec<LabelCancel>, void: Vec<Repeat>) -> Self {
        let mut all = Self::default();
        stored.into_iter().for_each(|cancel| all.add(cancel));
        Self { changed: BTreeMap::new(), void, ..all }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || self.has_void_changed
    }

    pub fn add(&mut self, cancel: LabelCancel) {
        let (name, labels) =
            ((cancel.command.time, cancel.command.place()), labels_of(&cancel.command));
        if !self.open.contains_key(&name) {
            self.by_labels
                .entry(names(labels))
                .or_default()
                .entry(labels.all().to_vec())
                .or_default()
                .push(name);
            self.open.insert(name, cancel);
            self.changed.insert(name, None);
        }
    }

    /// Notes the last id that has been visited for a cancel, or that there are no more.
    pub fn advance(&mut self, name: CancelName, after: Option<Text>) {
        if let Some((cancel, after)) = self.open.get_mut(&name).zip(after) {
            cancel.after = Some(after);
            self.changed.insert(name, None);
        } else if let Some(cancel) = self.open.remove(&name) {
            let labels = labels_of(&cancel.command);
            let alike = self.by_labels.entry(names(labels)).or_default();
            let same = alike.remove(labels.all()).into_iter().flatten();
            let others = Vec::from_iter(same.filter(|other| *other != name));
            alike.extend((!others.is_empty()).then(|| (labels.all().to_vec(), others)));
            self.by_labels.retain(|_, alike| !alike.is_empty());
            self.changed.insert(name, Some(cancel));
        }
    }

    pub fn make_void(&mut self, repeat: Repeat) {
        self.void.push(repeat);
        self.has_void_changed = true;
    }

    /// Every cancel up to the time `through` has come.
    pub fn forget_void(&mut self, through: Timestamp) {
        let (before, first) = (self.void.len(), self.open.keys().next().map(|&(time, _)| time));
        self.void.retain(|repeat| {
            repeat.time > through || first.is_some_and(|time| time <= repeat.time)
        });
        self.has_void_changed |= self.void.len() < before;
    }

    /// Those up to the time `through`, the earliest first.
    pub fn due(&self, through: Timestamp) -> impl Iterator<Item = (CancelName, &LabelCancel)> {
        self.open
            .iter()
            .take_while(move |((time, _), _)| *time <= through)
            .map(|(name, one)| (*name, one))
    }

    pub fn give_to(&self, timeline: &mut Timeline) {
        let mut own = Vec::new();
        for head in
            timeline.candidates().map(|activity| &activity.head).filter(|_| !self.open.is_empty())
        {
            for (names, alike) in &self.by_labels {
                let labels = head.labels.all().iter().filter(|(name, _)| names.contains(name));
                let found = alike.get(&Vec::from_iter(labels.cloned())).into_iter().flatten();
                own.extend(found.filter(|(time, _)| *time >= head.registered_at));
            }
        }
        for name in own {
            let command = &self.open[name].command;
            if self.void.iter().any(|repeat| repeat.is_of_command(command)) {
                timeline.commands.retain(|one| one.order() != command.order());
            } else {
                timeline.receive_command(command.clone());
            }
        }
    }

    pub fn save(&mut self, commit: &mut Commit) {
        if std::mem::take(&mut self.has_void_changed) {
            commit.save_void_cancels(&self.void);
        }
        for (name, finished) in std::mem::take(&mut self.changed) {
            commit.save_label_cancel(
                finished.as_ref().unwrap_or_else(|| &self.open[&name]),
                finished.is_none(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::Firing;
    use crate::rules::fixture::{Case, command, key, plain, source};

    #[test]
    fn the_cancel_of_a_repeat_does_not_count_whichever_comes_first() {
        let labels = Labels::parse(&["team=x"]).unwrap();
        let firing = Firing { source: source(1), event: 0, number: 0, trigger: "t".into() };
        let cancel = command(11_000, Action::Cancel { reason: None, labels });
        let command = TimedCommand { firing: Some(firing.into()), ..cancel };
        let repeat = Repeat {
            time: command.time,
            source: source(1),
            number: 0,
            key: key("b"),
            id: "e".into(),
        };
        for is_news_first in [true, false] {
            let mut cancels = LabelCancels::default();
            let mut timeline =
                Case::of(json!({"events": [plain("a")], "labels": {"team": "x"}})).timeline;
            if is_news_first {
                cancels.make_void(repeat.clone());
            }
            cancels.add(LabelCancel { command: command.clone(), after: None });
            cancels.give_to(&mut timeline);
            assert_eq!(timeline.commands.contains(&command), !is_news_first);

            cancels.make_void(repeat.clone());
            cancels.forget_void(Timestamp::MAX);
            cancels.give_to(&mut timeline);
            assert!(!timeline.commands.contains(&command));
        }
    }
}
