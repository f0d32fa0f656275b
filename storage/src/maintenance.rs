//! Finding damage, going on after it, and copying a store.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use fjall::Readable;

use crate::{
    Damage, Digest, Error, Log, Result, StreamId,
    batch::Writes,
    engine::{self, Engine},
    keys,
    lock::lock,
    mark::{self, Mark},
};

const EVIDENCE: &str = "damaged";
const COPIES: &str = "journals.copy";
const COPY_BATCH_BYTES: usize = 4 << 20;

/// Opens the engine, unless it holds less than was committed.
pub(crate) fn open_checked(folder: &Path) -> Result<(Engine, Mark)> {
    if !Engine::exists(folder) {
        Engine::create(folder, |_| Ok(()))?;
    }
    Engine::check_format(folder)?;
    let mark = Mark::open(folder)?;
    // Opening cuts a damaged journal short, so the copy has to come first.
    let copies = folder.join(COPIES);
    if let Err(error) = copy_journals(folder, &copies) {
        tracing::warn!(%error, "opening without a copy of the journal");
    }
    let evidence = folder.join(EVIDENCE);
    let (cause, streams) = match Engine::open(folder)
        .and_then(|opened| Ok((opened.position()?, opened)))
    {
        Ok((position, engine)) => match mark.written_after(position) {
            streams if streams.is_empty() && !evidence.exists() => {
                return Ok((engine, mark));
            }
            streams => (format!("it ends at commit {position}, but later ones were made"), streams),
        },
        Err(Error::Io(error)) if error.raw_os_error().is_some() => return Err(error.into()),
        Err(error) => (error.to_string(), Vec::new()),
    };
    // The first copy is the untouched one.
    if evidence.exists() {
        fs::remove_dir_all(copies)?;
    } else {
        fs::rename(copies, &evidence)?;
    }
    Err(Error::Damaged(Damage { cause, streams, evidence }))
}

/// For a store that has opened. It is apart from that, so that nobody waits for it.
pub(crate) fn remove_copies(folder: &Path) {
    drop(fs::remove_dir_all(folder.join(COPIES)));
}

fn copy_journals(folder: &Path, copies: &Path) -> io::Result<()> {
    fs::create_dir_all(copies)?;
    for journal in engine::journals(folder)? {
        let copy = copies.join(journal.file_name().unwrap_or_default());
        io::copy(&mut engine::written(&journal)?, &mut File::create(copy)?)?;
    }
    Ok(())
}

/// Cuts the newest journal to the longest start of it that fjall accepts.
fn cut_to_readable(folder: &Path) -> Result<()> {
    let Some(journal) = engine::journals(folder)?.pop() else { return Ok(()) };
    let mut bytes = Vec::new();
    io::copy(&mut engine::written(&journal)?, &mut bytes)?;
    let mut good = 0;
    let mut bad = bytes.len() + 1;
    while bad - good > 1 {
        let length = good.midpoint(bad);
        fs::write(&journal, &bytes[..length])?;
        *if Engine::open(folder).is_ok() { &mut good } else { &mut bad } = length;
    }
    Ok(fs::write(&journal, &bytes[..good])?)
}

fn doubt() -> Writes {
    Writes::from([(keys::DOUBT.to_vec(), Some(Vec::new()))])
}

fn dated(path: &Path) -> PathBuf {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    path.with_extension(now.as_millis().to_string())
}

impl Log {
    /// Accepts the loss in a damaged store, so that it opens with the rest, [in doubt](Self::in_doubt).
    /// Returns what was lost, or `None` for a sound store, which is left alone.
    pub fn salvage(folder: &Path) -> Result<Option<Damage>> {
        let _lock = lock(folder)?;
        let mut damage = match open_checked(folder) {
            Err(Error::Damaged(damage)) => damage,
            Err(error) => return Err(error),
            Ok(_) => {
                remove_copies(folder);
                return Ok(None);
            }
        };
        if Engine::open(folder).is_err() {
            cut_to_readable(folder)?;
        }
        let engine = Engine::open(folder)?;
        damage.streams = Mark::open(folder)?.written_after(engine.position()?);
        engine.write(&doubt())?;
        fs::rename(folder.join(mark::FILE), damage.evidence.join(mark::FILE))?;
        let kept = dated(&damage.evidence);
        fs::rename(&damage.evidence, &kept)?;
        Ok(Some(Damage { evidence: kept, ..damage }))
    }

    /// Copies one instant of the store into a new store at `folder`, [in doubt](Self::in_doubt).
    pub fn export(&self, folder: &Path) -> Result<()> {
        let _lock = lock(folder)?;
        if fs::read_dir(folder)?.next().is_some() {
            let message = format!("{} is not empty; name a new folder", folder.display());
            return Err(Error::WrongFolder(message));
        }
        let _alone = self.shared().long_use.lock();
        self.shared().with_engine(|source| {
            Engine::create(folder, |copy| {
                let mut writes = doubt();
                let mut bytes = 0;
                for entry in source.view().iter(&source.data) {
                    let (key, value) = entry.into_inner()?;
                    bytes += key.len() + value.len();
                    writes.insert(key.to_vec(), Some(value.to_vec()));
                    if bytes > COPY_BATCH_BYTES {
                        copy.write(&std::mem::take(&mut writes))?;
                        bytes = 0;
                    }
                }
                copy.write(&writes)
            })
        })
    }

    /// Replaces the store at `folder` with a copy of `backup`. Returns where the old one went.
    pub fn restore(backup: &Path, folder: &Path) -> Result<PathBuf> {
        if !Engine::exists(backup) {
            let message =
                format!("{} is not a backup; name the folder that a backup made", backup.display());
            return Err(Error::WrongFolder(message));
        }
        let _lock = lock(folder)?;
        let copy = dated(&folder.with_file_name("restoring"));
        let old = dated(folder);
        Self::open(backup)?.export(&copy)?;
        fs::rename(folder, &old)?;
        fs::rename(copy, folder)?;
        Ok(old)
    }

    /// Reads every record and blob. Returns the streams, and the blobs whose bytes have changed.
    pub fn audit(&self) -> Result<(BTreeSet<StreamId>, Vec<Digest>)> {
        let _alone = self.shared().long_use.lock();
        self.shared().with_engine(|engine| {
            let mut streams = BTreeSet::new();
            let mut spoiled = Vec::new();
            for record in engine.view().prefix(&engine.data, keys::RECORDS) {
                streams.extend(keys::split_record(&record.key()?).map(|(stream, _)| stream));
            }
            for blob in engine.view().prefix(&engine.data, keys::BLOBS) {
                let (key, bytes) = blob.into_inner()?;
                spoiled.extend(
                    keys::digest_ending(&key).filter(|named| *named != blake3::hash(&bytes)),
                );
            }
            Ok((streams, spoiled))
        })
    }
}
