//! From a thread's settings to a sandbox policy and an environment.

pub(crate) mod checkout;
pub(crate) mod environment;
pub(crate) mod guardrails;
pub(crate) mod network;
mod user_folder;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use selvedge_core::types::{Json, SandboxMode, Settings};
use selvedge_sandbox::{Command, Files, Limits, Policy, Sandbox, Tier, View, move_caches};

use self::{
    checkout::Checkout,
    environment::{CheckoutLauncher, Variables},
    guardrails::Guardrails,
};
use crate::home::Home;

/// Nobody is there to page through output, close an editor or type a password.
const UNATTENDED: [(&str, &str); 16] = [
    // Or each `npm run` would ask for the registry.
    ("npm_config_update_notifier", "false"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("AWS_PAGER", ""),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GCM_INTERACTIVE", "never"),
    ("PIP_NO_INPUT", "1"),
    ("TERM", "dumb"),
];

/// What bounds one thread's calls.
#[derive(Clone)]
pub(crate) struct Confinement {
    pub home: Home,
    pub guardrails: Arc<Guardrails>,
    pub sandbox: Arc<Sandbox>,
    pub settings: Json<Settings>,
    /// With none, its calls work on the user's own files.
    pub checkout: Option<Arc<Checkout>>,
    /// The folder that takes what its commands write to `/tmp`, unless its checkout has one.
    pub own_tmp: Option<PathBuf>,
    /// Whether its calls see that `/tmp` also where they run unconfined, or as work on files. That
    /// takes a view, which is slow to enter.
    pub enters_own_tmp: bool,
}

impl Confinement {
    /// The same bounds, for calls that work in `checkout`.
    pub fn within(&self, checkout: Checkout) -> Self {
        let cwd = checkout.seen(&self.settings.cwd);
        Self { checkout: Some(checkout.into()), ..self.with(|settings| settings.cwd = cwd) }
    }

    pub fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::clone(&self.settings);
        change(&mut settings);
        Self { settings: settings.into(), ..self.clone() }
    }

    /// Where the runtime finds what commands see at `path`.
    pub fn real(&self, path: &Path) -> PathBuf {
        self.checkout.as_ref().map_or_else(|| path.into(), |checkout| checkout.real(path))
    }

    /// Where commands find a path that the settings name.
    fn seen(&self, path: &Path) -> PathBuf {
        let path = self.settings.cwd.join(path);
        self.checkout.as_ref().map_or_else(|| path.clone(), |checkout| checkout.seen(&path))
    }

    /// What no thread may read, and no checkout has a copy of.
    pub fn secret_paths(&self) -> impl Iterator<Item = PathBuf> {
        let of_guardrails = self.guardrails.hidden.iter().filter(|path| **path != self.home.0);
        of_guardrails.chain([&self.home.0]).cloned()
    }

    /// What its commands cannot read.
    pub fn hidden(&self) -> Vec<PathBuf> {
        let own = self
            .settings
            .hidden
            .iter()
            .chain(&self.settings.project.hidden)
            .map(|path| self.seen(path));
        self.secret_paths().chain(own).collect()
    }

    /// `None` for no sandbox.
    pub fn policy(&self, sandbox: SandboxMode) -> Option<Policy> {
        let settings = &self.settings;
        let mut policy = Policy {
            hidden: self.hidden(),
            user_home: env::home_dir(),
            network: settings.has_open_network(),
            ..Policy::default()
        };
        if sandbox == SandboxMode::DangerFullAccess {
            return None;
        } else if sandbox == SandboxMode::WorkspaceWrite {
            policy.projects.push(settings.cwd.clone());
            policy.projects.extend(settings.writable_roots.iter().map(|root| self.seen(root)));
            if settings.writable_tmp {
                let temporary = [PathBuf::from("/tmp"), self.temporary()];
                policy.scratch.extend(temporary.iter().filter_map(|path| path.canonicalize().ok()));
                policy.own_tmp = self.tmp_of_thread().filter(|_| !self.enters_own_tmp).cloned();
            }
            policy.scratch.push(self.cache());

            policy.protected.extend(settings.project.protected.iter().map(|path| self.seen(path)));
            policy.protected.extend(settings.protected.iter().map(|path| self.seen(path)));
        } else {
            policy.readable.push(settings.cwd.clone());
        }
        policy.readable.push(self.home.skills());
        policy.readable.extend(self.folder_in_home());
        policy.readable.extend(settings.project.guarded.iter().map(|path| self.seen(path)));
        // A person can open a folder of credentials by name, but not the runtime's own.
        policy.projects.retain(|path| !self.is_out_of_bounds(path));
        policy.readable.extend(
            settings.readable_roots.iter().filter(|path| !self.is_out_of_bounds(path)).cloned(),
        );
        if let Some(checkout) = &self.checkout {
            self.add_checkout(checkout, &mut policy);
        }
        if let Some(folder) = &self.guardrails.closed_folder {
            self.close(folder, &mut policy);
        }
        Some(policy)
    }

    fn is_out_of_bounds(&self, path: &Path) -> bool {
        let is_the_runtimes =
            path.starts_with(&self.home.0) && !path.starts_with(self.home.worktrees());
        is_the_runtimes || self.settings.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// The whole repository stays open, also for a thread that works in a part of it.
    fn close(&self, folder: &Path, policy: &mut Policy) {
        let start = self.checkout.as_ref().map_or(&self.settings.cwd, |checkout| &checkout.project);
        let above = start.ancestors().take_while(|above| !folder.starts_with(above));
        let mut open = self.guardrails.readable.clone();
        for top in above.filter(|above| selvedge_sandbox::is_repository_top(above)) {
            open.push(top.into());
            open.extend(selvedge_sandbox::git_folder_of(top));
        }
        let is_closed = |path: &PathBuf| {
            let is_decided =
                policy.projects.iter().chain(&policy.hidden).any(|outer| path.starts_with(outer));
            path.starts_with(folder) && !is_decided
        };
        open.retain(is_closed);
        policy.readable.extend(open);
        match &self.settings.environment {
            Some(environment) => user_folder::close(folder, environment.variables(), policy),
            None => user_folder::close(folder, &self.variables().plain, policy),
        }
    }

    /// Each project has its own, since programs that are kept there run later.
    fn cache(&self) -> PathBuf {
        let project = self.checkout.as_ref().map(|checkout| &checkout.project);
        let project = self.settings.project.root.as_ref().or(project).unwrap_or(&self.settings.cwd);
        let name = blake3::hash(project.as_os_str().as_encoded_bytes()).to_string();
        let cache = self.home.cache().join(&name[..16]);
        // If it cannot be made, a tool that needs it says so.
        drop(std::fs::create_dir_all(&cache));
        cache
    }

    /// `None` if the thread has the machine's `/tmp`, or its checkout's.
    fn tmp_of_thread(&self) -> Option<&PathBuf> {
        let settings = &self.settings;
        let mut roots = settings.writable_roots.iter().chain([&settings.cwd]);
        let is_own = self.checkout.is_none()
            && settings.writable_tmp
            && settings.sandbox != SandboxMode::DangerFullAccess
            && !roots.any(|root| Path::new("/tmp").starts_with(root));
        self.own_tmp.as_ref().filter(|_| is_own)
    }

    /// For a call whose arguments are `text`.
    pub fn for_call(mut self, text: &str) -> Self {
        let has_namespaces = self.sandbox.known_tier() == Some(Tier::Namespaces);
        self.enters_own_tmp =
            has_namespaces && text.contains("/tmp") && self.tmp_of_thread().is_some();
        self
    }

    fn add_checkout(&self, checkout: &Checkout, policy: &mut Policy) {
        policy.readable.extend([checkout.top(), checkout.objects()]);
        if !checkout.has_view {
            // An editable install or a link may still lead to them, and must fail rather than pass.
            policy.hidden.extend(checkout.originals.iter().cloned());
        } else if self.settings.project.setup.is_some() {
            let inside = |path: &PathBuf| {
                Some(checkout.source().join(path.strip_prefix(&checkout.project).ok()?))
            };
            let hidden_there: Vec<_> = policy.hidden.iter().filter_map(inside).collect();
            policy.hidden.extend(hidden_there);
            policy.readable.push(checkout.source());
        }
    }

    /// The top of a workspace that is in the hidden home: a worker's, or a git worktree of format 2.
    fn folder_in_home(&self) -> Option<PathBuf> {
        let worktrees = self.home.worktrees();
        let top = self.settings.cwd.ancestors().find(|folder| folder.parent() == Some(&worktrees));
        top.filter(|_| self.checkout.is_none()).map(Into::into)
    }

    fn variable(&self, name: &str) -> Option<PathBuf> {
        match &self.settings.environment {
            Some(environment) => environment.variables().get(name).map(Into::into),
            None => env::var_os(name).map(Into::into),
        }
    }

    /// The thread's `TMPDIR`.
    fn temporary(&self) -> PathBuf {
        match &self.checkout {
            Some(checkout) if checkout.has_view => "/tmp".into(),
            Some(checkout) => checkout.tmp(),
            None if self.tmp_of_thread().is_some() => "/tmp".into(),
            None => {
                self.variable("TMPDIR").filter(|path| path.is_absolute()).unwrap_or("/tmp".into())
            }
        }
    }

    pub fn view(&self) -> Option<View> {
        if self.checkout.is_none() && !self.enters_own_tmp {
            return None;
        }
        let mut shared = vec![self.home.0.clone()];
        let project =
            self.checkout.as_ref().map_or(&self.settings.cwd, |checkout| &checkout.project);
        let outside = |root: &&PathBuf| !root.starts_with(project);
        shared.extend(self.settings.writable_roots.iter().filter(outside).cloned());
        // A socket cannot be reached through an overlay, and an escalated `git push` needs this one.
        let agent = self.variable("SSH_AUTH_SOCK");
        shared.extend(agent.as_deref().and_then(Path::parent).map(Into::into));
        shared.retain(|folder| folder != Path::new("/tmp"));
        if let Some(checkout) = &self.checkout {
            return checkout.view(shared, self.settings.project.setup.is_some());
        }
        let tmp = self.own_tmp.clone()?;
        let state = tmp.parent()?.to_owned();
        std::fs::create_dir_all(&state).ok()?;
        Some(View {
            state,
            files: project.clone(),
            project: project.clone(),
            overlays: Vec::new(),
            tmp,
            source: None,
            shared,
        })
    }

    /// Runs `work` on the files as its commands see them, on a thread that is held to `sandbox`.
    pub async fn files<T: Send + 'static>(
        &self,
        sandbox: SandboxMode,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> selvedge_sandbox::Result<T> {
        self.sandbox.files(self.policy(sandbox), self.view().as_ref(), work).await
    }

    pub fn command(&self, sandbox: SandboxMode, argv: Vec<String>) -> Command {
        let limits = Limits {
            deadline: self.guardrails.command_deadline,
            tasks: self.guardrails.max_processes,
            memory_bytes: self.guardrails.max_memory_bytes,
        };
        Command {
            argv,
            cwd: self.settings.cwd.clone(),
            env: self.environment(sandbox),
            policy: self.policy(sandbox),
            view: self.view(),
            limits,
            ..Command::default()
        }
    }

    pub fn variables(&self) -> Variables {
        let mut variables = environment::variables(&self.settings, &self.guardrails);
        variables.keeper = self.sandbox.keeper();
        if let Some(checkout) = &self.checkout {
            variables.plain.values_mut().for_each(|value| *value = checkout.relocate(value));
            let launcher = self.view().map(|view| self.sandbox.launcher_into(&view));
            variables.checkout_launcher =
                Some(CheckoutLauncher::new(checkout.clone(), launcher.unwrap_or_default()));
        }
        variables
    }

    fn environment(&self, sandbox: SandboxMode) -> BTreeMap<String, String> {
        let settings = &self.settings;
        let mut env = self.variables().plain;
        env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        if self.checkout.is_some() || self.tmp_of_thread().is_some() {
            env.insert("TMPDIR".into(), self.temporary().to_string_lossy().into());
        }
        if sandbox == SandboxMode::WorkspaceWrite {
            let can_download = settings.network || settings.all_hosts().is_in_use();
            move_caches(&mut env, &self.cache(), can_download);
            // Landlock alone cannot grant a folder that holds a hidden one.
            if !settings.writable_tmp || self.home.0.starts_with(self.temporary()) {
                env.insert("TMPDIR".into(), self.cache().to_string_lossy().into());
            }
        }
        // A git worktree writes into the user's repository, where a torn object does lasting harm.
        if self.folder_in_home().is_some() {
            add_git_config(&mut env, "core.fsync", "all");
        }
        env
    }
}

fn add_git_config(env: &mut BTreeMap<String, String>, key: &str, value: &str) {
    let count = env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0u32);
    env.insert(format!("GIT_CONFIG_KEY_{count}"), key.into());
    env.insert(format!("GIT_CONFIG_VALUE_{count}"), value.into());
    env.insert("GIT_CONFIG_COUNT".into(), count.saturating_add(1).to_string());
}
