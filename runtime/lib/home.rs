//! The folder that a daemon owns, and its socket.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tokio::net::UnixStream;

pub const VARIABLE: &str = "SELVEDGE_HOME";
const PLAIN: [&str; 6] = ["HOME", "LANG", "LOGNAME", "SHELL", "TZ", "USER"];
const PLAIN_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Set for a daemon that a client starts because it needs one.
pub const ON_DEMAND: &str = "SELVEDGE_ON_DEMAND";
const MIN_TOKEN_BYTES: usize = 16;

#[derive(Clone)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn find() -> Result<Self> {
        let named = env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named
            .or_else(|| Some(dirs::data_dir()?.join("selvedge")))
            .context("there is no home folder; set SELVEDGE_HOME")?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(self.logs());
        made.with_context(|| {
            format!(
                "{} cannot be used as the home; set SELVEDGE_HOME to another folder",
                self.0.display()
            )
        })
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn environment(&self) -> PathBuf {
        self.0.join("environment")
    }

    /// Sets the variables of the `environment` file that are not set already.
    pub fn load_environment(&self) -> Result<()> {
        let path = self.environment();
        // The error would quote the line, and so a key.
        let is_sound = !path.exists() || dotenvy::from_path(&path).is_ok();
        ensure!(
            is_sound,
            "{} cannot be read; save it as UTF-8 lines of NAME=value, with quotes around a value that has spaces",
            path.display()
        );
        Ok(())
    }

    /// For a daemon that a client started, so that no thread gets anything of that client's shell.
    pub fn plain_environment(&self) -> crate::policy::Environment {
        let own = PLAIN.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
        let path = ("PATH".to_string(), PLAIN_PATH.to_string());
        let of_file = dotenvy::from_path_iter(self.environment()).into_iter().flatten().flatten();
        own.chain([path]).chain(of_file).collect()
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("app.sock")
    }

    pub fn search_index(&self) -> PathBuf {
        self.0.join("search")
    }

    pub fn mcp_servers(&self) -> PathBuf {
        self.0.join("mcp")
    }

    /// It is there if a host has served the home.
    pub fn host_mark(&self) -> PathBuf {
        self.0.join("hosted")
    }

    pub fn fleet(&self) -> PathBuf {
        self.0.join("fleet.toml")
    }

    pub fn trust(&self) -> PathBuf {
        self.0.join("trust")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub async fn dial(&self) -> io::Result<UnixStream> {
        let (_folder, path) = shortened(&self.socket())?;
        UnixStream::connect(path).await
    }

    /// The bearer token of the TCP listeners, made when it is first needed.
    pub fn token(&self) -> Result<String> {
        let path = self.0.join("token");
        self.create()?;
        let mut fresh = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(fresh, "{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())?;
        match fresh.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failure.into());
            }
            _ => {}
        }
        let token = encoding_rs::UTF_8.decode(&fs::read(&path)?).0.trim().to_string();
        let plain =
            token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        ensure!(
            plain && token.len() >= MIN_TOKEN_BYTES,
            "{} must hold {MIN_TOKEN_BYTES} or more letters and digits; delete it to get a new token",
            path.display()
        );
        Ok(token)
    }
}

/// A name for `socket` that fits the 107 bytes of a socket address. It holds while the file is open.
pub fn shortened(socket: &Path) -> io::Result<(File, PathBuf)> {
    let folder = File::open(socket.parent().ok_or(ErrorKind::InvalidInput)?)?;
    let through_descriptor = Path::new("/proc/self/fd")
        .join(folder.as_raw_fd().to_string())
        .join(socket.file_name().unwrap_or_default());
    Ok((folder, if socket.as_os_str().len() < 108 { socket.into() } else { through_descriptor }))
}

/// This process's.
pub fn environment() -> BTreeMap<String, String> {
    env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}
