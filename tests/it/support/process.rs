//! A child process whose output is kept, shown if the test fails, and which ends with the test.

use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::wait;

/// The service's binary, free of any settings in the developer's environment.
pub fn eventwait() -> Command {
    eventwait_at(env!("CARGO_BIN_EXE_eventwait"))
}

/// Likewise, for another build.
pub fn eventwait_at(path: &str) -> Command {
    let mut command = Command::new(path);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("EVENTWAIT_") {
            command.env_remove(name);
        }
    }
    command.env_remove("RUST_LOG");
    command
}

pub struct Process {
    child: Child,
    command_line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let command_line = format!("{command:?}");
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command_line}: {error}"));
        Self { child, command_line, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Everything it has printed, on either stream.
    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // The id of a process that has been reaped may belong to another.
        assert!(!self.has_exited(), "the process exited before it was sent {signal}");
        kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        wait::until_some("the process to exit", || self.child.try_wait().unwrap())
    }

    /// Waits for a whole line with `marker` in the chosen stream, and gives the port after it.
    #[track_caller]
    pub fn await_port(&mut self, stream: fn(&Self) -> String, marker: &str) -> u16 {
        wait::until_some(&format!("a line with {marker:?}"), || {
            assert!(!self.has_exited(), "the process exited before it printed {marker:?}");
            let text = stream(self);
            let (line, _) = text.split_once(marker)?.1.split_once('\n')?;
            line.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let exited = self.child.try_wait().ok().flatten();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let state = exited.map_or("still running".to_owned(), |status| status.to_string());
            eprintln!("---- {} ({state})", self.command_line);
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            for line in &lines[lines.len().saturating_sub(100)..] {
                eprintln!("{line:.500}");
            }
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned()
}
