//! A blocking HTTP client, with or without TLS.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::Proxy;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

use crate::base::Secret;

const LARGEST_ANSWER: u64 = 8 << 20;

/// One server's PEM files, read.
#[derive(Default)]
pub struct TlsFiles {
    /// Absent for the system's.
    pub authorities: Option<Secret>,
    /// The certificate and its key.
    pub identity: Option<(Secret, Secret)>,
}

fn certificates(pem: &Secret) -> Result<Vec<Certificate<'static>>, ureq::Error> {
    let items = ureq::tls::parse_pem(pem.expose().as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(Ok(certificate)),
        other => other.err().map(Err),
    });
    items.collect()
}

#[expect(deprecated, reason = "Redis's client uses `ring` too, and a second provider is banned")]
pub fn tls_config(files: &TlsFiles) -> Result<TlsConfig, ureq::Error> {
    let authorities = match &files.authorities {
        Some(pem) => certificates(pem)?,
        None => {
            let found = rustls_native_certs::load_native_certs().certs;
            found.iter().map(|one| Certificate::from_der(one).to_owned()).collect()
        }
    };
    let identity = files.identity.as_ref().map(|(chain, key)| {
        let key = PrivateKey::from_pem(key.expose().as_bytes())?;
        certificates(chain).map(|chain| ClientCert::new_with_certs(&chain, key))
    });
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&authorities))
        .client_cert(identity.transpose()?)
        .build())
}

/// The proxy that the environment sets for `uri`, by curl's rules. `ureq` would take the first of
/// the variables that is set, whatever the scheme, and match `NO_PROXY` to whole names only.
pub fn proxy_for(uri: &Uri) -> Option<Proxy> {
    let found = Matcher::from_env().intercept(uri)?;
    let address = found.uri();
    let mut proxy = Proxy::builder(address.scheme_str()?.try_into().ok()?).host(address.host()?);
    if let Some(port) = address.port_u16() {
        proxy = proxy.port(port);
    }
    let basic = found.basic_auth().and_then(|header| header.as_bytes().strip_prefix(b"Basic "));
    let credentials =
        basic.and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    if let Some((username, password)) = credentials.as_deref().and_then(|pair| pair.split_once(':'))
    {
        proxy = proxy.username(username).password(password);
    }
    proxy.build().ok()
}

/// It follows no redirect, which could take credentials elsewhere.
#[derive(Clone, Debug)]
pub struct HttpsClient(ureq::Agent);

impl HttpsClient {
    pub fn new(files: &TlsFiles, timeout: Duration) -> Result<Self, ureq::Error> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(timeout))
            .tls_config(tls_config(files)?);
        Ok(Self(config.build().new_agent()))
    }

    pub fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (proxy, (head, body)) = (proxy_for(request.uri()), request.into_parts());
        let request = self.0.configure_request(Request::from_parts(head, ())).proxy(proxy).build();
        let (head, ()) = request.into_parts();
        let answer = match head.method == "GET" {
            true => self.0.run(Request::from_parts(head, ())),
            false => self.0.run(Request::from_parts(head, &*body)),
        };
        let (head, mut body) = answer?.into_parts();
        let body = body.with_config().limit(LARGEST_ANSWER).read_to_vec()?;
        Ok(Response::from_parts(head, body.into()))
    }
}
