//! A confined place for another agent's program, which thinks while the runtime acts.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::types::{Millis, SandboxMode};
use selvedge_sandbox::{Conversation, is_secret};

use super::model_cache::ModelCache;
use crate::confinement::Confinement;

/// How an agent's program is started.
#[derive(Debug, Default)]
pub struct AgentProgram {
    /// Its name on `PATH`.
    pub name: &'static str,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// The variables that it gets beside the thread's.
    pub variables: Vec<(&'static str, String)>,
    /// The folder of its login and its sessions, which it can write.
    pub own_folder: PathBuf,
    /// What it can read and not write, in that folder or elsewhere.
    pub read_only: Vec<PathBuf>,
}

/// Starts agents' programs for one thread.
#[derive(Clone)]
pub struct AgentHost {
    pub(crate) confinement: Confinement,
    pub(crate) folder: PathBuf,
    pub(crate) unsynced: Vec<Range<Millis>>,
    pub(crate) model_cache: ModelCache,
}

impl std::fmt::Debug for AgentHost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AgentHost")
    }
}

impl AgentHost {
    /// A folder that lasts as long as the thread, and that the program cannot write.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Also returns a place for the running program, which is emptied when the turn ends or has only
    /// waited for a while. What is put there must not hold the place itself, or it would stay for ever.
    pub fn split_off_model_cache(mut self) -> (Self, ModelCache) {
        let model_cache = std::mem::take(&mut self.model_cache);
        (self, model_cache)
    }

    /// Whether the machine went down so soon after this time that its writes may be lost.
    pub fn may_be_lost(&self, written_at: Millis) -> bool {
        self.unsynced.iter().any(|time| time.contains(&written_at))
    }

    /// The thread's variables with their secrets, since any of those may be the agent's key.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let of_thread = self.confinement.variables();
        // After a restart the thread's own secrets are gone, as a provider's key would be.
        let of_process = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut all: BTreeMap<_, _> = of_process.filter(|(name, _)| is_secret(name)).collect();
        all.extend(of_thread.plain);
        all.extend(of_thread.secret);
        all
    }

    /// A program that a command could have planted must not get the user's login.
    fn find(&self, name: &str, search_path: &str) -> Option<PathBuf> {
        let settings = &self.confinement.settings;
        let is_users =
            |root: &Path| std::env::home_dir().is_some_and(|home| home.starts_with(root));
        let roots =
            settings.writable_roots.iter().chain([&settings.cwd]).chain(&settings.project.root);
        let roots: Vec<_> = roots.filter(|root| !is_users(root)).collect();
        let is_safe = |folder: &&Path| {
            folder.is_absolute() && !roots.iter().any(|root| folder.starts_with(root))
        };
        let folders = search_path.split(':').map(Path::new).filter(is_safe);
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    /// Starts `program` with the network open, and nothing to write but its own files.
    /// The error says what is wrong, in words. `Ok(None)` means that it is not on `PATH`.
    pub async fn start(&self, program: AgentProgram) -> Result<Option<Conversation>, String> {
        let mut variables = self.variables();
        let Some(path) = variables.get("PATH").and_then(|folders| self.find(program.name, folders))
        else {
            return Ok(None);
        };
        let scratch = self.folder.join("scratch");
        for folder in [&scratch, &program.own_folder] {
            fs::create_dir_all(folder)
                .map_err(|error| format!("{} cannot be made: {error}", folder.display()))?;
        }
        let confinement = self.confinement.with(|settings| settings.cwd.clone_from(&scratch));
        let argv = [vec![path.to_string_lossy().into()], program.arguments].concat();
        let mut command = confinement.command(SandboxMode::ReadOnly, argv);
        command.limits.deadline = Duration::MAX;
        variables.extend(program.variables.into_iter().map(|(name, value)| (name.into(), value)));
        variables.insert("TMPDIR".into(), scratch.to_string_lossy().into());
        command.env = variables;

        let policy = command.policy.get_or_insert_default();
        policy.network = true;
        policy.scratch.push(scratch);
        policy.readable.extend(installation_of(&path));
        for granted in program.read_only.iter().chain([&program.own_folder]) {
            let Ok(real) = granted.canonicalize() else { continue };
            // Its login is hidden from commands, but it needs that itself.
            policy.hidden.retain(|hidden| !hidden.starts_with(granted));
            if real != *granted {
                policy.links.push((granted.clone(), real.clone()));
            }
            let list = if *granted == program.own_folder {
                &mut policy.scratch
            } else {
                &mut policy.readable
            };
            list.push(real);
        }
        confinement.sandbox.converse(command).await.map(Some).map_err(|error| error.to_string())
    }
}

/// The file that `program` leads to, or all of the packages among which npm has put that.
fn installation_of(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    Some(packages.unwrap_or(&real).into())
}
