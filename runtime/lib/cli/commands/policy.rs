use crate::{
    client::Client,
    protocol::{
        method,
        params::{Nothing, PolicyCheck, PolicyForget},
    },
};
use anyhow::{Result, ensure};

use crate::cli::ui::{
    flags::AccessFlags,
    terminal::{note, say, shown},
};

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Say whether a command would run, and why
    #[command(after_help = "Example:\n  selvedge policy check -- 'git add . && git push'")]
    Check {
        #[command(flatten)]
        access: AccessFlags,
        /// As if the model asked to run it outside the sandbox
        #[arg(long)]
        escalated: bool,
        /// One script, or a command's words
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// List the command prefixes and hosts that are allowed for good
    List,
    /// Take back such a prefix, or HOST:PORT
    Forget {
        #[arg(required = true, trailing_var_arg = true)]
        prefix: Vec<String>,
    },
}

pub async fn run(client: &mut Client, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Check { access, escalated, command } => {
            let script = if let [script] = &command[..] {
                script.clone()
            } else {
                shlex::try_join(command.iter().map(String::as_str))?
            };
            let params = PolicyCheck {
                command: script,
                escalated: Some(escalated),
                overrides: access.overrides()?,
            };
            let ruling = client.call(method::PolicyCheck, &params).await?;
            say(format_args!(
                "{}: {}\n(decided by: {}; sandbox: {}; approval policy: {})",
                shown(&ruling.decision),
                shown(&ruling.reason),
                shown(&ruling.decided_by),
                shown(&ruling.sandbox),
                shown(&ruling.approval_policy)
            ))
        }
        PolicyCommand::List => {
            let grants = client.call(method::GrantsList, &Nothing {}).await?.data;
            if grants.is_empty() {
                note("No prefix has been allowed for good. Rules are in config.toml.");
            }
            grants.iter().try_for_each(|grant| say(shown(grant)))
        }
        PolicyCommand::Forget { prefix } => {
            let words =
                if let [one] = &prefix[..] { shlex::split(one).unwrap_or(prefix) } else { prefix };
            ensure!(
                client.call(method::GrantForget, &PolicyForget { prefix: words }).await?.forgotten,
                "no such prefix or host is allowed; see `selvedge policy list`"
            );
            Ok(())
        }
    }
}
