//! Looking after servers, for the front ends.

use futures::future::join_all;
use serde_json::{Map, Value, json};

use super::{
    McpServer, McpServers,
    launch::{Launch, Transport},
    link::within_startup,
    login::{self, TokenFile},
    tools,
};
use crate::{Settings, ThreadId, tools::Variables};

/// A server, as it answers now.
#[derive(Default)]
pub(crate) struct ServerStatus {
    pub name: String,
    /// Each as the server describes it.
    pub tools: Map<String, Value>,
    pub resources: Vec<Value>,
    pub resource_templates: Vec<Value>,
    pub is_http: bool,
    pub has_token: bool,
    pub is_logged_in: bool,
    pub error: Option<String>,
}

impl McpServers {
    /// Starts each server of such a thread, and asks what it has.
    pub(crate) async fn status(
        &self,
        settings: &Settings,
        variables: &Variables,
    ) -> Vec<ServerStatus> {
        let of_server = async |(name, server): (String, McpServer)| {
            let mut status = ServerStatus {
                name,
                is_http: server.url.is_some(),
                has_token: server.bearer_token_env_var.is_some(),
                ..ServerStatus::default()
            };
            status.error = match Launch::new(&server, settings.cwd.clone(), variables) {
                Ok(launch) => self.fill(&mut status, &launch).await.err(),
                Err(cause) => Some(cause),
            };
            status
        };
        join_all(self.servers(ThreadId::default(), settings).0.into_iter().map(of_server)).await
    }

    async fn fill(&self, status: &mut ServerStatus, launch: &Launch) -> Result<(), String> {
        if let (Transport::Http { url, .. }, Some(logins)) = (&launch.way, self.logins()) {
            status.is_logged_in = TokenFile::of(&logins, url).path().exists();
        }
        let session = self.session(launch).await?;
        let listing = async {
            let listed = tools::listed(&launch.server, &session).await?;
            status.tools = listed.iter().map(|tool| (tool.name.to_string(), json!(tool))).collect();
            if tools::has_resources(&session) {
                let mut all = tools::resources(&session).await?;
                status.resources = serde_json::from_value(all["resources"].take())?;
                status.resource_templates =
                    serde_json::from_value(all["resourceTemplates"].take())?;
            }
            Ok(())
        };
        within_startup(launch, Box::pin(listing)).await.map_err(|error| launch.redacted(&error))
    }

    /// Gets tokens for `server` by OAuth. `show` gets the address that the user has to open.
    pub(crate) async fn log_in(
        &self,
        server: &McpServer,
        variables: &Variables,
        show: impl FnOnce(&str),
    ) -> Result<(), String> {
        let launch = Launch::new(server, "/".into(), variables)?;
        let (Transport::Http { url, .. }, Some(logins)) = (&launch.way, self.logins()) else {
            return Err("only a server with a url has a login".into());
        };
        login::log_in(&logins, server, url, show).await.map_err(|error| launch.redacted(&error))
    }

    /// Forgets the tokens for `server`.
    pub(crate) fn log_out(&self, server: &McpServer) {
        if let (Some(url), Some(logins)) = (&server.url, self.logins()) {
            drop(std::fs::remove_file(TokenFile::of(&logins, url).path()));
        }
    }
}
