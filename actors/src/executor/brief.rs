//! The start of a prompt. It is gathered once and stored, so that a restart cannot change it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use selvedge_sandbox::Files;
use selvedge_storage::{Digest, Log};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Assignment, Product, confinement};
use crate::{
    Error, Result, ToolSpec, catalog,
    event::{Briefing, SandboxMode},
    owner::Done,
    text::start_of,
};

const INSTRUCTIONS: &str = include_str!("instructions.txt");
const GUIDE: &str = "AGENTS.md";
const MAX_GUIDE_FILE_BYTES: u64 = 16 << 20;
const MAX_GUIDE_BYTES: usize = 64 << 10;
const MAX_TOOLS: usize = 512;

#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub instructions: String,
    pub tools: Arc<[ToolSpec]>,
}

impl Brief {
    pub fn load(log: &Log, briefing: &Briefing) -> Result<Self> {
        serde_json::from_slice(&log.blob(briefing.blob)?)
            .map_err(|error| Error::Storage(error.to_string()))
    }
}

pub(super) async fn gather(job: &Assignment) -> Result<Product> {
    let (settings, mut warnings) = (&job.owed.settings, Vec::new());
    let (tools, is_partial) = tools(job, &mut warnings).await;
    let mut sections = vec![
        settings.instructions.as_deref().unwrap_or(INSTRUCTIONS).trim().into(),
        settings.environment(),
    ];
    if job.owed.origin.lineage.is_some() {
        sections.push(
            "You are a sub-agent. Your last message is the result that your parent \
            gets, so make it complete."
                .into(),
        );
    }
    if tools.iter().any(|tool| tool.name == "spawn_agent") {
        sections.extend(
            job.world
                .guardrails()
                .roles
                .iter()
                .map(|(name, role)| format!("Role for sub-agents: {name}. {}", role.description)),
        );
    }
    sections.extend(settings.extra_instructions.clone());
    for guide in guides(job).await {
        match guide {
            Ok(section) => sections.push(section),
            Err(warning) => warnings.push(warning),
        }
    }
    let offered =
        tools.iter().map(|tool| (tool.name.clone(), tool.source.clone(), tool.recovery)).collect();
    let brief = Brief { instructions: sections.join("\n\n"), tools: tools.into() };
    let blob = serde_json::to_vec(&brief).map_err(|error| Error::Storage(error.to_string()))?;
    let briefing = Briefing {
        blob: Digest::of(&blob),
        weight: blob.len() as u64 / 4,
        tools: offered,
        is_partial,
    };
    Ok(Product(Done::Briefed(briefing, warnings), vec![blob]))
}

/// The tools, and whether a toolbox failed to name some.
async fn tools(job: &Assignment, warnings: &mut Vec<String>) -> (Vec<ToolSpec>, bool) {
    let settings = &job.owed.settings;
    let at_the_bottom = job.owed.origin.lineage.as_ref().map_or(0, |lineage| lineage.depth)
        >= job.world.guardrails().max_depth;
    let built_in = catalog::specs().filter(|tool| {
        !(at_the_bottom && (tool.name.contains("_agent") || tool.name == "send_input"))
    });
    let mut offers: Vec<_> = built_in.cloned().map(Ok).collect();
    for toolbox in &job.world.toolboxes {
        offers.extend(toolbox.offers(job.thread, settings).await);
    }
    let (mut tools, is_partial) =
        (Vec::<ToolSpec>::new(), offers.iter().any(|offer| offer.is_err()));
    for offer in offers {
        match offer {
            Ok(tool) if !settings.offers(&tool.name) => {}
            Ok(tool) if tools.iter().any(|it| it.name == tool.name) => warnings
                .push(format!("two tools are named {}; only the first is offered", tool.name)),
            Ok(tool) => tools.push(ToolSpec { parameters: plain_object(tool.parameters), ..tool }),
            Err(warning) => warnings.push(warning),
        }
    }
    if tools.len() > MAX_TOOLS {
        warnings.push(format!(
            "only the first {MAX_TOOLS} tools are offered; choose some with `tools` in the config"
        ));
        tools.truncate(MAX_TOOLS);
    }
    (tools, is_partial)
}

/// Providers refuse the whole request if one tool's schema has alternatives at its top.
fn plain_object(schema: Value) -> Value {
    let mut schema = if let Value::Object(fields) = schema { fields } else { Map::new() };
    let branches = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|key| schema.shift_remove(key))
        .collect::<Vec<_>>();
    schema.insert("type".into(), "object".into());
    if let Value::Object(properties) = schema.entry("properties").or_insert(Map::new().into()) {
        let branches = branches.iter().filter_map(Value::as_array).flatten();
        for (name, property) in
            branches.filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            properties.entry(name).or_insert(property.clone());
        }
    }
    schema.into()
}

/// Each `AGENTS.md` from the repository's root down to the workspace, or a warning.
async fn guides(job: &Assignment) -> Vec<std::result::Result<String, String>> {
    let cwd = &job.owed.settings.cwd;
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let paths: Vec<PathBuf> = cwd.ancestors().take(depth + 1).filter_map(guide_in).collect();
    if paths.is_empty() {
        return Vec::new();
    }
    let read = move |files: &Files| {
        let mut sections = Vec::new();
        for path in paths.iter().rev() {
            match files.read(&Files::resolve(path), MAX_GUIDE_FILE_BYTES) {
                Ok(content) => {
                    let bytes = content.unwrap_or_default().0;
                    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
                    sections.push(Ok(format!(
                        "Instructions from {}:\n{}",
                        path.display(),
                        start_of(text.trim(), MAX_GUIDE_BYTES)
                    )));
                    sections.extend((text.len() > MAX_GUIDE_BYTES).then(|| {
                        Err(format!(
                            "only the first {MAX_GUIDE_BYTES} bytes of {} are used",
                            path.display()
                        ))
                    }));
                }
                Err(error) => {
                    sections.push(Err(format!("{} was not read: {error}", path.display())))
                }
            }
        }
        sections
    };
    let policy = confinement::policy(&job.world, &job.owed.settings, SandboxMode::ReadOnly);
    Files::confined(policy, read)
        .await
        .unwrap_or_else(|error| vec![Err(format!("{GUIDE} was not read: {error}"))])
}

fn guide_in(folder: &Path) -> Option<PathBuf> {
    [GUIDE, "agents.md", "Agents.md", "AGENTS.MD"]
        .into_iter()
        .map(|name| folder.join(name))
        .find(|path| path.exists())
}
