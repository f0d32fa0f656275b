//! What a parent's tools do to its sub-agents.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AgentFact, AgentMessage, Child,
    inbox::{MAX_REPORTS_AT_ONCE, delivered, render},
};
use crate::{
    owner::{
        CallResult, Context, Fact, Product, State, Wait,
        call::{self, Call},
    },
    tools::{CloseAgent, ExecutorAction, SendInput, SpawnAgent, WaitAgent},
    types::*,
};

/// What one of the tools came to.
pub(in crate::owner) struct AgentToolResult {
    facts: Vec<Fact>,
    agents: Vec<ThreadId>,
    words: String,
}

/// `None` while the call still waits. The error is for the model.
type Dealt = Result<Option<AgentToolResult>, String>;

pub(in crate::owner) fn conclude(
    state: &State,
    call: &Call,
    dealt: Dealt,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let dealing = match dealt {
        Ok(Some(dealing)) => dealing,
        Ok(None) => return Vec::new(),
        Err(words) => {
            return call::settle(state, call, CallResult::saying(Outcome::Failed, words), cx);
        }
    };
    let result = CallResult::saying(Outcome::Succeeded, dealing.words);
    let mut facts = [dealing.facts, call::settle(state, call, result, cx)].concat();
    for fact in &mut facts {
        if let Fact::ItemEnded(Item { body: Body::Delegation { agents, .. }, .. }) = fact {
            agents.clone_from(&dealing.agents);
        }
    }
    facts
}

fn find(state: &State, target: &str) -> Result<ThreadId, String> {
    let is_named = |id: &ThreadId| {
        [id.to_string(), id.short()].iter().any(|name| name.eq_ignore_ascii_case(target.trim()))
    };
    let found = state.children().find(is_named);
    found.ok_or_else(|| format!("You have no open sub-agent {target:?}; list_agents names them."))
}

fn post(to: ThreadId, messages: Vec<AgentMessage>, words: impl Into<String>) -> Dealt {
    let facts = messages.into_iter().map(|message| AgentFact::Posted { to, message }.into());
    Ok(Some(AgentToolResult { facts: facts.collect(), agents: vec![to], words: words.into() }))
}

pub(in crate::owner) fn send(state: &State, request: &SendInput) -> Dealt {
    let task = AgentMessage::Task { text: request.message.clone(), interrupt: request.interrupt };
    let child = find(state, &request.target)?;
    if !request.rebase {
        return post(child, vec![task], "Sent.");
    }
    if state.agents.children.iter().any(|known| known.id == child && known.is_busy()) {
        return Err("It is still at work; wait for it.".into());
    }
    post(child, vec![AgentMessage::Rebase, task], "It is resolving. Wait for it, and merge again.")
}

/// A child's next merge brings only what it has done since its last, so it must hear of each.
pub(in crate::owner) fn tell_of_merge(
    state: &State,
    action: &ExecutorAction,
    result: &CallResult,
) -> Vec<Fact> {
    let tell = |to, is_merged| {
        Fact::from(AgentFact::Posted { to, message: AgentMessage::Merged { is_merged } })
    };
    match (action, &result.product) {
        (_, Product::MergedAgent(child)) => vec![tell(*child, true)],
        (ExecutorAction::Undo(undo), _) if result.has_succeeded() && undo.folder.is_none() => {
            let may_be_undone = |child: &&Child| {
                child.merged_at.is_some_and(|merge| undo.diffs.iter().any(|diff| *diff > merge))
            };
            let children = state.agents.children.iter().filter(may_be_undone);
            children.map(|child| tell(child.id, false)).collect()
        }
        _ => Vec::new(),
    }
}

pub(in crate::owner) fn close(state: &State, request: &CloseAgent) -> Dealt {
    post(find(state, &request.target)?, vec![AgentMessage::Close], "Closed.")
}

pub(in crate::owner) fn spawn(
    state: &State,
    call: &Call,
    request: &SpawnAgent,
    cx: &Context<'_>,
) -> Dealt {
    let child = ThreadId(call.id.0);
    let own = state.origin();
    if own.depth() >= cx.agents.max_depth {
        let most = cx.agents.max_depth;
        return Err(format!("Sub-agents may nest only {most} deep; do the work yourself."));
    }
    let mut settings = settings_for(state, child, request, cx)?;
    let remote = request
        .on
        .clone()
        .map(|label| remote_for(state, label, request, &settings, cx))
        .transpose()?;
    if let Some(remote) = &remote {
        settings.model = remote.shown_model();
    }
    let settings = settings.into();
    cx.agents.take_place()?;
    let worktree_of = request.worktree.then(|| state.settings().cwd.clone());
    let origin =
        Origin { remote, ..origin_of_child(state, request.role.clone(), worktree_of, cx) }.into();
    // The response that is being carried out has calls without results, so it stays behind.
    let entries = &state.prompt.entries;
    let answered = entries.iter().rposition(|entry| matches!(**entry, Entry::Assistant { .. }));
    let prompt = entries[..answered.filter(|_| request.fork).unwrap_or(0)].to_vec();
    let messages = vec![
        AgentMessage::Spawn { origin, settings, prompt },
        AgentMessage::Task { text: request.message.clone(), interrupt: false },
    ];
    post(child, messages, json!({ "agent_id": child }).to_string())
}

pub(in crate::owner) fn origin_of_child(
    state: &State,
    role: Option<String>,
    worktree_of: Option<std::path::PathBuf>,
    cx: &Context<'_>,
) -> Origin {
    let own = state.origin();
    let lineage = Lineage {
        parent: cx.thread,
        root: own.root(cx.thread),
        depth: own.depth() + 1,
        role,
        worktree_of,
    };
    let mut between = own.ancestors();
    between.pop();
    let proven_providers = [&own.proven_providers[..], &state.thread.proven_providers].concat();
    let within = own.checkout_owner(cx.thread);
    Origin { lineage: Some(lineage), between, proven_providers, within, ..Origin::default() }
}

fn remote_for(
    state: &State,
    label: String,
    request: &SpawnAgent,
    settings: &Settings,
    cx: &Context<'_>,
) -> Result<Remote, String> {
    if let Some(obstacle) = crate::owner::remote::obstacle(settings, cx) {
        return Err(format!("Not run: {obstacle}."));
    }
    let of_role = (settings.model != state.settings().model).then(|| settings.model.to_string());
    // The sub-agents of one response and their parent each get as much.
    let later = state
        .turn
        .iter()
        .flat_map(|turn| turn.later_calls())
        .filter(|later| later.name == "spawn_agent")
        .count();
    Ok(Remote {
        label,
        model: request.model.clone().or(of_role),
        is_once: request.is_once,
        shares: later as u32 + 2,
    })
}

fn settings_for(
    state: &State,
    child: ThreadId,
    request: &SpawnAgent,
    cx: &Context<'_>,
) -> Result<Settings, String> {
    let own = &state.authority();
    let mut settings = Settings { client_tools: Vec::new(), ..Settings::clone(own) };
    if let Some(name) = &request.role {
        let described = state.prompt.system.iter().flat_map(|system| &system.roles);
        let roles = BTreeMap::from_iter(described.chain(cx.agents.roles).chain(&own.project.roles));
        let role = roles.get(name).ok_or_else(|| {
            format!("There is no role {name:?}; the roles are {:?}.", roles.keys())
        })?;
        settings.sandbox = role.sandbox.unwrap_or(settings.sandbox);
        settings.model = role.model.clone().unwrap_or(settings.model);
        settings.role_hooks.extend_from_slice(&role.hooks);
        settings.tools = role.tools.clone().or(settings.tools);
        let instructions = own.extra_instructions.iter().chain(&role.instructions);
        settings.extra_instructions =
            Some(instructions.map(String::as_str).collect::<Vec<_>>().join("\n\n"));
    }
    if let Some(model) = &request.model {
        let is_known = |provider: &str| {
            ModelName::AGENTS.contains(&provider)
                || cx.agents.providers.iter().any(|known| known == provider)
        };
        let qualified = model.split_once('/').filter(|(provider, _)| is_known(provider));
        let (provider, name) = qualified.unwrap_or((&own.model.provider, model));
        settings.model = ModelName::new(provider, name);
    }
    if request.worktree {
        if own.sandbox == SandboxMode::ReadOnly {
            return Err("A worktree is of no use in a read-only sandbox.".into());
        }
        settings.cwd = cx.agents.worktrees.join(child.to_string());
    }
    Ok(settings.within(own))
}

pub(in crate::owner) fn wait(
    state: &State,
    call: &Call,
    request: &WaitAgent,
    cx: &Context<'_>,
) -> Dealt {
    let targets = request.targets.iter().map(|target| find(state, target));
    let targets = targets.collect::<Result<Vec<_>, _>>()?;
    let is_wanted = |agent: ThreadId| targets.is_empty() || targets.contains(&agent);
    let reports = state.agents.inbox.iter().filter(|report| report.sender().is_some_and(is_wanted));
    let reports: Vec<_> = reports.take(MAX_REPORTS_AT_ONCE).collect();
    let children = state.agents.children.iter();
    let busy = children.filter(|child| is_wanted(child.id) && child.is_busy()).count();
    let has_message = state.turn.as_ref().is_some_and(|turn| !turn.steers.is_empty());
    let has_time = matches!(call.wait(), Some(Wait::Time(deadline)) if cx.now < deadline);
    if reports.is_empty() && busy > 0 && has_time && !has_message {
        return Ok(None);
    }
    let results: String = reports.iter().map(|report| render(report) + "\n\n").collect();
    Ok(Some(AgentToolResult {
        facts: vec![delivered(&reports)],
        agents: reports.iter().filter_map(|report| report.sender()).collect(),
        words: format!("{results}{} new results. {busy} still working.", reports.len()),
    }))
}

pub(in crate::owner) fn list(state: &State) -> Dealt {
    let row = |child: &Child| {
        let has_result = state.agents.inbox.iter().any(|report| report.sender() == Some(child.id));
        let status = match (child.is_busy(), has_result) {
            (true, _) => "working",
            (false, true) => "result waiting",
            (false, false) => "idle",
        };
        json!({ "agent_id": child.id, "status": status, "task": child.task })
    };
    let words = Value::from_iter(state.agents.children.iter().map(row)).to_string();
    Ok(Some(AgentToolResult { facts: Vec::new(), agents: state.children().collect(), words }))
}

impl crate::owner::State {
    /// Whether it has ever spawned a sub-agent.
    pub fn has_had_children(&self) -> bool {
        self.agents.has_had_children
    }
}
