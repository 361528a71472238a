//! A Redis with TLS and the manual's ACL user. The test itself uses its plaintext port.

use std::process::Command;

use redis::{FromRedisValue, Value};

use super::certificates::Certificates;
use super::{MANUAL, PASSWORD};
use crate::support::private_redis::PrivateRedis;
use crate::support::{Namespace, ports, wait};

pub const ADMIN_PASSWORD: &str = "hunter2-admin";

pub struct SecuredRedis {
    server: PrivateRedis,
    pub tls_port: u16,
}

pub fn documented_acl() -> &'static str {
    MANUAL.lines().find(|line| line.starts_with("ACL SETUSER eventwait ")).unwrap()
}

/// The server's options for TLS on `port`, which by default demand a client certificate.
pub fn tls_options(certificates: &Certificates, port: u16) -> Vec<String> {
    let files = [("ca-cert", "ca.pem"), ("cert", "server.pem"), ("key", "server.key")];
    let files = files.map(|(kind, name)| [format!("--tls-{kind}-file"), certificates.path(name)]);
    [files.concat(), vec!["--tls-port".to_owned(), port.to_string()]].concat()
}

impl SecuredRedis {
    /// The user is named after the namespace, and has [`PASSWORD`].
    pub fn start(ns: &Namespace, certificates: &Certificates, options: &[&str]) -> Self {
        let tls_port = ports::free_port();
        let tls = tls_options(certificates, tls_port);
        let mut all = vec!["--requirepass", ADMIN_PASSWORD, "--appendonly", "yes"];
        all.extend(tls.iter().map(String::as_str).chain(options.iter().copied()));
        let redis = Self { server: PrivateRedis::start(&all), tls_port };
        let fill = |word: &str| word.replace("eventwait", &ns.name).replace("PASSWORD", PASSWORD);
        let words: Vec<_> = documented_acl().split(' ').map(fill).collect();
        redis.run::<()>(&words.iter().map(String::as_str).collect::<Vec<_>>());
        redis
    }

    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(self.server.url(Some(ADMIN_PASSWORD))).unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut client.get_connection().unwrap()).unwrap()
    }

    pub fn url(&self) -> String {
        format!("rediss://127.0.0.1:{}", self.tls_port)
    }

    /// Requires that an instance listens on the channel, and that Redis has denied it nothing.
    #[track_caller]
    pub fn assert_sufficed(&self, ns: &Namespace) {
        let channel = format!("{}:outbox", ns.name);
        wait::until("a subscriber", || {
            self.run::<(String, u32)>(&["PUBSUB", "NUMSUB", &channel]).1 > 0
        });
        assert_eq!(self.run::<Value>(&["ACL", "LOG"]), Value::Array(Vec::new()));
    }
}

/// Gives the command all that the user needs to get in. A later variable or flag replaces these.
pub fn log_in(command: &mut Command, ns: &Namespace, certificates: &Certificates) {
    command
        .env("EVENTWAIT_REDIS_USERNAME", &ns.name)
        .env("EVENTWAIT_REDIS_PASSWORD", PASSWORD)
        .env("EVENTWAIT_REDIS_CA_FILE", certificates.path("ca.pem"))
        .env("EVENTWAIT_REDIS_CERT_FILE", certificates.path("client.pem"))
        .env("EVENTWAIT_REDIS_KEY_FILE", certificates.path("client.key"));
}
