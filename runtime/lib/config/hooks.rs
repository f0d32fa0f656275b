//! Hooks, as Claude Code and Codex write them.

use std::{collections::BTreeMap, path::Path};

use crate::{Hook, HookEvent};
use serde::Deserialize;
use serde_json::Value;

const DEFAULT_SECONDS: f64 = 600.0;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct HookTable(BTreeMap<String, Vec<Group>>);

#[derive(Debug, Clone, Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Handler {
    r#type: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    #[serde(alias = "timeoutSec")]
    timeout: Option<f64>,
    r#if: Option<String>,
    /// Ours.
    sandbox: Option<bool>,
}

impl HookTable {
    /// Each hook, or why it is left out.
    pub fn read(&self, source: &Path, folder: &Path) -> Vec<Result<Hook, String>> {
        let mut hooks = Vec::new();
        for (name, groups) in &self.0 {
            let Ok(event) = HookEvent::deserialize(Value::from(name.as_str())) else {
                hooks.push(Err(format!("the hooks of {name}, which is no event here")));
                continue;
            };
            for group in groups {
                hooks.extend(group.hooks.iter().map(|handler| {
                    let hook = Hook {
                        event,
                        matcher: group.matcher.clone().unwrap_or_default(),
                        command: handler.script().map_err(|why| format!("a {name} hook {why}"))?,
                        timeout_seconds: handler.timeout.unwrap_or(DEFAULT_SECONDS).ceil() as u64,
                        is_sandboxed: handler.sandbox != Some(false),
                        source: source.into(),
                        folder: folder.into(),
                    };
                    hook.fault().map_or(Ok(hook), |why| Err(format!("a {name} hook, since {why}")))
                }));
            }
        }
        hooks
    }
}

impl Handler {
    fn script(&self) -> Result<String, String> {
        match (self.r#type.as_deref(), &self.command, &self.args) {
            _ if self.r#if.is_some() => Err("with `if`; test for that in its script".into()),
            (None | Some("command"), Some(script), None) => Ok(script.clone()),
            (None | Some("command"), Some(program), Some(args)) => {
                let words = [program].into_iter().chain(args);
                Ok(Vec::from_iter(words.map(|word| quoted(word))).join(" "))
            }
            (None | Some("command"), None, _) => Err("that has no command".into()),
            (Some(other), ..) => Err(format!("of type {other}; only commands are run")),
        }
    }
}

/// One word for a shell, in which only the project's folder is filled in.
fn quoted(word: &str) -> String {
    let plain = word.replace('\'', r"'\''");
    format!("'{}'", plain.replace("${CLAUDE_PROJECT_DIR}", r#"'"$CLAUDE_PROJECT_DIR"'"#))
}
