use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Arguments, Need, Scope, Tool};
use crate::{
    governor::Reach,
    types::{Hosts, Settings, ToolCall},
};

/// Widens the thread's sandbox by one path or one host, once a person has agreed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RequestAccess {
    /// To read this path.
    Read(PathBuf),
    /// To write this folder.
    Write(PathBuf),
    /// To reach this host.
    Host(String),
}

impl RequestAccess {
    pub(crate) fn granted_in(&self, settings: &Settings) -> Settings {
        let mut wider = settings.clone();
        match self {
            Self::Read(path) => wider.readable_roots.push(path.clone()),
            Self::Write(path) => wider.writable_roots.push(path.clone()),
            Self::Host(host) => wider.hosts.allow.push(host.clone()),
        }
        wider
    }
}

impl Tool for RequestAccess {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access { reach: Reach::Widens, ..Access::INTERNAL }
    }

    fn grant(&self, _: &ToolCall) -> String {
        format!("{self:?}")
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// A whole path, with no link in it.
    path: Option<PathBuf>,
    /// Also to write there.
    write: Option<bool>,
    /// Or else HOST[:PORT].
    host: Option<String>,
    /// For the user.
    reason: String,
}

impl Arguments for Args {
    const NAME: &str = "request_access";
    const DESCRIPTION: &str =
        "Asks the user to let your commands use one more path, or one more host.";
    const NEEDS: Need = Need::Sandbox;

    fn action(self, _: &Path) -> Result<Action, String> {
        if self.reason.trim().is_empty() {
            return Err("say in reason why it is needed".into());
        }
        let request = match (self.path, self.host) {
            // The user must be shown the very path that they open.
            (Some(path), None)
                if path.is_relative()
                    || path.components().any(|part| part == Component::ParentDir) =>
            {
                return Err("give the whole path, as realpath -m prints it".into());
            }
            (Some(path), None) if self.write == Some(true) => RequestAccess::Write(path),
            (Some(path), None) => RequestAccess::Read(path),
            (None, Some(host)) => {
                let mut hosts = Hosts::default();
                hosts.allow.push(host.clone());
                hosts.fault().map_or(Ok(RequestAccess::Host(host)), |(_, remedy)| Err(remedy))?
            }
            _ => return Err("give either a path or a host".into()),
        };
        Ok(request.into())
    }
}
