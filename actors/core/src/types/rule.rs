use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Host;

/// What a rule does to the calls that it matches. The strictest match wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Decision {
    /// Let it run without asking, outside the sandbox too if the model asks for that.
    AllowUnsandboxed,
    /// Let it run in the sandbox without asking.
    Allow,
    /// Ask a person.
    Ask,
    /// Refuse it.
    Deny,
}

/// A standing decision on a kind of call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub(crate) decision: Decision,
    pub(crate) target: Target,
    /// The one project that it holds for. That is stored beside the rule.
    #[serde(skip)]
    pub(crate) project: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Target {
    Prefix(Vec<String>),
    Tool(String),
    Host(super::Host),
    /// A whole command, in which `*` stands for any text.
    Pattern(String),
}

impl Rule {
    /// A rule for commands that start with `words`.
    pub fn prefix(decision: Decision, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let target = Target::Prefix(words.into_iter().map(Into::into).collect());
        Self { decision, target, project: None }
    }

    /// A rule for the commands that one of Claude Code's patterns names, such as `git push:*`,
    /// `npm run *` or `make`.
    pub fn pattern(decision: Decision, pattern: &str) -> Self {
        let pattern = pattern.trim();
        let start = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
        let words = start.filter(|start| !start.contains('*')).and_then(shlex::split);
        if let Some(words) = words.filter(|words| !words.is_empty()) {
            return Self::prefix(decision, words);
        }
        let pattern =
            pattern.strip_suffix(":*").map_or(pattern.into(), |start| format!("{start}*"));
        let unquoted = shlex::split(&pattern).map_or(pattern, |words| words.join(" "));
        Self { decision, target: Target::Pattern(unquoted), project: None }
    }

    /// Whether it asks or denies.
    pub fn restricts(&self) -> bool {
        self.decision >= Decision::Ask
    }

    /// A rule for the tool `name`, which may end in `*`.
    pub fn tool(decision: Decision, name: impl Into<String>) -> Self {
        Self { decision, target: Target::Tool(name.into()), project: None }
    }

    pub(crate) fn holds_in(&self, project: Option<&Path>) -> bool {
        self.project.as_deref().is_none_or(|own| Some(own) == project)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decision.serialize(&mut *f)?;
        match &self.target {
            Target::Prefix(words) => write!(f, " `{}`", words.join(" "))?,
            Target::Pattern(pattern) => write!(f, " `{pattern}`")?,
            Target::Tool(name) => write!(f, " the tool {name}")?,
            Target::Host(host) => write!(f, " the host {host}")?,
        }
        self.project.iter().try_for_each(|project| write!(f, " in {}", project.display()))
    }
}

impl Rule {
    /// Lets commands reach `host`.
    pub fn allow_host(host: Host) -> Self {
        Self { decision: Decision::Allow, target: Target::Host(host), project: None }
    }

    /// The same rule, for the project at `root` alone.
    pub fn only_in(self, root: PathBuf) -> Self {
        Self { project: Some(root), ..self }
    }

    /// The host that it is about, if it is about one and holds in the project at `root`.
    pub fn host_in(&self, root: Option<&std::path::Path>) -> Option<&Host> {
        match &self.target {
            Target::Host(host) if self.holds_in(root) => Some(host),
            _ => None,
        }
    }
}
