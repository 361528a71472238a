//! Reading the certificates for one server.

use std::path::PathBuf;
use std::time::Duration;

use super::error::{SettingsError, refuse};
use super::secrets::pem;
use crate::base::Secret;
use crate::outbound::{HttpsClient, TlsFiles};

pub fn is_encrypted(key: &Secret) -> bool {
    ["BEGIN ENCRYPTED", "4,ENCRYPTED"].iter().any(|mark| key.expose().contains(mark))
}

/// `files` are the settings `ca_file`, `cert_file` and `key_file` that begin with `server`. `off` is
/// the remedy, if the connection has no TLS.
pub fn read_tls(
    server: &str,
    files: [&Option<PathBuf>; 3],
    off: Option<&str>,
) -> Result<TlsFiles, SettingsError> {
    let [ca, cert, key] = ["ca", "cert", "key"].map(|part| format!("{server}_{part}_file"));
    if let Some((remedy, place)) = off.zip(files.iter().position(|file| file.is_some())) {
        let unused = [ca, cert, key][place].clone();
        return refuse(format!("{unused} would be unused without TLS; {remedy}"));
    }
    if files[1].is_some() != files[2].is_some() {
        return refuse(format!("{cert} and {key} go together; set both, or neither"));
    }
    Ok(TlsFiles {
        authorities: pem(&ca, files[0], "CERTIFICATE")?,
        identity: pem(&cert, files[1], "CERTIFICATE")?.zip(pem(&key, files[2], "PRIVATE KEY")?),
    })
}

pub fn https_client(
    server: &str,
    url: &str,
    files: [&Option<PathBuf>; 3],
    timeout: Duration,
) -> Result<HttpsClient, SettingsError> {
    let off = (!url.starts_with("https:")).then_some("begin its URL with https://");
    HttpsClient::new(&read_tls(server, files, off)?, timeout).or_else(|error| {
        refuse(format!("the files for {server} cannot be used ({error}); give PEM, not encrypted"))
    })
}
