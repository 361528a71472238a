//! Lets only a few heavy tests run at once, so that they do not starve the others.

use std::cell::OnceCell;
use std::sync::{Condvar, Mutex};

const AT_ONCE: usize = 3;

static RUNNING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

thread_local! {
    static SLOT: OnceCell<Slot> = const { OnceCell::new() };
}

/// Waits for a slot, which the test keeps until its thread ends. A second call does nothing, so a
/// test can take its slot before it starts servers of its own.
pub fn acquire_slot() {
    SLOT.with(|slot| {
        slot.get_or_init(|| {
            *FREED.wait_while(RUNNING.lock().unwrap(), |running| *running >= AT_ONCE).unwrap() += 1;
            Slot
        });
    });
}

struct Slot;

impl Drop for Slot {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}
