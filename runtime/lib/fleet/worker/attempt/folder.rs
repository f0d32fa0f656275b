//! An attempt's files. Its thread can write its workspace, and not the records beside that.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use selvedge_actors::TaskScript;

use crate::{Error, Runtime, SandboxMode, Settings, fleet::chunks::MAX_WHOLE_BYTES};

const PREFIX: &str = "task-";
const RECORDS: &str = ".records";
const GIT_DEADLINE: Duration = Duration::from_secs(600);

pub(super) struct Folder {
    pub task: String,
    number: u32,
    parent: PathBuf,
}

impl Folder {
    pub fn new(runtime: &Runtime, task: &str, number: u32) -> Self {
        Self { task: task.into(), number, parent: runtime.home().join("worktrees") }
    }

    pub fn all(runtime: &Runtime) -> Vec<Self> {
        let of_entry = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (task, number) =
                name.strip_prefix(PREFIX)?.strip_suffix(RECORDS)?.rsplit_once('.')?;
            Some(Self::new(runtime, task, number.parse().ok()?))
        };
        fs::read_dir(runtime.home().join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(of_entry)
            .collect()
    }

    /// It is also its thread's key and lease.
    pub fn name(&self) -> String {
        format!("{PREFIX}{}.{}", self.task, self.number)
    }

    pub fn workspace(&self) -> PathBuf {
        self.parent.join(self.name())
    }

    fn records(&self) -> PathBuf {
        self.parent.join(self.name() + RECORDS)
    }

    pub fn exists(&self) -> bool {
        self.records().exists()
    }

    pub fn reserve(&self) -> Result<()> {
        fs::create_dir_all(self.records())?;
        Ok(fs::File::open(&self.parent)?.sync_all()?)
    }

    pub fn is_filled(&self) -> bool {
        self.records().join("base").exists()
    }

    async fn git(&self, runtime: &Runtime, sandbox: SandboxMode, script: TaskScript) -> Result<()> {
        let mut settings = Settings::new(self.workspace());
        settings.sandbox = sandbox;
        settings.writable_roots = vec![self.records()];
        let argv = script.command(&self.records());
        let ran = runtime.run(settings, argv, Vec::new(), GIT_DEADLINE).await?;
        ensure!(ran.status == 0, "git failed: {}", String::from_utf8_lossy(&ran.stderr).trim());
        Ok(())
    }

    /// `fetch` puts the parent's files into a new repository.
    pub async fn fill(
        &self,
        runtime: &Runtime,
        fetch: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        remove(&self.workspace()).await?;
        fs::create_dir_all(self.workspace())?;
        // The folder is still empty, so nothing of the parent's runs outside the sandbox.
        self.git(runtime, SandboxMode::DangerFullAccess, TaskScript::Init).await?;
        fetch.await?;
        self.git(runtime, SandboxMode::WorkspaceWrite, TaskScript::Commit).await
    }

    pub async fn patch(&self, runtime: &Runtime) -> Result<Vec<u8>> {
        self.git(runtime, SandboxMode::WorkspaceWrite, TaskScript::Diff).await?;
        let path = self.records().join("patch");
        let found = path.symlink_metadata()?;
        ensure!(
            found.is_file() && found.len() <= MAX_WHOLE_BYTES as u64,
            "its changes are larger than {MAX_WHOLE_BYTES} bytes; have git ignore what is built"
        );
        Ok(tokio::fs::read(path).await?)
    }

    /// Deletes its thread and files. The records go last, so that a restart finds them and finishes this.
    pub async fn discard(&self, runtime: &Runtime) -> Result<()> {
        runtime.set_lease(&self.name(), None);
        match runtime.thread_of_key(&self.name()).delete().await {
            Ok(()) | Err(Error::NoSuchThread(_)) => {}
            Err(error) => return Err(error.into()),
        }
        remove(&self.workspace()).await?;
        remove(&self.records()).await
    }
}

async fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        tokio::fs::remove_dir_all(folder).await?;
    }
    Ok(())
}
