//! Sorting providers' errors by what can be done about them.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::wire::list;
use crate::model::{Cause, Fault, FaultKind};

const TOO_LONG: [&str; 8] = [
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "maximum context length",
    "context window",
    "context limit",
    "exceeds the maximum number of tokens",
    "request_too_large",
];
const NO_ACCESS: [&str; 4] =
    ["invalid_api_key", "authentication_error", "permission_error", "api key not valid"];
const NO_CREDIT: [&str; 5] =
    ["insufficient_quota", "billing_", "credit balance", "insufficient balance", "usage limits"];
const NO_MODEL: [&str; 4] = ["model_not_found", "decommissioned", "deprecated", "retired"];
/// A daily quota comes with a delay of seconds, which misleads.
const DAILY_QUOTA_PAUSE: Duration = Duration::from_secs(3600);

pub(super) fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Fault {
    let json = serde_json::from_str::<Value>(body).unwrap_or_else(|_| body.trim().into());
    // Gemini wraps its error in a list.
    let json = json.get(0).unwrap_or(&json);
    let mut fault = match (status, json.get("error")) {
        (200..300, None) => Fault::new(
            FaultKind::Rejected,
            "the provider did not stream its answer; check base_url and wire_api",
        ),
        (200..300, Some(error)) => of_event(error),
        (_, error) => sort(Some(status.into()), error.unwrap_or(json)),
    };
    let remedy = if status == 404 {
        " (check the model's name, and the provider's base_url)"
    } else if fault.message.contains("anthropic-workspace-id") {
        " (set ANTHROPIC_WORKSPACE_ID where the key is, or use a key of one workspace)"
    } else {
        ""
    };
    fault.message = format!("HTTP {status}: {}{remedy}", fault.message);
    fault.retry_after = retry_after(headers).max(fault.retry_after);
    match (headers.get("x-should-retry").map(|value| value.as_bytes()), fault.kind) {
        (Some(b"true"), FaultKind::Rejected | FaultKind::Unauthorized) => {
            fault = Fault::new(FaultKind::Transient, fault.message)
        }
        (Some(b"false"), FaultKind::Transient | FaultKind::RateLimited) => {
            fault.cause = Some(Cause::Unavailable)
        }
        _ => {}
    }
    fault
}

/// An error that came inside a stream.
pub(super) fn of_event(error: &Value) -> Fault {
    sort(error["code"].as_u64(), error)
}

fn sort(status: Option<u64>, error: &Value) -> Fault {
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .map_or_else(|| error.to_string(), String::from);
    let words = error.to_string().to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    // OpenRouter holds credit for calls that are under way, and frees it when they end.
    let is_held = says(&["in_flight_budget"]);
    let kind = match status {
        _ if is_held => FaultKind::RateLimited,
        _ if says(&NO_ACCESS) || says(&NO_CREDIT) => FaultKind::Unauthorized,
        Some(429) => FaultKind::RateLimited,
        _ if says(&TOO_LONG) => FaultKind::ContextLength,
        Some(413) => FaultKind::ContextLength,
        Some(401..=403) => FaultKind::Unauthorized,
        Some(408 | 409 | 425 | 500..) => FaultKind::Transient,
        Some(_) => FaultKind::Rejected,
        None if says(&["rate_limit"]) => FaultKind::RateLimited,
        None if says(&["invalid_", "not_found", "policy", "image", "residency"]) => {
            FaultKind::Rejected
        }
        None => FaultKind::Transient,
    };
    // OpenRouter passes on the words of whoever really serves the model.
    let upstream =
        error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}")).unwrap_or_default();
    let mut fault = Fault::new(kind, message + &upstream);
    if kind == FaultKind::RateLimited {
        fault.retry_after =
            if says(&["perday"]) { Some(DAILY_QUOTA_PAUSE) } else { delay_in(error) };
    }
    let is_gone = matches!(status, Some(404 | 410)) || says(&NO_MODEL);
    let is_spent = !is_held && (status == Some(402) || says(&NO_CREDIT));
    if is_spent || kind == FaultKind::Rejected && is_gone {
        fault.cause = Some(Cause::Unavailable);
    }
    fault
}

/// Gemini and OpenRouter say how long to wait in the body.
fn delay_in(error: &Value) -> Option<Duration> {
    let seconds = list(&error["details"])
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
    let reset = || {
        let at_ms = error["metadata"]["headers"]["X-RateLimit-Reset"].as_str()?.parse().ok()?;
        SystemTime::UNIX_EPOCH
            .checked_add(Duration::from_millis(at_ms))?
            .duration_since(SystemTime::now())
            .ok()
    };
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(reset)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}
