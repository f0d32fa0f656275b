//! For `doctor`: what a thread in this folder would get, and from where.

use std::collections::BTreeMap;

use anyhow::Result;
use selvedge::{
    Settings,
    client::Client,
    protocol::{
        method,
        params::{Folder, OfFolders},
    },
};
use serde_json::{Value, json};

use super::{mcp, text::brief, trial::Finding};
use crate::{
    config::{self, Config, Survey, Trust},
    home::Home,
};

/// These may hold keys, or have lines of their own.
const UNLISTED: [&str; 3] = ["hooks", "mcp_servers", "model_providers"];

/// The later wins, as in a thread.
fn settings(home: &Home, base: &Config, survey: &Survey, client: &Client) -> Vec<Finding> {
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
        survey
            .granted()
            .map(|(file, it)| (file.path.display().to_string(), it.config.as_written())),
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
    values.retain(|key, _| !UNLISTED.iter().any(|it| key.split('.').next() == Some(it)));
    let line = |(key, (value, origin)): (String, (Value, &str))| {
        ("setting", Ok(format!("{key} = {}  ({origin})", brief(&value.to_string(), 200))))
    };
    values.into_iter().map(line).collect()
}

pub async fn findings(home: &Home, base: &Config, client: &mut Client) -> Result<Vec<Finding>> {
    let survey = Survey::of(home, &std::env::current_dir()?);
    let asks = survey.files.iter().any(|file| file.needs_trust());
    let state = if asks && survey.trust == Trust::Trusted { " (trusted)" } else { "" };
    let mut findings = vec![("project", Ok(format!("{}{state}", survey.root.display())))];
    findings.extend(survey.warnings().into_iter().map(|warning| ("left out", Ok(warning))));
    for file in &survey.files {
        match &file.powers {
            Err(error) => findings.push(("project", Err(error.clone()))),
            Ok(powers) if powers.ignored.is_empty() => {}
            Ok(powers) => {
                let words = format!("{}: {}", file.path.display(), powers.ignored.join(", "));
                findings.push(("left out", Ok(words)));
            }
        }
    }
    for (file, powers) in survey.asked() {
        let state = if file.needs_trust() && survey.trust != Trust::Trusted {
            "waits for trust"
        } else {
            "used"
        };
        findings.push(("set-up", Ok(format!("{}  ({state})", file.path.display()))));
        let unused =
            powers.config.mcp_servers.keys().filter(|name| !survey.servers().contains_key(*name));
        findings.extend(unused.map(|name| {
            ("left out", Ok(format!("the server {name}, which is disabled or waits for trust")))
        }));
    }
    let project = survey.project(home, base);
    findings.extend(project.rules.iter().map(|rule| ("rule", Ok(rule.to_string()))));
    findings.extend(project.hidden.iter().map(|path| ("hidden", Ok(path.display().to_string()))));
    findings
        .extend(project.protected.iter().map(|path| ("protected", Ok(path.display().to_string()))));
    findings.extend(settings(home, base, &survey, client));
    let words = client.call(method::WordsRead, &Folder::default()).await?;
    findings
        .extend(words.instructions.iter().map(|path| ("guide", Ok(path.display().to_string()))));
    findings.extend(
        words
            .skills
            .iter()
            .map(|it| ("skill", Ok(format!("{}  ({})", it.name, it.path.display())))),
    );
    findings.extend(words.roles.into_iter().map(|role| ("role", Ok(role))));
    findings.extend(words.warnings.into_iter().map(|warning| ("left out", Ok(warning))));
    let hooks = client.call(method::HooksList, &OfFolders::default()).await?.data;
    for hook in hooks.into_iter().flat_map(|it| it.hooks) {
        let reach = if hook.sandboxed { "" } else { ", outside the sandbox" };
        let line = format!(
            "{} {}: {}  ({}{reach})",
            hook.event_name,
            hook.matcher.as_deref().unwrap_or("*"),
            brief(&hook.command, 200),
            hook.source_path.display()
        );
        findings.push((if hook.enabled { "hook" } else { "left out" }, Ok(line)));
    }
    let servers = client.call(method::McpStatusList, &OfFolders::default()).await?.data;
    findings.extend(servers.iter().map(|server| ("server", mcp::describe(server))));
    Ok(findings)
}
