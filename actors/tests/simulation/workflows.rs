//! A host's code, which takes steps of any kind, and the people who signal and cancel it.

use std::collections::HashMap;

use selvedge_core::{
    owner::{
        CallFact, CallResult, Fact, Input, OperationResult,
        workflow::{Progress, WorkflowFact},
    },
    tools::{HostStep, StepKind},
    types::*,
};
use serde_json::json;

use crate::world::{Running, World};

const MAX_THREADS: usize = 10;
const STEPS_IN_A_WORKFLOW: u64 = 8;

#[derive(Default)]
struct Journal {
    opened: u64,
    /// The steps that are open, and whether each is a closure that may run.
    open: HashMap<CallId, bool>,
}

impl World {
    fn workflows(&self) -> Vec<ThreadId> {
        let is_workflow = |fact: Fact| matches!(fact, Fact::Workflow(_));
        let found = self.threads.iter().filter(|(_, it)| {
            it.state.is_unfinished() && it.records().take(3).any(|record| is_workflow(record.fact))
        });
        found.map(|(id, _)| *id).collect()
    }

    pub fn use_workflow(&mut self) {
        if let Some(id) = self.workflows().pop() {
            let input = match self.rng.u8(..6) {
                0 => Input::Cancel,
                1 => Input::Retry { settings: None },
                _ => Input::Signal { name: "step".into(), value: "1".into() },
            };
            self.tell(id, input);
        } else if self.threads.len() < MAX_THREADS {
            let started = WorkflowFact::Started { name: "it".into(), input: "null".into() };
            self.create(Origin::default(), vec![started.into()]);
        }
    }

    /// Returns whether one had stalled.
    pub fn mend_one_workflow(&mut self) -> bool {
        let stalled = self.workflows().into_iter().find(|id| self.threads[id].state.is_stalled());
        stalled.is_some_and(|id| self.tell(id, Input::Retry { settings: None }))
    }

    fn journal(&mut self, id: ThreadId) -> Journal {
        let mut journal = Journal::default();
        let mut closures = Vec::new();
        for record in self.thread(id).records() {
            match record.fact {
                Fact::Call(call, CallFact::Opened { origin: CallOrigin::Host, action, .. }) => {
                    journal.opened += 1;
                    journal.open.insert(call, false);
                    closures.extend((action.tool().name() == Some("step")).then_some(call));
                }
                Fact::Call(call, CallFact::Intended { .. }) if closures.contains(&call) => {
                    journal.open.insert(call, true);
                }
                Fact::ItemEnded(item) => _ = journal.open.remove(&item.id),
                _ => {}
            }
        }
        journal
    }

    fn step_at(&mut self, position: u64) -> HostStep {
        let question = json!({ "id": "q", "header": "", "question": "Which?", "options": [] });
        let kind = match self.rng.u8(..7) {
            0 => StepKind::Sleep { ms: 2000 },
            1 => StepKind::Signal { timeout_ms: 20_000 },
            2 => StepKind::Question { question: serde_json::from_value(question).unwrap() },
            3 if self.threads.len() < MAX_THREADS => {
                let task = Submission::new(self.fresh(), None, vec![Content::Text("do".into())]);
                StepKind::Agent { request: Ok(Box::new(task.into())) }
            }
            _ => StepKind::Effect,
        };
        HostStep { position, name: "step".into(), is_clean_up: self.rng.bool(), kind }
    }

    pub fn run_code(&mut self, id: ThreadId, running: &mut Running) -> Option<OperationResult> {
        if running.operation.stop {
            return Some(CallResult::saying(Outcome::Interrupted, "stopped").into());
        }
        let journal = self.journal(id);
        let may_run = |at: &u64| journal.open.get(&HostStep::id(id, *at)) == Some(&true);
        let replayed = *running.replayed.get_or_insert(journal.opened);
        let has_more = journal.opened < STEPS_IN_A_WORKFLOW;
        let progress = match (0..journal.opened).find(may_run) {
            _ if self.one_in(30) => Progress::Stalls { cause: "it panicked".into() },
            _ if has_more && (journal.open.is_empty() || self.one_in(3)) => {
                Progress::Steps { opened: vec![self.step_at(journal.opened)], ended: Vec::new() }
            }
            Some(at) if at >= replayed && running.closures_run.insert(at) => {
                *self.effects.entry(HostStep::id(id, at)).or_default() += 1;
                return None;
            }
            Some(at) => {
                let outcome = if at < replayed { Outcome::Unknown } else { Outcome::Succeeded };
                let ended = vec![(at, CallResult::saying(outcome, "1"))];
                Progress::Steps { opened: Vec::new(), ended }
            }
            None if journal.open.is_empty() || self.one_in(20) => {
                return Some(CallResult::saying(Outcome::Succeeded, "1").into());
            }
            None => Progress::Waits { seen: journal.opened - journal.open.len() as u64 },
        };
        Some(OperationResult::Workflow(progress))
    }
}
