//! What a folder gives an agent.

use std::path::{Path, PathBuf};

use crate::{
    Hook, ServerStatus, Settings, Words,
    protocol::{
        params::{Folder, OfFolders, Overrides},
        project::{self, Fault, HooksOfFolder, McpStatus, SkillsOfFolder},
        replies::Listed,
    },
};

use super::Outcome;
use crate::{app_server::connection::Connection, config::Trust};

impl Connection {
    fn folders(&self, params: OfFolders) -> Outcome<Vec<PathBuf>> {
        let of_thread =
            params.thread_id.map(|id| self.server.runtime.thread(id).info()).transpose()?;
        let otherwise = || {
            vec![of_thread.map_or_else(
                || self.folder(),
                |it| it.worktree_of.unwrap_or(it.settings.cwd.clone()),
            )]
        };
        Ok(params.cwds.filter(|cwds| !cwds.is_empty()).unwrap_or_else(otherwise))
    }

    fn settings_in(&self, cwd: &Path) -> Outcome<Settings> {
        Ok(self.resolve(None, &Overrides { cwd: Some(cwd.into()), ..Overrides::default() })?)
    }

    async fn words_in(&self, cwd: &Path) -> Outcome<Words> {
        Ok(self.server.runtime.words(self.settings_in(cwd)?).await?)
    }
}

fn skills_of(cwd: PathBuf, words: Words) -> SkillsOfFolder {
    let describe = |skill: crate::Skill| project::Skill {
        name: skill.name,
        description: skill.description,
        path: skill.path,
        scope: if skill.is_users { "user" } else { "repo" }.into(),
        enabled: true,
    };
    let faults =
        words.left_out.into_iter().filter(|(path, _)| path.iter().any(|it| it == "skills"));
    SkillsOfFolder {
        cwd,
        skills: words.skills.into_iter().map(describe).collect(),
        errors: faults.map(|(path, message)| Fault { path, message }).collect(),
    }
}

pub async fn skills(client: &Connection, params: OfFolders) -> Outcome<Listed<SkillsOfFolder>> {
    let mut all = Vec::new();
    for cwd in client.folders(params)? {
        let words = client.words_in(&cwd).await.unwrap_or_else(|error| Words {
            left_out: vec![(cwd.join("skills"), error.message)],
            ..Words::default()
        });
        all.push(skills_of(cwd, words));
    }
    Ok(all.into_iter().collect())
}

pub async fn words(client: &Connection, params: Folder) -> Outcome<project::Words> {
    let cwd = client.folder().join(params.cwd.unwrap_or_default());
    let words = client.words_in(&cwd).await?;
    Ok(project::Words {
        instructions: words.instructions.iter().map(|guide| guide.path.clone()).collect(),
        roles: words.roles.keys().cloned().collect(),
        warnings: words.warnings(),
        skills: skills_of(cwd, words).skills,
    })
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
        matcher: Some(hook.matcher).filter(|it| !it.is_empty()),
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
        let survey = client.survey(&client.folder().join(&cwd));
        let own = client.server.config().own_hooks(&client.server.setup.home, &survey.root);
        let own =
            own.into_iter().chain(survey.users_hooks()).map(|hook| (hook, "user", Trust::Trusted));
        let asked = survey.asked().flat_map(|(_, powers)| powers.hooks.clone());
        let all = own.chain(asked.map(|hook| (hook, "project", survey.trust))).enumerate();
        let faults = survey.files.iter().filter_map(|file| {
            Some(Fault { path: file.path.clone(), message: file.powers.as_ref().err()?.clone() })
        });
        HooksOfFolder {
            hooks: all
                .map(|(at, (hook, source, trust))| describe(at, hook, source, trust))
                .collect(),
            errors: faults.collect(),
            warnings: survey.warnings(),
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
