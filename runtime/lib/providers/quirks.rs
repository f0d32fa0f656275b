//! Fields that some models refuse, or demand. No API says beforehand which, so a request is sent
//! again with the field changed that its rejection names, and that is remembered for the model.

use serde_json::{Map, Value};

use crate::model::Fault;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quirk {
    WantsReasoningContent,
    NoReasoningSummary,
    NoThinkingDisplay,
    NoCacheLifetime,
    NoPhase,
    NoReasoning,
    /// Claude refuses its signed thinking once anything before it has changed, as when a picture is left out.
    NoSignedThinking,
}

/// The smallest change comes first.
const NAMED_BY: [(Quirk, &[&str]); 7] = [
    (Quirk::NoSignedThinking, &["`signature`", "cannot be modified"]),
    (Quirk::WantsReasoningContent, &["reasoning_content"]),
    (Quirk::NoReasoningSummary, &["summar"]),
    (Quirk::NoThinkingDisplay, &["display"]),
    (Quirk::NoCacheLifetime, &["ttl"]),
    (Quirk::NoPhase, &["phase"]),
    (
        Quirk::NoReasoning,
        &[
            "encrypted content is not",
            "adaptive",
            "effort",
            "support thinking",
            "parameter: 'reasoning",
        ],
    ),
];

impl Quirk {
    /// Changes `body` for the first quirk that `fault` points to and that makes a difference.
    pub fn find(fault: &Fault, body: &mut Value) -> Option<Self> {
        let words = fault.message.to_lowercase();
        let is_named = |names: &[&str]| names.iter().any(|name| words.contains(name));
        let mut named =
            NAMED_BY.into_iter().filter(|(_, names)| is_named(names)).map(|entry| entry.0);
        named.find(|quirk| quirk.apply(body))
    }

    /// Returns whether it changed anything.
    pub fn apply(self, body: &mut Value) -> bool {
        match self {
            Self::WantsReasoningContent => each_of(body, "messages", |message| {
                let lacks_it = message.contains_key("tool_calls")
                    && !message.contains_key("reasoning_content");
                lacks_it && message.insert("reasoning_content".into(), "".into()).is_none()
            }),
            Self::NoReasoningSummary => remove(body, &["/reasoning/summary"]),
            Self::NoThinkingDisplay => remove(body, &["/thinking/display"]),
            Self::NoCacheLifetime => {
                remove(body, &["/cache_control/ttl", "/system/0/cache_control/ttl"])
            }
            Self::NoSignedThinking => each_of(body, "messages", |message| {
                let Some(blocks) = message.get_mut("content").and_then(Value::as_array_mut) else {
                    return false;
                };
                let is_thinking =
                    |block: &Value| super::wire::text(&block["type"]).ends_with("thinking");
                let has_both = blocks.iter().any(is_thinking) && !blocks.iter().all(is_thinking);
                blocks.retain(|block| !has_both || !is_thinking(block));
                has_both
            }),
            Self::NoPhase => each_of(body, "input", |item| item.shift_remove("phase").is_some()),
            Self::NoReasoning => remove(
                body,
                &[
                    "/include",
                    "/reasoning",
                    "/reasoning_effort",
                    "/thinking",
                    "/output_config/effort",
                ],
            ),
        }
    }
}

fn each_of(body: &mut Value, list: &str, change: impl Fn(&mut Map<String, Value>) -> bool) -> bool {
    let entries = body.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
    entries.filter_map(Value::as_object_mut).map(change).filter(|changed| *changed).count() > 0
}

fn remove(body: &mut Value, pointers: &[&str]) -> bool {
    let removed = pointers.iter().filter_map(|pointer| {
        let (holder, name) = pointer.rsplit_once('/')?;
        body.pointer_mut(holder)?.as_object_mut()?.shift_remove(name)
    });
    removed.count() > 0
}
