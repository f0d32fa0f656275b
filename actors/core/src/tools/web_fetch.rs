use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Arguments, Need, Recover, Scope, Tool};
use crate::types::{SandboxMode, ToolCall};

const MAX_URL_BYTES: usize = 8 << 10;

/// Reads a page as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WebFetch {
    /// Its address.
    pub url: String,
}

impl Tool for WebFetch {
    /// It writes nothing, and has the network of the thread's commands.
    fn access(&self, scope: &Scope<'_>) -> Access {
        let is_confined = scope.sandbox < SandboxMode::DangerFullAccess;
        Access::within(if is_confined { SandboxMode::ReadOnly } else { scope.sandbox }).shared()
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn grant(&self, _: &ToolCall) -> String {
        format!("fetch {}", self.url)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    url: String,
}

impl Arguments for Args {
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str = "Reads a web page as text.";
    const NEEDS: Need = Need::Network;

    fn action(self, _: &Path) -> Result<Action, String> {
        let url = self.url.trim();
        let has_scheme =
            ["http://", "https://"].iter().any(|scheme| url.to_lowercase().starts_with(scheme));
        if !has_scheme || url.len() > MAX_URL_BYTES || url.contains('\0') {
            return Err(format!(
                "url must start with https:// or http://, and hold up to {MAX_URL_BYTES} bytes"
            ));
        }
        Ok(WebFetch { url: url.into() }.into())
    }
}
