//! Running the repository's Python programs.

use std::process::Command;

use super::process::Process;

/// Runs a script, named from the repository's root, and gives what it printed.
#[track_caller]
pub fn run(script: &str, args: &[&str]) -> String {
    let python = std::env::var_os("EVENTWAIT_TEST_PYTHON")
        .expect("EVENTWAIT_TEST_PYTHON is not set; run the tests with scripts/test");
    let mut command = Command::new(python);
    command.current_dir(env!("CARGO_MANIFEST_DIR")).arg(script).args(args);
    let mut process = Process::spawn(&mut command);
    assert!(process.await_exit().success(), "{script} failed");
    process.stdout()
}
