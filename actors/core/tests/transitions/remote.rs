use selvedge_core::tools::ExecutorAction;

use crate::harness::*;

fn with_task(limit: Option<&str>) -> Harness {
    let remote = Remote { label: "big".into(), shares: 2, ..Remote::default() };
    let mut settings = Settings::new("/work");
    settings.thread_budget.cost = limit.map(|dollars| dollars.parse().unwrap());
    let mut thread =
        Harness::with(Origin { remote: Some(remote), ..Origin::default() }, settings, Vec::new());
    thread.send("go").forget();
    thread
}

#[test]
fn a_task_stands_in_for_the_model() {
    assert!(matches!(with_task(None).action(), Some(ExecutorAction::RunTask(_))));
}

#[test]
fn it_reserves_its_share_of_the_limit() {
    assert_eq!(with_task(Some("4")).state.summary().reserved, "2".parse().unwrap());
}

#[test]
fn input_is_passed_on_to_the_worker() {
    assert_eq!(with_task(None).send("also").facts_of("Remote"), ["Ordered"]);
}

#[test]
fn the_turn_ends_with_the_task() {
    let end = TaskEnd {
        end: Some(TurnEnd::Completed),
        answer: "done".into(),
        goal: None,
        controls_taken: 0,
    };
    let mut thread = with_task(None);
    thread.report(CallResult::of(Product::Task(end)));
    thread.report(OperationResult::Diffed { diff: Diff::default(), uncertain: Vec::new() });
    assert_eq!(thread.last_end(), Some(TurnEnd::Completed));
}
