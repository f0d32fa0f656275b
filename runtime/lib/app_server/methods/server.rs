//! What concerns no one thread.

use std::{collections::HashSet, time::Duration};

use super::{Connection, Outcome, blocking, clear_search};
use crate::{
    Model as _, Paging, Runtime, SandboxMode,
    history::Status,
    policy::Proposal,
    protocol::{
        CODEX_VERSION, RpcError,
        editing::{Mode, NamedMode},
        params::*,
        replies::*,
    },
    store::{Held, Query},
};

const EXTENSIONS: &[&str] = &[
    "seq",
    "offset",
    "afterSeq",
    "idempotencyKeys",
    "budget",
    "approvalNotifications",
    "outcome",
    "receipts",
    "activity",
    "cost",
];
const DEFAULT_EXEC_MS: u64 = 30_000;

pub async fn initialize(client: &Connection, params: Initialize) -> Outcome<Initialized> {
    if client.outbox.capabilities.set(params.capabilities.unwrap_or_default()).is_err() {
        return Err(RpcError::refused("Already initialized"));
    }
    Ok(Initialized {
        user_agent: format!("selvedge/{CODEX_VERSION}"),
        codex_home: client.server.runtime.home().into(),
        platform_family: "unix".into(),
        platform_os: "linux".into(),
        selvedge_version: env!("CARGO_PKG_VERSION").into(),
        extensions: EXTENSIONS.iter().map(ToString::to_string).collect(),
        config_error: client.server.config_error(),
    })
}

pub async fn account(_: &Connection, _: Nothing) -> Outcome<Account> {
    Ok(Account { account: None, requires_openai_auth: false })
}

pub async fn modes(_: &Connection, _: Nothing) -> Outcome<Listed<NamedMode>> {
    let modes = [("Plan", Mode::Plan), ("Default", Mode::Default)];
    Ok(modes.into_iter().map(|(name, mode)| NamedMode { name: name.into(), mode }).collect())
}

pub async fn requirements(_: &Connection, _: Nothing) -> Outcome<Requirements> {
    Ok(Requirements { requirements: None })
}

pub async fn config(client: &Connection, params: Overrides) -> Outcome<ConfigAsRead> {
    let settings = client.resolve(None, &params)?;
    let config = Config {
        model_context_window: settings
            .window(client.server.setup.providers.info(&settings.model).context_window),
        model: settings.model.name,
        model_provider: settings.model.provider,
        model_reasoning_effort: settings.effort,
        approval_policy: settings.approval,
        sandbox_mode: settings.sandbox,
        preferences: super::preferences::read(client),
    };
    Ok(ConfigAsRead { config, origins: Default::default() })
}

pub async fn exec(client: &Connection, params: CommandExec) -> Outcome<Executed> {
    if [params.tty, params.stream_stdin, params.stream_stdout_stderr].contains(&Some(true)) {
        return Err(RpcError::refused(
            "command/exec has no terminal and does not stream; run the command in a turn",
        ));
    }
    client.check_folder(params.overrides.cwd.as_deref())?;
    let settings = client.resolve(None, &params.overrides)?;
    let deadline = Duration::from_millis(params.timeout_ms.unwrap_or(DEFAULT_EXEC_MS));
    let env = params.env.into_iter().flatten().collect();
    let ran = client.server.runtime.run(settings, params.command, env, deadline).await?;
    Ok(Executed {
        exit_code: ran.status,
        stdout: String::from_utf8_lossy(&ran.stdout).into(),
        stderr: String::from_utf8_lossy(&ran.stderr).into(),
    })
}

pub async fn check_policy(client: &Connection, params: PolicyCheck) -> Outcome<Ruling> {
    let settings = client.resolve(None, &params.overrides)?;
    let sandbox = if params.escalated == Some(true) {
        SandboxMode::DangerFullAccess
    } else {
        settings.sandbox
    };
    let ruling =
        client.server.runtime.judge(&Proposal::command(&params.command, sandbox, &settings));
    Ok(Ruling {
        decision: ruling.decision,
        decided_by: ruling.by,
        reason: ruling.reason,
        sandbox,
        approval_policy: settings.approval,
    })
}

pub async fn grants(client: &Connection, _: Nothing) -> Outcome<Listed<String>> {
    Ok(client.server.runtime.grants().iter().map(ToString::to_string).collect())
}

pub async fn forget_grant(client: &Connection, params: PolicyForget) -> Outcome<Forgotten> {
    Ok(Forgotten { forgotten: client.server.runtime.forget_grant(&params.prefix).await? })
}

pub async fn status(client: &Connection, _: Nothing) -> Outcome<DaemonStatus> {
    let server = &client.server;
    let runtime = &client.server.runtime;
    let unfinished = runtime.unfinished()?;
    let stuck = unfinished.iter().find_map(|thread| match &thread.status {
        Status::Unavailable(cause) => Some(cause.clone()),
        _ => None,
    });
    Ok(DaemonStatus {
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").into(),
        home: runtime.home().into(),
        uptime_seconds: server.started.elapsed().as_secs(),
        loaded_threads: runtime.loaded().await?.len(),
        unfinished_threads: unfinished.len(),
        stuck,
        trouble: runtime.trouble(),
        config_error: server.config_error(),
    })
}

pub async fn sandbox(client: &Connection, _: Nothing) -> Outcome<SandboxProbe> {
    let probe = client.server.runtime.probe().await;
    Ok(SandboxProbe {
        error: probe.enforced.as_ref().err().map(ToString::to_string),
        enforced: probe.enforced.ok(),
        namespaces_refused: probe.namespaces_refused.map(|cause| cause.to_string()),
    })
}

pub async fn metrics(client: &Connection, _: Nothing) -> Outcome<Text> {
    Ok(Text { text: (client.server.metrics)() })
}

pub async fn stop(client: &Connection, _: Nothing) -> Outcome<Empty> {
    client.server.stopping.cancel();
    Ok(Empty {})
}

pub async fn verify(client: &Connection, _: Nothing) -> Outcome<Verified> {
    let found = client.server.runtime.verify().await?;
    Ok(Verified { threads: found.threads, records: found.records, problems: found.problems })
}

pub async fn back_up(client: &Connection, params: Backup) -> Outcome<Empty> {
    client.server.runtime.back_up(params.path).await?;
    Ok(Empty {})
}

pub async fn prune(client: &Connection, params: Prune) -> Outcome<Pruned> {
    let dry_run = params.dry_run == Some(true);
    let age = params.archived_days.map(|days| Duration::from_secs(days.saturating_mul(86_400)));
    let pruned = client.server.runtime.prune(age, dry_run).await?;
    if !dry_run {
        clear_search(client).await?;
        let server = client.server.clone();
        blocking(move || Ok(server.setup.mcp.sweep(&own_servers_in_use(&server.runtime)?)?))
            .await?;
    }
    Ok(Pruned { threads: pruned.threads, folders: pruned.folders, bytes: pruned.bytes })
}

fn own_servers_in_use(runtime: &Runtime) -> crate::Result<HashSet<String>> {
    let mut in_use = HashSet::new();
    let mut note = |info: &crate::history::ThreadInfo| {
        in_use.extend(
            [&info.settings.mcp_servers, &info.settings.project.mcp_servers]
                .into_iter()
                .flatten()
                .cloned(),
        )
    };
    for (archived, agents) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut query = Query::default();
        query.archived = archived;
        query.agents = agents;
        query.by_creation = true;
        Paging::default().all(|paging| runtime.list(&query, paging))?.iter().for_each(&mut note);
    }
    for schedule in runtime.schedules()? {
        note(&runtime.thread(schedule.id).info()?);
    }
    Ok(in_use)
}

pub async fn release(client: &Connection, params: Release) -> Outcome<Released> {
    let how = if params.interrupt == Some(true) { Held::Interrupt } else { Held::Resume };
    Ok(Released { threads: client.server.runtime.release(how).await? })
}
