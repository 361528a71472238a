//! Running `eventwait rebuild`.

use std::process::Command;

use super::namespace::Namespace;
use super::process::{self, Process};

/// Starts a rebuild with the settings that an instance would have, given these flags.
pub fn spawn(ns: &Namespace, flags: &[&str]) -> Process {
    let serve = ns.serve(flags);
    let mut command: Command = process::eventwait();
    command.arg("rebuild").args(serve.get_args().skip(1));
    Process::spawn(command.current_dir(serve.get_current_dir().unwrap()))
}

/// Runs a rebuild that must succeed, and gives its summary.
#[track_caller]
pub fn run(ns: &Namespace, flags: &[&str]) -> String {
    finish(spawn(ns, flags)).stdout()
}

/// Waits for a rebuild that must succeed.
#[track_caller]
pub fn finish(mut process: Process) -> Process {
    assert_eq!(process.await_exit().code(), Some(0), "the exit code of the rebuild");
    process
}

/// Runs a rebuild that must fail, and gives what it said.
#[track_caller]
pub fn refusal(ns: &Namespace, flags: &[&str]) -> String {
    let mut process = spawn(ns, flags);
    assert_eq!(process.await_exit().code(), Some(1), "the exit code of the rebuild");
    process.stderr()
}
