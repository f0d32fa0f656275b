use serde::{Deserialize, Serialize};

use super::WorkflowFact;
use crate::{
    owner::{CallFact, Fact, State, Wait},
    tools::{RunWorkflow, StepKind},
    types::*,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Workflow {
    /// The call that is yet to be opened.
    pub(super) unbegun: Option<RunWorkflow>,
    pub(super) code: Code,
    pub(super) steps_opened: u64,
    pub(super) steps_ended: u64,
    /// Names and values, oldest first.
    pub(super) signals: Vec<(String, String)>,
    pub(super) is_cancelled: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Code {
    #[default]
    Running,
    Suspended,
    Stalled(String),
}

/// The journal is in the facts of calls, so this sees them all.
pub(in crate::owner) fn apply(state: &mut State, fact: &Fact) {
    if let Fact::Workflow(WorkflowFact::Started { name, input }) = fact {
        let unbegun = Some(RunWorkflow { name: name.clone(), input: input.clone() });
        state.workflow = Some(Workflow { unbegun, ..Workflow::default() });
    }
    let Some(workflow) = &mut state.workflow else { return };
    match fact {
        Fact::Workflow(fact) => workflow.apply(fact),
        Fact::Call(_, CallFact::Opened { action, .. }) => {
            workflow.unbegun = None;
            workflow.steps_opened += u64::from(action.step().is_some());
        }
        Fact::ItemEnded(Item { receipt: Some(receipt), .. })
            if receipt.origin == CallOrigin::Host =>
        {
            workflow.steps_ended += 1;
            if workflow.code == Code::Suspended {
                workflow.code = Code::Running;
            }
        }
        _ => {}
    }
}

impl Workflow {
    fn apply(&mut self, fact: &WorkflowFact) {
        match fact {
            WorkflowFact::Started { .. } => {}
            WorkflowFact::Suspended => self.code = Code::Suspended,
            WorkflowFact::Stalled { cause } => self.code = Code::Stalled(cause.clone()),
            WorkflowFact::Resumed => self.code = Code::Running,
            WorkflowFact::Signalled { name, value } => {
                self.signals.push((name.clone(), value.clone()))
            }
            WorkflowFact::SignalTaken { name } => {
                if let Some(at) = self.signals.iter().position(|(own, _)| own == name) {
                    self.signals.remove(at);
                }
            }
            WorkflowFact::Cancelled => self.is_cancelled = true,
        }
    }
}

impl State {
    /// Whether it is a workflow whose code is not to run at present.
    pub(in crate::owner) fn is_suspended(&self) -> bool {
        self.workflow.as_ref().is_some_and(|it| it.code != Code::Running)
    }

    /// Whether it is a workflow that other code may be able to take further.
    pub fn is_stalled(&self) -> bool {
        self.turn.is_some()
            && self.workflow.as_ref().is_some_and(|it| matches!(it.code, Code::Stalled(_)))
    }
}

/// `None` for any other thread.
pub(in crate::owner) fn activity(state: &State) -> Option<Activity> {
    if let Code::Stalled(cause) = &state.workflow.as_ref()?.code {
        return Some(private::activity(ActivityState::Blocked, cause));
    }
    let steps = || state.calls.open.iter().filter_map(|call| Some((call, call.action.step()?)));
    let Some((call, step)) =
        steps().find(|(_, step)| step.kind == StepKind::Effect).or(steps().next())
    else {
        return Some(private::activity(ActivityState::Working, "running its code"));
    };
    let how =
        if step.kind == StepKind::Effect { ActivityState::Working } else { ActivityState::Waiting };
    let until_ms = if let Some(Wait::Time(at)) = call.wait() { Some(at) } else { None };
    Some(Activity {
        until_ms,
        ..private::activity(how, format!("{} {}", step.kind.word(), step.name))
    })
}
