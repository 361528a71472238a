//! Checking that a webhook comes from whoever has its secret.
//!
//! Each scheme is an HMAC with SHA-256 of the body, after a prefix that dates it.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::base::{Millis, Secret, Timestamp};

/// How far a signed time may be from the clock. Both schemes' own libraries allow as much.
const MOST_AGE: Millis = Millis::seconds(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SignatureScheme {
    Github,
    Stripe,
    Standard,
}

impl SignatureScheme {
    pub const ALL: [Self; 3] = [Self::Github, Self::Stripe, Self::Standard];

    pub fn as_str(self) -> &'static str {
        ["github", "stripe", "standard"][self as usize]
    }
}

/// Only `serve` reads the file, so settings can be checked on a machine that lacks it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SignatureSetting {
    pub scheme: SignatureScheme,
    pub secret_file: PathBuf,
}

pub struct Verifier {
    scheme: SignatureScheme,
    /// There are several while a secret is being changed.
    keys: Vec<hmac::Key>,
}

/// What a request's headers say of its body.
pub struct SignatureClaim<'a> {
    keys: &'a [hmac::Key],
    /// What was signed before the body.
    prefix: String,
    /// One must be right.
    signatures: Vec<Vec<u8>>,
}

impl Verifier {
    /// `secrets` has one on each line. The error never shows one.
    pub fn new(scheme: SignatureScheme, secrets: &Secret) -> Result<Self, &'static str> {
        let key = |secret: &str| {
            let bytes = match scheme {
                SignatureScheme::Github | SignatureScheme::Stripe => Some(secret.into()),
                SignatureScheme::Standard => {
                    BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()
                }
            };
            let bytes: Option<Vec<u8>> = bytes.filter(|bytes| !bytes.is_empty());
            let key = bytes.map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes));
            key.ok_or("must have whsec_ and then base64, as the sender shows it")
        };
        let lines = secrets.expose().split(['\r', '\n']).map(str::trim).filter(|l| !l.is_empty());
        match lines.map(key).collect::<Result<Vec<_>, _>>()? {
            keys if keys.is_empty() => Err("is empty; put the webhook's secret in it"),
            keys => Ok(Self { scheme, keys }),
        }
    }

    /// Refuses what the headers alone show to be wrong, so that no body need be read for it.
    pub fn claim<'h>(
        &self,
        header: impl Fn(&str) -> Option<&'h str>,
        now: Timestamp,
    ) -> Result<SignatureClaim<'_>, String> {
        let needed = |name: &str| {
            header(name)
                .ok_or_else(|| format!("this source takes only requests with the header {name}"))
        };
        // A header has items such as `v1=…`, of which those with other names are for other readers.
        let items = |list: &'h str, between: char, name: &'static str| {
            list.split(between).filter_map(move |item| item.trim().strip_prefix(name))
        };
        let from_hex = |text| hex::decode(text).ok();
        let (prefix, signatures) = match self.scheme {
            SignatureScheme::Github => {
                let list = needed("x-hub-signature-256")?;
                (String::new(), items(list, ',', "sha256=").filter_map(from_hex).collect())
            }
            SignatureScheme::Stripe => {
                let list = needed("stripe-signature")?;
                let time = recent(items(list, ',', "t=").next().unwrap_or_default(), now)?;
                (format!("{time}."), items(list, ',', "v1=").filter_map(from_hex).collect())
            }
            SignatureScheme::Standard => {
                let (list, id) = (needed("webhook-signature")?, needed("webhook-id")?);
                let time = recent(needed("webhook-timestamp")?, now)?;
                let from_base64 = |text| BASE64_STANDARD.decode(text).ok();
                (format!("{id}.{time}."), items(list, ' ', "v1,").filter_map(from_base64).collect())
            }
        };
        Ok(SignatureClaim { keys: &self.keys, prefix, signatures })
    }
}

/// Gives back `seconds`, if that time is near enough to `now`.
fn recent(seconds: &str, now: Timestamp) -> Result<&str, String> {
    let time = seconds.parse().map(|seconds| Timestamp(0) + Millis::seconds(seconds));
    match time.map_err(|_| "the signature has no timestamp in seconds")? {
        time if (now - MOST_AGE..=now + MOST_AGE).contains(&time) => Ok(seconds),
        time => Err(format!(
            "the signature is dated {time}, more than {MOST_AGE} from the service's clock; sign it again"
        )),
    }
}

impl SignatureClaim<'_> {
    pub fn verify(&self, body: &[u8]) -> Result<(), String> {
        let has_signed = |key| {
            let mut context = hmac::Context::with_key(key);
            context.update(self.prefix.as_bytes());
            context.update(body);
            let right = context.sign();
            self.signatures.iter().any(|given| given.ct_eq(right.as_ref()).into())
        };
        match self.keys.iter().any(has_signed) {
            true => Ok(()),
            false => {
                Err("the signature is wrong; give the sender the secret in secret_file".into())
            }
        }
    }
}

#[cfg(test)]
mod tests;
