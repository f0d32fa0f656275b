//! The built-in tools: what a model is told of each, and what its arguments mean.

mod agents;
mod files;
mod shell;
mod user;

use std::{path::Path, sync::LazyLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    ToolSpec,
    event::{Action, Briefing, Settings, ToolCall, ToolSource},
};

pub(crate) use shell::DEFAULT_OUTPUT_BYTES;

/// The arguments of a built-in tool. The docs of their fields are written for the model.
trait Arguments: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;

    fn action(self, cwd: &Path) -> Result<Action, String>;
}

struct BuiltIn {
    spec: ToolSpec,
    parse: fn(Value, &Path) -> Result<Action, String>,
}

fn built_in<A: Arguments>() -> BuiltIn {
    let mut spec =
        ToolSpec { source: ToolSource::BuiltIn, ..ToolSpec::of::<A>(A::NAME, A::DESCRIPTION) };
    simplify(&mut spec.parameters);
    BuiltIn {
        spec,
        parse: |arguments, cwd| {
            A::deserialize(arguments).map_err(|error| error.to_string())?.action(cwd)
        },
    }
}

/// Not every provider takes a list of types, and every word costs tokens.
fn simplify(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    fields.retain(|key, _| !matches!(key.as_str(), "format" | "default" | "minimum"));
    if let Some(Value::Array(types)) = fields.get("type") {
        fields["type"] = types[0].clone();
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    fields.values_mut().for_each(simplify);
}

static BUILT_INS: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    vec![
        built_in::<shell::ExecCommand>(),
        built_in::<shell::WriteStdin>(),
        built_in::<shell::ReadOutput>(),
        built_in::<files::ApplyPatch>(),
        built_in::<files::EditFile>(),
        built_in::<files::ViewImage>(),
        built_in::<crate::event::Plan>(),
        built_in::<user::RequestUserInput>(),
        built_in::<agents::SpawnAgent>(),
        built_in::<agents::SendInput>(),
        built_in::<agents::WaitAgent>(),
        built_in::<agents::CloseAgent>(),
        built_in::<agents::ListAgents>(),
    ]
});

/// Every built-in tool.
pub fn specs() -> impl Iterator<Item = &'static ToolSpec> {
    BUILT_INS.iter().map(|tool| &tool.spec)
}

/// A call's arguments as an object. Models send nothing at all for a tool that takes none.
pub(crate) fn arguments(call: &ToolCall) -> Result<Map<String, Value>, String> {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    serde_json::from_str(text)
        .map_err(|error| format!("the arguments are not a whole JSON object ({error})"))
}

pub(crate) fn understand(
    call: &ToolCall,
    briefing: Option<&Briefing>,
    settings: &Settings,
) -> Action {
    // The settings may have been narrowed since the model was told of its tools.
    let offered = briefing
        .iter()
        .flat_map(|briefing| &briefing.tools)
        .filter(|tool| settings.offers(&tool.0));
    let Some((_, source, recovery)) = offered.clone().find(|tool| tool.0 == call.name) else {
        let names: Vec<_> = offered.map(|tool| tool.0.as_str()).collect();
        return Action::Invalid(format!(
            "there is no tool {:?}; the tools are {}",
            call.name,
            names.join(", ")
        ));
    };
    let tool =
        BUILT_INS.iter().find(|tool| tool.spec.name == call.name && *source == ToolSource::BuiltIn);
    let parsed = arguments(call).and_then(|mut arguments| {
        let Some(tool) = tool else { return Ok(Action::Foreign(source.clone(), *recovery)) };
        // Small models fill optional arguments with "" and null.
        let required = |name: &str| {
            tool.spec.parameters["required"].as_array().is_some_and(|it| it.contains(&name.into()))
        };
        arguments.retain(|name, value| !value.is_null() && (*value != "" || required(name)));
        (tool.parse)(arguments.into(), &settings.cwd)
    });
    parsed.unwrap_or_else(Action::Invalid)
}
