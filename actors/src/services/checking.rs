//! Settings from outside, before they are stored.

use std::path::Path;

use selvedge_core::{
    Result, invalid,
    types::{Json, SandboxMode, Settings},
};
use selvedge_sandbox::resolve;
use selvedge_storage::codec;

use super::Services;
use crate::{host::message::Message, store::failed};

const MAX_SETTINGS_BYTES: usize = 2 << 20;

impl Services {
    /// `settings` with canonical paths, or what is wrong with them.
    pub fn checked(&self, mut settings: Settings) -> Result<Settings> {
        let canonical = |path: &Path| match path.canonicalize() {
            Ok(real)
                if real.starts_with(&self.home.0) && !real.starts_with(self.home.worktrees()) =>
            {
                invalid(format!(
                    "{} is inside Selvedge's own home; choose another folder",
                    path.display()
                ))
            }
            Ok(real) if real.to_str().is_some() => Ok(real),
            Ok(_) => invalid(format!("the path {} is not UTF-8; rename it", path.display())),
            Err(error) => invalid(format!("{} cannot be used: {error}", path.display())),
        };
        if let Some((_, remedy)) = settings.all_hosts().fault() {
            return invalid(remedy);
        }
        settings.environment =
            crate::confinement::environment::without_secrets(&settings, &self.guardrails());
        // A worktree is there only while its thread works.
        let is_worktree = settings.cwd.starts_with(self.home.worktrees())
            && !settings.cwd.exists()
            && !settings.cwd.iter().any(|name| name == "..");
        if !is_worktree {
            settings.cwd = canonical(&settings.cwd)?;
        }
        settings.hidden =
            settings.hidden.iter().map(|path| resolve(&settings.cwd.join(path))).collect();
        if let Some(path) = settings.hidden.iter().find(|path| settings.cwd.starts_with(path)) {
            return invalid(format!("{} cannot be hidden: the workspace is in it", path.display()));
        }
        if settings.check_timeout_seconds == 0 {
            return invalid("a check needs a time limit of a second or more");
        }
        let has_guarded_paths = !settings.protected.is_empty() || !settings.hidden.is_empty();
        if settings.sandbox == SandboxMode::DangerFullAccess && has_guarded_paths {
            return invalid(
                "no path can be protected or hidden without the sandbox; choose workspace-write",
            );
        }
        for path in &mut settings.protected {
            if path.is_absolute() {
                *path = resolve(path);
            }
            *path = path.strip_prefix(&settings.cwd).unwrap_or(path).into();
        }
        settings.writable_roots = settings
            .writable_roots
            .iter()
            .map(|root| {
                canonical(&settings.cwd.join(root))
                    .or_else(|error| invalid(format!("{error}; take it out of writable_roots")))
            })
            .collect::<Result<_>>()?;
        if !is_worktree && !settings.cwd.is_dir() {
            return invalid(format!("the workspace {} is not a folder", settings.cwd.display()));
        }
        if codec::encode(&Json::from(settings.clone())).map_err(failed)?.len() > MAX_SETTINGS_BYTES
        {
            return invalid(format!(
                "the instructions and tools are larger than {MAX_SETTINGS_BYTES} bytes; shorten them"
            ));
        }
        Ok(settings)
    }

    pub fn check_message(&self, mut message: Message) -> Result<Message> {
        Ok(match message.settings.take() {
            Some(settings) => message.settings(self.checked(*settings)?),
            None => message,
        })
    }
}
