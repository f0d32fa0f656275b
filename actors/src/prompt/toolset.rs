//! The tools that a thread is offered, in a form that every provider takes.

use selvedge_core::{
    tools::{self, Need},
    types::{ToolSource, ToolSpec},
};
use serde_json::{Map, Value};

use crate::services::operation::RunningOperation;

const MAX_DESCRIBED: usize = 512;
const MAX_SEARCHED: usize = 4096;
/// Past either, the tools of MCP servers are found by a search.
const MANY_TOOLS: usize = 64;
const MANY_SCHEMA_BYTES: usize = 96 << 10;

#[derive(Default)]
pub(super) struct Toolset {
    /// Those that each request has.
    pub described: Vec<ToolSpec>,
    /// Those that the model has to search for.
    pub searched: Vec<ToolSpec>,
    /// Whether a toolbox failed to name some.
    pub is_partial: bool,
    pub warnings: Vec<String>,
}

fn is_of_server(tool: &ToolSpec) -> bool {
    matches!(tool.source, ToolSource::Mcp(..))
}

impl Toolset {
    pub async fn gather(running: &RunningOperation) -> Self {
        let settings = &running.operation.settings;
        let mut set = Self::default();
        let mut external = Vec::new();
        for toolbox in &running.services.toolboxes {
            let variables = running.confinement().variables();
            for offer in toolbox.offers(running.thread, settings, &variables).await {
                set.is_partial |= offer.is_err();
                match offer {
                    Ok(tool) => external.push(tool),
                    Err(warning) => set.warnings.push(warning),
                }
            }
        }
        external.retain(|tool| settings.offers(&tool.name));
        let sizes = external
            .iter()
            .filter(|tool| is_of_server(tool))
            .map(|tool| tool.parameters.to_string().len() + tool.description.len());
        let sizes: Vec<_> = sizes.collect();
        let is_many = sizes.len() > MANY_TOOLS || sizes.iter().sum::<usize>() > MANY_SCHEMA_BYTES;
        let is_searched = is_many && settings.offers("search_tools");
        let has = |need| match need {
            Need::Nothing => true,
            Need::Delegation => {
                running.operation.origin.depth() < running.services.guardrails().max_depth
            }
            Need::ManyTools => is_searched,
            Need::Sandbox => {
                settings.approval != selvedge_core::types::ApprovalPolicy::Never
                    && settings.sandbox != selvedge_core::types::SandboxMode::DangerFullAccess
            }
            Need::User => running.operation.origin.lineage.is_none(),
            Need::Network => {
                settings.network
                    || settings.sandbox == selvedge_core::types::SandboxMode::DangerFullAccess
                    || settings.all_hosts().is_in_use()
            }
        };
        let built_in = tools::specs(has).filter(|tool| settings.offers(&tool.name));
        let caller = is_searched.then(tools::caller_of_found);
        for tool in built_in.cloned().chain(caller).chain(external) {
            set.add(tool, is_searched);
        }
        if !has(Need::Sandbox) {
            set.drop_arguments(
                "exec_command",
                &["sandbox_permissions", "justification", "prefix_rule"],
            );
        }
        set
    }

    /// Small models try whatever they are offered, also what cannot work.
    pub fn drop_arguments(&mut self, tool: &str, names: &[&str]) {
        let spec = self
            .described
            .iter_mut()
            .find(|spec| spec.name == tool && spec.source == ToolSource::BuiltIn);
        if let Some(Value::Object(properties)) = spec.map(|spec| &mut spec.parameters["properties"])
        {
            properties.retain(|name, _| !names.contains(&name.as_str()));
        }
    }

    fn add(&mut self, mut tool: ToolSpec, is_searched: bool) {
        if self.described.iter().chain(&self.searched).any(|known| known.name == tool.name) {
            let name = tool.name;
            return self
                .warnings
                .push(format!("two tools are named {name}; only the first is offered"));
        }
        tool.parameters = plain_object(tool.parameters);
        give_arrays_items(&mut tool.parameters);
        let (list, most) = match is_searched && is_of_server(&tool) {
            true => (&mut self.searched, MAX_SEARCHED),
            false => (&mut self.described, MAX_DESCRIBED),
        };
        if list.len() < most {
            return list.push(tool);
        }
        self.warnings.push(format!(
            "only the first {most} tools are offered; choose some with `tools` in the config"
        ));
        self.warnings.dedup();
    }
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

/// OpenAI refuses the whole request for an array whose items have no schema.
fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(give_arrays_items),
        Value::Object(fields) => {
            let is_array = |kind: &Value| {
                kind == "array"
                    || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
            };
            if fields.get("type").is_some_and(is_array) {
                fields.entry("items").or_insert(Map::new().into());
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        _ => {}
    }
}
