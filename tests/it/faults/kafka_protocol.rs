//! Requests to a broker for which the Rust client has no call.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::wait;

pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Sends a request to a plaintext listener, and gives the response.
pub fn call(broker: &str, key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let (version, correlation) = (version.to_be_bytes(), 0i32.to_be_bytes());
    let request = [&key.to_be_bytes()[..], &version, &correlation, &string("tests"), body].concat();
    let mut stream = TcpStream::connect(broker).unwrap();
    stream.set_read_timeout(Some(wait::TIMEOUT)).unwrap();
    stream.write_all(&[&(request.len() as i32).to_be_bytes()[..], &request].concat()).unwrap();
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut response = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut response).unwrap();
    response
}
