//! A home's `config.toml` and its users' projects, for the daemon and for any host that wants them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use selvedge_core::types::{Patch, Project};

use crate::{
    Error, McpServers, Providers, Result, Settings,
    config::{Config, ProjectFiles, Watched},
    home::{self, Home},
    policy::{Environment, Guardrails},
};

/// What the daemon goes by: a home's `config.toml`, and the projects that its user trusts.
///
/// A runtime reads neither unless it is given this, by [`Builder::setup`](crate::Builder::setup).
#[derive(Clone)]
pub struct Setup {
    pub(crate) home: Home,
    /// What a thread gets whose client sends none.
    pub(crate) environment: Environment,
    pub(crate) config: Arc<Mutex<Watched>>,
    pub(crate) providers: Providers,
    pub(crate) mcp: McpServers,
}

impl Setup {
    /// The set-up of the user's own daemon, in `$SELVEDGE_HOME` or the usual place.
    pub fn of_user() -> Result<Self> {
        Self::load(Home::find().map_err(|error| Error::Invalid(error.to_string()))?.0)
    }

    /// The set-up in `home`, which need not be the folder of the runtime that uses it.
    pub fn load(home: impl Into<PathBuf>) -> Result<Self> {
        let home = Home(home.into());
        let watched = Watched::open(home.config()).map_err(Error::Invalid)?;
        Ok(Self::with(home, watched))
    }

    pub(crate) fn with(home: Home, watched: Watched) -> Self {
        let environment = match std::env::var_os(home::ON_DEMAND) {
            Some(_) => home.plain_environment(),
            None => home::environment().into_iter().collect(),
        };
        let setup = Self {
            mcp: McpServers::keeping_in(home.mcp_servers()),
            providers: Providers::default(),
            config: Arc::new(Mutex::new(watched)),
            environment,
            home,
        };
        setup.apply(&setup.config());
        setup
    }

    /// The settings that `selvedge run` would give a new thread in `cwd`.
    pub fn settings(&self, cwd: impl AsRef<Path>) -> Result<Settings> {
        let base = self.config();
        let project_files = ProjectFiles::of(&self.home, cwd.as_ref());
        let layered = project_files.over(&base).map_err(Error::Invalid)?;
        let mut settings = layered.as_ref().unwrap_or(&base).settings(cwd.as_ref().into());
        self.take_project_config(&project_files, &mut settings)?;
        Ok(settings)
    }

    pub(crate) fn take_project_config(
        &self,
        project_files: &ProjectFiles,
        settings: &mut Settings,
    ) -> Result<()> {
        let project = Some(self.project(project_files)?);
        let patch =
            Patch { project, more_hidden: project_files.hidden().collect(), ..Patch::default() };
        *settings = patch.applied_to(settings);
        Ok(())
    }

    pub(crate) fn project_of(&self, folder: &Path) -> Result<Project> {
        self.project(&ProjectFiles::of(&self.home, folder))
    }

    fn project(&self, project_files: &ProjectFiles) -> Result<Project> {
        let mut project = project_files.project(&self.home, &self.config());
        let servers = project_files.servers();
        project.mcp_servers =
            (!servers.is_empty()).then(|| self.mcp.attach(&servers)).transpose()?;
        Ok(project)
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.lock().config.clone()
    }

    pub(crate) fn apply(&self, config: &Config) {
        self.providers.set(config.model_providers.clone());
        self.providers.set_models(config.models());
        self.mcp.set(None, config.mcp_servers.clone());
    }

    pub(crate) fn guardrails(&self, config: &Config) -> Guardrails {
        let mut guardrails = config.guardrails();
        guardrails.environment = Some(self.environment.clone());
        // It holds keys and the daemon's socket, also for a runtime whose own home is elsewhere.
        guardrails.hidden.extend(self.home.0.canonicalize());
        guardrails
    }
}
