//! What the model is told of its settings.

use super::{ApprovalPolicy, SandboxMode, Settings};

const PLANNING: &str = "\nPlan mode: until this line is gone, you can only read. Look into the task, ask \
    what you must, and answer with a plan for the user to accept.";

impl Settings {
    /// What the model is told of where it works.
    pub fn describe_sandbox(&self) -> String {
        let hosts = self.all_hosts();
        let network = if self.has_open_network() || self.sandbox == SandboxMode::DangerFullAccess {
            "open".into()
        } else if hosts.is_in_use() {
            let others = if self.approval == ApprovalPolicy::Never {
                "Others are refused"
            } else {
                "For another, just connect: the user is then asked"
            };
            format!(
                "closed but for these hosts, through the proxy that is set: [{}]. {others}",
                hosts.allow.join(", ")
            )
        } else {
            "closed".to_string()
        };
        let roots: String = self
            .writable_roots
            .iter()
            .map(|root| format!(" Also writable: {}.", root.display()))
            .collect();
        let protected = self
            .protected
            .iter()
            .map(|path| format!(" The user has made {} read-only.", path.display()));
        let roots = roots + &protected.collect::<String>();
        let git = if self.sandbox == SandboxMode::WorkspaceWrite {
            " git can commit, but its config and hooks are read-only."
        } else {
            ""
        };
        let home = if self.sandbox == SandboxMode::DangerFullAccess {
            ""
        } else {
            " Of ~, only toolchains can be read."
        };
        let asking = match self.approval {
            ApprovalPolicy::Never => "Nobody can be asked for more.",
            _ => {
                "For one more path or host, call request_access. If the sandbox still blocks a command \
                that is needed, run it again with sandbox_permissions set to require_escalated and a \
                justification. The user is then asked."
            }
        };
        let mode = if self.planning { PLANNING } else { "" };
        format!(
            "Workspace: {}\nSandbox: {}.{roots}{git}{home} The network is {network}. {asking}{mode}",
            self.cwd.display(),
            self.sandbox
        )
    }
}
