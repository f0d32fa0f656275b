//! The model, the runners and the tools.

use std::time::Duration;

use selvedge_actors::{
    Fault, Response,
    event::*,
    owner::{Done, Finished, Input, Intent, Sampling, Work},
};
use selvedge_storage::Digest;
use serde_json::json;

use crate::{
    promises,
    world::{Job, World},
};

const TOOLS: [&str; 9] = [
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

fn ended(outcome: Outcome) -> Option<Done> {
    Some(Finished::saying(outcome, "so it ended").into())
}

impl World {
    pub fn work(&mut self, id: ThreadId, at: usize) {
        let mut job = self.thread(id).jobs[at].clone();
        let done = self.advance(id, &mut job);
        self.thread(id).jobs[at] = job.clone();
        if let Some(done) = done {
            let (is_last, ticket) = (!matches!(done, Done::Drafting(..)), job.owed.step);
            if self.tell(id, Input::Done(ticket, done)) && is_last {
                assert!(
                    self.thread(id).state.tickets().all(|owed| owed.0 != ticket),
                    "the result did not settle {:?}",
                    job.owed.work
                );
            }
        }
    }

    pub fn report_late(&mut self, id: ThreadId, job: &Job) {
        if self.thread(id).state.tickets().all(|owed| owed.0 != job.owed.step) {
            let before = self.tell(id, Input::Tick).then(|| self.thread(id).state.seq);
            let done = if self.rng.bool() {
                ended(Outcome::Succeeded).unwrap()
            } else {
                Done::Responded(Response::new([Said::Text("late".into())]), Vec::new())
            };
            self.tell(id, Input::Done(job.owed.step, done));
            assert!(
                before.is_none_or(|seq| seq == self.thread(id).state.seq),
                "a stale result was taken"
            );
        }
    }

    fn advance(&mut self, id: ThreadId, job: &mut Job) -> Option<Done> {
        let worktree = |stage| {
            Done::Worktree(
                Worktree {
                    folder: "/trees/one".into(),
                    base: "a".into(),
                    tip: "b".into(),
                    diff: "+x".into(),
                    stage,
                },
                None,
            )
        };
        Some(match job.owed.work.clone() {
            Work::Sample(_) | Work::Summarise(..) if self.one_in(7) => Done::Faulted(self.fault()),
            Work::Sample(sampling) => self.sample(id, job, &sampling),
            Work::Summarise(..) => {
                Done::Responded(Response::new([Said::Text("a summary".into())]), Vec::new())
            }
            Work::Brief => {
                let own = TOOLS.map(|name| (name.into(), ToolSource::BuiltIn, Recovery::Unknown));
                let hosts = [
                    ("pay".into(), ToolSource::Host, Recovery::Unknown),
                    ("look".into(), ToolSource::Host, Recovery::Retry),
                ];
                let blob = Digest::of(job.owed.settings.model.name.as_bytes());
                Done::Briefed(
                    Briefing {
                        blob,
                        weight: 100,
                        tools: own.into_iter().chain(hosts).collect(),
                        is_partial: self.one_in(8),
                    },
                    Vec::new(),
                )
            }
            Work::Inspect(_) if self.one_in(10) => ended(Outcome::Failed)?,
            Work::Inspect(_) => Done::Inspected(Vec::new(), Vec::new()),
            Work::Consult(_) if self.calm => Done::Answered(Answer::Decline),
            Work::Consult(ask) => self.one_in(4).then(|| Done::Answered(self.reply_to(&ask)))?,
            Work::Perform(intent) | Work::Watch(intent) => self.perform(job, &intent)?,
            Work::Diff(_) => Done::Diffed(Diff::default()),
            Work::Checkout(_) => worktree(WorktreeStage::CheckedOut),
            Work::Harvest(_) if self.one_in(8) => worktree(WorktreeStage::Kept),
            Work::Harvest(_) => worktree(WorktreeStage::Harvested),
            Work::Discard(_) => worktree(WorktreeStage::Discarded),
        })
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
        fault
    }

    fn sample(&mut self, id: ThreadId, job: &mut Job, sampling: &Sampling) -> Done {
        let earlier = self
            .thread(id)
            .last_request
            .replace((sampling.briefing.clone(), sampling.prompt.clone()));
        promises::hold_for_request(earlier, sampling);
        if job.drafts.is_empty() && self.one_in(3) {
            job.drafts.push(self.fresh());
            return Done::Drafting(job.drafts[0], Body::AgentMessage(String::new()));
        }
        let reasoning = self.one_in(4).then(|| Said::Reasoning("hm".into()));
        let words = Said::Text(if self.one_in(5) { " " } else { "some words" }.into());
        let calls = if self.calm { 0 } else { self.rng.choice([0, 1, 1, 2, 3]).unwrap() };
        let mut response = Response::new(
            reasoning.into_iter().chain([words]).chain((0..calls).map(|_| self.call(id))),
        );
        (response.usage.input, response.usage.output, response.truncated) =
            (if self.one_in(15) { 120_000 } else { 500 }, 20, self.one_in(20));
        Done::Responded(response, job.drafts.clone())
    }

    fn call(&mut self, id: ThreadId) -> Said {
        let child = |record: Record| {
            if let Fact::Posted(child, Letter::Spawn { .. }) = record.fact {
                Some(child)
            } else {
                None
            }
        };
        let (name, arguments) = match self.rng.u32(..17) {
            0..3 => (
                "exec_command",
                json!({ "cmd": "make", "tty": true, "wake_on_exit": self.rng.bool() }),
            ),
            3 => (
                "exec_command",
                json!({ "cmd": "git push", "sandbox_permissions": "require_escalated" }),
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
                json!({ "message": "help", "fork_context": self.rng.bool(), "worktree": self.one_in(3) }),
            ),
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
    fn perform(&mut self, job: &mut Job, intent: &Intent) -> Option<Done> {
        let (key, yielded) =
            (intent.caller.idempotency_key, Some(Done::Yielded("so far".into(), 6)));
        match (&*intent.action, intent.spool.map(|spool| (spool, self.spools[&spool]))) {
            (Action::Exec(_), Some((spool, found))) => {
                let next = match found {
                    Spool::Ended(outcome) => return ended(outcome),
                    Spool::Lost => return ended(Outcome::Unknown),
                    _ if job.owed.stop => Spool::Ended(Outcome::Interrupted),
                    Spool::Ticket => {
                        *self.effects.entry(key).or_default() += 1;
                        Spool::Running
                    }
                    Spool::Running
                        if matches!(job.owed.work, Work::Perform(_)) && self.one_in(3) =>
                    {
                        return yielded;
                    }
                    Spool::Running
                        if matches!(job.owed.work, Work::Watch(_))
                            && !self.calm
                            && !self.one_in(4) =>
                    {
                        Spool::Running
                    }
                    Spool::Running => Spool::Ended(Outcome::Succeeded),
                };
                self.spools.insert(spool, next);
                None
            }
            (Action::Type(_), _) => yielded,
            (Action::Foreign(_, Recovery::Unknown), _) if !job.first_attempt => {
                ended(Outcome::Unknown)
            }
            (Action::Foreign(_, Recovery::Unknown), _) if !job.acted => {
                job.acted = true;
                *self.effects.entry(key).or_default() += 1;
                None
            }
            _ => ended(Outcome::Succeeded),
        }
    }
}
