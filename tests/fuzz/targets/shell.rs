//! A script, as the governor reads it.

#![no_main]

use selvedge_core::{
    governor::{Decision, Governor, Proposal, Rule},
    types::{ApprovalPolicy, SandboxMode, Settings},
};

libfuzzer_sys::fuzz_target!(|script: &str| {
    let rules = [Rule::prefix(Decision::Deny, ["git", "push"])];
    let mut settings = Settings::new("/");
    settings.approval = ApprovalPolicy::Untrusted;
    let governor = Governor { rules: &rules, grants: &[], host: None };
    let script = format!("git push\n{script}");
    assert_ne!(
        governor
            .judge(&Proposal::command(&script, SandboxMode::WorkspaceWrite, &settings))
            .decision,
        Decision::Allow
    );
});
