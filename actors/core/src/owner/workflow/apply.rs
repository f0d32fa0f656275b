//! How each fact changes the state.

use super::{
    WorkflowFact,
    state::{Code, Workflow},
};
use crate::{
    owner::{CallFact, Fact, State},
    tools::RunWorkflow,
    types::*,
};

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
