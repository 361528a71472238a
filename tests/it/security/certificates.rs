//! A certificate authority for one test, and what it has signed.

use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;

use super::PASSWORD;
use crate::support::process::Process;

/// No name server knows it.
pub const HOSTED_NAME: &str = "cache.invalid";

/// `NAME.pem` and `NAME.key` for `ca`, for the `server` and `client` that it signed, and for a
/// `stranger` that it did not. `encrypted.key` is the client's under [`PASSWORD`]. `hosted` is a
/// server's too, and names only [`HOSTED_NAME`].
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let made = Self(TempDir::new().unwrap());
        // The system's own configuration would make an authority of every certificate.
        made.write("openssl.cnf", "[req]\ndistinguished_name = name\n[name]\n");
        let authority = "-addext basicConstraints=critical,CA:true";
        let signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1";
        let hosted = &signed.replace("IP:127.0.0.1", &format!("DNS:{HOSTED_NAME}"));
        for (name, kind) in [
            ("ca", authority),
            ("stranger", authority),
            ("server", signed),
            ("client", signed),
            ("hosted", hosted),
        ] {
            made.openssl(&format!(
                "req -config openssl.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
                 -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem {kind}"
            ));
        }
        made.write("password", &format!("{PASSWORD}\n"));
        made.openssl("pkey -in client.key -aes256 -passout file:password -out encrypted.key");
        made
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// For a server of the test's own. If `is_mutual`, clients need a certificate too.
    #[expect(deprecated, reason = "`ring` is the only provider that is built")]
    pub fn server_config(&self, is_mutual: bool) -> Option<Arc<ServerConfig>> {
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let certificate = |name| CertificateDer::from_pem_file(self.path(name)).unwrap();
        let mut authorities = RootCertStore::empty();
        authorities.add(certificate("ca.pem")).unwrap();
        let verifier = match is_mutual {
            true => {
                WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone())
                    .build()
                    .unwrap()
            }
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::from_pem_file(self.path("server.key")).unwrap();
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        Some(builder.with_single_cert(vec![certificate("server.pem")], key).unwrap().into())
    }

    /// Gives the file's path.
    pub fn write(&self, name: &str, content: &str) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn openssl(&self, arguments: &str) {
        let program = std::env::var("EVENTWAIT_TEST_OPENSSL").unwrap_or("openssl".to_owned());
        let mut command = Command::new(program);
        let mut process = Process::spawn(command.args(arguments.split(' ')).current_dir(&self.0));
        assert!(process.await_exit().success(), "openssl failed");
    }
}
