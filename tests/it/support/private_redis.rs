//! A Redis for one test alone, which may be configured, inspected or killed.

use std::process::Command;

use tempfile::TempDir;

use super::process::Process;
use super::{ports, servers, wait};

pub struct PrivateRedis {
    pub process: Process,
    pub port: u16,
    _data: TempDir,
}

impl PrivateRedis {
    pub fn start(options: &[&str]) -> Self {
        for _ in 0..5 {
            let (port, data) = (ports::free_port(), TempDir::new().unwrap());
            let mut process = Process::spawn(
                Command::new(servers::redis_program())
                    .current_dir(data.path())
                    .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
                    .args(options),
            );
            let started = wait::until_some("Redis to start", || {
                if process.stdout().contains("Ready to accept connections") {
                    return Some(true);
                }
                process.has_exited().then_some(false)
            });
            if started {
                return Self { process, port, _data: data };
            }
            assert!(process.output().contains("Address already in use"), "Redis did not start");
        }
        panic!("found no free port for Redis");
    }

    pub fn url(&self, password: Option<&str>) -> String {
        let user = password.map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{user}127.0.0.1:{}", self.port)
    }
}
