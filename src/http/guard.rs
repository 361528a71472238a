//! Who may use the API.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::problem::{HttpError, fail};
use crate::base::Secret;
use crate::wire::sources::{SignatureSetting, Verifier};

pub struct Access {
    pub read_token: Option<Secret>,
    pub write_token: Option<Secret>,
    /// The listener is on a loopback address.
    pub loopback: bool,
    /// One for each signature that a source has.
    pub verifiers: BTreeMap<SignatureSetting, Verifier>,
}

/// Whether the caller may write.
#[derive(Clone, Copy)]
pub struct CanWrite(pub bool);

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Whether a browser says that the request comes from a page of another origin.
fn is_foreign(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) != text(headers, "host")
        }
        (None, None) => false,
    }
}

impl Access {
    pub fn is_off(&self) -> bool {
        !self.loopback && self.read_token.is_none() && self.write_token.is_none()
    }

    pub fn allow(&self, method: &Method, headers: &HeaderMap) -> Result<CanWrite, HttpError> {
        match self.authorize(headers)? {
            CanWrite(false) if !method.is_safe() => {
                Err(fail(StatusCode::FORBIDDEN, "this token may only read"))
            }
            can_write => Ok(can_write),
        }
    }

    fn authorize(&self, headers: &HeaderMap) -> Result<CanWrite, HttpError> {
        let forbidden = |detail: &str| Err(fail(StatusCode::FORBIDDEN, detail));
        if is_foreign(headers) {
            return forbidden("a page of another origin may not use this API");
        }
        if self.is_off() {
            return forbidden(
                "the API is off, as the address is not loopback; set http_read_token or http_write_token",
            );
        }
        if self.read_token.is_none() && self.write_token.is_none() {
            // Another site can point a name of its own at loopback, and so become the same origin.
            if !text(headers, "host").is_none_or(is_loopback) {
                return forbidden(
                    "without a token, the API answers only as localhost or a loopback address",
                );
            }
            return Ok(CanWrite(true));
        }
        let given =
            text(headers, header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let is = |token: &Option<Secret>| {
            token.as_ref().zip(given).is_some_and(|(token, given)| {
                token.expose().as_bytes().ct_eq(given.as_bytes()).into()
            })
        };
        match (is(&self.write_token), is(&self.read_token)) {
            (false, false) => Err(fail(
                StatusCode::UNAUTHORIZED,
                "give a valid token, as Authorization: Bearer TOKEN",
            )),
            (writes, _) => Ok(CanWrite(writes)),
        }
    }
}

pub async fn admit(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let can_write = access.allow(request.method(), request.headers())?;
    request.extensions_mut().insert(can_write);
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[test]
    fn an_api_that_is_off_refuses_even_a_caller_that_says_localhost() {
        let headers = HeaderMap::from_iter([(header::HOST, "localhost".parse().unwrap())]);
        for (loopback, refusal) in [(true, None), (false, Some(StatusCode::FORBIDDEN))] {
            let verifiers = BTreeMap::new();
            let access = Access { read_token: None, write_token: None, loopback, verifiers };
            let result = access.authorize(&headers);
            assert_eq!(result.err().map(|failure| failure.into_response().status()), refusal);
        }
    }
}
