//! Claude Code, by its `stream-json` protocol. Our tools are an MCP server inside that stream.

use std::sync::Arc;

use selvedge_actors::AgentProgram;
use serde_json::{Value, json};

use super::wire::{
    Agent, AgentProtocol, Event, LineOutcome, Piece, SessionChoice, StartOptions, count, mishap,
    refusal, text, usage_limit,
};
use crate::{
    Said, Usage,
    model::{Chunk, Fault, FaultKind, ToolCall},
    tools::ToolSpec,
};

pub(super) const AGENT: Agent = Agent {
    name: "claude",
    vendor: "anthropic",
    package: "@anthropic-ai/claude-code",
    oldest_version: [2, 1],
    sign_in: "claude auth login",
    tool_prefix: "mcp__selvedge__",
    counts_late: false,
    open,
};

/// The user's settings are read for their provider and model. Their hooks run as ours.
const ARGUMENTS: [&str; 20] = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--tools",
    "",
    "--disable-slash-commands",
    "--setting-sources",
    "user",
    "--settings",
    r#"{"disableAllHooks":true}"#,
    "--permission-mode",
    "dontAsk",
    "--strict-mcp-config",
    "--mcp-config",
    r#"{"mcpServers":{"selvedge":{"type":"sdk","name":"selvedge"}}}"#,
    "--allowedTools",
    "mcp__selvedge",
    "--no-chrome",
];
const VARIABLES: [(&str, &str); 8] = [
    // It gets the instructions from us, once.
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
    // A command may take a day, and its deadline is ours to keep.
    ("MCP_TOOL_TIMEOUT", "2000000000"),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "0"),
];
/// Each can name a program, which would run outside any sandbox when the user next starts it.
const READ_ONLY: [&str; 7] =
    ["settings.json", "CLAUDE.md", "hooks", "plugins", "skills", "commands", "agents"];

fn open(options: &StartOptions<'_>) -> (AgentProgram, Box<dyn AgentProtocol>) {
    let own_folder = options.own_folder("CLAUDE_CONFIG_DIR", ".claude");
    let mut read_only = options.cloud_folders(&own_folder.join("settings.json"));
    read_only.extend(READ_ONLY.map(|name| own_folder.join(name)));
    read_only.push(options.in_home(".claude.json"));

    let mut arguments = ARGUMENTS.map(String::from).to_vec();
    arguments.extend(options.model().map(|model| format!("--model={model}")));
    arguments.extend(options.request.effort.iter().map(|effort| format!("--effort={effort}")));
    match &options.session {
        SessionChoice::New => {}
        SessionChoice::Resumed(id) => arguments.push(format!("--resume={id}")),
        SessionChoice::Throwaway => arguments.push("--no-session-persistence".into()),
    }
    let variables = VARIABLES.map(|(name, value)| (name, value.into())).into();
    let wire = Claude {
        instructions: options.instructions.clone(),
        tools: options.request.tools.clone(),
        ..Claude::default()
    };
    (AgentProgram { name: AGENT.name, arguments, variables, own_folder, read_only }, Box::new(wire))
}

#[derive(Default)]
pub(super) struct Claude {
    instructions: String,
    tools: Arc<[ToolSpec]>,
    /// The request of the call that waits for its result.
    waiting: Value,
    response_id: String,
    usage: Usage,
    /// Why the turn is about to fail, in Claude Code's word.
    error: String,
    /// What it last said of the plan's limit.
    limit: Value,
}

impl AgentProtocol for Claude {
    fn greeting(&self) -> Value {
        let request = json!({ "subtype": "initialize", "appendSystemPrompt": self.instructions });
        json!({ "type": "control_request", "request_id": "greeting", "request": request })
    }

    fn hear(&mut self, line: &Value, outcome: &mut LineOutcome) {
        let events = &mut outcome.events;
        match line["type"].as_str().unwrap_or_default() {
            "control_response" => greeted(&line["response"], events),
            "control_request" => self.serve(line, outcome),
            "system" if line["subtype"] == "init" => {
                events.push(Event::Session(text(&line["session_id"])))
            }
            "stream_event" => self.stream(&line["event"], events),
            "assistant" if line["error"].is_string() => self.error = text(&line["error"]),
            "assistant" => self.whole_message(&line["message"], events),
            "rate_limit_event" => self.limit = line["rate_limit_info"].clone(),
            "result" if line["is_error"] == true => events.push(Event::Failed(self.fault_in(line))),
            "result" => events.push(Event::Finished),
            _ => {}
        }
    }

    fn message(&mut self, pieces: Vec<Piece>) -> Value {
        let content = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => json!({ "type": "text", "text": text }),
            Piece::Image { mime, base64 } => json!({ "type": "image", "source": { "type": "base64", "media_type": mime, "data": base64 } }),
        });
        json!({ "type": "user", "message": { "role": "user", "content": Value::from_iter(content) } })
    }

    fn result(&mut self, pieces: Vec<Piece>, has_failed: bool) -> Value {
        let content = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => json!({ "type": "text", "text": text }),
            Piece::Image { mime, base64 } => {
                json!({ "type": "image", "mimeType": mime, "data": base64 })
            }
        });
        reply_to(
            &self.waiting,
            json!({ "content": Value::from_iter(content), "isError": has_failed }),
        )
    }
}

fn greeted(response: &Value, events: &mut Vec<Event>) {
    if response["subtype"] == "error" {
        return events.push(Event::Failed(refusal(text(&response["error"]))));
    }
    let greeting = &response["response"];
    events.extend(
        greeting["claude_code_version"].as_str().map(|version| Event::Version(version.into())),
    );
    let account = &greeting["account"];
    let has_key = account["apiKeySource"].is_string();
    if account["apiProvider"] == "firstParty" && account["tokenSource"] == "none" && !has_key {
        events.push(Event::SignedOut);
    }
    let is_on_plan = account["subscriptionType"].is_string()
        || account["tokenSource"] == "CLAUDE_CODE_OAUTH_TOKEN";
    events.push(Event::Ready { is_on_plan });
}

fn reply_to(request: &Value, result: Value) -> Value {
    let id = request["request"]["message"].get("id").cloned().unwrap_or(0.into());
    let response = json!({ "mcp_response": { "jsonrpc": "2.0", "id": id, "result": result } });
    json!({ "type": "control_response", "response": { "subtype": "success", "request_id": request["request_id"], "response": response } })
}

impl Claude {
    fn serve(&mut self, request: &Value, outcome: &mut LineOutcome) {
        if request["request"]["subtype"] != "mcp_message" {
            let refused = json!({ "subtype": "error", "request_id": request["request_id"], "error": "not supported" });
            return outcome
                .replies
                .push(json!({ "type": "control_response", "response": refused }));
        }
        let message = &request["request"]["message"];
        let params = &message["params"];
        let result = match message["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let server = json!({ "name": "selvedge", "version": env!("CARGO_PKG_VERSION") });
                json!({ "protocolVersion": params["protocolVersion"], "capabilities": { "tools": {} }, "serverInfo": server })
            }
            "tools/list" => {
                let describe = |tool: &ToolSpec| json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.parameters });
                json!({ "tools": Value::from_iter(self.tools.iter().map(describe)) })
            }
            "tools/call" => {
                self.waiting = request.clone();
                let id = text(&params["_meta"]["claudecode/toolUseId"]);
                return outcome.events.push(Event::Call(ToolCall::new(
                    id,
                    text(&params["name"]),
                    params["arguments"].to_string(),
                )));
            }
            _ => json!({}),
        };
        outcome.replies.push(reply_to(request, result));
    }

    fn stream(&mut self, event: &Value, events: &mut Vec<Event>) {
        let delta = &event["delta"];
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.begin_response(&event["message"], events),
            "message_delta" => events.push(self.count(&event["usage"])),
            _ if delta["type"] == "text_delta" => {
                events.push(Event::Delta(Chunk::Text(text(&delta["text"]))))
            }
            _ if delta["type"] == "thinking_delta" => {
                events.push(Event::Delta(Chunk::Reasoning(text(&delta["thinking"]))))
            }
            _ => {}
        }
    }

    fn begin_response(&mut self, message: &Value, events: &mut Vec<Event>) {
        self.response_id = text(&message["id"]);
        self.usage = Usage::default();
        events.push(Event::Model(text(&message["model"])));
        events.push(self.count(&message["usage"]));
    }

    /// A later count may leave out what an earlier one has said.
    fn count(&mut self, counts: &Value) -> Event {
        let usage = &mut self.usage;
        usage.cached = usage.cached.max(count(&counts["cache_read_input_tokens"]));
        usage.cache_written =
            usage.cache_written.max(count(&counts["cache_creation_input_tokens"]));
        usage.input =
            usage.input.max(count(&counts["input_tokens"]) + usage.cached + usage.cache_written);
        usage.output = usage.output.max(count(&counts["output_tokens"]));
        Event::Used { response: self.response_id.clone(), usage: *usage }
    }

    fn whole_message(&mut self, message: &Value, events: &mut Vec<Event>) {
        // Its own stand-ins for a model's words.
        if message["model"] == "<synthetic>" {
            return;
        }
        // When a stream fails, it asks again without one.
        if message["id"] != self.response_id {
            self.begin_response(message, events);
        }
        for block in message["content"].as_array().into_iter().flatten() {
            match block["type"].as_str() {
                Some("text") => events.push(Event::Said(Said::Text(text(&block["text"])))),
                Some("thinking") => {
                    events.push(Event::Said(Said::Reasoning(text(&block["thinking"]))))
                }
                _ => {}
            }
        }
    }

    fn fault_in(&self, result: &Value) -> Fault {
        let words =
            result["result"].as_str().map_or_else(|| result["errors"].to_string(), Into::into);
        match &*self.error {
            "rate_limit" if self.limit["status"] == "rejected" => {
                usage_limit(&words, self.limit["resetsAt"].as_u64())
            }
            "rate_limit" => Fault::new(FaultKind::RateLimited, words),
            "authentication_failed" | "billing_error" => Fault::new(FaultKind::Unauthorized, words),
            "invalid_request" if words.contains("too long") => {
                Fault::new(FaultKind::ContextLength, words)
            }
            "invalid_request" | "model_not_found" => refusal(words),
            "server_error" | "overloaded" => Fault::new(FaultKind::Transient, words),
            _ => mishap(words),
        }
    }
}
