//! Loopback ports that belong to the test.

use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// A port that refuses connections. It is bound, so no other process can start to listen on it.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// A port for a server that cannot choose its own. It may be taken by the time the server binds it.
pub fn free_port() -> u16 {
    ClosedPort::new().address().port()
}
