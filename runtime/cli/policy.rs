use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{args::PolicyCommand, note, say, shown};
use crate::client::Client;

pub async fn run(client: &mut Client, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Check { authority, escalated, command } => {
            let script = if let [script] = &command[..] {
                script.clone()
            } else {
                shlex::try_join(command.iter().map(String::as_str))?
            };
            let mut params = Value::from(authority.overrides());
            (params["command"], params["escalated"]) = (script.into(), escalated.into());
            let reply = client.call("policy/check", params).await?;
            let [decision, reason, by, sandbox, policy] =
                ["decision", "reason", "decidedBy", "sandbox", "approvalPolicy"]
                    .map(|key| shown(&reply[key]));
            say(format_args!(
                "{decision}: {reason}\n(decided by: {by}; sandbox: {sandbox}; approval policy: {policy})"
            ))
        }
        PolicyCommand::List => {
            let grants: Vec<Value> = client.get("policy/grants/list", json!({}), "data").await?;
            if grants.is_empty() {
                note("No prefix has been allowed for good. Rules are in config.toml.");
            }
            grants.iter().try_for_each(|grant| say(shown(grant)))
        }
        PolicyCommand::Forget { prefix } => {
            let words =
                if let [one] = &prefix[..] { shlex::split(one).unwrap_or(prefix) } else { prefix };
            ensure!(
                client
                    .get::<bool>("policy/grants/forget", json!({ "prefix": words }), "forgotten")
                    .await?,
                "no such prefix is allowed; see `selvedge policy list`"
            );
            Ok(())
        }
    }
}
