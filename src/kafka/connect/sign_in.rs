//! Keeping every client supplied with a token for SASL OAUTHBEARER.
//!
//! The crate asks for a token only while a client is polled, and cannot pass extensions. Many clients
//! here sit idle, or block in one call. So one thread renews one token, and gives it to them all.

use std::ffi::{CString, c_char};
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::bindings::{rd_kafka_oauthbearer_set_token, rd_kafka_t};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use tracing::{info, warn};

use crate::kafka::BrokerError;
use crate::outbound::{TokenError, TokenIssuer};

const CHECK_EVERY: Duration = Duration::from_millis(500);

pub struct SignIn {
    issuer: Box<dyn TokenIssuer>,
    /// Names and values, in turn.
    extensions: Vec<CString>,
    state: Mutex<SignedClients>,
}

#[derive(Default)]
struct SignedClients {
    token: Option<IssuedToken>,
    /// The address of each client. It stays here only while the client lives.
    clients: Vec<usize>,
    is_renewing: bool,
}

struct IssuedToken {
    value: CString,
    /// Half-way through its life, which leaves time for more tries.
    renew_at: SystemTime,
    expires_at: SystemTime,
}

pub trait NativeHandle {
    fn handle(&self) -> *mut rd_kafka_t;
}

impl<C: ConsumerContext> NativeHandle for BaseConsumer<C> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext> NativeHandle for BaseProducer<C> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: rdkafka::ClientContext> NativeHandle for AdminClient<C> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.inner().native_ptr()
    }
}

/// A client that gets each new token, if the cluster needs any.
pub struct Signed<T: NativeHandle> {
    client: T,
    sign_in: Option<Arc<SignIn>>,
}

impl<T: NativeHandle> Signed<T> {
    pub(in crate::kafka) fn new(
        client: T,
        sign_in: Option<&Arc<SignIn>>,
    ) -> Result<Self, BrokerError> {
        let signed = Self { client, sign_in: sign_in.cloned() };
        sign_in.map_or(Ok(()), |sign_in| sign_in.add(signed.handle() as usize))?;
        Ok(signed)
    }
}

impl<T: NativeHandle> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.client
    }
}

impl<T: NativeHandle> Drop for Signed<T> {
    fn drop(&mut self) {
        if let Some(sign_in) = &self.sign_in {
            sign_in.state.lock().clients.retain(|&other| other != self.client.handle() as usize);
        }
    }
}

impl SignIn {
    pub fn new(issuer: Box<dyn TokenIssuer>, extensions: Vec<CString>) -> Arc<Self> {
        Arc::new(Self { issuer, extensions, state: Mutex::default() })
    }

    fn add(self: &Arc<Self>, client: usize) -> Result<(), BrokerError> {
        if self.is_past(|token| token.expires_at) {
            self.renew()?;
        }
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.is_renewing, true) {
            let this = Arc::downgrade(self);
            let thread = std::thread::Builder::new().name("tokens".to_owned());
            thread.spawn(move || keep_renewing(&this)).expect("a thread can be started");
        }
        state.clients.push(client);
        self.give_token(state, &[client])
    }

    fn is_past(&self, time: impl Fn(&IssuedToken) -> SystemTime) -> bool {
        self.state.lock().token.as_ref().is_none_or(|token| time(token) <= SystemTime::now())
    }

    fn renew(&self) -> Result<(), BrokerError> {
        let asked_at = SystemTime::now();
        let token = self.issuer.issue().map_err(|error| match error {
            TokenError::Unavailable(why) => BrokerError::Unavailable(why),
            TokenError::Refused(why) => BrokerError::Misconfigured(why),
        })?;
        let state = &mut *self.state.lock();
        state.token = Some(IssuedToken {
            value: CString::new(token.value.expose()).unwrap_or_default(),
            renew_at: asked_at + token.lifetime / 2,
            expires_at: asked_at + token.lifetime,
        });
        self.give_token(state, &state.clients)
    }

    /// `clients` are among those of `state`, which is locked.
    #[expect(unsafe_code)]
    fn give_token(&self, state: &SignedClients, clients: &[usize]) -> Result<(), BrokerError> {
        let Some(token) = &state.token else { return Ok(()) };
        let expires_at =
            token.expires_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut extensions = Vec::from_iter(self.extensions.iter().map(|text| text.as_ptr()));
        for &client in clients {
            let mut error = [0 as c_char; 256];
            // SAFETY: a client leaves `state` before it is destroyed, and cannot while that is locked.
            // The library copies the strings, and writes no more of `error` than its length.
            let code = unsafe {
                rd_kafka_oauthbearer_set_token(
                    client as *mut rd_kafka_t,
                    token.value.as_ptr(),
                    expires_at.as_millis() as i64,
                    c"eventwait".as_ptr(),
                    extensions.as_mut_ptr(),
                    extensions.len(),
                    error.as_mut_ptr(),
                    error.len(),
                )
            };
            if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                // The library's own words may quote the token.
                let why = "the token for Kafka has expired already, or is not in a bearer token's \
                           form; see to the token server";
                return Err(BrokerError::Unavailable(why.to_owned()));
            }
        }
        Ok(())
    }
}

fn keep_renewing(sign_in: &Weak<SignIn>) {
    let mut failure = None;
    loop {
        std::thread::sleep(CHECK_EVERY * if failure.is_some() { 4 } else { 1 });
        let Some(sign_in) = sign_in.upgrade() else { return };
        if sign_in.is_past(|token| token.renew_at) {
            let before = std::mem::replace(&mut failure, sign_in.renew().err());
            match &failure {
                _ if failure == before => {}
                Some(error) => warn!("the token for Kafka cannot be renewed: {error}"),
                None => info!("the token for Kafka is renewed again"),
            }
        }
    }
}
