//! A small HTTP server on loopback, which stands in for a registry, a collector or a token server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The request line, and then the headers.
    pub head: Vec<String>,
    pub body: Vec<u8>,
}

impl HttpRequest {
    pub fn path(&self) -> &str {
        self.head[0].split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// A status and a body. Without one, the server hangs up.
pub type HttpAnswer = Option<(u16, String)>;

pub struct HttpServer {
    pub url: String,
    address: String,
    requests: Arc<Mutex<Vec<HttpRequest>>>,
}

impl HttpServer {
    pub fn start(
        tls: Option<Arc<ServerConfig>>,
        mut answer: impl FnMut(&HttpRequest) -> HttpAnswer + Send + 'static,
    ) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let (address, log) =
            (listener.local_addr().unwrap().to_string(), Arc::downgrade(&requests));
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(log): Option<Arc<Mutex<Vec<_>>>> = log.upgrade() else { return };
                let answer = |request: HttpRequest| {
                    let answer = answer(&request);
                    log.lock().unwrap().push(request);
                    answer
                };
                match tls.clone().map(|config| ServerConnection::new(config).unwrap()) {
                    Some(connection) => serve(StreamOwned::new(connection, stream), answer),
                    None => serve(stream, answer),
                };
            }
        });
        Self { url, address, requests }
    }

    pub fn requests(&self) -> Vec<HttpRequest> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for HttpServer {
    /// Wakes its thread, which then finds that it is not wanted.
    fn drop(&mut self) {
        self.requests = Arc::default();
        drop(TcpStream::connect(&self.address));
    }
}

fn serve(stream: impl Read + Write, answer: impl FnOnce(HttpRequest) -> HttpAnswer) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    head.first()?;
    let mut request = HttpRequest { head, body: Vec::new() };
    request.body.resize(request.header("content-length").map_or(0, |n| n.parse().unwrap()), 0);
    reader.read_exact(&mut request.body).ok()?;
    let ((status, body), stream) = (answer(request)?, reader.get_mut());
    let head =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
    write!(stream, "{head}\r\n\r\n{body}").and_then(|()| stream.flush()).ok()
}
