//! The ways in for the targets of `tests/fuzz`. Only a build with `--cfg fuzzing` has them.

use std::path::Path;

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Answer,
    config::project_config::ProjectConfig,
    protocol::{Approval, ApprovalReply, Frame, params::*, response_frame},
};
pub use crate::{
    agents::hear_lines,
    providers::{convert_schema, decode_events},
};

/// Reads `bytes` as each file in which a project sets an agent up.
pub fn read_project_file(bytes: &[u8]) {
    let folder = Path::new("/no/such/project");
    let names = [
        ".selvedge/config.toml",
        ".codex/config.toml",
        ".codex/rules/a.rules",
        ".claude/settings.json",
        ".mcp.json",
    ];
    for name in names {
        drop(
            ProjectConfig::parse(folder, name, bytes)
                .map(|config| (config.keys(), config.scripts(folder))),
        );
    }
}

/// Reads `bytes` as a client's frame, and answers it.
pub fn read_frame(bytes: &[u8]) {
    let Ok(frame) = Frame::parse(bytes) else { return };
    let id = frame.id.unwrap_or_default();
    Approval::named_by(&id);
    drop(ThreadStart::deserialize(&frame.params));
    drop(TurnStart::deserialize(&frame.params));
    drop(MergeStart::deserialize(&frame.params));
    drop(ThreadList::deserialize(&frame.params).map(|list| list.page.paging(true)));
    drop(ApprovalReply::deserialize(&frame.result).map(Answer::try_from));
    assert!(serde_json::from_str::<IgnoredAny>(&response_frame(&id, Ok(frame.params))).is_ok());
}
