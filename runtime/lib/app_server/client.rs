//! What a thread takes from the client that asks for a turn: its folder, environment and project.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::connection::Connection;
use crate::{
    Settings,
    auth::Peer,
    config::ProjectFiles,
    history::{Status, ThreadInfo},
    policy::Environment,
};

const NO_FOLDER: &str = "no folder is named, and the workspace would be /. Start the client in your project, or name that with -C or `cwd`";

impl Connection {
    /// The one that it names, or else that of its process, or else the daemon's.
    pub fn folder(&self) -> PathBuf {
        let named = self.context.get().and_then(|context| context.cwd.clone());
        let of_process = || match self.peer {
            Peer::Process(pid) => std::fs::read_link(format!("/proc/{pid}/cwd")).ok(),
            Peer::Unknown => None,
        };
        named.or_else(of_process).or_else(|| env::current_dir().ok()).unwrap_or_else(|| "/".into())
    }

    /// A path as the client has named it. No shell has expanded the `~` of one that was typed on the page.
    pub fn path_of(&self, named: &Path) -> PathBuf {
        match (named.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder().join(named),
        }
    }

    /// The workspace of a new thread, which is `/` only if that is named.
    pub fn check_folder(&self, named: Option<&Path>) -> Result<(), String> {
        let is_accident = named.is_none_or(Path::is_relative) && self.folder().parent().is_none();
        let names_below = named.is_some_and(|path| path.file_name().is_some());
        if is_accident && !names_below { Err(NO_FOLDER.into()) } else { Ok(()) }
    }

    pub fn environment(&self) -> Option<Environment> {
        Some(self.context.get()?.env.as_ref()?.iter().collect())
    }

    pub fn has_environment(&self) -> bool {
        self.context.get().is_some_and(|context| context.env.is_some())
    }

    pub fn project_files(&self, cwd: &Path) -> ProjectFiles {
        ProjectFiles::of(&self.server.setup.home, cwd)
    }

    pub fn take_project_config(
        &self,
        project_files: &ProjectFiles,
        settings: &mut Settings,
    ) -> Result<(), String> {
        if !self.server.has_setup {
            return Ok(());
        }
        // A hook that was added to the file a moment ago holds already.
        self.server.config();
        self.server
            .setup
            .take_project_config(project_files, settings)
            .map_err(|error| error.to_string())
    }

    /// For a turn that this client starts. One that runs keeps what it began with, and a
    /// sub-agent has its parent's.
    pub fn bring_up_to_date(
        &self,
        info: &ThreadInfo,
        is_queued: bool,
        settings: &mut Settings,
    ) -> Result<(), String> {
        if !self.server.has_setup
            || info.lineage.is_some()
            || info.status != Status::Idle && !is_queued
        {
            return Ok(());
        }
        if let Some(environment) = self.environment() {
            settings.environment = Some(environment);
        }
        self.take_project_config(
            &self.project_files(info.worktree_of.as_ref().unwrap_or(&settings.cwd)),
            settings,
        )
    }
}
