//! Lets only a few heavy tests run at once, so that they do not starve the others.

use std::cell::OnceCell;
use std::sync::{Condvar, Mutex};

const AT_ONCE: usize = 3;

static RUNNING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

thread_local! {
    static TURN: OnceCell<Turn> = const { OnceCell::new() };
}

/// Waits for this test's turn, which lasts until its thread ends. A second call does nothing, so a
/// test can take its turn before it starts servers of its own.
pub fn take_turn() {
    TURN.with(|turn| {
        turn.get_or_init(|| {
            *FREED.wait_while(RUNNING.lock().unwrap(), |running| *running >= AT_ONCE).unwrap() += 1;
            Turn
        });
    });
}

struct Turn;

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}
