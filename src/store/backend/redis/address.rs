//! Where Redis is: the `redis` setting, and opening a connection to one server.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisError,
    RedisFuture,
};

use super::errors::explain;
use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

const FORMS: &str = "expected redis://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…][/DB], or rediss:// \
                     for TLS; percent-encode any of @ : / ? # , % in the password";

/// One or more servers to start from. Its `Display` and `Debug` leave out the credentials.
#[derive(Clone)]
pub struct Address {
    pub(super) seeds: Vec<ConnectionInfo>,
    /// What TLS asks for and checks, in place of each server's host.
    pub(super) server_name: Option<String>,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        let (scheme, rest) = url.trim().split_once("://").ok_or(FORMS)?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // An `@` further on belongs to a password that was cut short, and taken for a host.
        if path.contains('@') {
            return Err(FORMS);
        }
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let seed = |host: &str| {
            format!("{scheme}://{credentials}{}{path}", host.trim()).into_connection_info()
        };
        let seeds = hosts.split(',').map(seed).collect::<Result<_, _>>().or(Err(FORMS))?;
        Ok(Self { seeds, server_name: None })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.seeds.iter().map(|seed| seed.addr().to_string()).collect();
        f.write_str(&hosts.join(","))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `info` with another host and port. An empty host stays as it is.
pub fn moved(info: &ConnectionInfo, new_host: &str, new_port: u16) -> ConnectionInfo {
    let mut addr = info.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut addr {
        if !new_host.is_empty() {
            new_host.clone_into(host);
        }
        *port = new_port;
    }
    info.clone().set_addr(addr)
}

/// `info` is a seed, or a server that was found through one.
impl Address {
    pub(super) async fn open(
        &self,
        info: &ConnectionInfo,
    ) -> Result<MultiplexedConnection, StoreError> {
        self.connect(info, AsyncConnectionConfig::new())
            .await
            .map_err(|error| explain(info, &error))
    }

    pub(super) async fn connect(
        &self,
        info: &ConnectionInfo,
        config: AsyncConnectionConfig,
    ) -> Result<MultiplexedConnection, RedisError> {
        let mut config = config
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let mut target =
            info.clone().set_tcp_settings(info.tcp_settings().clone().set_nodelay(true));
        if let (Some(name), ConnectionAddr::TcpTls { host, port, .. }) =
            (&self.server_name, info.addr())
        {
            // The library checks the certificate for the host that it resolves.
            target = moved(&target, name, *port);
            config = config.set_dns_resolver(ResolveTo(host.clone()));
        }
        Client::open(target)?.get_multiplexed_async_connection_with_config(&config).await
    }
}

/// Gives the addresses of this host, whichever is asked for.
struct ResolveTo(String);

impl AsyncDNSResolver for ResolveTo {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            Ok(Box::new(tokio::net::lookup_host((self.0.as_str(), port)).await?) as Box<_>)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_gets_the_credentials_and_none_is_shown() {
        let address: Address = "redis://me:p%40ss@one:1, two/3".parse().unwrap();
        assert_eq!(format!("{address} {address:?}"), "one:1,two:6379 one:1,two:6379");
        for seed in &address.seeds {
            let settings = seed.redis_settings();
            assert_eq!((settings.password(), settings.db()), (Some("p@ss"), 3));
        }
    }

    #[test]
    fn a_password_with_a_bare_slash_is_not_taken_for_a_host() {
        assert_eq!("redis://me:12/34@host".parse::<Address>().unwrap_err(), FORMS);
    }
}
