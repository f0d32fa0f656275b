//! A closed network on the machine's own loopback: a command reaches its thread's servers and its proxy.

use std::{
    ffi::OsStr,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::{
        socket::{
            AddressFamily, SockFlag, SockType, SockaddrStorage, UnixAddr, connect, getsockopt,
            setsockopt, socket, sockopt,
        },
        stat::fstat,
    },
};

use super::{
    caller::{Answer, Caller},
    own_servers::{Known, OwnServers},
};
use crate::{
    paths::path_of,
    sys::{self, notify::Rules},
};

/// The bits of `socket`'s second argument that are its type. The others are flags.
const TYPE_BITS: i32 = 0xf;

pub(super) fn rules() -> Rules {
    [libc::SYS_socket, libc::SYS_listen, libc::SYS_connect].map(|call| (call, Vec::new())).into()
}

/// `None` if the call is of another kind.
pub(super) fn answer(caller: &Caller<'_>, servers: &OwnServers) -> Option<Result<Answer>> {
    Some(match caller.call.number {
        libc::SYS_socket => make(caller),
        libc::SYS_listen => note_server(caller, servers),
        libc::SYS_connect => {
            let known = servers.known();
            // A server whose queue is full makes it wait.
            Ok(Answer::Later(Box::new(move |caller| connect_for(caller, &known).map(|()| 0))))
        }
        _ => return None,
    })
}

/// A datagram can be sent anywhere with no `connect`, so there are no such sockets.
fn make(caller: &Caller<'_>) -> Result<Answer> {
    let kind = caller.integer(1) & TYPE_BITS;
    let is_tcp = kind == libc::SOCK_STREAM && [0, libc::IPPROTO_TCP].contains(&caller.integer(2));
    let family = match caller.integer(0) {
        libc::AF_INET if is_tcp => AddressFamily::Inet,
        libc::AF_INET6 if is_tcp => AddressFamily::Inet6,
        libc::AF_UNIX if [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(&kind) => {
            return Ok(Answer::Continue);
        }
        libc::AF_NETLINK => return Ok(Answer::Continue),
        _ => return Err(Errno::EPERM),
    };
    let flags = SockFlag::from_bits_truncate(caller.integer(1));
    let socket = loopback_socket(family, flags)?;
    caller
        .listener
        .give(&caller.call, socket, None, flags.contains(SockFlag::SOCK_CLOEXEC))
        .map(Answer::Return)
}

/// Whatever address it is bound to, no other machine reaches it. Undoing that takes a capability.
fn loopback_socket(family: AddressFamily, flags: SockFlag) -> Result<OwnedFd> {
    let socket = socket(family, SockType::Stream, flags, None)?;
    setsockopt(&socket, sockopt::BindToDevice, &"lo".into())?;
    Ok(socket)
}

fn note_server(caller: &Caller<'_>, servers: &OwnServers) -> Result<Answer> {
    servers.add(caller.process()?, fstat(caller.descriptor(caller.integer(0))?)?.st_ino);
    Ok(Answer::Continue)
}

fn connect_for(caller: &Caller<'_>, known: &Known) -> Result<()> {
    let length = (caller.integer(2) as usize).min(size_of::<libc::sockaddr_storage>());
    let bytes = caller.bytes(caller.call.arguments[1], length)?;
    let (family, rest) = bytes.split_first_chunk().ok_or(Errno::EINVAL)?;
    let family = i32::from(u16::from_ne_bytes(*family));
    if family == libc::AF_UNIX {
        return replace_socket(caller, connect_unix(caller, rest, known)?);
    }
    let address = internet_address(family, rest).ok_or(Errno::EAFNOSUPPORT)?;
    let host = address.ip().to_canonical();
    if host != Ipv4Addr::LOCALHOST && host != Ipv6Addr::LOCALHOST && !host.is_unspecified() {
        return Err(Errno::ENETUNREACH);
    }
    if !known.has_port(address.port()) {
        return Err(Errno::ECONNREFUSED);
    }
    let target = SockaddrStorage::from(address);
    if let Ok(own) = sys::descriptor_of(caller.process()?, caller.integer(0)) {
        return connect(own.as_raw_fd(), &target);
    }
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let fresh = loopback_socket(family, SockFlag::empty())?;
    connect(fresh.as_raw_fd(), &target)?;
    // The options that the caller has set are lost, and this is the one that most set.
    setsockopt(&fresh, sockopt::TcpNoDelay, &true)?;
    replace_socket(caller, fresh)
}

/// `bytes` are a `sockaddr` without its family.
fn internet_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    const FLOW_BYTES: usize = 4;
    let (port, rest) = bytes.split_first_chunk()?;
    let host = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(FLOW_BYTES..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some((host, u16::from_be_bytes(*port)).into())
}

/// A path can be swapped at any time, so the broker connects first, and then asks who is there.
fn connect_unix(caller: &Caller<'_>, name: &[u8], known: &Known) -> Result<OwnedFd> {
    let file;
    let address = match name {
        [0, name @ ..] => UnixAddr::new_abstract(name)?,
        _ => {
            let path = name.split(|byte| *byte == 0).next().unwrap_or_default();
            file = caller.open_path(
                libc::AT_FDCWD,
                Path::new(OsStr::from_bytes(path)),
                OFlag::empty(),
            )?;
            UnixAddr::new(&path_of(&file))?
        }
    };
    let connect_as = |kind| {
        let fresh = socket(AddressFamily::Unix, kind, SockFlag::empty(), None)?;
        connect(fresh.as_raw_fd(), &address).map(|()| fresh)
    };
    let fresh = match connect_as(SockType::Stream) {
        Err(Errno::EPROTOTYPE) => connect_as(SockType::SeqPacket)?,
        other => other?,
    };
    if known.has_process(getsockopt(&fresh, sockopt::PeerCredentials)?.pid()) {
        Ok(fresh)
    } else {
        Err(Errno::EACCES)
    }
}

/// Puts `connected` in the place of the socket that the caller has asked to connect.
fn replace_socket(caller: &Caller<'_>, connected: OwnedFd) -> Result<()> {
    let number = caller.integer(0);
    let flags =
        OFlag::from_bits_truncate(caller.field(&format!("fdinfo/{number}"), "flags", 8)? as i32);
    fcntl(&connected, FcntlArg::F_SETFL(flags & OFlag::O_NONBLOCK))?;
    caller
        .listener
        .give(&caller.call, connected, Some(number), flags.contains(OFlag::O_CLOEXEC))
        .map(drop)
}
