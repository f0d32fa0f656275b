//! What goes over the wire. Codex's clients break on a new item type or enum value, so whatever is
//! ours is an extra field or a new method.

mod approval;
mod item;
pub mod notification;
pub mod params;
mod thread;
mod words;

pub use approval::{Approval, Verdict as ApprovalVerdict, answer_of};
pub use item::{Body, Change, Input, Item, Receipt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use thread::{Status, Thread, Turn, TurnStatus, sandbox_policy};

pub const CODEX_VERSION: &str = "0.177.3";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

impl RpcError {
    pub const PARSE: i64 = -32700;
    pub const REFUSED: i64 = -32600;
    pub const NO_METHOD: i64 = -32601;
    pub const BAD_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Codex's code for "try again".
    pub const OVERLOADED: i64 = -32001;

    pub fn too_large() -> Self {
        Self::new(Self::REFUSED, format!("a message holds up to {} bytes", super::MAX_FRAME_BYTES))
    }

    pub fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

impl std::fmt::Display for RpcError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RpcError {}

impl From<String> for RpcError {
    fn from(message: String) -> Self {
        Self::new(Self::REFUSED, message)
    }
}

impl From<selvedge::Error> for RpcError {
    fn from(error: selvedge::Error) -> Self {
        use selvedge::Error;
        let code = match error {
            Error::Restarted | Error::Closed => Self::OVERLOADED,
            Error::Storage(_) | Error::Unavailable(_) => Self::INTERNAL,
            _ => Self::REFUSED,
        };
        Self::new(code, error)
    }
}

/// Any message: a request has `id` and `method`, a notification only `method`, a response only `id`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub id: Option<Value>,
    pub method: Option<String>,
    pub params: Value,
    pub result: Value,
    pub error: Option<RpcError>,
}

impl Frame {
    pub fn parse(bytes: &[u8]) -> Result<Self, RpcError> {
        let frame: Self = serde_json::from_slice(bytes).map_err(|error| {
            RpcError::new(if error.is_data() { RpcError::REFUSED } else { RpcError::PARSE }, error)
        })?;
        match (&frame.id, &frame.method) {
            (None, None) => Err(RpcError::new(
                RpcError::REFUSED,
                "a message is an object with an id, a method or both",
            )),
            _ => Ok(frame),
        }
    }
}

pub fn response(id: &Value, outcome: Result<Value, RpcError>) -> String {
    match outcome {
        Ok(result) => format!(r#"{{"id":{id},"result":{result}}}"#),
        Err(error) => json!({ "id": id, "error": error }).to_string(),
    }
}
