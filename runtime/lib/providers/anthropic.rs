//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Decoder, Provider, faults,
    wire::{
        Piece, arguments_object, arguments_text, count, has_image, parse, part, pieces, text,
        verbatim,
    },
};
use crate::{
    Content, Entry, Request, Response, Said, Usage,
    model::{Chunk, Ending, Fault, ModelInfo, Part, ToolCall},
};

const DEFAULT_MAX_TOKENS: u64 = 32_000;

pub(super) fn tools(request: &Request) -> impl Serialize {
    #[derive(Serialize)]
    struct Tool<'a> {
        name: &'a str,
        description: &'a str,
        input_schema: &'a Value,
    }
    Vec::from_iter(request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
    }))
}

pub(super) fn fields(request: &Request, provider: &Provider, info: &ModelInfo) -> Value {
    let effort = request
        .effort
        .as_deref()
        .filter(|effort| *effort != "none")
        .map(|effort| if effort == "minimal" { "low" } else { effort });
    let mut output = Map::new();
    output.extend(effort.map(|effort| ("effort".into(), effort.into())));
    output.extend(
        request
            .output_schema
            .as_ref()
            .map(|schema| ("format".into(), json!({ "type": "json_schema", "schema": schema }))),
    );
    // A command that runs for six minutes must not cost the whole cache.
    let cache = json!({ "type": "ephemeral", "ttl": "1h" });
    json!({
        "model": request.model.name,
        "max_tokens": provider.max_output_tokens.or(info.max_output_tokens).unwrap_or(DEFAULT_MAX_TOKENS),
        "system": [{
            "type": "text",
            "text": request.instructions,
            "cache_control": cache,
        }],
        // At the top level the marker follows the end of the prompt, so no message ever changes.
        "cache_control": cache,
        "thinking": (effort.is_some() || info.thinks).then(|| json!({ "type": "adaptive", "display": "summarized" })),
        "output_config": output,
        "stream": true,
    })
}

/// One side's entries in a row make one message.
pub(super) fn message(request: &Request, run: &[std::sync::Arc<Entry>]) -> Value {
    let blocks = run.iter().flat_map(|entry| match &**entry {
        Entry::Result { call, content: result, failed, .. } => {
            // An error may hold only text.
            let is_error = *failed && !has_image(result);
            vec![json!({
                "type": "tool_result",
                "tool_use_id": call,
                "content": content(request, result),
                "is_error": is_error,
            })]
        }
        Entry::Assistant { parts, .. } => parts
            .iter()
            .filter_map(|part| block(&part.said, verbatim(request, entry, part)))
            .collect(),
        _ => content(request, entry.content()),
    });
    json!({
        "role": if run[0].parts().is_empty() { "user" } else { "assistant" },
        "content": blocks.collect::<Value>(),
    })
}

fn content(request: &Request, content: &[Content]) -> Vec<Value> {
    let piece = |piece| match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Image(mime, data) => {
            json!({ "type": "image", "source": { "type": "base64", "media_type": mime, "data": data } })
        }
    };
    pieces(request, content).map(piece).collect()
}

fn block(said: &Said, stored: Option<Value>) -> Option<Value> {
    match said {
        Said::Text(text) => Some(json!({ "type": "text", "text": text })),
        Said::Call(call) => Some(json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": arguments_object(&call.arguments),
        })),
        _ => stored,
    }
}

#[derive(Default)]
pub(super) struct Stream {
    blocks: BTreeMap<u64, Map<String, Value>>,
    usage: Map<String, Value>,
    /// The `delta` of the last `message_delta`.
    stop: Value,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<(), Fault> {
        let event: Value = parse(data)?;
        let object = |value: &Value| value.as_object().cloned().unwrap_or_default();
        match text(&event["type"]) {
            _ if !event["error"].is_null() => return Err(faults::of_event(&event["error"])),
            "message_start" => self.usage = object(&event["message"]["usage"]),
            "content_block_start" => {
                drop(self.blocks.insert(count(&event["index"]), object(&event["content_block"])))
            }
            "content_block_delta" => self.delta(count(&event["index"]), &event["delta"], chunks),
            "message_delta" => {
                self.usage.extend(
                    object(&event["usage"]).into_iter().filter(|(_, count)| !count.is_null()),
                );
                self.stop = event["delta"].clone();
            }
            "message_stop" => chunks.push(Chunk::Done(std::mem::take(self).finish())),
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    fn delta(&mut self, index: u64, delta: &Value, chunks: &mut Vec<Chunk>) {
        let Some(block) = self.blocks.get_mut(&index) else { return };
        for field in ["text", "thinking", "signature", "partial_json"] {
            let Some(more) = delta[field].as_str() else { continue };
            match block.entry(field).or_insert(Value::Null) {
                Value::String(so_far) => *so_far += more,
                other => *other = more.into(),
            }
            match field {
                "text" => chunks.push(Chunk::Text(more.into())),
                "thinking" => chunks.push(Chunk::Reasoning(more.into())),
                _ => {}
            }
        }
    }

    fn finish(self) -> Response {
        let mut response =
            Response::new(self.blocks.into_values().filter_map(|block| part_of(&block.into())));
        let tokens = |field| self.usage.get(field).map_or(0, count);
        let mut usage = Usage::default();
        usage.cached = tokens("cache_read_input_tokens");
        usage.cache_written = tokens("cache_creation_input_tokens");
        usage.input = tokens("input_tokens") + usage.cache_written + usage.cached;
        usage.output = tokens("output_tokens");
        response.usage = usage;
        let reason = text(&self.stop["stop_reason"]);
        let words = self.stop["stop_details"]["explanation"].as_str().unwrap_or(reason);
        response.ending = match reason {
            // Some other servers of this API give no reason.
            "end_turn" | "tool_use" | "stop_sequence" | "" => Ending::Normal,
            "max_tokens" => Ending::OutputLimit,
            "refusal" => Ending::Refused(words.into()),
            "model_context_window_exceeded" => Ending::WindowFull,
            _ => Ending::Unknown(words.into()),
        };
        response
    }
}

fn part_of(block: &Value) -> Option<Part> {
    match text(&block["type"]) {
        "text" => Some(Said::Text(text(&block["text"]).into()).into()),
        "thinking" | "redacted_thinking" => {
            Some(part(Said::Reasoning(text(&block["thinking"]).into()), Some(block)))
        }
        "tool_use" => {
            let arguments = if text(&block["partial_json"]).is_empty() {
                &block["input"]
            } else {
                &block["partial_json"]
            };
            Some(
                Said::Call(ToolCall::new(
                    text(&block["id"]),
                    text(&block["name"]),
                    arguments_text(arguments),
                ))
                .into(),
            )
        }
        _ => None,
    }
}
