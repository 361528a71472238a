//! Credentials and certificates for an address.
//!
//! They become part of each seed, from which every other connection's details are derived.

use redis::{Client, ClientTlsConfig, ConnectionAddr, TlsCertificates};
use rustls::pki_types::ServerName;

use super::Address;
use crate::base::Secret;

impl Address {
    pub fn has_tls(&self) -> bool {
        self.seeds.iter().all(|seed| matches!(seed.addr(), ConnectionAddr::TcpTls { .. }))
    }

    /// Adds to those of the URL.
    pub fn with_credentials(
        mut self,
        username: Option<&str>,
        password: Option<&Secret>,
    ) -> Result<Self, &'static str> {
        for seed in &mut self.seeds {
            // CLIENT SETINFO would need a permission of its own.
            let mut settings = seed.redis_settings().clone().set_skip_set_lib_name();
            if let Some(username) = username {
                if settings.username().is_some() {
                    return Err("redis_username and the redis URL both have a user; give one");
                }
                settings = settings.set_username(username);
            }
            if let Some(password) = password {
                if settings.password().is_some() {
                    return Err("redis_password and the redis URL both have a password; give one");
                }
                settings = settings.set_password(password.expose());
            }
            if settings.username().is_some() && settings.password().is_none() {
                return Err(
                    "the Redis user would be unused without a password; set redis_password",
                );
            }
            *seed = seed.clone().set_redis_settings(settings);
        }
        Ok(self)
    }

    /// Every server's certificate must then have this name, whatever address it is reached at.
    pub fn with_server_name(self, name: &str) -> Result<Self, &'static str> {
        ServerName::try_from(name)
            .or(Err("redis_tls_server_name must be a host name, without a scheme or a port"))?;
        Ok(Self { server_name: Some(name.to_owned()), ..self })
    }

    /// Each is PEM. `identity` is a certificate and its key.
    pub fn with_certificates(
        mut self,
        authorities: Option<Secret>,
        identity: Option<(Secret, Secret)>,
    ) -> Result<Self, &'static str> {
        if authorities.is_none() && identity.is_none() {
            return Ok(self);
        }
        let bytes = |pem: Secret| pem.expose().as_bytes().to_vec();
        let certificates = TlsCertificates {
            root_cert: authorities.map(bytes),
            client_tls: identity.map(|(cert, key)| ClientTlsConfig {
                client_cert: bytes(cert),
                client_key: bytes(key),
            }),
        };
        for seed in &mut self.seeds {
            // The parser's own error may quote a line of the key.
            let client = Client::build_with_tls(seed.clone(), certificates.clone()).or(Err(
                "redis_ca_file, redis_cert_file or redis_key_file is damaged; give whole PEM files",
            ))?;
            *seed = client.get_connection_info().clone();
        }
        Ok(self)
    }
}
