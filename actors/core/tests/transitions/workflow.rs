use selvedge_core::{
    owner::workflow::{Progress, WorkflowFact},
    tools::{HostStep, StepKind},
};

use crate::harness::*;

fn running() -> Harness {
    let started = WorkflowFact::Started { name: "code".into(), input: "null".into() };
    let mut workflow =
        Harness::with(Origin::default(), Settings::new("/work"), vec![started.into()]);
    workflow.forget();
    workflow
}

#[test]
fn code_that_only_waits_is_suspended_until_a_step_ends() {
    let sleep = HostStep {
        position: 0,
        name: "nap".into(),
        is_clean_up: false,
        kind: StepKind::Sleep { ms: 500 },
    };
    let mut workflow = running();
    workflow.report(OperationResult::Workflow(Progress::Steps {
        opened: vec![sleep],
        ended: Vec::new(),
    }));
    assert_eq!(
        workflow
            .report(OperationResult::Workflow(Progress::Waits { seen: 0 }))
            .facts_of("Workflow"),
        ["Suspended"]
    );
    assert!(workflow.owed().is_none());
    assert!(workflow.wait(500).owed().is_some());
}

#[test]
fn code_that_cannot_go_on_stalls_until_it_is_retried() {
    let mut workflow = running();
    let stalls = OperationResult::Workflow(Progress::Stalls { cause: "it panicked".into() });
    assert_eq!(workflow.report(stalls).facts_of("Workflow"), ["Stalled"]);
    assert_eq!(workflow.tell(Input::Retry { settings: None }).facts_of("Workflow"), ["Resumed"]);
}

#[test]
fn an_interrupt_lets_the_code_clean_up() {
    let mut workflow = running();
    assert_eq!(workflow.tell(Input::Interrupt { turn: None }).facts_of("Workflow"), ["Cancelled"]);
    assert_eq!(workflow.last_end(), None);
}

#[test]
fn the_turn_ends_when_the_code_returns() {
    assert_eq!(
        running().report(CallResult::saying(Outcome::Succeeded, "1")).last_end(),
        Some(TurnEnd::Completed)
    );
}
