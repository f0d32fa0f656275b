//! What an editor offers beside the prompt: modes, models, commands and past threads.

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ListSessionsRequest, ListSessionsResponse,
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionInfo,
    SessionMode, SessionModeState, UnstructuredCommandInput,
};
use anyhow::{Result, bail};

use crate::{
    SandboxMode, ThreadId,
    cli::ui::slash,
    client::Client,
    protocol::{
        editing::Mode,
        method,
        params::{Folder, Folders, ModelList, Overrides, Page, ThreadList},
    },
};

const PLAN: &str = "plan";
const MODES: [(&str, &str, &str); 4] = [
    (PLAN, "Plan", "It only reads, and answers with a plan"),
    ("read-only", "Read only", "It asks before each change"),
    ("workspace-write", "Write in the project", "It asks only to leave the sandbox"),
    ("danger-full-access", "No sandbox", "It can do whatever you can"),
];

pub struct Options {
    pub modes: SessionModeState,
    pub all: Vec<SessionConfigOption>,
}

pub async fn of(client: &mut Client, thread: ThreadId) -> Result<Options> {
    let thread = client.thread(thread).await?;
    let mode = if thread.planning {
        PLAN.into()
    } else {
        thread.sandbox_mode.unwrap_or(SandboxMode::ReadOnly).to_string()
    };
    let model = format!("{}/{}", thread.model_provider, thread.model);
    let known =
        client.call(method::ModelList, &ModelList { include_hidden: Some(true) }).await?.data;
    let others = known.into_iter().filter(|other| !other.hidden && other.qualified_name != model);
    let names = [model.clone()].into_iter().chain(others.map(|model| model.qualified_name));
    let models =
        Vec::from_iter(names.map(|name| SessionConfigSelectOption::new(name.clone(), name)));
    let choices =
        MODES.map(|(id, name, about)| SessionConfigSelectOption::new(id, name).description(about));
    let modes = MODES.map(|(id, name, about)| SessionMode::new(id, name).description(about));
    let all = vec![
        SessionConfigOption::select("mode", "Mode", mode.clone(), choices.to_vec())
            .category(SessionConfigOptionCategory::Mode),
        SessionConfigOption::select("model", "Model", model, models)
            .category(SessionConfigOptionCategory::Model),
    ];
    Ok(Options { modes: SessionModeState::new(mode, modes.into()), all })
}

pub async fn set(
    client: &mut Client,
    thread: ThreadId,
    option: &str,
    value: &str,
) -> Result<Options> {
    let mut overrides = Overrides::default();
    match (option, serde_json::from_value(value.into())) {
        ("model", _) => overrides.model = Some(value.into()),
        ("mode", _) if value == PLAN => overrides.collaboration_mode = Some(Mode::Plan.into()),
        ("mode", Ok(sandbox)) => {
            overrides.collaboration_mode = Some(Mode::Default.into());
            overrides.sandbox = Some(sandbox);
        }
        ("mode", Err(_)) => {
            bail!(
                "there is no mode {value:?}; the modes are {}",
                MODES.map(|mode| mode.0).join(", ")
            )
        }
        _ => bail!("there is no option {option:?}; the options are mode and model"),
    }
    slash::configure(client, thread, overrides).await?;
    of(client, thread).await
}

/// Ours, and the skills of the folder.
pub async fn commands(client: &mut Client, cwd: &std::path::Path) -> Vec<AvailableCommand> {
    let own = slash::COMMANDS.map(|command| {
        let input =
            AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(command.arguments));
        AvailableCommand::new(command.name, command.about)
            .input((!command.arguments.is_empty()).then_some(input))
    });
    let words = client.call(method::InstructionsRead, &Folder { cwd: Some(cwd.into()) }).await;
    let skills = words
        .into_iter()
        .flat_map(|words| words.skills)
        .filter(|skill| !slash::is_command(&skill.name));
    own.into_iter()
        .chain(skills.map(|skill| AvailableCommand::new(skill.name, skill.description)))
        .collect()
}

pub async fn threads(
    client: &mut Client,
    request: ListSessionsRequest,
) -> Result<ListSessionsResponse> {
    let params = ThreadList {
        page: Page { cursor: request.cursor, ..Page::default() },
        sort_key: Some("updated_at".into()),
        cwd: request.cwd.map(Folders::One),
        ..ThreadList::default()
    };
    let page = client.call(method::ThreadList, &params).await?;
    let sessions = page.data.iter().map(|thread| {
        let updated = jiff::Timestamp::from_second(thread.updated_at as i64).ok();
        SessionInfo::new(thread.id.to_string(), thread.worktree_of.as_ref().unwrap_or(&thread.cwd))
            .title(thread.title())
            .updated_at(updated.map(|at| at.to_string()))
    });
    Ok(ListSessionsResponse::new(sessions.collect()).next_cursor(page.next_cursor))
}
