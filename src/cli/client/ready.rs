//! `eventwait ready`: a health check for images that have no other HTTP client.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;

use super::connection::agent;
use super::print::line;
use crate::base::wording::printable;
use crate::cli::error::CliError;

const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct ReadyArgs {
    /// Where the instance answers HTTP [default: on this machine, at --http]
    #[arg(long)]
    url: Option<url::Url>,

    /// The address that `serve` listens on
    #[arg(long, env = "EVENTWAIT_HTTP", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    http: SocketAddr,
}

/// Where this machine reaches a listener.
fn local(mut listener: SocketAddr) -> SocketAddr {
    if listener.ip().is_unspecified() {
        let v4 = listener.is_ipv4();
        listener.set_ip(if v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    listener
}

pub fn run(args: &ReadyArgs) -> Result<u8, CliError> {
    let base = match &args.url {
        Some(url) => url.as_str().trim_end_matches('/').to_owned(),
        None => format!("http://{}", local(args.http)),
    };
    let at = args.url.as_ref().map_or(base.clone(), |url| url.origin().ascii_serialization());
    let unreachable = || format!("cannot reach eventwait at {at}");
    // Container engines pass the host's proxy variables on, and no proxy can reach the local address.
    let request = agent(args.url.as_ref(), TIMEOUT).get(format!("{base}/readyz"));
    let mut response = request.call().with_context(unreachable)?;
    let body = response.body_mut().read_to_string().with_context(unreachable)?;
    body.lines().try_for_each(|cause| line(&printable(cause)))?;
    Ok((response.status() != 200).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_listener_on_every_address_is_reached_on_loopback() {
        for (listener, reached) in [
            ("0.0.0.0:80", "127.0.0.1:80"),
            ("[::]:80", "[::1]:80"),
            ("10.0.0.1:80", "10.0.0.1:80"),
        ] {
            assert_eq!(super::local(listener.parse().unwrap()).to_string(), reached);
        }
    }
}
