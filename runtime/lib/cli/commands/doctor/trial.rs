//! `doctor --model`: a short, real turn.

use anyhow::Result;
use serde_json::json;

use crate::{
    ApprovalPolicy, SandboxMode,
    cli::ui::{conversation::submit, usage},
    client::{Client, Follower, fresh_key},
    protocol::{
        Body, Input, Tokens, Update, method,
        params::{ModelList, Overrides, Request, ThreadStart},
    },
};

const WORD: &str = "selvedge-ok";
/// Providers cache no prompt of fewer than 1024 to 4096 tokens.
const PADDING_LINES: usize = 450;

/// A topic, and what was found.
pub type Finding = (&'static str, Result<String, String>);

#[derive(Default)]
struct Seen {
    calls: Vec<Tokens>,
    total: Option<Tokens>,
    ran_command: bool,
    answer: String,
    failure: Option<String>,
}

pub async fn run(mut client: Client, model: &str) -> Result<Vec<Finding>> {
    let known =
        client.call(method::ModelList, &ModelList { include_hidden: Some(true) }).await?.data;
    let is_cheaper_cached = known
        .iter()
        .any(|listed| listed.qualified_name == model && listed.cached_input_price.is_some());
    let lines =
        if is_cheaper_cached || model.starts_with("openrouter/") { PADDING_LINES } else { 0 };
    let padding: String =
        (0..lines).map(|line| format!("\nLine {line} is here to be cached.")).collect();
    let config = json!({ "tools": ["exec_command"], "model_fallbacks": [], "model_max_retries": 1, "budget.turn.model_calls": 4 });
    let folder = tempfile::tempdir()?;
    let overrides = Overrides {
        model: Some(model.into()),
        cwd: Some(folder.path().into()),
        sandbox: Some(SandboxMode::ReadOnly),
        approval_policy: Some(ApprovalPolicy::Never),
        base_instructions: Some(format!("Use the tool to run commands.{padding}")),
        config: config.as_object().cloned(),
        ..Overrides::default()
    };
    let params = ThreadStart { overrides, ephemeral: Some(true), ..Default::default() };
    let thread = client.call(method::ThreadStart, &params).await?.thread.id;
    let (mut follower, _) = Follower::new(client, thread, Overrides::default()).await?;
    let text = format!("Run this command: echo {WORD}");
    submit(&mut follower.client, thread, Request::new(vec![Input::Text { text }], fresh_key()))
        .await?;
    Ok(findings(watch(&mut follower).await?, lines > 0))
}

async fn watch(follower: &mut Follower) -> Result<Seen> {
    let mut seen = Seen::default();
    loop {
        match follower.next().await?.into_update() {
            Some(Update::Used { token_usage }) => {
                seen.calls.push(token_usage.last);
                seen.total = Some(token_usage.total);
            }
            Some(Update::ItemEnded { item, .. }) => match item.body {
                Body::AgentMessage { text } => seen.answer = text,
                _ => seen.ran_command |= item.result().is_some_and(|output| output.contains(WORD)),
            },
            Some(Update::TurnEnded { turn }) => {
                return Ok(Seen { failure: turn.error.map(|error| error.message), ..seen });
            }
            _ => {}
        }
    }
}

fn findings(seen: Seen, should_cache: bool) -> Vec<Finding> {
    let Some(total) = &seen.total else {
        return vec![("request", Err(seen.failure.unwrap_or_default()))];
    };
    let tool = if seen.ran_command {
        Ok("it called the tool, and the command ran".into())
    } else {
        Err("it did not run the command; choose a model that can call tools".into())
    };
    let mut findings = vec![
        ("request", Ok("the provider answered".into())),
        ("tool", tool),
        ("answer", seen.failure.map_or(Ok(crate::cli::ui::text::brief(&seen.answer, 100)), Err)),
    ];
    if let Some(second) = seen.calls.get(1) {
        let words = format!(
            "{} of the second request's {} tokens came from the cache",
            second.cached_input_tokens, second.input_tokens
        );
        let is_fault = should_cache && second.cached_input_tokens == 0;
        findings.push((
            "cache",
            if is_fault { Err(words + "; long turns will cost much more") } else { Ok(words) },
        ));
    }
    findings.push(("usage", Ok(usage::describe(total))));
    findings
}
