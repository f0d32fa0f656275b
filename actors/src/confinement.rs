//! From a thread's settings to a sandbox policy and an environment.

use std::{collections::BTreeMap, env, path::PathBuf, sync::Arc};

use selvedge_core::types::{Json, SandboxMode, Settings};
use selvedge_sandbox::{Command, Limits, Policy, move_caches};

use crate::environment::{self, Variables};
use crate::{guardrails::Guardrails, home::Home};
use selvedge_core::types::private;

/// Nobody is there to page through output, close an editor or type a password.
const UNATTENDED: [(&str, &str); 15] = [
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
    pub settings: Json<Settings>,
}

impl Confinement {
    pub fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.guardrails.hidden.iter().filter(|path| **path != self.home.0).chain([&self.home.0])
    }

    /// `None` for no sandbox.
    pub fn policy(&self, sandbox: SandboxMode) -> Option<Policy> {
        let settings = &self.settings;
        let hidden = self.hidden().cloned().collect();
        let mut policy = Policy {
            hidden,
            user_home: env::home_dir(),
            network: settings.network,
            ..Policy::default()
        };
        if sandbox == SandboxMode::DangerFullAccess {
            return None;
        } else if sandbox == SandboxMode::WorkspaceWrite {
            policy.projects.push(settings.cwd.clone());
            policy.projects.extend(settings.writable_roots.iter().cloned());
            if settings.writable_tmp {
                let temporary = [PathBuf::from("/tmp"), self.temporary()];
                policy.scratch.extend(temporary.iter().filter_map(|it| it.canonicalize().ok()));
            }
            policy.scratch.push(self.home.cache());
            policy.protected.extend(settings.protected.iter().map(|path| settings.cwd.join(path)));
        } else {
            policy.readable.push(settings.cwd.clone());
        }
        policy.readable.push(self.home.skills());
        policy.readable.extend(self.worktree().map(Into::into));
        policy.readable.extend(settings.project.guarded.iter().cloned());
        Some(policy)
    }

    /// The top of the thread's own checkout, which is in the hidden home.
    fn worktree(&self) -> Option<&std::path::Path> {
        let worktrees = self.home.worktrees();
        self.settings.cwd.ancestors().find(|folder| folder.parent() == Some(&worktrees))
    }

    /// The thread's `TMPDIR`.
    fn temporary(&self) -> PathBuf {
        let own =
            self.settings.environment.as_ref().map(|it| private::parts_of(it).0.get("TMPDIR"));
        own.map_or_else(env::temp_dir, |named| {
            named.filter(|it| it.starts_with('/')).map_or("/tmp".into(), Into::into)
        })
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
            limits,
            ..Command::default()
        }
    }

    pub fn variables(&self) -> Variables {
        environment::variables(&self.settings, &self.guardrails)
    }

    fn environment(&self, sandbox: SandboxMode) -> BTreeMap<String, String> {
        let (settings, mut env) = (&self.settings, self.variables().plain);
        env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        if sandbox == SandboxMode::WorkspaceWrite {
            move_caches(
                &mut env,
                &self.home.cache(),
                settings.network || private::hosts(settings).is_in_use(),
            );
            // Landlock alone cannot grant a folder that holds a hidden one.
            if !settings.writable_tmp || self.home.0.starts_with(self.temporary()) {
                env.insert("TMPDIR".into(), self.home.cache().to_string_lossy().into());
            }
        }
        // A sub-agent's git writes into the user's repository, where a torn object does lasting harm.
        if self.worktree().is_some() {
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
