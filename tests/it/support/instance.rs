//! One running `eventwait serve`.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::process::Process;
use super::wait;

pub struct Instance {
    pub process: Process,
    port: u16,
}

impl Instance {
    /// Runs `command`, and returns once the instance is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let port = process.await_port(Process::stderr, "listening on http://127.0.0.1:");
        let mut instance = Self { process, port };
        wait::until("/readyz to answer 200", || {
            assert!(!instance.process.has_exited(), "the instance exited before it was ready");
            instance.status("/readyz") == Some(200)
        });
        instance
    }

    pub fn status(&self, path: &str) -> Option<u16> {
        http_status(self.port, path)
    }

    /// Sends SIGTERM, and requires a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.signal(Signal::SIGTERM);
        assert_eq!(self.process.await_exit().code(), Some(0), "exit code after SIGTERM");
    }

    #[track_caller]
    pub fn kill(mut self) {
        self.process.signal(Signal::SIGKILL);
        self.process.await_exit();
    }
}

/// The status of a `GET` on loopback, or `None` if nothing answered.
pub fn http_status(port: u16, path: &str) -> Option<u16> {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(10)))
        .build()
        .into();
    let response = agent.get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
    Some(response.status().as_u16())
}
