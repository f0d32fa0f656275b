use serde::{Deserialize, Serialize};

use super::{Access, Place, Scope, Tool};
use crate::types::{Body, ToolCall};

/// Puts back the files that turns changed, all or none. The user calls it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    /// The positions of those turns' diffs in the log, oldest first.
    pub diffs: Vec<u64>,
    /// For a merge, whose plan stands in for a diff: the folder that it went into.
    #[serde(default)]
    pub folder: Option<std::path::PathBuf>,
}

impl Tool for Undo {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn needs_inspection(&self) -> bool {
        true
    }

    fn name(&self) -> Option<&'static str> {
        Some("undo")
    }

    fn place(&self) -> Place<'_> {
        self.folder.as_deref().map_or(Place::Workspace, Place::Source)
    }

    fn body(&self, _: &ToolCall) -> Body {
        Body::FileChange(Vec::new())
    }
}
