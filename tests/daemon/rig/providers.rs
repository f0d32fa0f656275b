//! The three APIs, as their providers read and answer them.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::list;

#[derive(Debug)]
pub enum Line {
    User(String),
    /// With the ids of its calls.
    Assistant(Vec<String>),
    Result(String, String),
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(
        || {
            value
                .as_array()
                .into_iter()
                .flatten()
                .map(|piece| piece["text"].as_str().unwrap_or("[image]"))
                .collect()
        },
        Into::into,
    )
}

pub fn history(request: &Value) -> Vec<Value> {
    list(request.get("input").unwrap_or(&request["messages"]))
}

pub fn lines(request: &Value) -> Vec<Line> {
    let mut lines = Vec::new();
    for item in history(request) {
        let blocks = item["content"].as_array().cloned().unwrap_or_default();
        match (item["role"].as_str().or(item["type"].as_str()).unwrap(), lines.last_mut()) {
            ("system", _) => {}
            ("tool", _) => {
                lines.push(Line::Result(text(&item["tool_call_id"]), text(&item["content"])))
            }
            ("function_call_output", _) => {
                lines.push(Line::Result(text(&item["call_id"]), text(&item["output"])))
            }
            ("function_call", Some(Line::Assistant(calls))) => calls.push(text(&item["call_id"])),
            ("function_call", _) => lines.push(Line::Assistant(vec![text(&item["call_id"])])),
            ("assistant", _) => lines.push(Line::Assistant(
                item["tool_calls"]
                    .as_array()
                    .unwrap_or(&blocks)
                    .iter()
                    .filter_map(|call| call.get("id").map(text))
                    .collect(),
            )),
            ("user", _) if request["path"] == "/messages" => {
                lines.extend(blocks.iter().map(|block| match block.get("tool_use_id") {
                    Some(id) => Line::Result(text(id), text(&block["content"])),
                    None => Line::User(text(&json!([block]))),
                }))
            }
            ("user", _) => lines.push(Line::User(text(&item["content"]))),
            (other, _) => panic!("a message from {other}"),
        }
    }
    lines
}

/// Why the strictest of the providers would answer 400.
pub fn fault_in(request: &Value, lines: &[Line]) -> Option<String> {
    let mut owed = Vec::new();
    let mut ids = HashSet::new();
    for line in lines {
        match line {
            Line::Result(id, _) if owed.pop() != Some(id) => {
                return Some(format!("the result {id} is out of place"));
            }
            Line::User(_) | Line::Assistant(_) if !owed.is_empty() => {
                return Some(format!("{owed:?} have no results"));
            }
            Line::User(text) if text.trim().is_empty() => return Some("a blank message".into()),
            Line::Assistant(calls)
                if !calls.iter().all(|id| (1..=40).contains(&id.len()) && ids.insert(id)) =>
            {
                return Some(format!("bad ids in {calls:?}"));
            }
            Line::Assistant(calls) => owed.extend(calls.iter().rev()),
            _ => {}
        }
    }
    let alternates = request["path"] != "/messages"
        || history(request).windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]);
    let framed = matches!(lines.first(), Some(Line::User(_)))
        && !matches!(lines.last(), Some(Line::Assistant(_)));
    (!owed.is_empty() || !alternates || !framed)
        .then(|| format!("the roles are out of order in {lines:?}"))
}

/// The stream that says `step`. The first event is a piece of text.
pub fn events(path: &str, step: &Value, serial: usize) -> Vec<String> {
    let words = step["say"].as_str().unwrap_or_default();
    let calls = step["calls"].as_array().into_iter().flatten().zip(0..);
    let calls = calls.map(|(call, index)| {
        (
            index,
            format!("call_{serial}_{index}"),
            &call[0],
            call[1].as_str().map_or(call[1].to_string(), Into::into),
        )
    });
    let tokens = step["tokens"].as_u64().unwrap_or(100);
    let events: Vec<Value> = match path {
        "/responses" => {
            let message = json!({
                "type": "message",
                "role": "assistant",
                "content": [{ "type": "output_text", "text": words }],
            });
            let output = [message].into_iter().chain(calls.map(|(_, id, name, arguments)| {
                json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": name,
                    "arguments": arguments,
                })
            }));
            let response = json!({
                "output": Value::from_iter(output),
                "usage": { "input_tokens": tokens, "output_tokens": 10 },
            });
            vec![
                json!({ "type": "response.output_text.delta", "delta": words }),
                json!({ "type": "response.completed", "response": response }),
            ]
        }
        "/messages" => {
            let block = |index: u64, block| {
                json!({
                    "type": "content_block_start",
                    "index": index,
                    "content_block": block,
                })
            };
            let uses = calls.map(|(index, id, name, arguments)| {
                block(
                    index + 2,
                    json!({ "type": "tool_use", "id": id, "name": name, "input": arguments }),
                )
            });
            let end = [
                json!({ "type": "message_delta", "usage": { "input_tokens": tokens, "output_tokens": 10 } }),
                json!({ "type": "message_stop" }),
            ];
            let thinking = step.get("think").map(|thought| {
                block(0, json!({ "type": "thinking", "thinking": thought, "signature": "signed" }))
            });
            [block(1, json!({ "type": "text", "text": words }))]
                .into_iter()
                .chain(thinking)
                .chain(uses)
                .chain(end)
                .collect()
        }
        _ => {
            let calls = Value::from_iter(calls.map(|(index, id, name, arguments)| {
                json!({
                    "index": index,
                    "id": id,
                    "function": { "name": name, "arguments": arguments },
                })
            }));
            let end = json!({
                "choices": [{ "delta": { "tool_calls": calls }, "finish_reason": step["finish"].as_str().unwrap_or("stop") }],
                "usage": { "prompt_tokens": tokens, "completion_tokens": 10 },
            });
            vec![json!({ "choices": [{ "delta": { "content": words } }] }), end]
        }
    };
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}
