//! OpenAI's Responses API, with nothing stored at the provider.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Decoder, Provider, faults,
    wire::{
        Piece, arguments_object, arguments_text, count, has_image, list, parse, part, pieces,
        reported_cost, text, verbatim,
    },
};
use crate::{
    Content, Entry, Request, Response, Said,
    model::{Chunk, Ending, Fault, Part, ToolCall},
};

pub(super) fn tools(request: &Request) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "function")]
    struct Tool<'a> {
        name: &'a str,
        description: &'a str,
        parameters: &'a Value,
        /// Left out, it would be on, and make every optional argument required.
        strict: bool,
    }
    Vec::from_iter(request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
        strict: false,
    }))
}

pub(super) fn fields(request: &Request, provider: &Provider) -> Value {
    json!({
        "model": request.model.name,
        "instructions": request.instructions,
        "reasoning": request.effort.as_ref().map(|effort| json!({ "effort": effort, "summary": "auto" })),
        "text": request.output_schema.as_ref().map(|schema| json!({
            "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": super::schema::is_strict(schema) },
        })),
        "max_output_tokens": provider.max_output_tokens,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": request.thread,
        "store": false,
        "stream": true,
    })
}

fn content(request: &Request, content: &[Content]) -> Value {
    let piece = |piece| match piece {
        Piece::Text(text) => json!({ "type": "input_text", "text": text }),
        Piece::Image(mime, data) => {
            json!({
                "type": "input_image",
                "image_url": format!("data:{mime};base64,{data}"),
                "detail": "auto",
            })
        }
    };
    pieces(request, content).map(piece).collect()
}

pub(super) fn items(request: &Request, run: &[Arc<Entry>]) -> Vec<Value> {
    run.iter().flat_map(|entry| items_of(request, entry)).collect()
}

fn items_of(request: &Request, entry: &Entry) -> Vec<Value> {
    match entry {
        Entry::Result { call, content: result, .. } => {
            let output = if has_image(result) {
                content(request, result)
            } else {
                Content::text_of(result).into()
            };
            vec![json!({ "type": "function_call_output", "call_id": call, "output": output })]
        }
        Entry::Assistant { parts, .. } => parts
            .iter()
            .filter_map(|part| output_item(part, verbatim(request, entry, part)))
            .collect(),
        _ => vec![
            json!({ "type": "message", "role": "user", "content": content(request, entry.content()) }),
        ],
    }
}

fn phase_of(part: &Part) -> Option<Value> {
    let mut stored: Value = serde_json::from_str(part.verbatim.as_ref()?).ok()?;
    stored.get_mut("phase").map(Value::take).filter(Value::is_string)
}

fn output_item(part: &Part, stored: Option<Value>) -> Option<Value> {
    match &part.said {
        Said::Text(text) => stored.filter(|item| item.get("id").is_some()).or_else(|| {
            let mut item = json!({ "type": "message", "role": "assistant", "content": text });
            if let Some(phase) = phase_of(part) {
                item["phase"] = phase;
            }
            Some(item)
        }),
        Said::Call(call) => {
            let mut item = stored.unwrap_or_else(|| json!({ "type": "function_call" }));
            item["call_id"] = call.id.as_str().into();
            item["name"] = call.name.as_str().into();
            item["arguments"] = arguments_object(&call.arguments).to_string().into();
            Some(item)
        }
        _ => stored,
    }
}

#[derive(Default)]
pub(super) struct Stream {
    parts: Vec<Part>,
    refusal: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    delta: Value,
    item: Value,
    response: Value,
    error: Value,
    summary_index: u64,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<(), Fault> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = parse(data)?;
        match (event.kind.strip_prefix("response.").unwrap_or(&event.kind), event.delta) {
            _ if !event.error.is_null() => return Err(faults::of_event(&event.error)),
            ("output_text.delta", Value::String(delta)) => chunks.push(Chunk::Text(delta)),
            ("reasoning_summary_text.delta" | "reasoning_text.delta", Value::String(delta)) => {
                chunks.push(Chunk::Reasoning(delta))
            }
            ("reasoning_summary_part.added", _) if event.summary_index > 0 => {
                chunks.push(Chunk::Reasoning("\n\n".into()))
            }
            ("output_item.done", _) => self.take(event.item),
            (end @ ("completed" | "incomplete"), _) => {
                chunks.push(Chunk::Done(self.finish(&event.response, end == "incomplete")))
            }
            ("failed", _) => return Err(faults::of_event(&event.response["error"])),
            ("error", _) => return Err(faults::of_event(&parse(data)?)),
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    fn take(&mut self, item: Value) {
        self.refusal.extend(list(&item["content"]).iter().map(|piece| text(&piece["refusal"])));
        self.parts.extend(part_of(item));
    }

    fn finish(&mut self, whole: &Value, is_incomplete: bool) -> Response {
        if self.parts.is_empty() {
            for item in list(&whole["output"]).iter() {
                self.take(item.clone());
            }
        }
        let reason = text(&whole["incomplete_details"]["reason"]);
        let calls = self.parts.iter().any(|part| matches!(part.said, Said::Call(_)));
        let ends_in_commentary = !calls
            && self.parts.last().and_then(phase_of).is_some_and(|phase| phase == "commentary");
        let ending = match (is_incomplete, reason) {
            _ if !self.refusal.is_empty() => Ending::Refused(self.refusal.clone()),
            (false, _) if ends_in_commentary => {
                Ending::Unknown("it has commentary and no answer".into())
            }
            (_, "max_output_tokens") => Ending::OutputLimit,
            (false, _) => Ending::Normal,
            (true, "content_filter") => Ending::Refused(reason.into()),
            (true, _) => Ending::Unknown(format!("incomplete {reason}")),
        };
        let mut response = Response::new(std::mem::take(&mut self.parts));
        let usage = &whole["usage"];
        response.usage.input = count(&usage["input_tokens"]);
        response.usage.cached = count(&usage["input_tokens_details"]["cached_tokens"]);
        response.usage.output = count(&usage["output_tokens"]);
        response.usage.reasoning = count(&usage["output_tokens_details"]["reasoning_tokens"]);
        response.usage.cache_written = count(&usage["input_tokens_details"]["cache_write_tokens"]);
        response.cost = reported_cost(usage);
        response.ending = ending;
        response
    }
}

fn part_of(item: Value) -> Option<Part> {
    let texts = |field: &str| {
        list(&item[field]).iter().map(|piece| text(&piece["text"])).collect::<Vec<_>>()
    };
    let said = match text(&item["type"]) {
        "message" => Said::Text(texts("content").concat()),
        "reasoning" => Said::Reasoning([texts("summary"), texts("content")].concat().join("\n\n")),
        "function_call" => Said::Call(ToolCall::new(
            text(&item["call_id"]),
            text(&item["name"]),
            arguments_text(&item["arguments"]),
        )),
        _ => return None,
    };
    Some(part(said, Some(&item)))
}
