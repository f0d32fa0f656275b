//! What a thread keeps beside the log, since it can be large: file contents by their digests, and
//! the listings that its job has pinned. All of it is synced before a fact names it.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use selvedge_core::types::{Digest, ThreadId};
use selvedge_sandbox::Files;

use super::walk::remove_tree;
use crate::home::Home;

/// One folder of contents.
#[derive(Clone)]
pub(crate) struct Contents(PathBuf);

/// Contents that become readable, all together, when they are synced.
pub(super) struct NewContents<'a> {
    into: &'a Contents,
    written: HashSet<Digest>,
}

impl Contents {
    /// Those of its job's work, before and after. They last as long as that work.
    pub fn of_work(home: &Home, thread: ThreadId) -> Self {
        Self(home.contents_of(thread).join("work"))
    }

    /// Those that its merges and undos name, and that are too large for the log.
    pub fn of_plans(home: &Home, thread: ThreadId) -> Self {
        Self(home.contents_of(thread).join("plans"))
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.0.join(digest.to_string())
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).exists()
    }

    pub fn get(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.path(digest))?;
        if blake3::hash(&bytes) != digest {
            return Err(io::Error::other(format!("{} is damaged", self.path(digest).display())));
        }
        Ok(bytes)
    }

    pub(super) fn add(&self) -> NewContents<'_> {
        NewContents { into: self, written: HashSet::new() }
    }

    pub(super) fn keep_only(&self, wanted: &HashSet<Digest>) {
        remove_others(&self.0, wanted);
    }
}

impl super::Workspace {
    pub async fn keep_beside_log(&self, contents: Vec<Vec<u8>>) -> io::Result<()> {
        let folder = Contents::of_plans(&self.confinement.home, self.thread);
        super::unconfined(move |files| {
            let mut new = folder.add();
            contents.iter().try_for_each(|bytes| new.put(bytes).map(drop))?;
            new.sync(files)
        })
        .await
    }
}

/// Removes the entries of `folder` that are not named by one of these digests.
pub(super) fn remove_others(folder: &Path, wanted: &HashSet<Digest>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let digest = Digest::from_hex(entry.file_name().as_encoded_bytes());
        if !digest.is_ok_and(|digest| wanted.contains(&digest)) {
            drop(fs::remove_file(entry.path()).or_else(|_| remove_tree(&entry.path())));
        }
    }
}

impl NewContents<'_> {
    fn aside(&self, digest: Digest) -> PathBuf {
        self.into.path(digest).with_extension("new")
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = blake3::hash(bytes);
        if !self.into.has(digest) && self.written.insert(digest) {
            fs::create_dir_all(&self.into.0)?;
            fs::write(self.aside(digest), bytes)?;
        }
        Ok(digest)
    }

    /// A content gets its name last, so that one which has its name is whole.
    pub fn sync(self, files: &Files) -> io::Result<()> {
        if self.written.is_empty() {
            return Ok(());
        }
        files.sync_all(&Vec::from_iter(self.written.iter().map(|digest| self.aside(*digest))))?;
        for digest in &self.written {
            fs::rename(self.aside(*digest), self.into.path(*digest))?;
        }
        files.sync_all(&Vec::from_iter(self.into.0.ancestors().take(4).map(PathBuf::from)))
    }
}
