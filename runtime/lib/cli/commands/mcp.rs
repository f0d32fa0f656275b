//! `selvedge mcp`.

use std::{fs, io::Write};

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use crate::{
    McpServers,
    cli::ui::{
        flags::Format,
        terminal::{note, say, say_json},
        text::{count, safe},
    },
    client::Client,
    config::{self, ProjectFiles},
    home::Home,
    protocol::{method, params::OfFolders, project::McpStatus},
    tools::Variables,
};

#[derive(Subcommand)]
pub enum McpCommand {
    /// Add a server to the home's config.toml
    #[command(
        after_help = "Examples:\n  selvedge mcp add files -- npx -y some-server\n  selvedge mcp add tracker --url https://example.com/mcp"
    )]
    Add {
        name: String,
        /// The address of an HTTP server
        #[arg(long, conflicts_with_all = ["command", "env"], required_unless_present = "command")]
        url: Option<String>,
        /// The variable that holds its token
        #[arg(long, requires = "url", value_name = "NAME")]
        bearer_token_env_var: Option<String>,
        /// Set a variable for it, or with the name alone pass yours on
        #[arg(long, value_name = "NAME[=VALUE]")]
        env: Vec<String>,
        /// Its program and arguments
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Start this folder's servers, and say what each has
    List(Format),
    /// Log in to a server by OAuth
    Login { name: String },
    /// Take a server out of the home's config.toml, and forget its login
    Remove { name: String },
}

pub async fn run(home: &Home, client: &mut Client, command: McpCommand) -> Result<()> {
    let servers = McpServers::keeping_in(home.mcp_servers());
    let mut own = config::load(&home.config()).map_err(anyhow::Error::msg)?.mcp_servers;
    match command {
        McpCommand::Add { name, url, bearer_token_env_var, env, command } => {
            ensure!(!own.contains_key(&name), "there is a server {name} already; remove it first");
            let mut entry = entry_for(&command, &env);
            entry.extend(url.map(|url| ("url", url)));
            entry.extend(bearer_token_env_var.map(|name| ("bearer_token_env_var", name)));
            edit(home, &name, Some(entry))?;
            note("Added, for new threads. `selvedge mcp list` tries it.");
        }
        McpCommand::Remove { name } => {
            let server = own
                .get(&name)
                .with_context(|| format!("the home's config.toml has no server {name}"))?;
            edit(home, &name, None)?;
            servers.log_out(server);
            note("Removed.");
        }
        McpCommand::Login { name } => {
            own.extend(ProjectFiles::of(home, &std::env::current_dir()?).servers());
            let server = own
                .get(&name)
                .with_context(|| format!("there is no server {name}; see `selvedge mcp list`"))?;
            let variables =
                Variables { secret: crate::home::environment(), ..Variables::default() };
            let show = |url: &str| {
                note("Open this address in your browser:");
                drop(say(safe(url)));
            };
            home.create()?;
            servers.log_in(server, &variables, show).await.map_err(anyhow::Error::msg)?;
            note("Logged in.");
        }
        McpCommand::List(format) => list(home, client, format).await?,
    }
    Ok(())
}

async fn list(home: &Home, client: &mut Client, format: Format) -> Result<()> {
    let servers = client.call(method::McpStatusList, &OfFolders::default()).await?.data;
    ProjectFiles::of(home, &std::env::current_dir()?)
        .warnings()
        .iter()
        .for_each(|warning| note(safe(warning)));
    if servers.is_empty() {
        note("There is no server; add one with `selvedge mcp add`.");
    }
    for server in &servers {
        match describe(server) {
            _ if format.json => say_json(server)?,
            Ok(words) => say(format_args!("✓ {}", safe(&words)))?,
            Err(words) => say(format_args!("✗ {}", safe(&words)))?,
        }
    }
    Ok(())
}

pub fn describe(server: &McpStatus) -> Result<String, String> {
    let tools = count(server.tools.len(), "tool");
    let resources = count(server.resources.len(), "resource");
    match &server.tools_error {
        None => Ok(format!("{}: {tools}, {resources}", server.name)),
        Some(error) => Err(format!("{}: {error}", server.name)),
    }
}

fn entry_for(command: &[String], env: &[String]) -> Table {
    let mut entry = Table::new();
    if let [program, arguments @ ..] = command {
        entry["command"] = value(program);
        entry["args"] = value(Array::from_iter(arguments));
    }
    let set: InlineTable = env.iter().filter_map(|pair| pair.split_once('=')).collect();
    let passed: Array = env.iter().filter(|pair| !pair.contains('=')).collect();
    if !set.is_empty() {
        entry["env"] = value(set);
    }
    if !passed.is_empty() {
        entry["env_vars"] = value(passed);
    }
    entry
}

/// Sets or removes one server, and keeps the rest of the file as it was typed.
fn edit(home: &Home, name: &str, entry: Option<Table>) -> Result<()> {
    home.create()?;
    let path = home.config().canonicalize().unwrap_or_else(|_| home.config());
    let bytes = if path.exists() { fs::read(&path)? } else { Vec::new() };
    let mut document: DocumentMut = encoding_rs::UTF_8.decode(&bytes).0.parse()?;
    let servers = document.entry("mcp_servers").or_insert_with(|| {
        let mut table = Table::new();
        table.set_implicit(true);
        table.into()
    });
    let Some(servers) = servers.as_table_like_mut() else { bail!("mcp_servers is no table") };
    match entry {
        Some(entry) => servers.insert(name, Item::Table(entry)),
        None => servers.remove(name),
    };
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(document.to_string().as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
