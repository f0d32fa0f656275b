//! For `doctor`: what a thread in this folder would get, and from where.

use std::collections::BTreeMap;

use crate::{
    Settings,
    client::Client,
    protocol::{
        method,
        params::{Folder, OfFolders},
        project::Skill,
    },
};
use anyhow::Result;
use serde_json::{Value, json};

use super::{other_files, trial::Finding};
use crate::{
    cli::{commands::mcp, ui::text::brief},
    config::{self, Config, ProjectFiles, Trust},
    home::Home,
};

/// These may hold keys, or have lines of their own.
const UNLISTED: [&str; 3] = ["hooks", "mcp_servers", "model_providers"];

/// The later wins, as in a thread.
fn settings(
    home: &Home,
    base: &Config,
    project_files: &ProjectFiles,
    client: &Client,
) -> Vec<Finding> {
    let defaults = Settings::default();
    let built_in = json!({
        "approval_policy": defaults.approval,
        "sandbox_mode": defaults.sandbox,
        "sandbox_workspace_write": { "network_access": defaults.network },
        "budget": { "turn": { "model_calls": defaults.turn_budget.model_calls, "seconds": defaults.turn_budget.seconds } },
    });
    let mut layers = vec![
        ("built in".to_string(), built_in),
        (home.config().display().to_string(), base.as_written()),
    ];
    layers.extend(
        project_files
            .granted()
            .map(|(file, granted)| (file.path.display().to_string(), granted.config.as_written())),
    );
    layers.push(("--config".into(), client.context.config.clone().unwrap_or_default().into()));
    let mut values = BTreeMap::<String, (Value, &str)>::new();
    for (origin, layer) in &layers {
        for (key, value) in config::leaves(layer) {
            // Rules add up.
            let key = if key == "rules" { format!("rules of {origin}") } else { key };
            values.insert(key, (value, origin));
        }
    }
    values
        .retain(|key, _| !UNLISTED.iter().any(|unlisted| key.split('.').next() == Some(unlisted)));
    let line = |(key, (value, origin)): (String, (Value, &str))| {
        ("setting", Ok(format!("{key} = {}  ({origin})", brief(&value.to_string(), 200))))
    };
    values.into_iter().map(line).collect()
}

pub async fn findings(home: &Home, base: &Config, client: &mut Client) -> Result<Vec<Finding>> {
    let cwd = std::env::current_dir()?;
    let project_files = ProjectFiles::of(home, &cwd);
    let asks = project_files.files.iter().any(|file| file.needs_trust());
    let state = if asks && project_files.trust == Trust::Trusted { " (trusted)" } else { "" };
    let mut findings = vec![("project", Ok(format!("{}{state}", project_files.root.display())))];
    findings.extend(project_files.warnings().into_iter().map(|warning| ("left out", Ok(warning))));
    for file in &project_files.files {
        match &file.project_config {
            Err(error) => findings.push(("project", Err(error.clone()))),
            Ok(project_config) if project_config.ignored.is_empty() => {}
            Ok(project_config) => {
                let words = format!(
                    "not supported, in {}: {}",
                    file.path.display(),
                    project_config.ignored.join(", ")
                );
                findings.push(("left out", Ok(words)));
            }
        }
    }
    for (file, project_config) in project_files.asked() {
        let waits = file.needs_trust() && project_files.trust != Trust::Trusted;
        let state = if waits { "waits for trust" } else { "used" };
        findings.push(("set-up", Ok(format!("{}  ({state})", file.path.display()))));
        let unused = project_config
            .config
            .mcp_servers
            .keys()
            .filter(|name| !project_files.servers().contains_key(*name));
        findings.extend(unused.map(|name| match waits {
            true => ("untrusted", Ok(format!("the server {name}"))),
            false => ("left out", Ok(format!("the server {name}, which is disabled"))),
        }));
    }
    let project = project_files.project(home, base);
    findings.extend(project.rules.iter().map(|rule| ("rule", Ok(rule.to_string()))));
    findings.extend(project.hidden.iter().map(|path| ("hidden", Ok(path.display().to_string()))));
    findings
        .extend(project.protected.iter().map(|path| ("protected", Ok(path.display().to_string()))));
    findings.extend(settings(home, base, &project_files, client));
    let project_instructions = client.call(method::InstructionsRead, &Folder::default()).await?;
    findings.extend(
        project_instructions
            .instructions
            .iter()
            .map(|path| ("prompt", Ok(path.display().to_string()))),
    );
    findings.extend(
        project_instructions
            .skills
            .iter()
            .map(|skill| ("skill", Ok(format!("{}  ({})", skill.name, skill.path.display())))),
    );
    let mut named: Vec<_> = project_files.files.iter().map(|file| file.path.clone()).collect();
    named.extend(project_instructions.instructions.iter().cloned());
    for Skill { path, .. } in &project_instructions.skills {
        let folder = path.parent().filter(|_| path.ends_with("SKILL.md"));
        named.push(folder.unwrap_or(path).into());
    }
    findings.extend(project_instructions.roles.into_iter().map(|role| ("role", Ok(role))));
    findings
        .extend(project_instructions.warnings.into_iter().map(|warning| ("left out", Ok(warning))));
    let hooks = client.call(method::HooksList, &OfFolders::default()).await?.data;
    for hook in hooks.into_iter().flat_map(|listed| listed.hooks) {
        let reach = if hook.sandboxed { "" } else { ", outside the sandbox" };
        let line = format!(
            "{} {}: {}  ({}{reach})",
            hook.event_name,
            hook.matcher.as_deref().unwrap_or("*"),
            brief(&hook.command, 200),
            hook.source_path.display()
        );
        findings.push((if hook.enabled { "hook" } else { "untrusted" }, Ok(line)));
    }
    let servers = client.call(method::McpStatusList, &OfFolders::default()).await?.data;
    findings.extend(servers.iter().map(|server| ("server", mcp::describe(server))));
    findings.extend(other_files::findings(&project_files.root, &cwd, &named));
    Ok(findings)
}
