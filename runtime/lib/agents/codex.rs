//! Codex, by its app-server protocol. Our tools are its dynamic tools.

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
    name: "codex",
    vendor: "openai",
    package: "@openai/codex",
    oldest_version: [0, 177],
    sign_in: "codex login",
    // It drops a tool that has the name of one of its own.
    tool_prefix: "selvedge_",
    counts_late: true,
    open,
};

const FEATURES_OFF: &str = "shell_tool unified_exec shell_snapshot view_image multi_agent goals apps plugins hooks memories \
    image_generation browser_use computer_use sleep_tool tool_suggest model_catalog_lookup";
const SETTINGS: [&str; 5] = [
    "web_search=\"disabled\"",
    "notify=[]",
    // It gets the instructions, the skills and what the sandbox allows from us, once.
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "include_permissions_instructions=false",
];
/// Each can name a program, which would run outside any sandbox when the user next starts it.
const READ_ONLY: [&str; 6] =
    ["config.toml", "hooks.json", "AGENTS.md", "rules", "plugins", "packages"];

fn open(options: &StartOptions<'_>) -> (AgentProgram, Box<dyn AgentProtocol>) {
    let own_folder = options.own_folder("CODEX_HOME", ".codex");
    let mut read_only = options.cloud_folders(&own_folder.join("config.toml"));
    read_only.extend(READ_ONLY.map(|name| own_folder.join(name)));

    let features = FEATURES_OFF.split_whitespace().map(|name| format!("features.{name}=false"));
    let settings =
        features.chain(SETTINGS.map(String::from)).map(|setting| format!("--config={setting}"));
    let arguments = ["app-server".into()].into_iter().chain(settings).collect();

    let request = options.request;
    let mut params = json!({
        "model": options.model(),
        "developerInstructions": options.instructions,
        "approvalPolicy": "never",
        "sandbox": "read-only",
    });
    let describe = |tool: &ToolSpec| {
        let name = format!("{}{}", AGENT.tool_prefix, tool.name);
        json!({ "type": "function", "name": name, "description": tool.description, "inputSchema": tool.parameters })
    };
    let method = if let SessionChoice::Resumed(id) = &options.session {
        params["threadId"] = id.as_str().into();
        params["excludeTurns"] = true.into();
        "thread/resume"
    } else {
        params["dynamicTools"] = request.tools.iter().map(describe).collect();
        params["ephemeral"] = (options.session == SessionChoice::Throwaway).into();
        params["environments"] = json!([]);
        "thread/start"
    };
    let wire = Codex {
        first_request: json!({ "id": "thread", "method": method, "params": params }),
        effort: request.effort.clone(),
        ..Codex::default()
    };
    (
        AgentProgram { name: AGENT.name, arguments, variables: Vec::new(), own_folder, read_only },
        Box::new(wire),
    )
}

#[derive(Default)]
pub(super) struct Codex {
    /// The request that starts or resumes its thread.
    first_request: Value,
    effort: Option<String>,
    is_on_plan: bool,
    thread: String,
    messages_sent: u64,
    /// Before that, it repeats the counts of a resumed thread.
    has_started_a_turn: bool,
    /// The id of the request that waits for a call's result.
    waiting: Value,
    /// When the plan's limits that are used up have all been reset.
    resets_at: Option<u64>,
}

impl AgentProtocol for Codex {
    fn greeting(&self) -> Value {
        let client = json!({ "name": "selvedge", "version": env!("CARGO_PKG_VERSION") });
        json!({ "id": "greeting", "method": "initialize", "params": { "clientInfo": client, "capabilities": { "experimentalApi": true } } })
    }

    fn hear(&mut self, line: &Value, outcome: &mut LineOutcome) {
        let params = &line["params"];
        match (line["method"].as_str(), line.get("id")) {
            (None, _) if line["error"].is_object() => {
                outcome.events.push(Event::Failed(mishap(text(&line["error"]["message"]))))
            }
            (None, _) => self.answered(&text(&line["id"]), &line["result"], outcome),
            (Some("item/tool/call"), Some(id)) => {
                self.waiting = id.clone();
                let name = text(&params["tool"]);
                let name = name.strip_prefix(AGENT.tool_prefix).unwrap_or(&name);
                outcome.events.push(Event::Call(ToolCall::new(
                    text(&params["callId"]),
                    name,
                    params["arguments"].to_string(),
                )));
            }
            (Some(_), Some(id)) => outcome
                .replies
                .push(json!({ "id": id, "error": { "code": -32601, "message": "not supported" } })),
            (Some(_), None)
                if params["threadId"].is_string() && params["threadId"] != self.thread => {}
            (Some(method), None) => outcome.events.extend(self.notified(method, params)),
        }
    }

    fn message(&mut self, pieces: Vec<Piece>) -> Value {
        let input = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => json!({ "type": "text", "text": text }),
            Piece::Image { mime, base64 } => {
                json!({ "type": "image", "url": format!("data:{mime};base64,{base64}") })
            }
        });
        self.messages_sent += 1;
        // With no environment, its own tools have no files to work on.
        let params = json!({ "threadId": self.thread, "input": Value::from_iter(input), "effort": self.effort, "environments": [] });
        json!({ "id": self.messages_sent, "method": "turn/start", "params": params })
    }

    fn result(&mut self, pieces: Vec<Piece>, has_failed: bool) -> Value {
        let items = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => json!({ "type": "inputText", "text": text }),
            Piece::Image { mime, base64 } => {
                json!({ "type": "inputImage", "imageUrl": format!("data:{mime};base64,{base64}") })
            }
        });
        json!({ "id": self.waiting, "result": { "success": !has_failed, "contentItems": Value::from_iter(items) } })
    }
}

impl Codex {
    /// Each step of the start follows the answer to the one before.
    fn answered(&mut self, request: &str, result: &Value, outcome: &mut LineOutcome) {
        let LineOutcome { events, replies } = outcome;
        match request {
            "greeting" => {
                events.extend(
                    text(&result["userAgent"])
                        .split(['/', ' '])
                        .nth(1)
                        .map(|version| Event::Version(version.into())),
                );
                replies.push(json!({ "method": "initialized" }));
                replies.push(json!({ "id": "account", "method": "account/read", "params": {} }));
            }
            "account" if result["account"].is_null() && result["requiresOpenaiAuth"] == true => {
                events.push(Event::SignedOut)
            }
            "account" => {
                self.is_on_plan = result["account"]["type"] == "chatgpt";
                replies.push(json!({ "id": "config", "method": "config/read", "params": {} }));
            }
            "config" => {
                // Calls of its own MCP servers would have no verdict and no receipt.
                let servers = result["config"]["mcp_servers"].as_object().into_iter().flatten();
                let switched_off =
                    Value::from_iter(servers.map(|(name, _)| (name, json!({ "enabled": false }))));
                self.first_request["params"]["config"] = json!({ "mcp_servers": switched_off });
                replies.push(self.first_request.take());
            }
            "thread" => {
                self.thread = text(&result["thread"]["id"]);
                events.push(Event::Ready { is_on_plan: self.is_on_plan });
                events.push(Event::Session(self.thread.clone()));
                events.push(Event::Model(text(&result["model"])));
            }
            _ => {}
        }
    }

    fn notified(&mut self, method: &str, params: &Value) -> Option<Event> {
        let item = &params["item"];
        Some(match method {
            "turn/started" => {
                self.has_started_a_turn = true;
                return None;
            }
            "account/rateLimits/updated" => {
                let windows = ["primary", "secondary"].map(|name| &params["rateLimits"][name]);
                let used_up = windows
                    .into_iter()
                    .filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.resets_at = used_up.filter_map(|window| window["resetsAt"].as_u64()).max();
                return None;
            }
            "item/agentMessage/delta" => Event::Delta(Chunk::Text(text(&params["delta"]))),
            "item/reasoning/summaryTextDelta" => {
                Event::Delta(Chunk::Reasoning(text(&params["delta"])))
            }
            "item/completed" if item["type"] == "agentMessage" => {
                Event::Said(Said::Text(text(&item["text"])))
            }
            "item/completed" if item["type"] == "reasoning" => {
                Event::Said(Said::Reasoning(item["summary"].as_array()?.iter().map(text).collect()))
            }
            "thread/tokenUsage/updated" if self.has_started_a_turn => used(&params["tokenUsage"]),
            "turn/completed" if params["turn"]["status"] == "completed" => Event::Finished,
            "turn/completed" => Event::Failed(self.fault_in(&params["turn"]["error"])),
            _ => return None,
        })
    }

    fn fault_in(&self, error: &Value) -> Fault {
        let words = text(&error["message"]);
        let info = &error["codexErrorInfo"];
        let status =
            info.as_object().and_then(|kinds| kinds.values().next()?["httpStatusCode"].as_u64());
        match (info.as_str().unwrap_or_default(), status) {
            ("usageLimitExceeded", _) if self.is_on_plan || self.resets_at.is_some() => {
                usage_limit(&words, self.resets_at)
            }
            ("rateLimitExceeded", _) | (_, Some(429)) => Fault::new(FaultKind::RateLimited, words),
            ("unauthorized", _) | (_, Some(401 | 403)) => {
                Fault::new(FaultKind::Unauthorized, words)
            }
            ("contextWindowExceeded", _) => Fault::new(FaultKind::ContextLength, words),
            ("serverOverloaded" | "internalServerError", _) => {
                Fault::new(FaultKind::Transient, words)
            }
            // These say how a connection has failed.
            _ if info.is_object() => Fault::new(FaultKind::Transient, words),
            ("other" | "", _) => mishap(words),
            _ => refusal(words),
        }
    }
}

fn used(counts: &Value) -> Event {
    let last = &counts["last"];
    let mut usage = Usage::default();
    usage.input = count(&last["inputTokens"]);
    usage.cached = count(&last["cachedInputTokens"]);
    usage.cache_written = count(&last["cacheWriteInputTokens"]);
    usage.output = count(&last["outputTokens"]);
    usage.reasoning = count(&last["reasoningOutputTokens"]);
    // A response has no id here, but the total differs after each.
    Event::Used { response: counts["total"]["totalTokens"].to_string(), usage }
}
