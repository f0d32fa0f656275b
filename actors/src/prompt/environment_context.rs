//! The date, the platform and git's state, as the prompt gives them.

use std::{env::consts, time::Duration};

use selvedge_core::{text::clean, types::SandboxMode};

use crate::services::operation::RunningOperation;

const GIT_TIMEOUT: Duration = Duration::from_secs(3);
const GIT: &str = include_str!("../workspace/git/describe.sh");

pub(super) async fn describe(running: &RunningOperation) -> String {
    let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
    let git = git(running).await.unwrap_or_else(|| "Its state is not known.".into());
    format!("When you began, it was {today}, on {} ({}). git: {git}", consts::OS, consts::ARCH)
}

/// Confined, since a repository's config can name programs.
async fn git(running: &RunningOperation) -> Option<String> {
    let folder = running.confinement().real(&running.operation.settings.cwd);
    if selvedge_sandbox::repository_top(&folder).is_none() {
        return Some("this is no repository.".into());
    }
    let argv = ["/bin/sh", "-c", GIT].map(String::from).into();
    let mut command = running.confinement().command(SandboxMode::ReadOnly, argv);
    command.limits.deadline = GIT_TIMEOUT;
    let ran = running.services.sandbox.run(command).await.ok()?;
    (!ran.stdout.is_empty()).then(|| format!("\n{}", clean(&ran.stdout).trim_end()))
}
