//! OpenAI's Chat Completions API, and the many servers that roughly speak it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Decoder, Provider, faults,
    wire::{
        Piece, arguments_object, arguments_text, count, has_image, list, parse, part, pieces,
        reported_cost, text, verbatim,
    },
};
use crate::{
    Content, Entry, Request, Response, Said, Usage, Usd,
    model::{Chunk, Ending, Fault, FaultKind, ToolCall},
};

/// Gemini's documented stand-in, for calls that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
/// Some servers give no reason before `[DONE]`.
const NORMAL_ENDINGS: [&str; 8] =
    ["", "stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "eos", "eos_token"];
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) fn tools(request: &Request) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(tag = "type", content = "function", rename_all = "lowercase")]
    enum Tool<'a> {
        Function { name: &'a str, description: &'a str, parameters: &'a Value },
    }
    Vec::from_iter(request.tools.iter().map(|tool| Tool::Function {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.parameters,
    }))
}

pub(super) fn fields(request: &Request, provider: &Provider) -> Value {
    let is_at = |host| provider.is_at(host);
    json!({
        "model": request.model.name,
        "reasoning_effort": request.effort,
        "response_format": request.output_schema.as_ref().map(|schema| json!({
            "type": "json_schema",
            "json_schema": { "name": "answer", "schema": schema, "strict": super::schema::is_strict(schema) },
        })),
        // Other servers refuse fields that they do not know.
        "prompt_cache_key": is_at("api.openai.com").then_some(request.thread),
        // Claude may be behind any of OpenRouter's names, and is cached only with a marker.
        "cache_control": is_at("openrouter.ai").then(|| json!({ "type": "ephemeral", "ttl": "1h" })),
        "session_id": is_at("openrouter.ai").then_some(request.thread),
        if is_at("api.openai.com") { "max_completion_tokens" } else { "max_tokens" }: provider.max_output_tokens,
        "stream_options": { "include_usage": true },
        "stream": true,
    })
}

fn user(request: &Request, content: &[Content]) -> Value {
    let piece = |piece| match piece {
        Piece::Text(text) => json!({ "type": "text", "text": text }),
        Piece::Image(mime, data) => {
            json!({ "type": "image_url", "image_url": { "url": format!("data:{mime};base64,{data}") } })
        }
    };
    json!({
        "role": "user",
        "content": if has_image(content) { pieces(request, content).map(piece).collect() } else { Value::from(Content::text_of(content)) },
    })
}

pub(super) fn messages(request: &Request, provider: &Provider, run: &[Arc<Entry>]) -> Vec<Value> {
    let needs_signatures = provider.is_at("generativelanguage.googleapis.com");
    let mut messages = Vec::new();
    // A tool's message holds only text, and nothing may come between the results of one response.
    let mut pictures = Vec::new();
    for entry in run {
        if let Entry::Result { call, content, .. } = &**entry {
            messages.push(json!({
                "role": "tool",
                "tool_call_id": call,
                "content": Content::text_of(content),
            }));
            pictures.extend(has_image(content).then(|| user(request, content)));
        } else {
            messages.append(&mut pictures);
            messages.push(if entry.parts().is_empty() {
                user(request, entry.content())
            } else {
                assistant(request, entry, needs_signatures)
            });
        }
    }
    messages.append(&mut pictures);
    messages
}

fn assistant(request: &Request, entry: &Entry, needs_signatures: bool) -> Value {
    let mut message = Map::new();
    let mut words = String::new();
    let mut calls = Vec::new();
    for part in entry.parts() {
        match (&part.said, verbatim(request, entry, part)) {
            (Said::Text(text), _) => words += text,
            (Said::Call(call), stored) => {
                let function = json!({
                    "name": call.name,
                    "arguments": arguments_object(&call.arguments).to_string(),
                });
                let mut item = json!({ "id": call.id, "type": "function", "function": function });
                if let Some(extra) = stored.or((needs_signatures && calls.is_empty())
                    .then(|| json!({ "google": { "thought_signature": NO_SIGNATURE } })))
                {
                    item["extra_content"] = extra;
                }
                calls.push(item);
            }
            (_, Some(Value::Object(reasoning))) => message.extend(reasoning),
            _ => {}
        }
    }
    message.extend([
        ("role".into(), "assistant".into()),
        ("content".into(), (!words.is_empty()).then_some(words).into()),
    ]);
    message.extend((!calls.is_empty()).then(|| ("tool_calls".into(), calls.into())));
    message.into()
}

#[derive(Default)]
pub(super) struct Stream {
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    calls: Vec<Call>,
    finish_reason: Option<String>,
    refusal: String,
    usage: Usage,
    cost: Option<Usd>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Option<Value>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<(), Fault> {
        if data.trim() == "[DONE]" {
            self.finish_reason.get_or_insert_default();
            chunks.extend(self.end().map(Chunk::Done));
            return Ok(());
        }
        let event: Value = parse(data)?;
        let choice = &event["choices"][0];
        let usage = &event["usage"];
        if let Some(error) =
            [&event["error"], &choice["error"]].into_iter().find(|error| !error.is_null())
        {
            return Err(faults::of_event(error));
        }
        if usage.is_object() {
            self.count(usage);
        }
        self.delta(&choice["delta"], chunks);
        match text(&choice["finish_reason"]) {
            "" => {}
            "error" | "network_error" => {
                return Err(Fault::new(
                    FaultKind::Transient,
                    "the provider ended the response with an error",
                ));
            }
            reason => self.finish_reason = Some(reason.into()),
        }
        Ok(())
    }

    fn end(&mut self) -> Option<Response> {
        let reason = self.finish_reason.as_deref()?.to_lowercase();
        let ending = match &*reason {
            _ if !self.refusal.is_empty() => Ending::Refused(self.refusal.clone()),
            "length" | "max_tokens" => Ending::OutputLimit,
            _ if NORMAL_ENDINGS.contains(&&*reason) => Ending::Normal,
            "model_length" | "model_context_window_exceeded" => Ending::WindowFull,
            _ if ["content_filter", "refusal", "safety"]
                .iter()
                .any(|word| reason.starts_with(word)) =>
            {
                Ending::Refused(reason)
            }
            _ => Ending::Unknown(reason),
        };
        let whole = std::mem::take(self);
        let mut stored: Map<_, _> = whole
            .reasoning_field
            .map(|field| (field.into(), whole.reasoning.as_str().into()))
            .into_iter()
            .collect();
        stored.extend(
            (!whole.reasoning_details.is_empty())
                .then(|| ("reasoning_details".into(), whole.reasoning_details.into())),
        );
        let reasoning = (!stored.is_empty())
            .then(|| part(Said::Reasoning(whole.reasoning), Some(&stored.into())));
        let words = (!whole.text.is_empty()).then(|| Said::Text(whole.text).into());
        let calls = whole.calls.into_iter().map(|call| {
            part(Said::Call(ToolCall::new(call.id, call.name, call.arguments)), call.extra.as_ref())
        });
        let mut response = Response::new(reasoning.into_iter().chain(words).chain(calls));
        response.usage = whole.usage;
        response.cost = whole.cost;
        response.ending = ending;
        Some(response)
    }
}

impl Stream {
    fn count(&mut self, usage: &Value) {
        let input = count(&usage["prompt_tokens"]);
        let details = &usage["prompt_tokens_details"];
        let visible = count(&usage["completion_tokens"]);
        // Gemini counts its thinking only in the total.
        let uncounted = count(&usage["total_tokens"]).saturating_sub(input + visible);
        self.usage.input = input;
        self.usage.cached =
            count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
        self.usage.cache_written = count(&details["cache_write_tokens"]);
        self.usage.output = visible + uncounted;
        self.usage.reasoning =
            count(&usage["completion_tokens_details"]["reasoning_tokens"]).max(uncounted);
        self.cost = reported_cost(usage);
    }

    fn delta(&mut self, delta: &Value, chunks: &mut Vec<Chunk>) {
        if let Some(field) =
            REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty())
        {
            self.reasoning_field = Some(field);
            self.reasoning += text(&delta[field]);
            chunks.push(Chunk::Reasoning(text(&delta[field]).into()));
        }
        self.refusal += text(&delta["refusal"]);
        let words = text(&delta["content"]);
        if !words.is_empty() {
            self.text += words;
            chunks.push(Chunk::Text(words.into()));
        }
        list(&delta["reasoning_details"])
            .iter()
            .filter_map(Value::as_object)
            .for_each(|detail| self.reasoning_detail(detail));
        for piece in list(&delta["tool_calls"]).iter() {
            self.call_piece(piece);
        }
    }

    /// OpenRouter streams a signed block in pieces, and wants it back whole.
    fn reasoning_detail(&mut self, detail: &Map<String, Value>) {
        let continues = |last: &&mut Value| {
            ["type", "index"].iter().all(|key| last.get(key) == detail.get(*key))
                && !detail.contains_key("data")
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(detail.clone().into());
        };
        for (key, value) in detail.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match &mut last[key] {
                Value::String(so_far) if key == "text" || key == "summary" => {
                    *so_far += text(value)
                }
                other => *other = value.clone(),
            }
        }
    }

    /// Indexes and ids can each be missing or repeated, so a piece starts a new call only when it
    /// cannot belong to the last one with its index.
    fn call_piece(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let id = text(&piece["id"]);
        let name = text(&piece["function"]["name"]);
        let arguments = arguments_text(&piece["function"]["arguments"]);
        let belongs = |call: &Call| {
            let other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            let is_whole = || serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
            let starts_anew = !name.is_empty()
                && !call.name.is_empty()
                && (name != call.name || (!arguments.is_empty() || call.id != id) && is_whole());
            !other_id && !starts_anew
        };
        let at = self
            .calls
            .iter()
            .rposition(|call| index.is_none() || call.index == index)
            .filter(|at| belongs(&self.calls[*at]));
        let at = at.unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)]
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
        {
            *field = value.into();
        }
        call.arguments += &arguments;
        call.extra = piece
            .get("extra_content")
            .filter(|extra| extra.is_object())
            .cloned()
            .or(call.extra.take());
    }
}
