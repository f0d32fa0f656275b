//! From a thread's settings to a sandbox policy and an environment.

use std::{collections::BTreeMap, env, path::PathBuf};

use selvedge_sandbox::{Command, Limits, Policy, cache_variables, is_secret};

use crate::{
    event::{SandboxMode, Settings},
    world::World,
};

/// Nobody is there to page through output or type a password.
const UNATTENDED: [(&str, &str); 4] =
    [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("TERM", "dumb")];

pub(crate) fn policy(world: &World, settings: &Settings, sandbox: SandboxMode) -> Option<Policy> {
    let hidden = world.guardrails().hidden.iter().chain([&world.home]).cloned().collect();
    let mut policy = Policy { hidden, network: settings.network, ..Policy::default() };
    match sandbox {
        SandboxMode::DangerFullAccess => return None,
        SandboxMode::ReadOnly => policy.readable.push(settings.cwd.clone()),
        SandboxMode::WorkspaceWrite => {
            policy.projects =
                [&settings.cwd].into_iter().chain(&settings.writable_roots).cloned().collect();
            let temporary = [PathBuf::from("/tmp"), env::temp_dir()]
                .into_iter()
                .filter(|_| settings.writable_tmp);
            policy.scratch = temporary
                .filter_map(|folder| folder.canonicalize().ok())
                .chain([world.cache()])
                .collect();
        }
    }
    Some(policy)
}

pub(crate) fn command(
    world: &World,
    settings: &Settings,
    sandbox: SandboxMode,
    argv: Vec<String>,
) -> Command {
    let guardrails = world.guardrails();
    let allowed = |name: &String| {
        !guardrails.secret_env.contains(name)
            && (!is_secret(name) || guardrails.pass_env.contains(name))
    };
    let inherited = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut env: BTreeMap<_, _> = inherited.filter(|(name, _)| allowed(name)).collect();
    env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    env.extend(settings.path.clone().map(|path| ("PATH".into(), path)));
    if sandbox == SandboxMode::WorkspaceWrite {
        env.extend(cache_variables(&world.cache(), settings.network));
        // Landlock alone cannot grant a folder that holds a hidden one.
        if !settings.writable_tmp || world.home.starts_with(env::temp_dir()) {
            env.insert("TMPDIR".into(), world.cache().to_string_lossy().into());
        }
    }
    let limits = Limits {
        deadline: guardrails.command_deadline,
        tasks: guardrails.max_processes,
        memory_bytes: guardrails.max_memory_bytes,
    };
    Command {
        argv,
        cwd: settings.cwd.clone(),
        env,
        policy: policy(world, settings, sandbox),
        limits,
        ..Command::default()
    }
}
