//! What the keys of a request's `config` mean for a thread's settings.

use crate::Settings;
use serde_json::{Map, Value, json};

/// Takes out the keys by which Codex's clients switch its features off, and returns our tools that they name.
/// What we do not have is off already. A switch that turns one on stays, and is refused.
pub fn take_switches(config: &mut Map<String, Value>) -> Vec<&'static str> {
    const TOOLS: [(&str, &[&str]); 6] = [
        ("features.shell_tool", &["exec_command", "write_stdin"]),
        ("features.goals", &["update_goal"]),
        ("features.view_image", &["view_image"]),
        ("features.multi_agent", &selvedge_core::tools::AGENT_TOOLS),
        ("tools.update_plan.enabled", &["update_plan"]),
        ("tools.experimental_request_user_input.enabled", &["request_user_input"]),
    ];
    let mut tools = Vec::new();
    config.retain(|key, value| {
        let is_theirs = ["features", "tools", "skills", "cloud", "web_search"]
            .iter()
            .any(|group| key.split('.').next() == Some(group));
        let is_off = is_theirs && (*value == false || *value == "disabled");
        tools.extend(
            TOOLS.iter().filter(|switch| is_off && switch.0 == key).flat_map(|switch| switch.1),
        );
        !is_off
    });
    tools
}

/// `current`, with those fields of `configured` that the keys of `own` speak of.
pub fn overlay(
    current: &Settings,
    configured: &Settings,
    own: &Map<String, Value>,
) -> Result<Settings, String> {
    const FIELDS: [(&str, &[&str]); 15] = [
        ("check_timeout_seconds", &["check_timeout_seconds"]),
        ("model", &["model"]),
        ("model_provider", &["model"]),
        ("model_fallbacks", &["fallbacks"]),
        ("model_reasoning_effort", &["effort"]),
        ("model_context_window", &["context_window", "fixed_context_window"]),
        ("model_max_retries", &["max_retries", "fixed_max_retries"]),
        ("approval_policy", &["approval"]),
        ("sandbox_mode", &["sandbox"]),
        ("sandbox_workspace_write", &["network", "writable_roots", "writable_tmp"]),
        ("instructions", &["instructions"]),
        ("developer_instructions", &["extra_instructions"]),
        ("tools", &["tools"]),
        ("network", &["hosts"]),
        ("budget", &["turn_budget", "thread_budget"]),
    ];
    let (mut settings, configured) = (json!(current), json!(configured));
    let touched =
        FIELDS.iter().filter(|(key, _)| own.keys().any(|it| it.split('.').next() == Some(key)));
    for field in touched.flat_map(|(_, fields)| *fields) {
        settings[field] = configured[field].clone();
    }
    let mut settings: Settings =
        serde_json::from_value(settings).map_err(|error| error.to_string())?;
    // Another key of `budget` must not lift a limit in dollars.
    settings.thread_budget.cost = settings.thread_budget.cost.or(current.thread_budget.cost);
    Ok(settings)
}
