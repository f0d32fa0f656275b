//! fjall, and the files that it keeps.

use std::{
    fs::{self, File},
    io::{self, Read},
    panic,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, Snapshot};
use nix::unistd::{Whence, lseek};
use parking_lot::{Mutex, MutexGuard};

use crate::{Error, Result, batch::Writes, codec, keys};

const DATABASE: &str = "db";
const FORMAT_FILE: &str = "format";
const CACHE_BYTES: u64 = 8 << 20;
const SETTLE_PAUSE: Duration = Duration::from_millis(10);
const MEMTABLE_BYTES: u64 = 8 << 20;

pub(crate) struct Engine {
    pub database: Database,
    pub data: Keyspace,
    /// While a batch is being written, the store as it was before.
    before_write: Mutex<Option<Snapshot>>,
}

impl Engine {
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE).exists()
    }

    /// Builds a database aside and renames it, since a half-made one does not open.
    pub fn create(folder: &Path, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let aside = folder.join("db.new");
        if aside.exists() {
            fs::remove_dir_all(&aside)?;
        }
        fill(&Self::at(&aside)?)?;
        Self::write_format(folder)?;
        fs::rename(aside, folder.join(DATABASE))?;
        for holder in folder.canonicalize()?.ancestors().take(3) {
            // A folder that we may not read was not made by us, and needs no sync.
            if let Ok(holder) = File::open(holder) {
                holder.sync_all()?;
            }
        }
        Ok(())
    }

    pub fn write_format(folder: &Path) -> Result<()> {
        let aside = folder.join("format.new");
        fs::write(&aside, format!("{}\n", codec::FORMAT))?;
        File::open(&aside)?.sync_all()?;
        fs::rename(aside, folder.join(FORMAT_FILE))?;
        Ok(File::open(folder)?.sync_all()?)
    }

    pub fn check_format(folder: &Path) -> Result<()> {
        match fs::read_to_string(folder.join(FORMAT_FILE))?.trim() {
            known if known.parse().is_ok_and(|format| (1..=codec::FORMAT).contains(&format)) => {
                Ok(())
            }
            other => Err(Error::NewerFormat(other.into())),
        }
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DATABASE);
        // With no journal at all, fjall would number new writes below those in its tables.
        if journals(folder)?.is_empty() {
            File::create(path.join("0.jnl"))?;
        }
        Self::at(&path)
    }

    fn at(path: &Path) -> Result<Self> {
        // fjall asserts on some damaged journals.
        let open = || Database::builder(path).cache_size(CACHE_BYTES).worker_threads(1).open();
        let database = panic::catch_unwind(open)
            .map_err(|_| Error::Engine("its journal is malformed".into()))??;
        let options = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES);
        let data = database.keyspace("data", options)?;
        Ok(Self { database, data, before_write: Mutex::default() })
    }

    /// How many groups have been committed.
    pub fn position(&self) -> Result<u64> {
        self.data.get(keys::POSITION)?.map_or(Ok(0), |bytes| codec::decode(&bytes))
    }

    fn before_write(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.before_write.lock()
    }

    /// The store between two batches. fjall's plain reads see a batch key by key, and so does a
    /// snapshot that is taken while a flush ends.
    pub fn view(&self) -> Snapshot {
        self.before_write().clone().unwrap_or_else(|| self.database.snapshot())
    }

    pub fn write(&self, writes: &Writes) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.data, &key[..], &value[..]),
                None => batch.remove(&self.data, &key[..]),
            }
        }
        *self.before_write() = Some(self.database.snapshot());
        let written = batch.commit();
        *self.before_write() = None;
        Ok(written?)
    }

    /// Flushes, and waits for the compactions that follow.
    pub fn settle(&self) -> Result<()> {
        self.data.rotate_memtable_and_wait()?;
        loop {
            thread::sleep(SETTLE_PAUSE);
            if self.database.active_compactions() == 0 {
                return Ok(());
            }
        }
    }

    /// Moves everything into tables and empties the journal, which every opening reads whole and
    /// fjall lets grow to 64 MB.
    pub fn close_and_empty_journal(self, folder: &Path) -> Result<()> {
        self.data.rotate_memtable_and_wait()?;
        let all_flushed = self.data.sealed_memtable_count() == 0;
        drop(self);
        if let ([journal], true) = (&journals(folder)?[..], all_flushed) {
            File::create(journal)?.sync_all()?;
        }
        Ok(())
    }
}

/// The journal files, oldest first.
pub(crate) fn journals(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder.join(DATABASE))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jnl") {
            found.push(path);
        }
    }
    found.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(found)
}

/// The written part of a journal, without the hole that fjall reserves after it.
pub(crate) fn written(journal: &Path) -> io::Result<io::Take<File>> {
    let file = File::open(journal)?;
    let mut end = 0;
    while let Ok(data) = lseek(&file, end, Whence::SeekData) {
        end = lseek(&file, data, Whence::SeekHole)?;
    }
    lseek(&file, 0, Whence::SeekSet)?;
    Ok(file.take(end as u64))
}
