//! From a thread's events to notifications: at most one numbered notification for each record.

use selvedge::{Delta, DeltaKind, Happening, Progress, Retry, TurnId, Usage};
use serde_json::{Value, json};

use super::{Approval, ApprovalVerdict, Item, Turn, thread::TurnError};

pub fn of_delta(delta: Delta) -> (&'static str, Value) {
    let mut params = json!({
        "turnId": delta.turn,
        "itemId": delta.item,
        "delta": delta.text,
        "offset": delta.offset,
    });
    let method = match delta.kind {
        DeltaKind::Output => "item/commandExecution/outputDelta",
        DeltaKind::Reasoning => {
            params["summaryIndex"] = 0.into();
            "item/reasoning/summaryTextDelta"
        }
        _ => "item/agentMessage/delta",
    };
    (method, params)
}

fn tokens(usage: Usage) -> Value {
    json!({
        "inputTokens": usage.input, "cachedInputTokens": usage.cached, "outputTokens": usage.output,
        "reasoningOutputTokens": usage.reasoning, "totalTokens": usage.total(),
    })
}

fn retrying(retry: Retry, now: u64) -> Value {
    let next = retry.fallback.map_or_else(
        || format!("trying again in {:.1} s", retry.at.saturating_sub(now) as f64 / 1000.0),
        |model| format!("switching to {model}"),
    );
    json!({
        "error": TurnError::of_fault(retry.kind, format!("{}; {next}", retry.message)),
        "willRetry": true,
        "retryAtMs": retry.at,
    })
}

pub fn of_record(
    what: Happening,
    at: u64,
    turn: Option<TurnId>,
    turn_began: Option<u64>,
    thread: &selvedge::Thread,
) -> Option<(&'static str, Value)> {
    let (method, mut params) = match what {
        Happening::TurnStarted => {
            ("turn/started", json!({ "turn": Turn::new(turn?, None, Some(at), None) }))
        }
        Happening::TurnEnded(end) => {
            ("turn/completed", json!({ "turn": Turn::new(turn?, Some(end), turn_began, Some(at)) }))
        }
        Happening::ItemStarted(item) => {
            ("item/started", json!({ "item": Item::of(item, thread), "startedAtMs": at }))
        }
        Happening::ItemEnded(item) => {
            ("item/completed", json!({ "item": Item::of(item, thread), "completedAtMs": at }))
        }
        Happening::Asked(ask) => {
            return Some(("approval/requested", json!(Approval::of(*ask, thread.id()))));
        }
        Happening::Resolved(id, answer) => (
            "approval/resolved",
            json!({ "approvalId": id, "answer": answer.map(ApprovalVerdict::from) }),
        ),
        Happening::Used(usage) => (
            "thread/tokenUsage/updated",
            json!({
                "tokenUsage": {
                    "last": tokens(usage.last),
                    "total": tokens(usage.total),
                    "modelContextWindow": usage.window,
                },
            }),
        ),
        Happening::Retrying(retry) => ("error", retrying(retry, at)),
        Happening::Planned(plan) => {
            let status = |progress| {
                if progress == Progress::InProgress { json!("inProgress") } else { json!(progress) }
            };
            let steps = Value::from_iter(
                plan.steps
                    .iter()
                    .map(|step| json!({ "step": step.step, "status": status(step.status) })),
            );
            ("turn/plan/updated", json!({ "explanation": plan.explanation, "plan": steps }))
        }
        Happening::Diffed(diff) => {
            ("turn/diff/updated", json!({ "diff": diff.unified, "skipped": diff.skipped }))
        }
        Happening::Warned(message) => ("warning", json!({ "message": message })),
        Happening::Named(name) => ("thread/name/updated", json!({ "threadName": name })),
        Happening::Archived(true) => ("thread/archived", json!({})),
        Happening::Archived(false) => ("thread/unarchived", json!({})),
        Happening::QueueChanged => ("thread/queue/changed", json!({})),
        Happening::Reverted => ("thread/reverted", json!({})),
        _ => return None,
    };
    if let Some(turn) = turn {
        params["turnId"] = json!(turn);
    }
    Some((method, params))
}
