//! What a folder gives an agent.

use std::path::{Path, PathBuf};

use super::Outcome;
use crate::{
    Settings,
    app_server::connection::Connection,
    config::Trust,
    mcp::ServerStatus,
    policy::{Hook, ProjectInstructions},
    protocol::{
        params::{Folder, OfFolders, Overrides},
        project::{self, Fault, HooksOfFolder, McpStatus, SkillsOfFolder},
        replies::Listed,
    },
};

impl Connection {
    fn folders(&self, params: OfFolders) -> Outcome<Vec<PathBuf>> {
        let of_thread =
            params.thread_id.map(|id| self.server.runtime.thread(id).info()).transpose()?;
        let otherwise = || {
            vec![of_thread.map_or_else(
                || self.folder(),
                |info| info.worktree_of.unwrap_or(info.settings.cwd.clone()),
            )]
        };
        Ok(params.cwds.filter(|cwds| !cwds.is_empty()).unwrap_or_else(otherwise))
    }

    fn settings_in(&self, cwd: &Path) -> Outcome<Settings> {
        Ok(self.resolve(None, &Overrides { cwd: Some(cwd.into()), ..Overrides::default() })?)
    }

    async fn instructions_in(&self, cwd: &Path) -> Outcome<ProjectInstructions> {
        Ok(self.server.runtime.project_instructions(self.settings_in(cwd)?).await?)
    }
}

fn skills_of(cwd: PathBuf, words: ProjectInstructions) -> SkillsOfFolder {
    let describe = |skill: crate::policy::Skill| project::Skill {
        name: skill.name,
        description: skill.description,
        path: skill.path,
        scope: if skill.is_users { "user" } else { "repo" }.into(),
        enabled: true,
    };
    let faults =
        words.left_out.into_iter().filter(|(path, _)| path.iter().any(|name| name == "skills"));
    SkillsOfFolder {
        cwd,
        skills: words.skills.into_iter().map(describe).collect(),
        errors: faults.map(|(path, message)| Fault { path, message }).collect(),
    }
}

pub async fn skills(client: &Connection, params: OfFolders) -> Outcome<Listed<SkillsOfFolder>> {
    let mut all = Vec::new();
    for cwd in client.folders(params)? {
        let words =
            client.instructions_in(&cwd).await.unwrap_or_else(|error| ProjectInstructions {
                left_out: vec![(cwd.join("skills"), error.message)],
                ..ProjectInstructions::default()
            });
        all.push(skills_of(cwd, words));
    }
    Ok(all.into_iter().collect())
}

pub async fn instructions(
    client: &Connection,
    params: Folder,
) -> Outcome<project::ProjectInstructions> {
    let cwd = client.folder().join(params.cwd.unwrap_or_default());
    let words = client.instructions_in(&cwd).await?;
    Ok(project::ProjectInstructions {
        instructions: words
            .instructions
            .iter()
            .map(|instruction_file| instruction_file.path.clone())
            .collect(),
        roles: words.roles.keys().cloned().collect(),
        warnings: words.warnings(),
        skills: skills_of(cwd, words).skills,
    })
}

/// What a form for a new job offers for a folder.
pub async fn read(client: &Connection, params: Folder) -> Outcome<project::ProjectFacts> {
    const RECENT_JOBS: usize = 20;
    let named = params.cwd.unwrap_or_default();
    let folder = client
        .path_of(&named)
        .canonicalize()
        .map_err(|error| format!("{} cannot be used: {error}", named.display()))?;
    let mut check = client.settings_in(&folder).ok().and_then(|settings| settings.project.check);
    let mut query = crate::store::Query::default();
    query.cwds = vec![folder.clone()];
    let runtime = &client.server.runtime;
    for job in runtime.list(&query, &crate::Paging::newest(RECENT_JOBS))?.entries {
        if check.is_some() {
            break;
        }
        // With no check in the config, that of the latest job that had one is offered.
        let goal = runtime.thread(job.id).goal().await.ok().flatten();
        check = goal.map(|goal| goal.checks.join(" && ")).filter(|checks| !checks.is_empty());
    }
    let is_repository = selvedge_sandbox::repository_top(&folder).is_some();
    Ok(project::ProjectFacts { folder, is_repository, check })
}

fn describe(at: usize, hook: Hook, source: &str, trust: Trust) -> project::Hook {
    let name = format!("{:?}", hook.event);
    let trust_status = match trust {
        Trust::Trusted => "trusted",
        Trust::Untrusted => "untrusted",
        Trust::Modified => "modified",
    };
    project::Hook {
        key: format!("{}:{at}", hook.source.display()),
        event_name: name[..1].to_lowercase() + &name[1..],
        handler_type: "command".into(),
        current_hash: blake3::hash(hook.command.as_bytes()).to_string(),
        matcher: Some(hook.matcher).filter(|matcher| !matcher.is_empty()),
        command: hook.command,
        timeout_sec: hook.timeout_seconds,
        source: source.into(),
        source_path: hook.source,
        display_order: at,
        enabled: trust == Trust::Trusted,
        is_managed: false,
        trust_status: trust_status.into(),
        sandboxed: hook.is_sandboxed,
    }
}

pub async fn hooks(client: &Connection, params: OfFolders) -> Outcome<Listed<HooksOfFolder>> {
    let of_folder = |cwd: PathBuf| {
        let project_files = client.project_files(&client.folder().join(&cwd));
        let own = client.server.config().own_hooks(&client.server.setup.home, &project_files.root);
        let own = own
            .into_iter()
            .chain(project_files.users_hooks())
            .map(|hook| (hook, "user", Trust::Trusted));
        let asked =
            project_files.asked().flat_map(|(_, project_config)| project_config.hooks.clone());
        let all = own.chain(asked.map(|hook| (hook, "project", project_files.trust))).enumerate();
        let faults = project_files.files.iter().filter_map(|file| {
            Some(Fault {
                path: file.path.clone(),
                message: file.project_config.as_ref().err()?.clone(),
            })
        });
        HooksOfFolder {
            hooks: all
                .map(|(at, (hook, source, trust))| describe(at, hook, source, trust))
                .collect(),
            errors: faults.collect(),
            warnings: project_files.warnings(),
            cwd,
        }
    };
    Ok(client.folders(params)?.into_iter().map(of_folder).collect())
}

fn mcp_status(status: ServerStatus) -> McpStatus {
    let auth_status = match &status {
        ServerStatus { is_logged_in: true, .. } => "oAuth",
        ServerStatus { has_token: true, .. } => "bearerToken",
        ServerStatus { is_http: true, error: Some(_), .. } => "notLoggedIn",
        _ => "unsupported",
    };
    McpStatus {
        auth_status: auth_status.into(),
        runtime_status: if status.error.is_some() { "failed" } else { "connected" }.into(),
        name: status.name,
        tools: status.tools,
        resources: status.resources,
        resource_templates: status.resource_templates,
        tools_error: status.error,
    }
}

pub async fn servers(client: &Connection, params: OfFolders) -> Outcome<Listed<McpStatus>> {
    let settings = match params.thread_id {
        Some(id) => Settings::clone(&client.thread(id)?.info()?.settings),
        None => client.settings_in(&client.folder())?,
    };
    let variables = client.server.runtime.variables(&settings);
    Ok(client
        .server
        .setup
        .mcp
        .status(&settings, &variables)
        .await
        .into_iter()
        .map(mcp_status)
        .collect())
}
