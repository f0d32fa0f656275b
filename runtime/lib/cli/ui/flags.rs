//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::de::DeserializeOwned;

use super::names;
use crate::{ModelName, ThreadId, client::Client, protocol::params::Overrides};

#[derive(Args)]
pub struct Choice {
    /// Go on with the latest thread of this folder
    #[arg(long = "continue", conflicts_with = "thread")]
    pub latest: bool,
    /// Go on with this thread
    #[arg(short, long)]
    pub thread: Option<String>,
    /// Give the thread a name
    #[arg(long)]
    pub name: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', long, value_name = "FOLDER")]
    pub cd: Option<PathBuf>,
    #[command(flatten)]
    pub spending: Spending,
    #[command(flatten)]
    pub access: AccessFlags,
}

#[derive(Args)]
pub struct Spending {
    /// As provider/name; with --agent, as that agent names it
    #[arg(short, long)]
    model: Option<String>,
    /// Have your own Claude Code or Codex do the thinking
    #[arg(long, value_parser = ModelName::AGENTS, ignore_case = true)]
    agent: Option<String>,
    /// The most that the thread and its sub-agents may cost, in all
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<crate::Usd>,
}

impl Spending {
    /// As the protocol names it.
    pub fn model(&self) -> Option<String> {
        match &self.agent {
            Some(agent) => ModelName::of_agent(agent, self.model.as_deref())
                .ok()
                .map(|model| model.to_string()),
            None => self.model.clone(),
        }
    }
}

#[derive(Args)]
pub struct AccessFlags {
    /// How far commands may reach
    #[arg(short, long, value_parser = ["read-only", "workspace-write", "danger-full-access"], ignore_case = true)]
    pub sandbox: Option<String>,
    /// When to ask you
    #[arg(short, long, value_name = "POLICY", value_parser = ["untrusted", "on-request", "never"], ignore_case = true)]
    pub ask_for_approval: Option<String>,
    /// Let commands reach this host, *.DOMAIN, or a preset such as @npm, @pypi, @crates, @go or @github
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Make this path of the workspace read-only for the thread and its sub-agents; may be repeated
    #[arg(long, value_name = "PATH")]
    pub protect: Vec<PathBuf>,
    /// Keep this path from the thread, its sub-agents and its checks, but not from --verify; may be repeated
    #[arg(long, value_name = "PATH")]
    pub hide: Vec<PathBuf>,
}

impl AccessFlags {
    pub fn overrides(&self) -> serde_json::Result<Overrides> {
        fn parsed<T: DeserializeOwned>(word: Option<&str>) -> serde_json::Result<Option<T>> {
            serde_json::from_value(word.map(str::to_lowercase).into())
        }
        Ok(Overrides {
            sandbox: parsed(self.sandbox.as_deref())?,
            allow_hosts: Some(self.allow_host.clone()).filter(|hosts| !hosts.is_empty()),
            protect: Some(self.protect.clone()).filter(|paths| !paths.is_empty()),
            hide: Some(self.hide.clone()).filter(|paths| !paths.is_empty()),
            approval_policy: parsed(self.ask_for_approval.as_deref())?,
            ..Overrides::default()
        })
    }
}

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Named {
    /// A name or a piece of an id; . is the latest thread of this folder
    #[arg(default_value = ".")]
    pub thread: String,
}

#[derive(Args)]
pub struct Waiting {
    /// A piece of its id or of its thread's; not needed if only one waits
    pub id: Option<String>,
}

#[derive(Args)]
pub struct OfTurn {
    #[command(flatten)]
    pub named: Named,
    /// A piece of the turn's id; by default the latest turn that changed files
    #[arg(long)]
    pub turn: Option<String>,
}

impl Choice {
    pub fn overrides(&self, client: &Client) -> Result<Overrides> {
        Ok(Overrides {
            cwd: self.cd.as_deref().map(std::path::absolute).transpose()?,
            model: self.spending.model(),
            max_cost: self.spending.max_cost,
            config: client.context.config.clone(),
            ..self.access.overrides()?
        })
    }

    /// The thread that it names, if it is not for a new one.
    pub async fn existing(&self, client: &mut Client) -> Result<Option<ThreadId>> {
        let folder = self.cd.as_deref().map(std::path::absolute).transpose()?;
        Ok(match &self.thread {
            Some(name) => Some(names::thread(client, name).await?),
            None if self.latest => Some(names::latest(client, folder).await?),
            None => None,
        })
    }
}
