//! What a folder gives an agent: instructions, skills, hooks and servers.

use std::path::PathBuf;

use serde_json::{Map, Value};

messages! {
    Fault { path: PathBuf, message: String }
    SkillsOfFolder { cwd: PathBuf, skills: Vec<Skill>, errors: Vec<Fault> }
    Skill { name: String, description: String, path: PathBuf, scope: String, enabled: bool }
    ProjectInstructions { instructions: Vec<PathBuf>, skills: Vec<Skill>, roles: Vec<String>, warnings: Vec<String> }
    /// `check` is the one that the project names, or else that of its latest job.
    ProjectFacts { folder: PathBuf, is_repository: bool, check: Option<String> }
    HooksOfFolder { cwd: PathBuf, hooks: Vec<Hook>, errors: Vec<Fault>, warnings: Vec<String> }
    Hook {
        key: String,
        event_name: String,
        handler_type: String,
        matcher: Option<String>,
        command: String,
        timeout_sec: u64,
        source: String,
        source_path: PathBuf,
        current_hash: String,
        display_order: usize,
        enabled: bool,
        is_managed: bool,
        trust_status: String,
        /// Extension.
        sandboxed: bool,
    }
    McpStatus {
        name: String,
        auth_status: String,
        runtime_status: String,
        tools: Map<String, Value>,
        resources: Vec<Value>,
        resource_templates: Vec<Value>,
        tools_error: Option<String>,
    }
}
