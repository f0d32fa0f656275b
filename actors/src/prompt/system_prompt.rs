//! The start of a prompt. It is gathered once and stored, so that a restart cannot change it.

use std::collections::BTreeSet;

use selvedge_core::{
    Error, Result,
    owner::OperationResult,
    text::start_of,
    types::{ModelName, OfferedTool, SystemPrompt, ToolSource},
};
use serde::Serialize;

use super::{environment_context, toolset::Toolset};
use crate::{
    project::{self, ProjectInstructions},
    services::operation::{OperationOutput, RunningOperation},
    store::Preamble,
};

const INSTRUCTIONS: &str = include_str!("instructions.txt");
const CHECKOUT: &str = "You work in a private checkout of the project, with a git repository and a /tmp of its \
    own. Nothing that you do reaches the real project until your work is merged. Your work is the files as you leave \
    them, committed or not, and the ignored files that you make or change. Your commits, branches, /tmp, dependency \
    folders and caches are never merged, so declare in a manifest whatever you install.";
const SUB_AGENT: &str = "You are a sub-agent. Your last message is the result that your parent gets, so make it complete.";
const SKILLS: &str = "Skills. When a task fits one, first read its file, and then follow that:";
const MAX_ROLE_BYTES: usize = 1000;

pub(crate) async fn gather(
    running: &RunningOperation,
    environment_context: Option<&str>,
) -> Result<OperationOutput> {
    let confinement = running.confinement();
    let environment_context = async {
        match environment_context {
            Some(earlier) => Some(earlier.into()),
            // Whoever replaces the instructions says all that is to be said.
            None if running.operation.settings.instructions.is_some() => None,
            None => Some(environment_context::describe(running).await),
        }
    };
    let (mut tools, words, environment_context, windows) = tokio::join!(
        Toolset::gather(running),
        project::read(&confinement),
        environment_context,
        windows(running)
    );
    let roles = [
        &words.roles,
        &running.services.guardrails().roles,
        &running.operation.settings.project.roles,
    ]
    .map(|roles| roles.len());
    if roles == [0; 3] {
        tools.drop_arguments("spawn_agent", &["role"]);
    }
    if running.services.fleet_obstacle().is_some() {
        tools.drop_arguments("spawn_agent", &["on", "once"]);
    }
    let sections = sections(running, &tools, &words).into_iter().chain(environment_context.clone());
    let instructions = Vec::from_iter(sections).join("\n\n");
    let offered = tools.described.iter().chain(&tools.searched).map(|tool| OfferedTool {
        name: tool.name.clone(),
        source: tool.source.clone(),
        recovery: tool.recovery,
        read_only: tool.read_only,
    });
    let offered = offered.collect();
    let preamble =
        Preamble { instructions, tools: tools.described.into(), searched: tools.searched };
    let blob = encode(&preamble)?;
    let sent_bytes = blob.len() - encode(&preamble.searched)?.len();
    let warnings = [tools.warnings, words.warnings()].concat();
    let system_prompt = SystemPrompt {
        is_partial: tools.is_partial,
        windows,
        skills: words.skills.into_iter().map(|skill| (skill.name, skill.path)).collect(),
        roles: words.roles,
        environment_context,
        ..SystemPrompt::new(blake3::hash(&blob), sent_bytes as u64 / 4, offered)
    };
    Ok(OperationOutput {
        result: OperationResult::Gathered { system_prompt, warnings },
        blobs: vec![blob],
    })
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::Storage(error.to_string()))
}

fn sections(
    running: &RunningOperation,
    tools: &Toolset,
    words: &ProjectInstructions,
) -> Vec<String> {
    let settings = &running.operation.settings;
    let guardrails = running.services.guardrails();
    let mut sections = vec![
        settings.instructions.as_deref().unwrap_or(INSTRUCTIONS).trim().into(),
        settings.describe_sandbox(),
    ];
    sections.extend(running.operation.checkout.map(|_| CHECKOUT.into()));
    sections.extend(running.operation.origin.lineage.as_ref().map(|_| SUB_AGENT.into()));
    if tools.described.iter().any(|tool| tool.name == "spawn_agent") {
        let roles = words.roles.iter().chain(&guardrails.roles).chain(&settings.project.roles);
        for (name, role) in std::collections::BTreeMap::from_iter(roles) {
            let description = start_of(&role.description, MAX_ROLE_BYTES);
            sections.push(format!("Role for sub-agents: {name}. {description}"));
        }
    }
    let servers = tools.searched.iter().filter_map(|tool| {
        if let ToolSource::Mcp(server, _) = &tool.source { Some(server.as_str()) } else { None }
    });
    let servers = Vec::from_iter(BTreeSet::from_iter(servers)).join(", ");
    if !servers.is_empty() {
        sections.push(format!("search_tools finds the tools of these MCP servers: {servers}."));
    }
    let skills = words.skills.iter().filter(|skill| !skill.is_manual);
    let skills = skills.map(|skill| {
        format!("\n- {} ({}): {}", skill.name, skill.path.display(), skill.description)
    });
    let skills: String = skills.collect();
    if !skills.is_empty() {
        sections.push(format!("{SKILLS}{skills}"));
    }
    sections.extend(settings.extra_instructions.clone());
    sections
        .extend(words.instructions.iter().map(|instruction_file| instruction_file.text.clone()));
    sections
}

async fn windows(running: &RunningOperation) -> Vec<(ModelName, u64)> {
    let settings = &running.operation.settings;
    let models = &running.services.model;
    let names = || [&settings.model].into_iter().chain(&settings.fallbacks);
    futures::future::join_all(names().map(|name| models.discover(name))).await;
    names().filter_map(|name| Some((name.clone(), models.info(name).context_window?))).collect()
}
