//! Finding out that the machine went down, and with it whatever was not synced.
//!
//! A file in the home names the boot and the mount that the runtime last ran under. Its time of
//! change says how long that runtime is known to have lived.

use std::{
    fs::{self, File},
    io::{self, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use selvedge_core::types::Millis;
use serde::{Deserialize, Serialize};

use crate::home::Home;

/// By default Linux writes a file back within 35 seconds.
const WRITEBACK_MS: Millis = 60_000;
const HEARTBEAT_MS: Millis = 20_000;
const MAX_REMEMBERED: usize = 16;
const MOUNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

pub(crate) struct Boots {
    path: PathBuf,
    /// The times whose writes may not have reached the disk.
    pub unsynced: Vec<Range<Millis>>,
    /// The start of the latest, if this runtime is the first since.
    pub went_down_after: Option<Millis>,
    last_work: AtomicU64,
    last_heartbeat: AtomicU64,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    boot: String,
    unsynced: Vec<Range<Millis>>,
}

impl Boots {
    pub fn read(home: &Home, now: Millis) -> Self {
        let path = home.boots();
        let boot = present_boot(&home.0);
        let earlier = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut stored: Stored = earlier.unwrap_or_default();
        let mut went_down_after = None;
        if stored.boot != boot {
            if let Some(alive) = last_heartbeat(&path) {
                stored.unsynced.insert(0, alive.saturating_sub(WRITEBACK_MS)..now);
                stored.unsynced.truncate(MAX_REMEMBERED);
                went_down_after = Some(stored.unsynced[0].start);
            }
            stored.boot = boot;
            if let Err(error) = store(&path, &stored) {
                tracing::warn!(%error, "a power cut may go unnoticed");
            }
        }
        Self {
            path,
            unsynced: stored.unsynced,
            went_down_after,
            last_work: Default::default(),
            last_heartbeat: Default::default(),
        }
    }

    pub fn note_work(&self, now: Millis) {
        self.last_work.store(now, Relaxed);
    }

    /// Writes a heartbeat until the last work has been written back, and then lets the disk sleep.
    pub fn write_heartbeat(&self, now: Millis) {
        let last = self.last_heartbeat.load(Relaxed);
        if last + HEARTBEAT_MS <= now && last <= self.last_work.load(Relaxed) + WRITEBACK_MS {
            self.last_heartbeat.store(now, Relaxed);
            let time = UNIX_EPOCH + Duration::from_millis(now);
            drop(File::open(&self.path).and_then(|file| file.set_modified(time)));
        }
    }
}

/// A disk that is mounted anew has lost its cache too. Kernels before 6.8 cannot tell mounts apart.
fn present_boot(home: &Path) -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let status = statx(CWD, home, AtFlags::empty(), MOUNT_ID_UNIQUE).ok();
    let mount = status.filter(|status| status.stx_mask & MOUNT_ID_UNIQUE.bits() != 0);
    format!("{} {}", boot.trim(), mount.map_or(0, |status| status.stx_mnt_id))
}

fn last_heartbeat(path: &Path) -> Option<Millis> {
    Some(path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis()
        as Millis)
}

fn store(path: &Path, stored: &Stored) -> io::Result<()> {
    let aside = path.with_extension("new");
    let mut file = File::create(&aside)?;
    file.write_all(&serde_json::to_vec(stored)?)?;
    file.sync_all()?;
    fs::rename(aside, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
