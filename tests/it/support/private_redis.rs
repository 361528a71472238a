//! A Redis for one test alone, which may be configured, inspected or killed.

use std::process::Command;

use nix::sys::signal::Signal;
use redis::{Connection, FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use super::process::Process;
use super::{ports, servers, wait};

pub struct PrivateRedis {
    pub process: Process,
    pub port: u16,
    command: Command,
    data: TempDir,
}

impl PrivateRedis {
    pub fn start(options: &[&str]) -> Self {
        Self::of(&servers::redis_program(), options)
    }

    /// Runs another version of the server.
    pub fn of(program: &str, options: &[&str]) -> Self {
        Self::launch(program, String::new, options)
    }

    /// `config` gives the settings file, afresh for each try, since a port in it may be taken.
    pub fn launch(program: &str, config: impl Fn() -> String, options: &[&str]) -> Self {
        for _ in 0..5 {
            let (port, data) = (ports::free_port(), TempDir::new().unwrap());
            let file = data.path().join("redis.conf");
            let common = format!("bind 127.0.0.1\nport {port}\nsave \"\"\n");
            std::fs::write(&file, common + &config()).unwrap();
            let mut command = Command::new(program);
            command.current_dir(data.path()).arg(file).args(options);
            if let Some(process) = spawn(&mut command) {
                return Self { process, port, command, data };
            }
        }
        panic!("found no free port for Redis");
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, password: Option<&str>) -> String {
        let user = password.map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{user}{}", self.address())
    }

    pub fn connection(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.url(None))?.get_connection()?;
        connection.set_read_timeout(Some(wait::TIMEOUT))?;
        Ok(connection)
    }

    /// Runs a command, whose words are separated by spaces.
    pub fn try_query<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query(&mut self.connection()?)
    }

    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_query(command).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.query(command)
    }

    /// A field of `INFO`; `None` if it has none such, or the server does not answer.
    pub fn info<T: FromRedisValue>(&self, field: &str) -> Option<T> {
        self.try_query::<InfoDict>("INFO").ok()?.get(field)
    }

    pub fn is_primary(&self) -> bool {
        self.info::<String>("role").is_some_and(|role| role == "master")
    }

    /// Whether this server is a replica of `primary`, and both know it to be up to date.
    pub fn follows(&self, primary: &Self) -> bool {
        let listed = format!("port={},state=online", self.port);
        self.info::<String>("master_link_status").is_some_and(|status| status == "up")
            && primary.try_query::<String>("INFO replication").is_ok_and(|i| i.contains(&listed))
    }

    #[track_caller]
    pub fn follow(&self, primary: &Self) {
        primary.run("CONFIG SET repl-diskless-sync-delay 0");
        self.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait::until("the replica to be online", || self.follows(primary));
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.process.signal(Signal::SIGKILL);
        self.process.await_exit();
    }

    /// Starts a killed server again, on its port and with its files.
    #[track_caller]
    pub fn restart(&mut self) {
        // An outgoing connection of any process may hold the port for a while.
        self.process = wait::until_some("Redis to get its port back", || spawn(&mut self.command));
    }

    pub fn snapshot(&self) -> Vec<u8> {
        self.run("SAVE");
        std::fs::read(self.data.path().join("dump.rdb")).unwrap()
    }

    /// Kills the server, and starts it from `snapshot`.
    #[track_caller]
    pub fn restore(&mut self, snapshot: &[u8]) {
        self.kill();
        std::fs::write(self.data.path().join("dump.rdb"), snapshot).unwrap();
        self.restart();
    }
}

/// A URL that names all of `servers`.
pub fn url_of(servers: &[PrivateRedis]) -> String {
    format!("redis://{}", Vec::from_iter(servers.iter().map(PrivateRedis::address)).join(","))
}

/// `None` if a port was taken.
fn spawn(command: &mut Command) -> Option<Process> {
    let mut process = Process::spawn(command);
    let started = wait::until_some("Redis to start", || {
        let log = process.stdout();
        if log.contains("Ready to accept connections") || log.contains("Sentinel ID is") {
            return Some(true);
        }
        process.has_exited().then_some(false)
    });
    assert!(started || process.output().contains("Address already in use"), "Redis did not start");
    started.then_some(process)
}
