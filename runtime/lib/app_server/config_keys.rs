//! The keys of a request's `config` that only Codex has.

use serde_json::{Map, Value};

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
