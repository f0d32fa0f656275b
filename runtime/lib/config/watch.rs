use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Config, load};

/// The last good configuration in a file that may change.
#[derive(Default)]
pub struct Watched {
    path: PathBuf,
    stamp: Option<(u64, i64, i64)>,
    pub config: Arc<Config>,
    /// Why the file as it is now was refused.
    pub error: Option<String>,
}

fn stamp(path: &Path) -> Option<(u64, i64, i64)> {
    path.metadata().ok().map(|file| (file.len(), file.ctime(), file.ctime_nsec()))
}

impl Watched {
    pub fn open(path: PathBuf) -> Result<Self, String> {
        Ok(Self { stamp: stamp(&path), config: Arc::new(load(&path)?), path, error: None })
    }

    /// Reads the file again if it has changed. Returns whether the configuration did.
    pub fn refresh(&mut self) -> bool {
        let now = stamp(&self.path);
        if std::mem::replace(&mut self.stamp, now) == now {
            return false;
        }
        self.error = load(&self.path).map(|config| self.config = Arc::new(config)).err();
        match &self.error {
            Some(error) => tracing::warn!(error, "the last good configuration stays in force"),
            None => tracing::info!("the configuration was read again"),
        }
        self.error.is_none()
    }
}
