//! The process that holds a command's proxy. It is forked before the runner leaves the machine's
//! network, and is handed sockets that listen inside the sandbox's.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt},
    unistd::{dup2_stderr, dup2_stdin, dup2_stdout, setsid},
};
use selvedge_policy::Host;
use selvedge_proxy::{Plan, ProxyMailbox};
use serde::{Deserialize, Serialize};

use super::namespaces;
use crate::{Result, Tier, error::Step, run_spec::RunSpec, sys};

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
const PROXY_VARIABLES: [&str; 13] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    // These win over a proxy in a tool's own config, which is out of reach.
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
    "GLOBAL_AGENT_HTTP_PROXY",
];
const OWN_LOOPBACK: &str = "localhost,127.0.0.1,::1";

/// The runner's line to that process.
pub(super) struct ProxyProcess(UnixStream);

#[derive(Serialize, Deserialize)]
struct Order {
    plan: Plan,
    spool: PathBuf,
    /// What each listener stands for.
    services: Vec<Option<Host>>,
}

impl ProxyProcess {
    pub fn fork() -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().step("make a socket for the proxy")?;
        if sys::fork().step("start the proxy")?.is_none() {
            drop(ours);
            sys::exit(i32::from(keep(theirs).is_err()));
        }
        Ok(Self(ours))
    }

    /// Listens in the runner's present network, and points the job's command there.
    pub fn open(&self, spec: &mut RunSpec) -> Result<()> {
        let command = &mut spec.command;
        let (Some(mut plan), Some(spool)) = (command.proxy.take(), &spec.spool) else {
            return Ok(());
        };
        let mut services = plan.hosts.services();
        // On the machine's own loopback the services are there already, and so are other users.
        if spec.tier == Tier::Landlock {
            spec.open_ports.extend(services.drain(..).map(|host| host.port));
            plan.only_user = Some(nix::unistd::geteuid().as_raw());
        }
        let mut listeners = Vec::new();
        for host in services {
            let listener = listen((Ipv4Addr::LOCALHOST, host.port).into());
            listeners.push((listener.step(format_args!("listen for {host}"))?, Some(host.clone())));
            listeners.extend(
                listen((Ipv6Addr::LOCALHOST, host.port).into())
                    .map(|listener| (listener, Some(host))),
            );
        }
        let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("listen for the proxy")?;
        let address = proxy.local_addr().step("listen for the proxy")?;
        let url = format!("http://{address}");
        listeners.push((proxy, None));
        let descriptors: Vec<_> = listeners.iter().map(|(listener, _)| listener.as_fd()).collect();
        sys::send_descriptors(self.0.as_fd(), &descriptors).step("hand the proxy its sockets")?;
        let services = listeners.into_iter().map(|(_, service)| service).collect();
        let order = serde_json::to_string(&Order { plan, spool: spool.into(), services });
        let line = order.step("describe the proxy")? + "\n";
        (&self.0).write_all(line.as_bytes()).step("start the proxy")?;
        command.env.extend(PROXY_VARIABLES.map(|name| (name.into(), url.clone())));
        command.env.extend(
            ["no_proxy", "NO_PROXY", "npm_config_noproxy"]
                .map(|name| (name.into(), OWN_LOOPBACK.into())),
        );
        // Java reads no variable of those, and Maven heeds Java's properties only if it is told to.
        let port = address.port();
        spec.open_ports.push(port);
        let of_java = ["http", "https"]
            .map(|scheme| format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        let options = command.env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        *options += &of_java.concat();
        *options += " -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true";
        command.env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        Ok(())
    }

    /// Returns once the proxy has reported its traffic.
    pub fn close(mut self) {
        let closed =
            self.0.shutdown(Shutdown::Write).and(self.0.set_read_timeout(Some(REPORT_TIMEOUT)));
        drop(closed.and_then(|()| self.0.read(&mut [0])));
    }
}

/// Commands that share a loopback each listen on a service's port.
fn listen(address: SocketAddr) -> nix::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let fd = socket::socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
    socket::setsockopt(&fd, sockopt::ReusePort, &true)?;
    socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(address))?;
    socket::listen(&fd, Backlog::MAXCONN)?;
    Ok(fd.into())
}

fn keep(runner: UnixStream) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null)).and(setsid())?;
    let listeners = sys::receive_descriptors(runner.as_fd())?;
    let mut line = String::new();
    BufReader::new(&runner).read_line(&mut line)?;
    // Most commands never connect, and for those nothing more is set up.
    let watched = listeners.iter().map(AsFd::as_fd).chain([runner.as_fd()]);
    let mut ready: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    while poll(&mut ready, PollTimeout::NONE).is_err() {}
    if ready[..listeners.len()].iter().all(|fd| fd.any() != Some(true)) {
        return runner.shutdown(Shutdown::Both);
    }
    let Order { plan, spool, services } = serde_json::from_str(&line)?;
    let listeners = listeners.into_iter().map(TcpListener::from).zip(services).collect();
    selvedge_proxy::serve(plan, ProxyMailbox(spool), listeners, runner)
}

/// The other way: connects to `port` inside the network of the command that has `spool`, and sends
/// the socket down the standard input.
pub(super) fn reach_in(spool: &Path, port: u16) -> Result<()> {
    namespaces::join(spool)?
        .then_some(())
        .ok_or("it has no network of its own")
        .step("join the command")?;
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let stream = TcpStream::connect(&addresses[..]).step("connect")?;
    sys::send_descriptors(io::stdin().as_fd(), &[stream.as_fd()]).step("hand the connection over")
}
