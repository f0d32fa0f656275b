use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Hosts, Role, Rule, hook::Hook};

/// A thread's project, with the configuration that the user has trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    /// The top of its repository's main checkout, or else its folder. "Always allow" holds for this alone.
    pub root: Option<PathBuf>,
    /// The user's own hooks, and then the project's.
    pub hooks: Vec<Hook>,
    /// Its rules.
    pub rules: Vec<Rule>,
    /// Its roles for sub-agents.
    pub roles: BTreeMap<String, Role>,
    /// Names its MCP servers, as `Settings::mcp_servers` does.
    pub mcp_servers: Option<String>,
    /// What it adds to the thread's hosts.
    pub hosts: Hosts,
    /// Its usual check, for a goal.
    pub check: Option<String>,
    /// Its hidden check, for a goal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    /// The script that makes a new worktree of it fit to work in.
    pub setup: Option<String>,
    /// The files of its guards, which commands can read and not write.
    pub guarded: Vec<PathBuf>,
    /// What its permissions keep from being edited.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<PathBuf>,
    /// What its permissions keep from being read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<PathBuf>,
    /// What is left out, for the user to be told at each turn.
    pub warnings: Vec<String>,
}

/// Instructions that the model gets only once it has use for them: a subfolder's, or a skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionFile {
    /// The file.
    pub path: PathBuf,
    /// What the model is told.
    pub text: String,
}
