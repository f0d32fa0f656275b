//! The model, the runners and the tools.

use std::time::Duration;

use selvedge_core::{
    owner::{
        AgentFact, AgentMessage, CallResult, Fact, Input, Intent, OperationKind, OperationResult,
        Record, RejectionCause, Sampling,
    },
    tools::{Action, ExecutorAction},
    types::*,
};
use selvedge_sandbox::Enforced;
use serde_json::json;

use crate::{
    checkouts::is_for_job,
    promises,
    world::{Running, World},
};

const TOOLS: [&str; 12] = [
    "merge_agent",
    "sleep",
    "update_goal",
    "exec_command",
    "write_stdin",
    "apply_patch",
    "update_plan",
    "request_user_input",
    "spawn_agent",
    "send_input",
    "wait_agent",
    "close_agent",
];
const MAX_THREADS: usize = 8;

#[derive(PartialEq, Clone, Copy)]
pub enum Spool {
    Ticket,
    Running,
    Ended(Outcome),
    Lost,
}

pub fn ended(outcome: Outcome) -> Option<OperationResult> {
    let mut result = CallResult::saying(outcome, "so it ended");
    result.effect.enforced = (outcome == Outcome::Succeeded).then_some(Enforced::UNCONFINED);
    // With this, a hook objects.
    result.effect.exit_code = (outcome == Outcome::Failed).then_some(2);
    Some(result.into())
}

impl World {
    pub fn work(&mut self, id: ThreadId, at: usize) {
        let mut running = self.thread(id).operations[at].clone();
        let result = self.advance(id, &mut running);
        self.thread(id).operations[at] = running.clone();
        if let Some(result) = result {
            let is_last = !matches!(
                result,
                OperationResult::Drafting { .. }
                    | OperationResult::WantsHost(_)
                    | OperationResult::Workflow(_)
                    | OperationResult::News { .. }
            );
            let operation = running.operation.id;
            if self.tell(id, Input::Report { operation, result }) && is_last {
                assert!(
                    self.thread(id).state.operations().all(|owed| owed.0 != operation),
                    "the result did not settle {:?}",
                    running.operation.kind
                );
            }
        }
    }

    pub fn report_late(&mut self, id: ThreadId, running: &Running) {
        let before = self.tell(id, Input::Tick).then(|| self.thread(id).state.seq);
        if before.is_some()
            && self.thread(id).state.operations().all(|owed| owed.0 != running.operation.id)
        {
            let result = if self.rng.bool() {
                ended(Outcome::Succeeded).unwrap()
            } else {
                OperationResult::Responded {
                    response: Response::new([Said::Text("late".into())]),
                    drafts: Vec::new(),
                }
            };
            self.tell(id, Input::Report { operation: running.operation.id, result });
            assert!(
                before.is_none_or(|seq| seq == self.thread(id).state.seq),
                "a stale result was taken"
            );
        }
    }

    fn advance(&mut self, id: ThreadId, running: &mut Running) -> Option<OperationResult> {
        Some(match running.operation.kind.clone() {
            OperationKind::Sample(_) | OperationKind::Summarise { .. } if self.one_in(7) => {
                OperationResult::Faulted(self.fault())
            }
            OperationKind::Sample(sampling) if !self.calm && self.one_in(20) => {
                let tools = sampling
                    .untried_tools
                    .first()
                    .map(|tool| RejectionCause::Tools(vec![tool.clone()]));
                let suspect = tools.unwrap_or(RejectionCause::Conversation);
                OperationResult::Rejected {
                    fault: Fault::new(FaultKind::Rejected, "no"),
                    suspect,
                    probes: 1,
                }
            }
            OperationKind::Sample(sampling) => self.sample(id, running, &sampling),
            OperationKind::Summarise { .. } => OperationResult::Responded {
                response: Response::new([Said::Text("a summary".into())]),
                drafts: Vec::new(),
            },
            OperationKind::Gather { .. } => self.gather(&running.operation.settings),
            OperationKind::Inspect(_) if self.one_in(10) => ended(Outcome::Failed)?,
            OperationKind::Inspect(_) => {
                OperationResult::Inspected { changes: Vec::new(), diffs: Vec::new() }
            }
            OperationKind::Perform(intent) | OperationKind::Follow(intent) => {
                self.perform(running, &intent)?
            }
            OperationKind::Diff { .. } => {
                OperationResult::Diffed { diff: Diff::default(), uncertain: Vec::new() }
            }
        })
    }

    fn gather(&mut self, settings: &Settings) -> OperationResult {
        let offer = |name: &str, source, recovery| OfferedTool {
            name: name.into(),
            source,
            recovery,
            read_only: name == "look",
        };
        let own = TOOLS.map(|name| offer(name, ToolSource::BuiltIn, Recovery::Unknown));
        let hosts = [
            offer("pay", ToolSource::Host, Recovery::Unknown),
            offer("look", ToolSource::Host, Recovery::Retry),
        ];
        let system_prompt = SystemPrompt {
            is_partial: self.one_in(8),
            ..SystemPrompt::new(
                blake3::hash(settings.model.name.as_bytes()),
                100,
                own.into_iter().chain(hosts).collect(),
            )
        };
        OperationResult::Gathered {
            system_prompt,
            warnings: self.one_in(8).then(|| "a warning".into()).into_iter().collect(),
        }
    }

    fn fault(&mut self) -> Fault {
        use FaultKind::*;
        let mut fault = Fault::new(
            self.rng
                .choice([Transient, Transient, RateLimited, ContextLength, Unauthorized, Rejected])
                .unwrap(),
            "a fault",
        );
        fault.retry_after =
            self.one_in(4).then(|| Duration::from_secs(self.rng.choice([1, 3600]).unwrap()));
        fault.cause = self
            .rng
            .choice([None, None, Some(Cause::Unreachable), Some(Cause::Unavailable)])
            .unwrap();
        fault
    }

    fn sample(
        &mut self,
        id: ThreadId,
        running: &mut Running,
        sampling: &Sampling,
    ) -> OperationResult {
        let earlier = self.thread(id).last_request.replace(sampling.entries.clone());
        promises::hold_for_request(earlier, sampling);
        if running.drafts.is_empty() && self.one_in(3) {
            running.drafts.push(self.fresh());
            return OperationResult::Drafting {
                id: running.drafts[0],
                body: Body::AgentMessage(String::new()),
            };
        }
        let reasoning = self.one_in(4).then(|| Said::Reasoning("hm".into()));
        let words = Said::Text(if self.one_in(5) { " " } else { "some words" }.into());
        let calls = if self.calm { 0 } else { self.rng.choice([0, 1, 1, 2, 3, 6]).unwrap() };
        let only_reads = self.one_in(4);
        let read = Said::Call(ToolCall::new("", "look", "{}"));
        let calls = (0..calls).map(|_| if only_reads { read.clone() } else { self.call(id) });
        let mut response = Response::new(reasoning.into_iter().chain([words]).chain(calls));
        response.usage.input = if self.one_in(15) { 120_000 } else { 500 };
        response.usage.output = 20;
        if self.one_in(20) {
            response.ending = Ending::OutputLimit;
        }
        if self.one_in(20) {
            let endings =
                [Ending::Refused("no".into()), Ending::WindowFull, Ending::Unknown("odd".into())];
            response.ending = self.rng.choice(endings).unwrap();
        }
        OperationResult::Responded { response, drafts: running.drafts.clone() }
    }

    fn call(&mut self, id: ThreadId) -> Said {
        let child = |record: Record| match record.fact {
            Fact::Agents(AgentFact::Posted { to, message: AgentMessage::Spawn { .. } }) => Some(to),
            _ => None,
        };
        let (name, arguments) = match self.rng.u32(..20) {
            0..3 => (
                "exec_command",
                json!({ "cmd": "make", "tty": true, "wake_on_exit": self.rng.bool() }),
            ),
            3 => (
                "exec_command",
                json!({ "cmd": "git push", "sandbox_permissions": "require_escalated", "prefix_rule": ["git", "push"] }),
            ),
            4 => (
                "write_stdin",
                json!({ "session_id": self.rng.u32(1..3), "chars": self.rng.choice(["", "y\n"]) }),
            ),
            5 => (
                "apply_patch",
                json!({ "input": "*** Begin Patch\n*** Delete File: a\n*** End Patch" }),
            ),
            6 => ("update_plan", json!({ "plan": [{ "step": "one", "status": "pending" }] })),
            7 => (
                "request_user_input",
                json!({ "questions": [{ "id": "q", "question": "Which?" }] }),
            ),
            8..11 if self.threads.len() < MAX_THREADS => (
                "spawn_agent",
                json!({ "message": "help", "fork_context": self.rng.bool(), "worktree": self.one_in(3), "on": self.one_in(4).then_some("big") }),
            ),
            17 => {
                let children: Vec<_> = self.thread(id).records().filter_map(child).collect();
                (
                    "merge_agent",
                    json!({ "target": self.rng.choice(children), "resolve": self.one_in(3) }),
                )
            }
            kind @ (11 | 12) => {
                let children: Vec<_> = self.thread(id).records().filter_map(child).collect();
                (
                    if kind == 11 { "send_input" } else { "close_agent" },
                    json!({
                        "target": self.rng.choice(children),
                        "message": "more",
                        "interrupt": self.rng.bool(),
                    }),
                )
            }
            13 => ("wait_agent", json!({ "timeout_ms": 3000 })),
            15 => ("sleep", json!({ "seconds": 2 })),
            16 => (
                "update_goal",
                json!({ "status": self.rng.choice(["complete", "blocked", "test_is_wrong"]), "reason": "so" }),
            ),
            14 => ("no such tool", json!("{")),
            _ => (self.rng.choice(["pay", "pay", "look"]).unwrap(), json!({})),
        };
        Said::Call(ToolCall::new(
            self.rng.choice(["", "call_1", "call_2", "a b"]).unwrap(),
            name,
            arguments.to_string(),
        ))
    }

    /// The executors' side of the recovery table.
    fn perform(&mut self, running: &mut Running, intent: &Intent) -> Option<OperationResult> {
        let key = intent.caller.idempotency_key;
        let yielded = Some(OperationResult::Yielded { output: "so far".into(), read_to: 6 });
        let Action::Executor(action) = &*intent.action else {
            panic!("{intent:?} is not for an executor")
        };
        match (action, intent.spool().map(|spool| (spool, self.spools[&spool]))) {
            (
                ExecutorAction::ExecCommand(_)
                | ExecutorAction::RunHook(_)
                | ExecutorAction::RunCheck(_)
                | ExecutorAction::SetUp(_)
                | ExecutorAction::UserCommand(_),
                Some((spool, found)),
            ) => {
                let is_models = matches!(action, ExecutorAction::ExecCommand(_));
                let next = match found {
                    Spool::Ended(outcome) => return ended(outcome),
                    Spool::Running if is_models && !running.acted && self.one_in(8) => {
                        running.acted = true;
                        return Some(OperationResult::WantsHost(Host {
                            name: "example.test".into(),
                            port: 443,
                        }));
                    }
                    Spool::Running if !is_models => Spool::Ended(if self.rng.bool() {
                        Outcome::Failed
                    } else {
                        Outcome::Succeeded
                    }),
                    Spool::Lost => return ended(Outcome::Unknown),
                    _ if running.operation.stop => Spool::Ended(Outcome::Interrupted),
                    Spool::Ticket => {
                        *self.effects.entry(key).or_default() += 1;
                        Spool::Running
                    }
                    Spool::Running
                        if matches!(running.operation.kind, OperationKind::Perform(_))
                            && self.one_in(3) =>
                    {
                        return yielded;
                    }
                    Spool::Running
                        if matches!(running.operation.kind, OperationKind::Follow(_))
                            && !self.calm
                            && !self.one_in(4) =>
                    {
                        Spool::Running
                    }
                    Spool::Running => Spool::Ended(Outcome::Succeeded),
                };
                self.thread(intent.caller.thread).files.note(action, found, next);
                self.spools.insert(spool, next);
                None
            }
            (ExecutorAction::WriteStdin(_), _) => yielded,
            (ExecutorAction::RunWorkflow(_), _) => self.run_code(intent.caller.thread, running),
            (ExecutorAction::RunTask(run), _) => {
                Some(self.follow_task(running, intent, run.task.goal.clone()))
            }
            _ if is_for_job(action) => self.perform_for_job(intent.caller.thread, action),
            (ExecutorAction::ExternalTool(tool), _)
                if tool.recovery == Recovery::Unknown && !running.first_attempt =>
            {
                ended(Outcome::Unknown)
            }
            (ExecutorAction::ExternalTool(tool), _)
                if tool.recovery == Recovery::Unknown && !running.acted =>
            {
                running.acted = true;
                *self.effects.entry(key).or_default() += 1;
                None
            }
            _ if self.one_in(6) => {
                let instruction_files = vec![InstructionFile {
                    path: "/work/part/AGENTS.md".into(),
                    text: "a rule".into(),
                }];
                Some(
                    CallResult {
                        instruction_files,
                        ..CallResult::saying(Outcome::Succeeded, "seen")
                    }
                    .into(),
                )
            }
            _ => ended(Outcome::Succeeded),
        }
    }
}
