use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Access, Recover, Scope, Tool, Writes, tool::tool_body};
use crate::governor::Reach;
use crate::types::{Body, OfferedTool, Recovery, SandboxMode, ToolCall, ToolSource};

/// Calls a tool of the host, a client or an MCP server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExternalTool {
    /// Who provides it.
    pub source: ToolSource,
    /// What its provider says of a call that a crash cut short.
    pub recovery: Recovery,
    /// Whether its provider says that it changes nothing.
    pub read_only: bool,
}

impl From<&OfferedTool> for ExternalTool {
    fn from(tool: &OfferedTool) -> Self {
        Self { source: tool.source.clone(), recovery: tool.recovery, read_only: tool.read_only }
    }
}

impl Tool for ExternalTool {
    fn access(&self, scope: &Scope<'_>) -> Access {
        let may_write = self.writes(scope.sandbox) != Writes::Nothing;
        let is_barred = may_write && scope.sandbox == SandboxMode::ReadOnly;
        Access {
            reach: if is_barred { Reach::InstalledWriter } else { Reach::Installed },
            sandbox: Some(SandboxMode::DangerFullAccess),
            is_exclusive: !self.read_only,
        }
    }

    fn recover(&self) -> Recover {
        match self.recovery {
            Recovery::Unknown => Recover::Unknown,
            Recovery::Retry => Recover::Repeat,
        }
    }

    fn writes(&self, _: SandboxMode) -> Writes {
        let may_write = matches!(self.source, ToolSource::Mcp(..)) && !self.read_only;
        if may_write { Writes::Unseen } else { Writes::Nothing }
    }

    /// Waiting for a client or a server comes before the intent, so that a crash meanwhile leaves nothing in doubt.
    fn needs_inspection(&self) -> bool {
        matches!(self.source, ToolSource::Client(..) | ToolSource::Mcp(..))
    }

    fn body(&self, request: &ToolCall) -> Body {
        tool_body(self.source.clone(), request)
    }
}

/// A call's arguments as an object. Models send nothing at all for a tool that takes none.
pub fn arguments(call: &ToolCall) -> Result<Map<String, Value>, String> {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    serde_json::from_str(text)
        .map_err(|error| format!("the arguments are not a whole JSON object ({error})"))
}
