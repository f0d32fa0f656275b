//! The app-server protocol's messages, which the server and our clients share.
//!
//! Codex's clients break on a new item type or enum value, so whatever is ours is an extra field
//! or a new method. The JSON is stable; these types are not.

#![allow(missing_docs, reason = "a doc here goes into the schema, so only what is ours has one")]

/// Declares objects whose fields are public, and in camel case on the wire.
macro_rules! messages {
    ($($(#[$outer:meta])* $name:ident $(<$generic:ident>)? {
        $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)?
    })*) => {$(
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$outer])*
        #[serde(rename_all = "camelCase")]
        pub struct $name $(<$generic>)? { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

mod approval;
pub mod editing;
mod frame;
mod item;
pub mod job;
pub mod method;
mod notification;
pub mod params;
pub mod project;
mod receipt;
pub mod replies;
pub mod requests;
mod thread;
mod titles;

pub use self::{
    approval::{Approval, ApprovalReply, Choice},
    frame::{Frame, MAX_FRAME_BYTES, RpcError, notification_frame, request_frame, response_frame},
    item::{Body, Change, ChangeKind, ContentItem, Input, Item, ItemStatus, plain_title},
    method::Method,
    notification::{Delta, Notification, PlanStep, StepStatus, Tokens, Update},
    receipt::Receipt,
    thread::{SandboxPolicy, Status, Thread, Turn, TurnError, TurnStatus},
};

/// The release of Codex whose protocol this is.
pub const CODEX_VERSION: &str = "0.177.3";
