//! A thread's own servers. They may hold keys, so the log has only the name of the file that keeps them.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{McpServers, Servers};
use crate::{Error, Result};

/// A request that names a younger file may still be on its way, or in a queue.
const YOUNG: Duration = Duration::from_secs(7 * 24 * 3600);

impl McpServers {
    /// Servers that can keep those of single threads, in `folder`. Put that where commands cannot
    /// read it, as in the runtime's home.
    pub fn keeping_in(folder: impl Into<PathBuf>) -> Self {
        let servers = Self::default();
        servers.table().folder = Some(folder.into());
        servers
    }

    /// Keeps `servers`, and returns the value of [`Settings::mcp_servers`](crate::Settings) that
    /// gives them to a thread and its sub-agents, across restarts.
    pub fn attach(&self, servers: &Servers) -> Result<String> {
        let bytes = serde_json::to_vec(servers).map_err(io::Error::other)?;
        let folder = self.folder()?;
        let name = blake3::hash(&bytes).to_string();
        match File::open(folder.join(&name)) {
            Ok(kept) => kept.set_modified(SystemTime::now())?,
            Err(_) => write(&folder, &name, &bytes)?,
        }
        Ok(name)
    }

    /// Removes what [`attach`](Self::attach) kept over a week ago, unless it is `in_use`.
    pub fn sweep(&self, in_use: &HashSet<String>) -> Result<()> {
        for file in fs::read_dir(self.folder()?).into_iter().flatten().flatten() {
            let is_old = file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > YOUNG);
            if is_old && !in_use.contains(&*file.file_name().to_string_lossy()) {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    pub(super) fn attached(&self, name: &str) -> Result<Servers> {
        let digest = blake3::Hash::from_hex(name).map_err(io::Error::other)?;
        let bytes = fs::read(self.folder()?.join(digest.to_string()))?;
        Ok(serde_json::from_slice(&bytes).map_err(|_| io::Error::other("their file is damaged"))?)
    }

    fn folder(&self) -> Result<PathBuf> {
        let remedy = "there is no folder for a thread's own servers; use `McpServers::keeping_in`";
        self.table().folder.clone().ok_or_else(|| Error::Invalid(remedy.into()))
    }
}

pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(folder.join(name))?.sync_all()?;
    folder.ancestors().take(2).try_for_each(|holder| File::open(holder)?.sync_all())
}
