//! The kernel's table of TCP sockets, which says whose a port is.

use std::fs;

const LISTENING: &str = "0A";

/// One end of a connection, or a listener.
#[derive(Debug, PartialEq)]
pub struct TcpSocket {
    /// Its own port.
    pub port: u16,
    /// The port of its other end.
    pub peer_port: u16,
    /// Whether it is a listener.
    pub is_listening: bool,
    /// The user who made it.
    pub user: u32,
    /// Names it, for as long as the machine runs.
    pub inode: u64,
}

/// Those of this network namespace.
pub fn sockets() -> Vec<TcpSocket> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|path| fs::read_to_string(path).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect()
}

fn parse(row: &str) -> Option<TcpSocket> {
    let columns: Vec<_> = row.split_whitespace().collect();
    let [_, own, peer, state, _, _, _, user, _, inode, ..] = columns[..] else { return None };
    let port_of = |address: &str| u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
    Some(TcpSocket {
        port: port_of(own)?,
        peer_port: port_of(peer)?,
        is_listening: state == LISTENING,
        user: user.parse().ok()?,
        inode: inode.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_listener_is_found_by_its_port() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(super::sockets().iter().any(|socket| socket.port == port && socket.is_listening));
    }
}
