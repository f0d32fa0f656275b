//! Parents and their sub-agents.

use selvedge_storage::Digest;

use super::{
    Context, Finished, State, decide,
    receipts::settle,
    sessions,
    state::{Call, Child, Turn},
    turn,
};
use crate::{
    event::*,
    text::{abridge, pointer, start_of},
};

pub(crate) const MAX_REPORT_BYTES: usize = 16 << 10;
const MAX_TASK_BYTES: usize = 2000;
/// With the limit on one report, this bounds what one turn or one wait takes in.
const MAX_REPORTS_AT_ONCE: usize = 32;

/// What one of the parent's tools came to.
#[derive(Default)]
struct Dealing {
    facts: Vec<Fact>,
    agents: Vec<ThreadId>,
    words: String,
}

pub(super) fn carry_out(
    state: &State,
    call: &Call,
    delegate: &Delegate,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let post = |target: &str, letter, words: &str| {
        let child = find(state, target)?.id;
        Ok(Some(Dealing {
            facts: vec![Fact::Posted(child, letter)],
            agents: vec![child],
            words: words.into(),
        }))
    };
    let dealt = match delegate {
        Delegate::Spawn(request) => spawn(state, call, request, cx).map(Some),
        Delegate::Send { target, message, interrupt } => {
            post(target, Letter::Task { message: message.clone(), interrupt: *interrupt }, "Sent.")
        }
        Delegate::Close(target) => post(target, Letter::Close, "Closed."),
        Delegate::Wait { targets, .. } => wait(state, targets, cx),
        Delegate::List => Ok(Some(list(state))),
    };
    let (dealing, outcome) = match dealt {
        Ok(None) => return Vec::new(),
        Ok(Some(dealing)) => (dealing, Outcome::Succeeded),
        Err(words) => (Dealing { words, ..Dealing::default() }, Outcome::Failed),
    };
    let mut facts =
        [dealing.facts, settle(state, call, None, Finished::saying(outcome, dealing.words), cx)]
            .concat();
    for fact in &mut facts {
        if let Fact::ItemEnded(Item { body: Body::Delegation { agents, .. }, .. }) = fact {
            agents.clone_from(&dealing.agents);
        }
    }
    facts
}

fn find<'a>(state: &'a State, target: &str) -> Result<&'a Child, String> {
    let named = |child: &&Child| {
        [child.id.to_string(), child.id.short()]
            .iter()
            .any(|id| id.eq_ignore_ascii_case(target.trim()))
    };
    state
        .children
        .iter()
        .find(named)
        .ok_or_else(|| format!("You have no open sub-agent {target:?}; list_agents names them."))
}

fn spawn(state: &State, call: &Call, request: &Spawn, cx: &Context<'_>) -> Result<Dealing, String> {
    // Taken from the call, so that whoever inspects the call can keep a place in the tree for it.
    let child = ThreadId(call.id.0);
    let (root, depth) = state
        .origin
        .lineage
        .as_ref()
        .map_or((cx.thread, 1), |lineage| (lineage.root, lineage.depth + 1));
    if depth > cx.guardrails.max_depth {
        return Err(format!(
            "Sub-agents may nest only {} deep; do the work yourself.",
            cx.guardrails.max_depth
        ));
    }
    let mut settings = Settings { client_tools: Vec::new(), ..Settings::clone(&state.settings) };
    if let Some(name) = &request.role {
        let roles = &cx.guardrails.roles;
        let role = roles.get(name).ok_or_else(|| {
            format!("There is no role {name:?}; the roles are {:?}.", roles.keys())
        })?;
        settings.sandbox = role.sandbox.unwrap_or(settings.sandbox);
        settings.model = role.model.clone().unwrap_or(settings.model);
        settings.tools = role.tools.clone().or(settings.tools);
        let instructions: Vec<_> = settings
            .extra_instructions
            .iter()
            .chain(&role.instructions)
            .map(String::as_str)
            .collect();
        settings.extra_instructions = Some(instructions.join("\n\n"));
    }
    if let Some(model) = &request.model {
        let qualified = model
            .split_once('/')
            .filter(|(provider, _)| cx.guardrails.providers.iter().any(|it| it == provider));
        let (provider, name) = qualified.unwrap_or((&state.settings.model.provider, model));
        settings.model = ModelName::new(provider, name);
    }
    if request.worktree {
        if state.settings.sandbox == SandboxMode::ReadOnly {
            return Err("A worktree is of no use in a read-only sandbox.".into());
        }
        settings.cwd = cx.worktrees.join(child.to_string());
    }
    let worktree_of = request.worktree.then(|| state.settings.cwd.clone());
    let lineage =
        Lineage { parent: cx.thread, root, depth, role: request.role.clone(), worktree_of };
    let origin = Origin { lineage: Some(lineage), ..Origin::default() }.into();
    // The response that is being carried out has calls without results, so it stays behind.
    let answered =
        state.prompt.iter().rposition(|entry| matches!(**entry, Entry::Assistant { .. }));
    let prompt = state.prompt[..answered.filter(|_| request.fork).unwrap_or(0)].to_vec();
    let letters = [
        Letter::Spawn { origin, settings: settings.within(&state.settings).into(), prompt },
        Letter::Task { message: request.message.clone(), interrupt: false },
    ];
    let words = serde_json::json!({ "agent_id": child }).to_string();
    Ok(Dealing {
        facts: letters.map(|letter| Fact::Posted(child, letter)).into(),
        agents: vec![child],
        words,
    })
}

pub(super) fn wait_deadline(turn: &Turn) -> Option<Millis> {
    let call = turn.call.as_ref().filter(|call| call.permit().is_some())?;
    if let Action::Delegate(Delegate::Wait { timeout_ms, .. }) = *call.action {
        Some(call.began_at + timeout_ms)
    } else {
        None
    }
}

fn wait(state: &State, targets: &[String], cx: &Context<'_>) -> Result<Option<Dealing>, String> {
    let targets: Vec<_> = targets
        .iter()
        .map(|target| find(state, target).map(|child| child.id))
        .collect::<Result<_, _>>()?;
    let wanted = |agent: ThreadId| targets.is_empty() || targets.contains(&agent);
    let reports =
        state.inbox.iter().filter(|report| report.agent.is_some_and(|agent| wanted(agent.0)));
    let reports: Vec<_> = reports.take(MAX_REPORTS_AT_ONCE).collect();
    let busy = state.children.iter().filter(|child| wanted(child.id) && child.is_busy()).count();
    let cut_short = |turn: &Turn| {
        !turn.steers.is_empty() || wait_deadline(turn).is_some_and(|deadline| deadline <= cx.now)
    };
    if reports.is_empty() && busy > 0 && !state.turn.as_ref().is_some_and(cut_short) {
        return Ok(None);
    }
    let results: String = reports.iter().map(|report| render(report) + "\n\n").collect();
    Ok(Some(Dealing {
        facts: vec![Fact::Delivered(reports.iter().map(|report| report.id).collect())],
        agents: reports.iter().filter_map(|report| report.agent).map(|agent| agent.0).collect(),
        words: format!("{results}{} new results. {busy} still working.", reports.len()),
    }))
}

fn list(state: &State) -> Dealing {
    let row = |child: &Child| {
        let has_result =
            state.inbox.iter().any(|report| report.agent.is_some_and(|agent| agent.0 == child.id));
        let status = if child.is_busy() {
            "working"
        } else if has_result {
            "result waiting"
        } else {
            "idle"
        };
        serde_json::json!({ "agent_id": child.id, "status": status, "task": child.task })
    };
    let words = serde_json::Value::from_iter(state.children.iter().map(row)).to_string();
    Dealing {
        facts: Vec::new(),
        agents: state.children.iter().map(|child| child.id).collect(),
        words,
    }
}

fn render(report: &Report) -> String {
    let task = abridge(&report.task, MAX_TASK_BYTES);
    let Some((agent, _)) = report.agent else {
        return format!(
            "[From a background terminal, not from the user.]\nCommand: {task}\n{}",
            report.text
        );
    };
    let rest = (report.text.len() > MAX_REPORT_BYTES)
        .then(|| pointer(OutputId(Digest::of(report.text.as_bytes()))));
    let (end, text, rest) =
        (&report.end, start_of(&report.text, MAX_REPORT_BYTES), rest.unwrap_or_default());
    format!(
        "[From sub-agent {agent}, not from the user.]\nTask: {task}\nEnd: {end}\nResult:\n{text}{rest}"
    )
}

pub(super) fn deliver_as_turn(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let (turn, reports) = (cx.fresh(), &state.inbox[..state.inbox.len().min(MAX_REPORTS_AT_ONCE)]);
    let item = |report: &Report| {
        Item::new(
            report.id,
            turn,
            Body::Report { agent: report.agent.map(|it| it.0), text: render(report) },
        )
    };
    let opening = [
        Fact::TurnStarted(turn, Json::default()),
        Fact::Delivered(reports.iter().map(|report| report.id).collect()),
    ];
    opening
        .into_iter()
        .chain(reports.iter().flat_map(|report| turn::whole_item(item(report))))
        .collect()
}

/// Whether a sub-agent has nothing more to do towards its task.
pub(super) fn is_settled(state: &State) -> bool {
    let will_wake = |session: &super::state::Session| {
        matches!(*session.call.action, Action::Exec(Exec { wake: true, .. }))
    };
    let expects_more = !state.queue.is_empty()
        || !state.inbox.is_empty()
        || state.has_busy_children()
        || state.sessions.iter().any(will_wake);
    state.turn.is_none() && (state.paused || !expects_more)
}

pub(super) fn result_for_parent(state: &State, cx: &Context<'_>) -> Option<Vec<Fact>> {
    let lineage = state
        .origin
        .lineage
        .as_ref()
        .filter(|_| !state.duty.unanswered.is_empty() && state.turn.is_none())?;
    let failed =
        !matches!(state.summary.last_end, None | Some(TurnEnd::Completed | TurnEnd::Interrupted));
    if failed && !state.paused && state.queue.is_empty() {
        return Some(halt(state, Letter::Halt));
    }
    if !is_settled(state)
        || state.worktree_stage().is_some_and(|stage| {
            matches!(stage, WorktreeStage::CheckedOut | WorktreeStage::Harvested)
        })
    {
        return None;
    }
    let answer = [&*state.duty.earlier_answers, &state.last_answer].concat();
    let text = match state.worktree.as_ref().map(|(_, worktree)| worktree) {
        Some(Worktree { stage: WorktreeStage::Kept, diff: why, .. }) => {
            format!("[{why}]\n\n{answer}")
        }
        Some(Worktree { base, tip, diff, .. }) if !diff.is_empty() => format!(
            "To apply its changes, run at the top of the repository: git diff --binary {base} \
                {tip} | git apply\n\n{answer}\n\n{diff}"
        ),
        _ => answer,
    };
    let end = if state.paused && !failed {
        TurnEnd::Interrupted
    } else {
        state.summary.last_end.clone().unwrap_or(TurnEnd::Interrupted)
    };
    let (agent, task) =
        (Some((cx.thread, state.duty.tasks_given)), state.duty.unanswered.join("\nThen: "));
    Some(vec![Fact::Posted(
        lineage.parent,
        Letter::Result(Report { id: cx.fresh(), agent, task, end, text }),
    )])
}

/// Stops all of the thread's work, and sends `letter` to its children.
pub(super) fn halt(state: &State, letter: Letter) -> Vec<Fact> {
    let letters =
        state.children.iter().map(|child| Fact::Posted(child.id, letter.clone())).collect();
    [turn::interrupt(state), vec![Fact::Paused], sessions::stop(state, |_| true), letters].concat()
}

pub(super) fn receive(state: &State, letter: Letter, cx: &Context<'_>) -> Vec<Fact> {
    match (letter, state.exists()) {
        (Letter::Spawn { origin, settings, prompt }, false) => {
            vec![Fact::Created(origin), Fact::Configured(settings), Fact::Rewritten(prompt)]
        }
        (Letter::Spawn { .. }, true) | (_, false) => Vec::new(),
        (Letter::Task { message, interrupt }, _) => {
            let mut facts = if interrupt { turn::interrupt(state) } else { Vec::new() };
            facts.push(Fact::Tasked(abridge(&message, MAX_TASK_BYTES).into()));
            let submission =
                Submission { id: cx.fresh(), key: None, content: vec![Content::Text(message)] };
            let joins = !interrupt && state.turn.as_ref().is_some_and(Turn::takes_input);
            facts.push(if joins { Fact::Steered(submission) } else { Fact::Queued(submission) });
            facts
        }
        (Letter::Narrow(parent), _) => {
            decide::configure(state, Settings::clone(&state.settings).within(&parent))
        }
        (Letter::Halt, _) => halt(state, Letter::Halt),
        (Letter::Close, _) => [halt(state, Letter::Close), vec![Fact::Closed]].concat(),
        (Letter::Gone(child), _) => vec![Fact::Posted(child, Letter::Close)],
        (Letter::Orphaned, _) => {
            let origin = Origin { ephemeral: true, ..Origin::clone(&state.origin) };
            [halt(state, Letter::Close), vec![Fact::Closed, Fact::Created(origin.into())]].concat()
        }
        (Letter::Result(report), _) => vec![Fact::Received(report)],
        (Letter::Asked(ask), _) => vec![Fact::Asked(ask)],
        (Letter::Resolved(id, answer), _) => vec![Fact::Resolved(id, answer)],
    }
}
