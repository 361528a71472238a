//! One namespace with a Redis of its own, which a test can empty or restore.

use crate::support::instance::Instance;
use crate::support::private_redis::PrivateRedis;
use crate::support::*;

pub struct Deployment {
    pub ns: Namespace,
    pub redis: PrivateRedis,
    flags: Vec<String>,
}

impl Deployment {
    /// Its instances wait for `eventwait rebuild`.
    pub fn new(flags: &[&str]) -> Self {
        Self::self_healing(&[&["--auto-rebuild", "false"], flags].concat())
    }

    pub fn self_healing(flags: &[&str]) -> Self {
        let redis = PrivateRedis::start(&[]);
        let url = redis.url(None);
        let flags = ["--redis", &url].iter().chain(flags).map(|&flag| flag.into()).collect();
        Self { ns: Namespace::new(), redis, flags }
    }

    pub fn flags<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        self.flags.iter().map(String::as_str).chain(more.iter().copied()).collect()
    }

    #[track_caller]
    pub fn start(&self, more: &[&str]) -> Instance {
        self.ns.start(&self.flags(more))
    }

    /// Gives the rebuild's summary.
    #[track_caller]
    pub fn flush_and_rebuild(&self) -> String {
        self.ns.settle();
        self.redis.run("FLUSHALL");
        rebuild::run(&self.ns, &self.flags(&[]))
    }
}
