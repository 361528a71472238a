//! Bounding the time that filters take in one step.

use std::cell::{Cell, RefCell};

use crate::domain::{EventKey, Marked};

/// What an evaluation costs besides its steps.
const STEPS_PER_EVALUATION: u64 = 10;

pub struct Budget {
    per_visit: u64,
    allowed: Cell<u64>,
    spent: Cell<u64>,
    /// The key of the costliest single visit, and that cost.
    hottest: RefCell<Option<(u64, EventKey)>>,
}

impl Budget {
    pub fn new(steps: u64, per_visit: u64) -> Self {
        Self {
            per_visit,
            allowed: Cell::new(steps),
            spent: Cell::new(0),
            hottest: RefCell::default(),
        }
    }

    pub fn spend(&self, key: &EventKey, marked: &Marked) {
        let cost = marked.evaluations * STEPS_PER_EVALUATION + marked.filter_steps;
        self.allowed.set(self.allowed.get().saturating_add(self.per_visit));
        self.spent.set(self.spent.get() + cost);
        if cost > self.hottest.borrow().as_ref().map_or(self.per_visit, |(most, _)| *most) {
            self.hottest.replace(Some((cost, key.clone())));
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent.get() > self.allowed.get()
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    pub fn hottest_key(&self) -> Option<EventKey> {
        self.hottest.borrow().as_ref().map(|(_, key)| key.clone())
    }
}
