//! A job's work: the list of its changes from its base, with the contents that those name.

mod collect;
mod import;
mod lifecycle;
mod merge;

use std::{
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use selvedge_core::types::{ThreadId, Version, Work, Worktree, path_bytes};
use selvedge_sandbox::LINK_MODE;
use selvedge_storage::codec;
use serde::{Deserialize, Serialize};

pub(crate) use self::merge::{Markers, Planned};
use super::{
    Workspace,
    contents::Contents,
    git::Git,
    transaction::Content,
    unconfined,
    unified::{RenderedDiff, ToShow},
};
use crate::home::Home;

/// One file that differs from the base. Stored in a blob: a new field needs a new format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct WorkFile {
    /// From the top of the checkout, or else from the workspace.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub is_ignored: bool,
    /// Whether it is ignored, and looks like what a compiler or a test runner writes.
    pub is_product: bool,
    pub by_agent: bool,
    pub by_check: bool,
}

impl WorkFile {
    /// Whether a build or a check would make it again. Such a file is merged where the user has no
    /// other, is in no commit, and is no sign of progress.
    pub fn is_built(&self) -> bool {
        let is_checks_alone = self.before.is_none() && !self.by_agent;
        self.is_product || self.by_check && (self.is_ignored || is_checks_alone)
    }

    /// A job that tidies up must not take the user's `.env` with it.
    pub fn is_merged(&self) -> bool {
        !self.is_ignored || self.after.is_some()
    }

    pub fn is_committed(&self) -> bool {
        !self.is_ignored && !self.is_built()
    }
}

#[derive(Clone)]
pub(crate) struct JobWork {
    /// Sorted by path.
    pub(super) files: Vec<WorkFile>,
    contents: Contents,
}

pub(super) fn pins_of(home: &Home, thread: ThreadId) -> PathBuf {
    home.contents_of(thread).join("pins")
}

impl Workspace {
    fn no_work(&self) -> JobWork {
        JobWork {
            files: Vec::new(),
            contents: Contents::of_work(&self.confinement.home, self.thread),
        }
    }

    pub fn stored_work(&self, work: &Work) -> Result<JobWork, String> {
        let blob = self.store.blob(work.changes).map_err(selvedge_core::Error::from);
        let files = codec::decode(&blob.map_err(|error| error.to_string())?);
        Ok(JobWork { files: files.map_err(|error| error.to_string())?, ..self.no_work() })
    }

    /// The workspace must be the job's source, which has the commits of a git worktree.
    pub async fn load_work(
        &self,
        worktree: Option<&Worktree>,
        work: Option<&Work>,
    ) -> Result<JobWork, String> {
        match (work, worktree) {
            (Some(work), _) => self.stored_work(work),
            (None, Some(old)) if old.base != old.tip => self.import(&old.base, &old.tip).await,
            (None, _) => Ok(self.no_work()),
        }
    }
}

impl JobWork {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The files that a merge brings and a commit does not hold, but for those that a build makes.
    pub fn ignored_files(&self) -> Vec<String> {
        let is_named = |file: &&WorkFile| file.is_ignored && file.is_merged() && !file.is_built();
        self.files.iter().filter(is_named).map(|file| file.path.display().to_string()).collect()
    }

    pub(super) fn content(&self, version: Option<Version>) -> io::Result<Option<Content>> {
        let Some(Version { digest, mode }) = version else { return Ok(None) };
        Ok(Some(Content { bytes: self.contents.get(digest)?, mode }))
    }

    /// The changes that a merge would bring, for people.
    pub async fn show(&self) -> io::Result<RenderedDiff> {
        let work = self.clone();
        unconfined(move |_| {
            let mut shown = RenderedDiff::default();
            for file in work.files.iter().filter(|file| file.is_merged()) {
                let bytes = |version| {
                    Some(
                        work.content(version)
                            .ok()?
                            .map(|content| content.bytes)
                            .unwrap_or_default(),
                    )
                };
                shown.add(ToShow {
                    path: &file.path,
                    before: file.before,
                    after: file.after,
                    contents: bytes(file.before).zip(bytes(file.after)),
                    is_ignored: file.is_ignored,
                });
            }
            Ok(shown.finish())
        })
        .await
    }

    /// Writes the files that a commit would hold to git's scratch folder, as they were and as they are.
    pub async fn lay_out(&self, git: &Git<'_>) -> io::Result<()> {
        let work = self.clone();
        let scratch = git.scratch.clone();
        unconfined(move |_| {
            let files: Vec<_> = work.files.iter().filter(|file| file.is_committed()).collect();
            work.lay_out_side(&scratch.join("before"), &files, |file| file.before)?;
            work.lay_out_side(&scratch.join("after"), &files, |file| file.after)?;
            write_list(&scratch.join("paths"), files.into_iter())
        })
        .await
    }

    fn lay_out_side(
        &self,
        folder: &Path,
        files: &[&WorkFile],
        side: fn(&WorkFile) -> Option<Version>,
    ) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for file in files {
            let content = self.content(side(file)).map_err(|error| not_kept(&file.path, &error))?;
            let Some(content) = content else { continue };
            let path = folder.join(&file.path);
            fs::create_dir_all(path.with_file_name(""))?;
            if content.mode == Some(LINK_MODE) {
                symlink(std::ffi::OsStr::from_bytes(&content.bytes), path)?;
            } else {
                fs::write(&path, content.bytes)?;
                fs::set_permissions(
                    path,
                    fs::Permissions::from_mode(content.mode.unwrap_or(0) | 0o600),
                )?;
            }
        }
        let present = files.iter().copied().filter(|file| side(file).is_some());
        write_list(&folder.with_extension("paths"), present)
    }
}

fn write_list<'a>(to: &Path, files: impl Iterator<Item = &'a WorkFile>) -> io::Result<()> {
    let names = files.flat_map(|file| [file.path.as_os_str().as_bytes(), b"\0"]);
    fs::write(to, names.collect::<Vec<_>>().concat())
}

fn not_kept(path: &Path, error: &io::Error) -> io::Error {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "its content is not kept. It is larger than 1 GiB, or the home lacks its `contents` folder".into(),
        _ => error.to_string(),
    };
    io::Error::other(format!("{} cannot be merged: {cause}", path.display()))
}
