//! An attempt's files. Its thread can write its workspace, and not the records beside that.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};

use crate::{Error, Runtime, SandboxMode, Settings, fleet::chunks::MAX_WHOLE_BYTES};

const PREFIX: &str = "task-";
const RECORDS: &str = ".records";
const GIT_DEADLINE: Duration = Duration::from_secs(600);
const PRELUDE: &str = r#"set -eu
git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c gc.auto=0 -c user.name=Selvedge -c user.email=selvedge@localhost "$@"; }
"#;
/// The parent's config and filters are not here, so the patch is of the files' own bytes.
const INIT: &str = "git init -q
mkdir -p .git/info
echo '* -text -filter -ident -working-tree-encoding' > .git/info/attributes";
const COMMIT: &str = r#"git add -A -f
git commit -q --no-gpg-sign --allow-empty -m "Files as they were sent"
git rev-parse HEAD > "$1/base.new"
sync -f .
mv "$1/base.new" "$1/base"
sync "$1""#;
/// The index starts from the base, so that nothing the agent staged or committed counts but its files.
const DIFF: &str = r#"export GIT_INDEX_FILE="$1/index"
base=$(cat "$1/base")
rm -f "$1/index.lock"
git read-tree "$base"
git add -A
git diff-index --cached --binary --no-ext-diff --no-textconv "$base" > "$1/patch""#;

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

    async fn git(&self, runtime: &Runtime, sandbox: SandboxMode, script: &str) -> Result<()> {
        let mut settings = Settings::new(self.workspace());
        settings.sandbox = sandbox;
        settings.writable_roots = vec![self.records()];
        let argv =
            ["/bin/sh", "-c", &[PRELUDE, script].concat(), "sh", &self.records().to_string_lossy()]
                .map(String::from);
        let ran = runtime.run(settings, argv.into(), Vec::new(), GIT_DEADLINE).await?;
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
        self.git(runtime, SandboxMode::DangerFullAccess, INIT).await?;
        fetch.await?;
        self.git(runtime, SandboxMode::WorkspaceWrite, COMMIT).await
    }

    pub async fn patch(&self, runtime: &Runtime) -> Result<Vec<u8>> {
        self.git(runtime, SandboxMode::WorkspaceWrite, DIFF).await?;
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
