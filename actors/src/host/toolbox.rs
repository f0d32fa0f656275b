//! What the runtime needs of tools that are not built in.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use selvedge_core::types::{Caller, Recovery, Settings, ThreadId, ToolSource, ToolSpec};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::message::Message;
use crate::confinement::environment::Variables;

/// A call of a tool that is not built in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Invocation {
    /// Who makes it.
    pub caller: Caller,
    /// Who provides the tool.
    pub source: ToolSource,
    /// The name that the model knows it by.
    pub name: String,
    /// A JSON object.
    pub arguments: Value,
    /// Whether it may be sent a second time.
    pub recovery: Recovery,
    /// The settings of the thread that makes it.
    pub settings: Arc<Settings>,
    /// Its variables, for a program that has to be started for the call.
    pub variables: Variables,
    /// The way back to the thread, while the call runs.
    pub context: ToolContext,
}

/// What a tool can say and hear while it runs.
#[derive(Debug, Clone)]
pub struct ToolContext {
    pub(crate) caller: Caller,
    pub(crate) progress: watch::Sender<String>,
    pub(crate) stop: CancellationToken,
}

impl ToolContext {
    /// Who makes the call.
    pub fn caller(&self) -> Caller {
        self.caller
    }

    /// Shows `words` as the thread's activity. They are not stored, and the model does not get them.
    pub fn progress(&self, words: impl Into<String>) {
        self.progress.send_replace(words.into());
    }

    /// Ends when the turn is interrupted.
    pub async fn interrupted(&self) {
        self.stop.cancelled().await
    }
}

/// How such a call ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reply {
    /// It did what was asked.
    Succeeded(Message),
    /// It did not.
    Failed(Message),
    /// Contact was lost, for this reason.
    Unknown(String),
    /// It was given up after this long.
    TimedOut(Duration),
}

/// A provider of tools.
pub trait Toolbox: Send + Sync + 'static {
    /// Whether calls of the tool `name` from `source` come here.
    fn serves(&self, source: &ToolSource, name: &str) -> bool;

    /// The tools for a thread, and a warning for each that should be there and is not.
    /// `variables` are for a program that has to be started to find out.
    fn offers<'a>(
        &'a self,
        thread: ThreadId,
        settings: &'a Settings,
        variables: &'a Variables,
    ) -> BoxFuture<'a, Vec<Result<ToolSpec, String>>>;

    /// Waits until the call could be made. A crash before then leaves nothing in doubt.
    ///
    /// This costs a commit, and is not asked for a tool whose source is the host.
    fn ready<'a>(&'a self, _call: &'a Invocation) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// How long the call may take to end by itself after an interrupt, before its future is dropped.
    fn grace(&self, _call: &Invocation) -> Duration {
        Duration::ZERO
    }

    /// Makes the call.
    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply>;
}
