//! What concerns no one thread.

use std::time::Duration;

use selvedge::{Held, Proposal, SandboxMode};
use serde_json::{Value, json};

use super::{
    Connection, Outcome, clear_search,
    wire::{CODEX_VERSION, params::*},
};

const EXTENSIONS: [&str; 8] = [
    "seq",
    "offset",
    "afterSeq",
    "idempotencyKeys",
    "budget",
    "approvalNotifications",
    "outcome",
    "receipts",
];
const DEFAULT_EXEC_MS: u64 = 30_000;

pub async fn initialize(client: &Connection, params: Initialize) -> Outcome {
    client
        .outbox
        .capabilities
        .set(params.capabilities)
        .map_err(|_| "Already initialized".to_string())?;
    Ok(json!({
        "userAgent": format!("selvedge/{CODEX_VERSION}"),
        "codexHome": client.server.runtime.home(),
        "platformFamily": "unix",
        "platformOs": "linux",
        "selvedgeVersion": env!("CARGO_PKG_VERSION"),
        "extensions": EXTENSIONS,
        "configError": client.server.config_error(),
    }))
}

pub async fn account(_: &Connection, _: Nothing) -> Outcome {
    Ok(json!({ "account": null, "requiresOpenaiAuth": false }))
}

pub async fn requirements(_: &Connection, _: Nothing) -> Outcome {
    Ok(json!({ "requirements": null }))
}

pub async fn skills(_: &Connection, params: Skills) -> Outcome {
    Ok(json!({
        "data": Value::from_iter(params.cwds.iter().flatten().map(|cwd| json!({
            "cwd": cwd,
            "skills": [],
            "errors": [],
        }))),
    }))
}

pub async fn models(client: &Connection, _: Nothing) -> Outcome {
    let config = client.server.config();
    let (default, settings) = (config.default_model()?, config.settings(".".into()));
    let efforts = ["low", "medium", "high"]
        .map(|effort| json!({ "reasoningEffort": effort, "description": effort }));
    let model = |model: &selvedge::ModelName| {
        let id = if *model == default { model.name.clone() } else { model.to_string() };
        json!({
            "id": id,
            "model": id,
            "displayName": id,
            "description": format!("Served by {}", model.provider),
            "hidden": false,
            "isDefault": *model == default,
            "defaultReasoningEffort": settings.effort.as_deref().unwrap_or("medium"),
            "supportedReasoningEfforts": efforts,
        })
    };
    Ok(json!({
        "data": Value::from_iter([&default].into_iter().chain(&settings.fallbacks).map(model)),
        "nextCursor": null,
    }))
}

pub async fn config(client: &Connection, params: Overrides) -> Outcome {
    let settings = client.resolve(None, &params)?.settings;
    let config = json!({
        "model": settings.model.name,
        "model_provider": settings.model.provider,
        "model_reasoning_effort": settings.effort,
        "model_context_window": settings.context_window,
        "approval_policy": settings.approval,
        "sandbox_mode": settings.sandbox,
    });
    Ok(json!({ "config": config, "origins": {} }))
}

pub async fn exec(client: &Connection, params: CommandExec) -> Outcome {
    if [params.tty, params.stream_stdin, params.stream_stdout_stderr].contains(&Some(true)) {
        return Err("command/exec has no terminal and does not stream; run the command in a turn"
            .to_string()
            .into());
    }
    let (settings, deadline) = (
        client.resolve(None, &params.overrides)?.settings,
        Duration::from_millis(params.timeout_ms.unwrap_or(DEFAULT_EXEC_MS)),
    );
    let ran = client
        .server
        .runtime
        .run(settings, params.command, params.env.into_iter().flatten().collect(), deadline)
        .await?;
    Ok(json!({
        "exitCode": ran.status,
        "stdout": String::from_utf8_lossy(&ran.stdout),
        "stderr": String::from_utf8_lossy(&ran.stderr),
    }))
}

pub async fn check_policy(client: &Connection, params: PolicyCheck) -> Outcome {
    let settings = client.resolve(None, &params.overrides)?.settings;
    let sandbox = if params.escalated == Some(true) {
        SandboxMode::DangerFullAccess
    } else {
        settings.sandbox
    };
    let ruling =
        client.server.runtime.judge(&Proposal::command(&params.command, sandbox, &settings));
    Ok(json!({
        "decision": ruling.decision,
        "decidedBy": ruling.by,
        "reason": ruling.reason,
        "sandbox": sandbox,
        "approvalPolicy": settings.approval,
    }))
}

pub async fn grants(client: &Connection, _: Nothing) -> Outcome {
    Ok(
        json!({ "data": Value::from_iter(client.server.runtime.grants().iter().map(ToString::to_string)) }),
    )
}

pub async fn forget_grant(client: &Connection, params: PolicyForget) -> Outcome {
    Ok(json!({ "forgotten": client.server.runtime.forget_grant(&params.prefix).await? }))
}

pub async fn status(client: &Connection, _: Nothing) -> Outcome {
    let (server, runtime) = (&client.server, &client.server.runtime);
    let unfinished = runtime.unfinished()?;
    let stuck = unfinished.iter().find_map(|thread| match &thread.status {
        selvedge::Status::Unavailable(cause) => Some(cause),
        _ => None,
    });
    Ok(json!({
        "pid": std::process::id(),
        "version": env!("CARGO_PKG_VERSION"),
        "home": runtime.home(),
        "uptimeSeconds": server.started.elapsed().as_secs(),
        "loadedThreads": runtime.loaded().await?.len(), "unfinishedThreads": unfinished.len(), "stuck": stuck,
        "trouble": runtime.trouble(), "configError": server.config_error(),
    }))
}

pub async fn sandbox(client: &Connection, _: Nothing) -> Outcome {
    let probe = client.server.runtime.probe().await;
    let (failure, refusal) = (
        probe.enforced.as_ref().err().map(ToString::to_string),
        probe.namespaces_refused.map(|it| it.to_string()),
    );
    Ok(json!({ "enforced": probe.enforced.ok(), "error": failure, "namespacesRefused": refusal }))
}

pub async fn metrics(client: &Connection, _: Nothing) -> Outcome {
    Ok(json!({ "text": client.server.metrics.render() }))
}

pub async fn stop(client: &Connection, _: Nothing) -> Outcome {
    client.server.stopping.cancel();
    Ok(json!({}))
}

pub async fn verify(client: &Connection, _: Nothing) -> Outcome {
    let found = client.server.runtime.verify().await?;
    Ok(json!({ "threads": found.threads, "records": found.records, "problems": found.problems }))
}

pub async fn back_up(client: &Connection, params: Backup) -> Outcome {
    Ok(client.server.runtime.back_up(params.path).await.map(|()| json!({}))?)
}

pub async fn prune(client: &Connection, params: Prune) -> Outcome {
    let dry_run = params.dry_run == Some(true);
    let pruned = client
        .server
        .runtime
        .prune(
            params.archived_days.map(|days| Duration::from_secs(days.saturating_mul(86_400))),
            dry_run,
        )
        .await?;
    if !dry_run {
        clear_search(client).await?;
    }
    Ok(json!({ "threads": pruned.threads, "folders": pruned.folders, "bytes": pruned.bytes }))
}

pub async fn release(client: &Connection, params: Release) -> Outcome {
    let how = if params.interrupt == Some(true) { Held::Interrupt } else { Held::Resume };
    Ok(json!({ "threads": client.server.runtime.release(how).await? }))
}
