use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Access, Scope, Tool};
use crate::types::SandboxMode;

/// Reads the body of a skill that the user has named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadSkill {
    /// Its `SKILL.md`.
    pub path: PathBuf,
    /// What the user wrote after `/name`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub arguments: String,
}

impl ReadSkill {
    /// What its text is known by in the prompt. With other arguments it is another text.
    pub fn key(&self) -> PathBuf {
        match self.arguments.is_empty() {
            true => self.path.clone(),
            false => self.path.join(&blake3::hash(self.arguments.as_bytes()).to_string()[..16]),
        }
    }
}

impl Tool for ReadSkill {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::within(SandboxMode::ReadOnly)
    }

    fn name(&self) -> Option<&'static str> {
        Some("skill")
    }

    fn summary(&self) -> String {
        self.path.display().to_string()
    }

    fn joins_turn(&self) -> bool {
        true
    }
}
