//! A server's tools and resources, as the model sees them.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{ServiceError, model::Tool};
use serde_json::{Value, json};

use super::{McpServer, link::Session};
use crate::{
    Message, Recovery,
    tools::{Invocation, Reply, ToolSource, ToolSpec},
};

/// No tool has a space in its name, so these stand for the server's resources.
const LIST_RESOURCES: &str = "list resources";
const READ_RESOURCE: &str = "read resource";
const MAX_NAME_BYTES: usize = 64;

pub(super) fn has_resources(session: &Session) -> bool {
    session.peer_info().is_some_and(|info| info.capabilities.resources.is_some())
}

/// Those that the user wants.
pub(super) async fn listed(
    server: &McpServer,
    session: &Session,
) -> Result<Vec<Tool>, ServiceError> {
    let has_tools = session.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
    let mut tools = if has_tools || !has_resources(session) {
        session.list_all_tools().await?
    } else {
        Vec::new()
    };
    tools.retain(|tool| server.offers(&tool.name));
    Ok(tools)
}

/// A server's instructions go with its first tool, so that the model has them once, and only if it has the tools.
pub(super) fn add_instructions(specs: &mut [ToolSpec], session: &Session) {
    const MAX_BYTES: usize = 4096;
    let instructions = session.peer_info().and_then(|info| info.instructions.clone());
    if let (Some(first), Some(instructions)) = (specs.first_mut(), instructions) {
        first.description += "\n\nOf all this server's tools: ";
        first.description += selvedge_core::text::start_of(&instructions, MAX_BYTES);
    }
}

fn spec(server: &str, tool: &str, description: &str, parameters: Value) -> ToolSpec {
    let mut spec = ToolSpec::new(
        ToolSpec::plain_name(&format!("mcp__{server}__{tool}")),
        description,
        parameters,
    );
    spec.source = ToolSource::Mcp(server.into(), tool.into());
    spec
}

pub(super) async fn specs(
    name: &str,
    server: &McpServer,
    session: &Session,
) -> Result<Vec<ToolSpec>, ServiceError> {
    let of_tool = |tool: Tool| {
        let hints = tool.annotations.unwrap_or_default();
        let description = tool.description.unwrap_or_default();
        let mut spec = spec(name, &tool.name, &description, (*tool.input_schema).clone().into());
        spec.read_only = hints.read_only_hint == Some(true);
        if server.trust_hints && (spec.read_only || hints.idempotent_hint == Some(true)) {
            spec.recovery = Recovery::Retry;
        }
        spec
    };
    let mut specs: Vec<_> = listed(server, session).await?.into_iter().map(of_tool).collect();
    let uri = json!({ "properties": { "uri": { "type": "string" } }, "required": ["uri"] });
    let of_resources = [
        (
            LIST_RESOURCES,
            "Lists the server's resources, and the templates of their URIs.",
            json!({}),
        ),
        (READ_RESOURCE, "Reads one of the server's resources.", uri),
    ];
    for (tool, description, parameters) in of_resources {
        if has_resources(session) && server.offers(&tool.replace(' ', "_")) {
            let mut spec = spec(name, tool, description, parameters);
            spec.read_only = true;
            spec.recovery = Recovery::Retry;
            specs.push(spec);
        }
    }
    Ok(specs)
}

/// Names that were cut short, or lost a character, may have become the same.
pub(super) fn make_distinct<'a>(specs: impl Iterator<Item = &'a mut ToolSpec>) {
    let mut taken = HashSet::new();
    for spec in specs {
        if let ToolSource::Mcp(server, tool) = &spec.source
            && !taken.insert(spec.name.clone())
        {
            let mark = &blake3::hash(format!("{server}\0{tool}").as_bytes()).to_string()[..8];
            spec.name.truncate(MAX_NAME_BYTES - mark.len() - 1);
            spec.name = format!("{}_{mark}", spec.name);
        }
    }
}

pub(super) async fn resources(session: &Session) -> Result<Value, ServiceError> {
    let resources = session.list_all_resources().await?;
    // Many servers have none, and say so with an error.
    let templates = session.list_all_resource_templates().await.unwrap_or_default();
    Ok(json!({ "resources": resources, "resourceTemplates": templates }))
}

pub(super) async fn call(
    session: &Session,
    tool: &str,
    call: &Invocation,
) -> Result<Reply, ServiceError> {
    let refused = |error: serde_json::Error| Ok(Reply::Failed(format!("Not run: {error}.").into()));
    match tool {
        LIST_RESOURCES => Ok(Reply::Succeeded(resources(session).await?.to_string().into())),
        READ_RESOURCE => match serde_json::from_value(json!({ "uri": call.arguments["uri"] })) {
            Ok(params) => {
                Ok(reply(&json!({ "content": session.read_resource(params).await?.contents })))
            }
            Err(error) => refused(error),
        },
        _ => {
            let meta = json!({ "selvedge/idempotencyKey": call.caller.idempotency_key });
            match serde_json::from_value(
                json!({ "name": tool, "arguments": call.arguments, "_meta": meta }),
            ) {
                Ok(params) => Ok(reply(&json!(session.call_tool(params).await?))),
                Err(error) => refused(error),
            }
        }
    }
}

fn reply(result: &Value) -> Reply {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut message = blocks.iter().fold(Message::default(), add_block);
    if blocks.is_empty() && !result["structuredContent"].is_null() {
        message = message.text(result["structuredContent"].to_string());
    }
    if result["isError"] == true { Reply::Failed(message) } else { Reply::Succeeded(message) }
}

fn add_block(message: Message, block: &Value) -> Message {
    let block = block.get("resource").unwrap_or(block);
    let is_picture = block["mimeType"].as_str().is_some_and(|mime| mime.starts_with("image/"));
    let data = block["data"].as_str().or(block["blob"].as_str()).filter(|_| is_picture);
    match (block["text"].as_str(), data.and_then(|data| BASE64_STANDARD.decode(data).ok())) {
        (Some(text), _) => message.text(text),
        (_, Some(bytes)) => message.image(bytes),
        _ => message.text(format!(
            "[{} {}]",
            block["type"].as_str().unwrap_or("binary data of"),
            block["uri"].as_str().unwrap_or("that cannot be shown")
        )),
    }
}
