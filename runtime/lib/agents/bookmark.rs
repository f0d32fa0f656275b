//! How much of a thread's prompt the agent's own session is known to hold.
//!
//! The log is the truth, and the session only saves tokens. So this file is never synced: if it is
//! lost or stale, the agent is told more than it needs.

use std::{fs, path::PathBuf, sync::Arc};

use selvedge_actors::AgentHost;
use serde::{Deserialize, Serialize};

use crate::{Content, Entry, Request, Said};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// The agent's id for its session.
    pub session: String,
    /// How many entries the session has been sent, at least. `digest` names them.
    pub sent: usize,
    pub digest: String,
    /// How many of those it has had the time to write down.
    pub known: usize,
    /// Whether it has its own answer to them too.
    pub has_answer: bool,
    written_at_ms: u64,
}

fn file(host: &AgentHost) -> PathBuf {
    host.folder().join("session.json")
}

/// Names all that the session would have to hold. Reasoning may be dropped from a prompt at any time.
pub(super) fn digest(request: &Request, entries: &[Arc<Entry>]) -> String {
    let mut hasher = blake3::Hasher::new();
    let mut add = |text: &str| _ = hasher.update(text.as_bytes()).update(b"\0");
    add(&request.model.provider);
    add(&request.instructions);
    for tool in request.tools.iter() {
        add(&tool.name);
    }
    for entry in entries {
        add(&Content::text_of(entry.content()));
        for part in entry.parts() {
            match &part.said {
                Said::Text(text) => add(text),
                Said::Call(call) => add(&call.id),
                _ => {}
            }
        }
    }
    hasher.finalize().to_string()
}

impl Bookmark {
    /// `None` unless its session can go on with this request. After a revert or a compaction it cannot.
    pub fn load(host: &AgentHost, request: &Request) -> Option<Self> {
        let bookmark: Self = serde_json::from_slice(&fs::read(file(host)).ok()?).ok()?;
        let fits = digest(request, request.entries.get(..bookmark.sent)?) == bookmark.digest;
        (fits && !host.may_be_lost(bookmark.written_at_ms)).then_some(bookmark)
    }

    pub fn save(&mut self, host: &AgentHost) {
        self.written_at_ms = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        if !self.session.is_empty() {
            drop(fs::write(file(host), serde_json::json!(self).to_string()));
        }
    }

    pub fn forget(host: &AgentHost) {
        drop(fs::remove_file(file(host)));
    }
}
