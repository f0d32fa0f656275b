//! What format 1 stored, and what each value means now. Only the migration reads this module.
//!
//! The types here are frozen. A type whose stored form has not changed is the present one.

use std::{path::PathBuf, sync::Arc};

use selvedge_core::{
    owner::{
        self, AgentFact, AgentMessage, CallFact, PromptFact, State, ThreadFact, TurnFact,
        agents::ReportingAgent,
    },
    tools,
    types::{self, *},
};
use serde::Deserialize;

pub(super) const FORMAT: u8 = 1;

#[derive(Deserialize)]
pub(super) struct Record {
    at: Millis,
    turn: Option<TurnId>,
    fact: Fact,
}

#[derive(Deserialize)]
enum Fact {
    Created(Json<Origin>),
    Configured(Json<Settings>),
    Named(String),
    Archived(bool),
    Noted(String),
    Warned(String),
    Queued(Submission),
    Unqueued(ItemId),
    Reordered(Vec<ItemId>),
    Paused,
    TurnStarted(TurnId, Json<TurnOptions>),
    Steered(Submission),
    Entered(Phase),
    Briefed(Briefing),
    ItemStarted(Item),
    ItemEnded(Item),
    Responded(Arc<Entry>),
    Used(Json<TokenUsage>),
    Faulted(Retry),
    Began(ItemId, #[serde(with = "json")] Action),
    Inspected(Vec<Change>),
    Permitted(Permit),
    Asked(Json<Ask>),
    Resolved(AskId, Option<Answer>),
    Intended(Option<SpoolId>),
    Detached(SessionId),
    SessionRead(SessionId, u64),
    SessionStopping(SessionId),
    SessionEnded(SessionId, String),
    Returned(Arc<Entry>),
    Planned(Json<Plan>),
    Rewritten(Vec<Arc<Entry>>),
    Reverted(u64),
    Diffed(Diff),
    Ending(TurnEnd),
    TurnEnded(TurnEnd),
    Posted(ThreadId, Letter),
    Tasked(String),
    Received(Report),
    Delivered(Vec<ItemId>),
    Closed,
    Worktree(Worktree),
    Resumed,
}

#[derive(Deserialize)]
enum Phase {
    Checkout,
    Brief,
    Sample,
    Summarise,
    Diff,
}

#[derive(Deserialize)]
struct Briefing {
    blob: Digest,
    weight: u64,
    tools: Vec<(String, ToolSource, Recovery)>,
    is_partial: bool,
}

#[derive(Deserialize)]
struct Retry {
    kind: FaultKind,
    message: String,
    at: Millis,
    fallback: Option<ModelName>,
}

#[derive(Deserialize)]
struct Worktree {
    folder: PathBuf,
    base: String,
    tip: String,
    diff: String,
    stage: WorktreeStage,
}

#[derive(Deserialize)]
enum Action {
    Invalid(String),
    Exec(tools::ExecCommand),
    Type(tools::WriteStdin),
    ReadOutput(String, usize),
    Edit(Edit),
    ViewImage(PathBuf),
    Plan(Plan),
    Question(Vec<Question>),
    Delegate(Delegate),
    Foreign(ToolSource, Recovery),
}

#[derive(Deserialize)]
enum Edit {
    Patch(tools::ApplyPatch),
    Replace(tools::EditFile),
}

#[derive(Deserialize)]
enum Delegate {
    Spawn(tools::SpawnAgent),
    Send(tools::SendInput),
    Wait(tools::WaitAgent),
    Close(String),
    List,
}

#[derive(Deserialize)]
pub(super) enum Letter {
    Spawn { origin: Json<Origin>, settings: Json<Settings>, prompt: Vec<Arc<Entry>> },
    Task { message: String, interrupt: bool },
    Narrow(Json<Settings>),
    Halt,
    Close,
    Result(Report),
    Asked(Json<Ask>),
    Resolved(AskId, Option<Answer>),
    Gone(ThreadId),
    Orphaned,
}

#[derive(Deserialize)]
pub(super) struct Report {
    id: ItemId,
    agent: Option<(ThreadId, u32)>,
    task: String,
    end: TurnEnd,
    text: String,
}

impl Record {
    /// `state` is the sum of the records of `thread` before this one.
    pub fn upgrade(self, thread: ThreadId, state: &State) -> owner::Record {
        owner::Record { at: self.at, turn: self.turn, fact: self.fact.upgrade(thread, state) }
    }
}

impl Fact {
    fn upgrade(self, thread: ThreadId, state: &State) -> owner::Fact {
        // A turn had one call at a time, so no fact named it. A fork's results belong to none.
        let open = state.active_turn().and_then(|turn| state.calls().blocking(turn).next());
        let of_call = |fact| owner::Fact::Call(open.map(|call| call.id).unwrap_or_default(), fact);
        let of_session = |session, fact| {
            let call = state.calls().session(session).map(|call| call.id);
            owner::Fact::Call(call.unwrap_or_default(), fact)
        };
        let enter = |phase| TurnFact::Entered { phase }.into();
        match self {
            Self::Created(origin) => ThreadFact::Created { origin }.into(),
            Self::Configured(settings) => ThreadFact::Configured { settings }.into(),
            Self::Named(name) => ThreadFact::Named { name }.into(),
            Self::Archived(archived) => ThreadFact::Archived { archived }.into(),
            Self::Warned(message) => ThreadFact::Warned { message }.into(),
            Self::Queued(submission) => ThreadFact::Queued { request: submission.into() }.into(),
            Self::Unqueued(id) => ThreadFact::Unqueued { id }.into(),
            Self::Reordered(order) => ThreadFact::Reordered { order }.into(),
            Self::Paused => ThreadFact::Paused.into(),
            Self::Reverted(first) => ThreadFact::Reverted { first }.into(),

            Self::Noted(text) => PromptFact::Noted { text }.into(),
            Self::Briefed(briefing) => {
                PromptFact::Gathered { system_prompt: briefing.upgrade() }.into()
            }
            Self::Responded(entry) => PromptFact::Responded { entry }.into(),
            Self::Rewritten(entries) => PromptFact::Rewritten { entries }.into(),

            Self::TurnStarted(id, options) => TurnFact::Started { id, options }.into(),
            Self::Steered(submission) => {
                TurnFact::Steered { submission, options: Json::default() }.into()
            }
            // A checkout is now a call, which is opened anew if this one never ended.
            Self::Entered(Phase::Checkout) => TurnFact::StoodStill { ms: 0 }.into(),
            Self::Entered(Phase::Brief) => enter(owner::Phase::Gather),
            Self::Entered(Phase::Sample) => enter(owner::Phase::Sample),
            Self::Entered(Phase::Summarise) => enter(owner::Phase::Summarise),
            Self::Entered(Phase::Diff) => enter(owner::Phase::Diff),
            Self::Used(usage) => TurnFact::Used { usage }.into(),
            Self::Faulted(Retry { kind, message, at, fallback }) => TurnFact::Faulted {
                retry: selvedge_core::types::Retry::new(kind, message, at, fallback).into(),
            }
            .into(),
            Self::Planned(plan) => TurnFact::Planned { plan }.into(),
            Self::Resumed => TurnFact::StoodStill { ms: u64::MAX }.into(),
            // A diff held whatever changed while the turn ran, whoever changed it.
            Self::Diffed(diff) => {
                let uncertain = diff.changes().iter().map(|change| change.path.clone()).collect();
                TurnFact::Diffed { diff, uncertain }.into()
            }
            Self::Ending(end) => TurnFact::Ending { end }.into(),
            Self::TurnEnded(end) => TurnFact::Ended { end }.into(),

            Self::ItemStarted(item) => owner::Fact::ItemStarted(item),
            Self::ItemEnded(item) => owner::Fact::ItemEnded(item),

            Self::Began(id, action) => {
                let origin = CallOrigin::Model;
                let action = action.upgrade().into();
                owner::Fact::Call(id, CallFact::Opened { origin, action })
            }
            Self::Inspected(changes) => {
                let planned = |change| PlannedChange { change, last_changed: None };
                of_call(CallFact::Inspected { changes: changes.into_iter().map(planned).collect() })
            }
            Self::Permitted(permit) => of_call(CallFact::Permitted { permit }),
            Self::Asked(ask) if ask.thread == thread => {
                let escalates = ask.sandbox > state.settings().sandbox;
                of_call(CallFact::Asked { ask, escalates })
            }
            Self::Resolved(ask, answer)
                if state.asks().iter().any(|open| open.id == ask && open.thread == thread) =>
            {
                of_call(CallFact::Resolved { ask, answer })
            }
            Self::Intended(spool) => of_call(CallFact::Intended { spool }),
            Self::Detached(session) => of_call(CallFact::Detached { session }),
            Self::SessionRead(session, to) => of_session(session, CallFact::SessionRead { to }),
            Self::SessionStopping(session) => of_session(session, CallFact::SessionStopping),
            Self::SessionEnded(session, unread) => {
                of_session(session, CallFact::SessionEnded { unread })
            }
            // That of a command which has just become a session is the latest to have been opened.
            Self::Returned(entry) => {
                let call = open.or(state.calls().last());
                owner::Fact::Call(
                    call.map(|open| open.id).unwrap_or_default(),
                    CallFact::Returned { entry },
                )
            }

            Self::Asked(ask) => AgentFact::DescendantAsked { ask }.into(),
            Self::Resolved(ask, answer) => AgentFact::DescendantResolved { ask, answer }.into(),
            Self::Posted(to, letter) => AgentFact::Posted { to, message: letter.upgrade() }.into(),
            Self::Tasked(task) => AgentFact::Tasked { task }.into(),
            Self::Received(report) => AgentFact::Received { report: report.upgrade() }.into(),
            Self::Delivered(reports) => AgentFact::Delivered { reports }.into(),
            Self::Closed => AgentFact::Closed.into(),
            Self::Worktree(Worktree { folder, base, tip, diff, stage }) => {
                let worktree = types::Worktree {
                    folder,
                    subfolder: Default::default(),
                    base,
                    tip,
                    diff,
                    stage,
                    made_at: None,
                    is_untouched: false,
                }
                .into();
                AgentFact::WorktreeChanged { worktree }.into()
            }
        }
    }
}

impl Briefing {
    fn upgrade(self) -> Json<SystemPrompt> {
        let offered =
            |(name, source, recovery)| OfferedTool { name, source, recovery, read_only: false };
        let tools = self.tools.into_iter().map(offered).collect();
        SystemPrompt {
            is_partial: self.is_partial,
            ..SystemPrompt::new(self.blob, self.weight, tools)
        }
        .into()
    }
}

impl Action {
    fn upgrade(self) -> tools::Action {
        match self {
            Self::Invalid(mistake) => tools::Action::Invalid(tools::InvalidCall(mistake)),
            Self::Exec(command) => command.into(),
            Self::Type(typing) => typing.into(),
            Self::ReadOutput(id, offset) => tools::ReadOutput { id, offset }.into(),
            Self::Edit(Edit::Patch(patch)) => patch.into(),
            Self::Edit(Edit::Replace(edit)) => edit.into(),
            Self::ViewImage(path) => tools::ViewImage { path }.into(),
            Self::Plan(plan) => tools::UpdatePlan(plan).into(),
            Self::Question(questions) => tools::RequestUserInput { questions }.into(),
            Self::Delegate(Delegate::Spawn(spawn)) => spawn.into(),
            Self::Delegate(Delegate::Send(send)) => send.into(),
            Self::Delegate(Delegate::Wait(wait)) => wait.into(),
            Self::Delegate(Delegate::Close(target)) => tools::CloseAgent { target }.into(),
            Self::Delegate(Delegate::List) => tools::ListAgents {}.into(),
            Self::Foreign(source, recovery) => {
                tools::ExternalTool { source, recovery, read_only: false }.into()
            }
        }
    }
}

impl Letter {
    pub fn upgrade(self) -> AgentMessage {
        match self {
            Self::Spawn { origin, settings, prompt } => {
                AgentMessage::Spawn { origin, settings, prompt }
            }
            Self::Task { message, interrupt } => AgentMessage::Task { text: message, interrupt },
            Self::Narrow(parent) => AgentMessage::Narrow { parent },
            Self::Halt => AgentMessage::Halt,
            Self::Close => AgentMessage::Close,
            Self::Result(report) => AgentMessage::Result { report: report.upgrade() },
            Self::Asked(ask) => AgentMessage::Asked { ask },
            Self::Resolved(ask, answer) => AgentMessage::Resolved { ask, answer },
            Self::Gone(child) => AgentMessage::Gone { child },
            Self::Orphaned => AgentMessage::Orphaned,
        }
    }
}

impl Report {
    fn upgrade(self) -> Json<owner::Report> {
        let Self { id, agent, task, end, text } = self;
        let agent = agent.map(|(id, tasks)| ReportingAgent { id, tasks });
        owner::Report { id, agent, task, end, text, has_changes: false, usage: Default::default() }
            .into()
    }
}
