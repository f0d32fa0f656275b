//! Hooks, as Claude Code and Codex write them.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use crate::policy::{Hook, HookEvent};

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
    r#async: bool,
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
                for handler in &group.hooks {
                    let place = |hook: Hook| Hook {
                        source: source.into(),
                        folder: folder.into(),
                        condition: handler.r#if.clone(),
                        ..hook
                    };
                    let matcher = group.matcher.clone().unwrap_or_default();
                    match handler.hook(event, &matcher) {
                        Ok(hook) => hooks.push(Ok(place(hook))),
                        Err(why) if event == HookEvent::PreToolUse => {
                            let why = format!("a {name} hook {why}");
                            let narrow = Hook { matcher, ..Hook::asking(&why) };
                            hooks.push(Ok(place(if narrow.fault().is_some() {
                                Hook::asking(&why)
                            } else {
                                narrow
                            })));
                            hooks.push(Err(format!("{why}; you are asked in its place")));
                        }
                        Err(why) => hooks.push(Err(format!("a {name} hook {why}"))),
                    }
                }
            }
        }
        hooks
    }
}

impl Handler {
    fn hook(&self, event: HookEvent, matcher: &str) -> Result<Hook, String> {
        let mut hook = Hook::new(event, self.script()?);
        hook.matcher = matcher.into();
        hook.timeout_seconds =
            self.timeout.map_or(hook.timeout_seconds, |seconds| seconds.ceil() as u64);
        hook.is_sandboxed = self.sandbox != Some(false);
        if self.r#async {
            // Claude Code neither waits for such a hook nor heeds it.
            hook.command = format!("(\n{}\n) > /dev/null 2>&1; true", hook.command);
        }
        hook.fault().map_or(Ok(hook), |why| Err(format!("that cannot be used, since {why}")))
    }

    fn script(&self) -> Result<String, String> {
        match (self.r#type.as_deref(), &self.command, &self.args) {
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
