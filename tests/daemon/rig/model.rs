//! A model behind all three APIs. Its script is in the user's message and its place is read off the
//! prompt, so neither a crash nor a retry moves it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Response, Uri},
};
use futures::StreamExt;
use serde_json::{Value, json};

use super::providers::{self, Line};

const MARKER: &str = "SCRIPT ";

pub struct Model {
    pub url: String,
    seen: Arc<Mutex<Seen>>,
    _runtime: tokio::runtime::Runtime,
}

/// Gives the step that answers a request, in place of the script.
type Judge = dyn Fn(&Value) -> Option<Value> + Send;

#[derive(Default)]
struct Seen {
    requests: Vec<Value>,
    faults: Vec<String>,
    attempts: HashMap<String, usize>,
    judge: Option<Box<Judge>>,
}

/// After its steps the model says "done". A step may have `faults`, one for each attempt that is to fail:
/// `{"status": 429, "message": "…", "retry_after": "1"}`, or `"stall"`. With `always`, every attempt fails so.
/// `finish` is its reason for ending, in Chat Completions. With `gate`, the response waits until that file is gone.
pub fn script(steps: &[Value]) -> String {
    format!("{MARKER}{}", json!(steps))
}

pub fn say(text: &str) -> Value {
    json!({ "say": text })
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({ "calls": [[tool, arguments]] })
}

pub fn shell(command: &str) -> Value {
    call("exec_command", json!({ "cmd": command, "yield_time_ms": 600_000 }))
}

/// The calls of several steps, in one response.
pub fn together(steps: &[Value]) -> Value {
    json!({ "calls": Value::from_iter(steps.iter().map(|step| step["calls"][0].clone())) })
}

pub fn failing(status: u16, message: &str) -> Value {
    json!({ "always": { "status": status, "message": message } })
}

pub fn patch(body: &str) -> Value {
    call("apply_patch", json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch") }))
}

pub fn escalated(command: &str) -> Value {
    call("exec_command", json!({ "cmd": command, "sandbox_permissions": "require_escalated" }))
}

impl Model {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::default();
        let router = Router::new()
            .route(
                "/models",
                axum::routing::get(async || {
                    json!({ "data": [{ "id": "small", "max_model_len": 9000 }] }).to_string()
                }),
            )
            .fallback(respond)
            .layer(axum::extract::DefaultBodyLimit::disable())
            .with_state(Arc::clone(&seen));
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, seen, _runtime: runtime }
    }

    /// Each with `path` and `headers` added.
    pub fn requests(&self) -> Vec<Value> {
        self.seen.lock().unwrap().requests.clone()
    }

    pub fn overrule(&self, judge: impl Fn(&Value) -> Option<Value> + Send + 'static) {
        self.seen.lock().unwrap().judge = Some(Box::new(judge));
    }

    pub fn last_request(&self) -> Value {
        self.seen.lock().unwrap().requests.last().unwrap().clone()
    }

    /// What the latest request says of each call.
    pub fn results(&self) -> Vec<String> {
        providers::lines(&self.last_request())
            .into_iter()
            .filter_map(|line| if let Line::Result(_, text) = line { Some(text) } else { None })
            .collect()
    }

    pub fn faults(&self) -> Vec<String> {
        self.seen.lock().unwrap().faults.clone()
    }
}

/// The step, and a name for it.
fn next_step(lines: &[Line]) -> (Value, String) {
    let scripted = |(at, line): (usize, &Line)| {
        if let Line::User(text) = line {
            Some((at, text.strip_prefix(MARKER)?.to_string()))
        } else {
            None
        }
    };
    let Some((at, script)) = lines.iter().enumerate().rev().find_map(scripted) else {
        return (say("no script"), String::new());
    };
    let taken: Vec<_> = lines[at..]
        .iter()
        .filter_map(|line| if let Line::Assistant(calls) = line { Some(calls) } else { None })
        .collect();
    if taken.iter().any(|calls| calls.is_empty()) {
        return (say("noted"), String::new());
    }
    let steps: Vec<Value> =
        serde_json::Deserializer::from_str(&script).into_iter().next().unwrap().unwrap();
    (steps.get(taken.len()).cloned().unwrap_or(say("done")), format!("{script} {}", taken.len()))
}

async fn respond(
    State(seen): State<Arc<Mutex<Seen>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response<Body> {
    let mut request: Value = serde_json::from_str(&body).unwrap();
    request["path"] = uri.path().into();
    request["headers"] =
        headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let lines = providers::lines(&request);
    let mut seen = seen.lock().unwrap();
    seen.faults.extend(providers::fault_in(&request, &lines));
    let (step, name) = next_step(&lines);
    let step = seen.judge.as_ref().and_then(|judge| judge(&request)).unwrap_or(step);
    let attempt = *seen.attempts.entry(name).and_modify(|attempts| *attempts += 1).or_default();
    let fault = step.get("always").unwrap_or(&step["faults"][attempt]);
    let events = providers::events(uri.path(), &step, seen.requests.len());
    let message = fault["message"]
        .as_str()
        .unwrap_or("scripted")
        .replace("{key}", request["headers"]["x-api-key"].as_str().unwrap_or_default());
    seen.requests.push(request);
    let response = match fault["status"].as_u64() {
        Some(status) => {
            let error = json!({ "error": { "message": message } });
            Response::builder()
                .status(status as u16)
                .header("retry-after", fault["retry_after"].as_str().unwrap_or("0"))
                .body(error.to_string().into())
        }
        None if fault == "stall" => Response::builder().body(Body::from_stream(
            futures::stream::iter([Ok::<_, String>(events[0].clone())])
                .chain(futures::stream::pending()),
        )),
        None => {
            let gate = step["gate"].as_str().map(std::path::PathBuf::from);
            Response::builder().body(Body::from_stream(futures::stream::once(async move {
                while gate.as_ref().is_some_and(|file| file.exists()) {
                    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                }
                Ok::<_, String>(events.concat())
            })))
        }
    };
    response.unwrap()
}
