//! Work that cannot succeed is refused when it is asked for, before anything is spent on it.

use std::path::Path;

use selvedge_core::{Result, invalid, types::*};

use super::{Runtime, Thread};
use crate::workspace::Workspace;

/// What a shell runs by itself. Only a word that is certain to be a program is looked for.
const BUILT_IN: [&str; 40] = [
    "alias", "case", "cd", "command", "coproc", "declare", "echo", "eval", "exec", "exit",
    "export", "false", "for", "function", "hash", "if", "kill", "let", "local", "mapfile", "popd",
    "printf", "pushd", "pwd", "read", "readonly", "select", "set", "shopt", "source", "test",
    "time", "trap", "true", "type", "ulimit", "umask", "unset", "until", "while",
];

impl Runtime {
    /// The workspace of a thread that has yet to be made.
    fn users_workspace(&self, settings: &Settings) -> Workspace {
        self.services().workspace(ThreadId::default(), settings.clone().into(), None)
    }

    pub(super) async fn check_checkout(
        &self,
        settings: &Settings,
        from: Option<&str>,
    ) -> Result<()> {
        let mut settings = settings.clone();
        settings.cwd = settings.cwd.canonicalize().unwrap_or_default();
        if selvedge_sandbox::repository_top(&settings.cwd).is_none() {
            let folder = settings.cwd.display();
            return invalid(format!(
                "a worktree needs a git repository, and {folder} is in none; run `git init`"
            ));
        }
        if settings.sandbox == SandboxMode::ReadOnly {
            return invalid("a worktree is of no use in a read-only sandbox");
        }
        let Some(commit) = from else { return Ok(()) };
        match self.users_workspace(&settings).git().has_commit(commit).await {
            Ok(true) => Ok(()),
            Ok(false) => invalid(format!(
                "the repository has no commit {commit:?}; fetch it, or name another"
            )),
            Err(error) => invalid(String::from(error)),
        }
    }

    /// For the paths that `settings` hide, and `earlier` did not.
    pub(super) async fn check_hidden(
        &self,
        settings: &Settings,
        earlier: &[std::path::PathBuf],
    ) -> Result<()> {
        for path in settings.hidden.iter().filter(|path| !earlier.contains(path)) {
            let Some(top) = path.parent().and_then(selvedge_sandbox::repository_top) else {
                continue;
            };
            let mut there = settings.clone();
            there.cwd = top.into();
            let inside = path.strip_prefix(top).unwrap_or(path);
            if self.users_workspace(&there).git().knows(inside).await.unwrap_or(false) {
                return invalid(format!(
                    "{} cannot be hidden: the agent could read it from git's history. Keep it outside the repository, or never add it",
                    path.display()
                ));
            }
        }
        Ok(())
    }

    async fn check_price(&self, settings: &Settings) -> Result<()> {
        let services = self.services();
        let limits = [
            settings.thread_budget.cost,
            settings.turn_budget.cost,
            services.guardrails().max_daily_cost,
        ];
        let model = &settings.model;
        if limits.iter().all(Option::is_none) || services.model.info(model).has_price() {
            return Ok(());
        }
        services.model.discover(model).await;
        if services.model.info(model).has_price() { Ok(()) } else { invalid(model.lacks_price()) }
    }

    async fn check_sandbox(&self, settings: &Settings, goal: Option<&Goal>) -> Result<()> {
        let has_guards = !settings.protected.is_empty() || !settings.project.protected.is_empty();
        if settings.sandbox == SandboxMode::DangerFullAccess || goal.is_none() && !has_guards {
            return Ok(());
        }
        self.probe().await.enforced.map(drop).or_else(|error| invalid(error.to_string()))
    }

    fn check_programs(&self, settings: &Settings, goal: &Goal) -> Result<()> {
        let variables = self.variables(settings);
        // `setup` may install it.
        let Some(search_path) = variables.get("PATH").filter(|_| settings.project.setup.is_none())
        else {
            return Ok(());
        };
        for check in goal.checks.iter().chain(&goal.verify) {
            let program = check.split_whitespace().next().unwrap_or_default();
            let is_plain = program.starts_with(char::is_alphabetic)
                && program
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || "-_.+".contains(letter))
                && !check.contains("||")
                && !check.contains("()");
            // A relative folder may be one that only the checkout has.
            let is_in = |folder: &str| {
                Path::new(folder).is_relative() || Path::new(folder).join(program).exists()
            };
            if is_plain && !BUILT_IN.contains(&program) && !search_path.split(':').any(is_in) {
                return invalid(format!(
                    "its check cannot start: {program} is not on PATH. Install it, or activate the environment that has it"
                ));
            }
        }
        Ok(())
    }
}

impl Thread {
    /// `settings` are the new ones that come with a request, and `goal` is its goal.
    pub(super) async fn refuse_what_cannot_work(
        &self,
        settings: Option<&Settings>,
        goal: Option<&Goal>,
    ) -> Result<()> {
        let info = self.info()?;
        if let Some(new) = settings {
            self.runtime.check_hidden(new, &info.settings.hidden).await?;
        }
        // A worker has its own models, sandbox and programs.
        if info.on.is_some() {
            return Ok(());
        }
        let settings = settings.unwrap_or(&info.settings);
        let goal = goal.filter(|goal| goal.has_checks());
        let services = self.runtime.services();
        let host = services.agent_host(self.id, settings.clone().into(), Default::default());
        if let Some(obstacle) = services.model.obstacle(&settings.model, &host).await {
            return invalid(obstacle);
        }
        self.runtime.check_price(settings).await?;
        self.runtime.check_sandbox(settings, goal).await?;
        goal.map_or(Ok(()), |goal| self.runtime.check_programs(settings, goal))
    }
}
