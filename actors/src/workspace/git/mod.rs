//! All that the runtime asks of git. It runs confined, since a repository's config can name
//! programs. Only a commit for the user does not: their hooks and their key are outside any sandbox.
//!
//! Each script can be run again after a crash.

mod task;

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::types::{PreparedCommit, SandboxMode, ThreadId};
use selvedge_sandbox::failpoint;

pub use self::task::TaskScript;
use super::{Workspace, walk::remove_tree};

const DEADLINE: Duration = Duration::from_secs(3600);
const PRELUDE: &str = include_str!("prelude.sh");
/// The statuses that the scripts give a meaning.
const HOOK_REFUSED: i32 = 3;
const MOVED: i32 = 4;

/// Why a script failed.
pub(crate) enum GitError {
    /// A hook of the user's said this.
    HookRefused(String),
    /// The user has committed or staged something meanwhile.
    Moved,
    Other(String),
}

impl From<GitError> for String {
    fn from(error: GitError) -> Self {
        match error {
            GitError::HookRefused(words) | GitError::Other(words) => words,
            GitError::Moved => "the repository changed meanwhile; try again".into(),
        }
    }
}

impl From<io::Error> for GitError {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

type GitResult<T> = Result<T, GitError>;

/// git, at the top of a workspace's repository.
pub(crate) struct Git<'a> {
    workspace: &'a Workspace,
    /// For the files that the scripts take and leave. It is removed with this.
    pub(super) scratch: PathBuf,
}

/// One run of a script.
#[derive(Default)]
struct Script<'a> {
    text: &'a str,
    variables: &'a [(&'a str, &'a str)],
    arguments: Vec<String>,
    is_confined: bool,
    /// A folder that it may write, beside the repository and the scratch folder.
    writable: Option<PathBuf>,
}

impl Workspace {
    pub fn git(&self) -> Git<'_> {
        let name = format!("git-{:032x}", crate::random());
        Git { workspace: self, scratch: self.confinement.home.scratch().join(name) }
    }
}

impl Drop for Git<'_> {
    fn drop(&mut self) {
        drop(remove_tree(&self.scratch));
    }
}

fn ref_of(thread: ThreadId) -> String {
    format!("refs/selvedge/{thread}")
}

fn words(printed: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(printed).split_whitespace().map(String::from).collect()
}

fn paths(printed: &[u8]) -> Vec<PathBuf> {
    let names = printed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

impl Git<'_> {
    /// The files that git tracks although a rule ignores them.
    pub(super) async fn tracked_and_ignored(&self) -> GitResult<Vec<PathBuf>> {
        Ok(paths(
            &self.confined("git ls-files -z --cached --ignored --exclude-standard", &[]).await?,
        ))
    }

    /// The branch that is checked out, or else the commit.
    pub(super) async fn head(&self) -> GitResult<String> {
        Ok(words(&self.confined("git symbolic-ref -q HEAD || head_commit", &[]).await?).concat())
    }

    pub(super) async fn set_head(&self, head: &str) -> GitResult<()> {
        let script = r#"case $head in
            refs/*) git symbolic-ref HEAD "$head" ;;
            *) git update-ref --no-deref HEAD "$head" ;;
        esac"#;
        self.confined(script, &[("head", head)]).await.map(drop)
    }

    pub(super) async fn start_from(&self, commit: &str) -> GitResult<()> {
        self.confined(include_str!("start_from.sh"), &[("commit", commit)]).await.map(drop)
    }

    /// Whether `revision` names a commit.
    pub async fn has_commit(&self, revision: &str) -> GitResult<bool> {
        let script = r#"git rev-parse -q --verify --end-of-options "$revision^{commit}" || true"#;
        Ok(!self.confined(script, &[("revision", revision)]).await?.is_empty())
    }

    /// Whether the index or any commit has `path`, or something beneath it.
    pub async fn knows(&self, path: &Path) -> GitResult<bool> {
        let script = r#"git ls-files -- "$path" | head -n 1
            git log --all --reflog --full-history -n 1 --format=%H -- "$path""#;
        Ok(!self.confined(script, &[("path", &path.to_string_lossy())]).await?.is_empty())
    }

    /// The messages of the latest commits, newest first.
    pub async fn recent_messages(&self) -> GitResult<String> {
        let script = r#"[ -z "$(head_commit)" ] ||
            git log -n 12 --no-merges --no-show-signature --format='%B%n---' | head -c 6000"#;
        Ok(String::from_utf8_lossy(&self.confined(script, &[]).await?).into())
    }

    /// Needs the work [laid out](super::work::JobWork::lay_out). Returns its base and its commit.
    pub async fn publish(&self) -> GitResult<(String, String)> {
        let name = ref_of(self.workspace.thread);
        let printed = self.confined(include_str!("publish.sh"), &[("ref", &name)]).await?;
        let [base, tip] = words(&printed).try_into().map_err(|_| unexpected())?;
        Ok((base, tip))
    }

    /// Makes `tip`, which is in the repository, the thread's work there. `None` removes the ref.
    pub async fn set_ref(&self, tip: Option<&str>) -> GitResult<()> {
        let script = r#"set_own_ref "$ref" "$tip""#;
        let name = ref_of(self.workspace.thread);
        self.confined(script, &[("ref", &name), ("tip", tip.unwrap_or_default())]).await.map(drop)
    }

    /// Needs the work laid out.
    pub async fn binary_diff(&self) -> GitResult<Vec<u8>> {
        let script = format!("({}\n) > \"$scratch/diff\"", include_str!("binary_diff.sh"));
        self.confined(&script, &[]).await?;
        Ok(fs::read(self.scratch.join("diff"))?)
    }

    /// With no `tip`, returns the files of `base`.
    pub(super) async fn export(&self, base: &str, tip: &str) -> GitResult<Vec<PathBuf>> {
        Ok(paths(&self.confined(include_str!("export.sh"), &[("base", base), ("tip", tip)]).await?))
    }

    /// Applies a worker's patch to the checkout. `raw` is a folder for this patch alone.
    pub async fn apply(&self, patch: &[u8], raw: PathBuf) -> GitResult<()> {
        let settings = &self.workspace.confinement.settings;
        let top = self.workspace.top();
        let subfolder = settings.cwd.strip_prefix(&top).unwrap_or(Path::new(""));
        let protected = settings.protected.iter().filter(|path| path.is_relative());
        fs::create_dir_all(&self.scratch)?;
        fs::create_dir_all(&raw)?;
        fs::write(self.scratch.join("patch"), patch)?;
        let script = Script {
            text: include_str!("apply.sh"),
            variables: &[
                ("raw", &raw.to_string_lossy()),
                ("subfolder", &subfolder.to_string_lossy()),
            ],
            arguments: protected.map(|path| path.to_string_lossy().into()).collect(),
            is_confined: true,
            writable: Some(raw.clone()),
        };
        self.run(script).await.map(drop)
    }

    /// Fails if no commit can be made now, on the present branch or else on the new `branch`.
    pub async fn may_commit(&self, branch: &str) -> GitResult<()> {
        self.as_user(include_str!("may_commit.sh"), &[("branch", branch)]).await.map(drop)
    }

    /// In a scratch copy, with the work laid out. Returns the tree, and the message as the hooks left it.
    pub async fn run_hooks(&self, message: &str) -> GitResult<(String, String)> {
        let file = self.scratch.join("message");
        fs::write(&file, message)?;
        let tree = words(&self.as_user(include_str!("run_hooks.sh"), &[]).await?).concat();
        Ok((tree, String::from_utf8_lossy(&fs::read(file)?).into()))
    }

    /// With the work laid out. `None` if the commit would be empty.
    pub async fn commit(
        &self,
        tree: &str,
        message: &str,
        branch: &str,
    ) -> GitResult<Option<PreparedCommit>> {
        fs::write(self.scratch.join("message"), message)?;
        let variables = [("tree", tree), ("branch", branch)];
        let mut printed =
            words(&self.as_user(include_str!("commit.sh"), &variables).await?).into_iter();
        let mut next = || printed.next().unwrap_or_default();
        let commit = PreparedCommit {
            id: next(),
            staged_before: next(),
            staged_after: next(),
            parent: next(),
        };
        Ok((!commit.id.is_empty()).then_some(commit))
    }

    pub async fn make_branch(&self, branch: &str, commit: &PreparedCommit) -> GitResult<()> {
        let script = r#"ref=refs/heads/$branch
            [ "$(git rev-parse -q --verify "$ref" || true)" != "$commit" ] || exit 0
            rm -f "$(git rev-parse --git-path "$ref.lock")" 2> /dev/null || true
            git update-ref -m "branch: Created by selvedge merge" "$ref" "$commit" ""
            sync_refs"#;
        self.as_user(script, &[("branch", branch), ("commit", &commit.id)]).await.map(drop)
    }

    /// Puts `commit` on the present branch, and into the index.
    pub async fn advance_branch(&self, commit: &PreparedCommit, is_resumed: bool) -> GitResult<()> {
        let PreparedCommit { id, parent, staged_before, staged_after } = commit;
        self.move_branch([parent, id], [staged_before, staged_after], is_resumed).await
    }

    /// Takes [`advance_branch`](Self::advance_branch) back.
    pub async fn take_back(&self, commit: &PreparedCommit) -> GitResult<()> {
        let PreparedCommit { id, parent, staged_before, staged_after } = commit;
        self.move_branch([id, parent], [staged_after, staged_before], false).await
    }

    async fn move_branch(
        &self,
        commits: [&str; 2],
        trees: [&str; 2],
        is_resumed: bool,
    ) -> GitResult<()> {
        let variables = [
            ("old", commits[0]),
            ("new", commits[1]),
            ("staged_old", trees[0]),
            ("staged_new", trees[1]),
            ("is_resumed", if is_resumed { "yes" } else { "" }),
        ];
        self.as_user(include_str!("move_branch.sh"), &variables).await.map(drop)
    }

    pub async fn run_post_commit_hook(&self) -> GitResult<()> {
        self.as_user("hook post-commit >&2", &[]).await.map(drop)
    }

    async fn confined(&self, text: &str, variables: &[(&str, &str)]) -> GitResult<Vec<u8>> {
        self.run(Script { text, variables, is_confined: true, ..Script::default() }).await
    }

    async fn as_user(&self, text: &str, variables: &[(&str, &str)]) -> GitResult<Vec<u8>> {
        self.run(Script { text, variables, ..Script::default() }).await
    }

    /// Returns what it printed.
    async fn run(&self, script: Script<'_>) -> GitResult<Vec<u8>> {
        failpoint("checkout.before_git");
        let confinement = self.workspace.confinement.with(|settings| {
            settings.cwd = self.workspace.top();
            settings.writable_roots.clear();
            settings.protected.clear();
            settings.hidden.clear();
            settings.project.protected.clear();
            settings.project.hidden.clear();
            settings.network = false;
        });
        let sandbox = match script.is_confined {
            true => confinement.settings.sandbox.max(SandboxMode::WorkspaceWrite),
            false => SandboxMode::DangerFullAccess,
        };
        let mut argv =
            ["/bin/sh", "-c", &[PRELUDE, script.text].concat(), "sh"].map(String::from).to_vec();
        argv.extend(script.arguments);
        let mut command = confinement.command(sandbox, argv);
        command.limits.deadline = DEADLINE;
        fs::create_dir_all(&self.scratch)?;
        if let Some(policy) = &mut command.policy {
            policy.scratch.extend(script.writable.into_iter().chain([self.scratch.clone()]));
        }
        command.env.insert("scratch".into(), self.scratch.to_string_lossy().into());
        let variables = script.variables.iter();
        command.env.extend(variables.map(|(name, value)| (name.to_string(), value.to_string())));
        let ran = confinement.sandbox.run(command).await;
        failpoint("checkout.after_git");
        let ran = ran.map_err(|error| GitError::Other(error.to_string()))?;
        let said = selvedge_core::text::clean(&ran.stderr).trim().to_owned();
        match ran.status {
            0 => Ok(ran.stdout),
            HOOK_REFUSED => Err(GitError::HookRefused(said)),
            MOVED => Err(GitError::Moved),
            _ => Err(GitError::Other(said)),
        }
    }
}

fn unexpected() -> GitError {
    GitError::Other("git named no commit".into())
}
