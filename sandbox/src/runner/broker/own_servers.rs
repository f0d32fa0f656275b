//! Which of the machine's listening sockets belong to the command's thread.
//!
//! The commands of a thread that run at one time tell each other, through a file in each spool.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use parking_lot::Mutex;
use selvedge_proxy::tcp_table;

use crate::run_spec::RunSpec;

const FILE_NAME: &str = "servers";

pub(super) struct OwnServers {
    /// The ports of the proxy, and of the user's services that are allowed.
    open_ports: Vec<u16>,
    /// Those of this command, a line each.
    own: Mutex<String>,
    /// Its own and its neighbours'.
    files: Vec<PathBuf>,
}

impl OwnServers {
    pub fn of(spec: &RunSpec) -> Self {
        let spools = spec.spool.iter().chain(&spec.command.neighbours);
        Self {
            open_ports: spec.open_ports.clone(),
            own: Mutex::default(),
            files: spools.map(|spool| spool.join(FILE_NAME)).collect(),
        }
    }

    /// Takes note that `process` listens on the socket that has this inode.
    pub fn add(&self, process: u32, inode: u64) {
        let lines = format!("process {process}\nsocket {inode}\n");
        let mut own = self.own.lock();
        *own += &lines;
        for file in &self.files {
            // A neighbour that has ended has no spool, and needs none.
            drop(
                File::options()
                    .create(true)
                    .append(true)
                    .open(file)
                    .and_then(|mut file| file.write_all(lines.as_bytes())),
            );
        }
    }

    /// All that is known at this moment.
    pub fn known(&self) -> Known {
        let mut lines = self.own.lock().clone();
        lines.extend(self.files.iter().filter_map(|file| fs::read_to_string(file).ok()));
        Known { lines, open_ports: self.open_ports.clone() }
    }
}

pub(super) struct Known {
    lines: String,
    open_ports: Vec<u16>,
}

impl Known {
    fn has(&self, wanted: &str) -> bool {
        self.lines.lines().any(|line| line == wanted)
    }

    pub fn has_process(&self, process: i32) -> bool {
        self.has(&format!("process {process}"))
    }

    /// Whether a connection to this port of the loopback can reach nothing else.
    pub fn has_port(&self, port: u16) -> bool {
        if self.open_ports.contains(&port) {
            return true;
        }
        let mut sockets = tcp_table::sockets();
        sockets.retain(|socket| socket.is_listening && socket.port == port);
        !sockets.is_empty()
            && sockets.iter().all(|socket| self.has(&format!("socket {}", socket.inode)))
    }
}
