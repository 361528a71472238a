//! One running `eventwait serve`.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::api::Api;
use super::process::Process;
use super::wait;

pub struct Instance {
    pub process: Process,
    pub port: u16,
}

impl Instance {
    /// Runs `command`, and returns once the instance is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut instance = Self::spawn(command);
        instance.await_ready();
        instance
    }

    /// Runs `command`, and returns once the instance answers HTTP.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let port = process.await_port(Process::stderr, "listening on http://127.0.0.1:");
        Self { process, port }
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        wait::until("/readyz to answer 200", || {
            assert!(!self.process.has_exited(), "the instance exited before it was ready");
            self.status("/readyz") == Some(200)
        });
    }

    pub fn api(&self) -> Api {
        Api::on(self.port)
    }

    pub fn status(&self, path: &str) -> Option<u16> {
        http_status(self.port, path)
    }

    /// The series of `/metrics` with this name: the labels of each as written, and its value.
    pub fn metric(&self, name: &str) -> Vec<(String, f64)> {
        let text = get(self.port, "/metrics").unwrap().body_mut().read_to_string().unwrap();
        let series = text.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        series
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .map(|(labels, value)| (labels.to_owned(), value.parse().unwrap()))
            .collect()
    }

    /// Waits until the metrics blame this partition, and no other, for a stalled frontier.
    #[track_caller]
    pub fn await_stalled_by(&self, topic: &str, partition: i32) {
        let expected = format!(r#"{{topic="{topic}",partition="{partition}"}}"#);
        wait::until(&format!("the frontier to be stalled by {expected} alone"), || {
            let stalled = self.metric("eventwait_frontier_stalled_seconds");
            matches!(&stalled[..], [(labels, seconds)] if *labels == expected && *seconds > 0.0)
        });
    }

    /// Waits for a line of the log that contains all of `parts`.
    #[track_caller]
    pub fn await_log(&self, parts: &[&str]) {
        wait::until(&format!("a line of the log with {parts:?}"), || {
            self.process.stderr().lines().any(|line| parts.iter().all(|part| line.contains(part)))
        });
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
    Some(get(port, path)?.status().as_u16())
}

fn get(port: u16, path: &str) -> Option<ureq::http::Response<ureq::Body>> {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(10)))
        .build()
        .into();
    agent.get(format!("http://127.0.0.1:{port}{path}")).call().ok()
}
