use selvedge_core::tools::ExecutorAction;

use crate::harness::*;

/// Plays the runtime's own calls, with files that `files` names, up to the next check or request to the model.
fn with_files<'a>(thread: &'a mut Harness, files: &str) -> &'a mut Harness {
    loop {
        let digest = blake3::hash(files.as_bytes());
        let has_moved = thread.state.job().work().is_some_and(|work| work.digest != digest);
        let base = blake3::hash(b"base");
        let changed_files = usize::from(digest != base);
        let work = Work {
            digest,
            changes: digest,
            changed_files,
            base,
            listing: digest,
            began_at: 0,
            changed_dependencies: Vec::new(),
        };
        let collection =
            Collection { work, has_moved, has_rewritten_sources: false, check_changes: Vec::new() };
        match (thread.owed().map(|owed| owed.kind), thread.action()) {
            (Some(OperationKind::Gather { .. }), _) => thread.gather(),
            (Some(OperationKind::Diff { .. }), _) => thread
                .report(OperationResult::Diffed { diff: Diff::default(), uncertain: Vec::new() }),
            (_, Some(ExecutorAction::CollectWork(_))) => {
                thread.report(CallResult::of(Product::Collection(collection)))
            }
            (_, Some(ExecutorAction::MakeScratch(_) | ExecutorAction::RemoveScratch(_))) => {
                thread.report(CallResult::of(Product::Nothing))
            }
            _ => return thread,
        };
    }
}

fn started(goal: Goal) -> Harness {
    let mut thread = Harness::new();
    thread.submit(
        "fix it",
        TurnOptions { goal: Some(goal), ..TurnOptions::default() },
        Route::Start,
    );
    with_files(&mut thread, "base");
    thread
}

/// Its check failed before the work, and is now run on the model's files.
fn being_checked(goal: Goal) -> Harness {
    let mut thread = started(goal);
    with_files(thread.exit_with(1), "base").say("fixed");
    with_files(&mut thread, "fixed");
    thread
}

fn tested() -> Goal {
    Goal::new("fix it").until("test")
}

#[test]
fn the_check_runs_before_the_model_is_asked() {
    assert!(matches!(started(tested()).action(), Some(ExecutorAction::RunCheck(_))));
}

#[test]
fn a_pass_is_done() {
    let mut thread = being_checked(tested());
    with_files(thread.exit_with(0), "fixed");
    assert_eq!(thread.state.job_status().why, "its check failed before, and passes now");
}

#[test]
fn a_failure_goes_back_to_the_model() {
    let mut thread = being_checked(tested());
    assert!(with_files(thread.exit_with(1), "fixed").is_sampling());
}

#[test]
fn a_failed_hidden_check_is_unproven() {
    let mut goal = tested();
    goal.verify.push("hidden".into());
    let mut thread = being_checked(goal);
    with_files(thread.exit_with(0), "fixed").exit_with(1);
    assert_eq!(with_files(&mut thread, "fixed").state.job_status().outcome, JobOutcome::Unproven);
}

#[test]
fn other_files_are_checked_again() {
    let mut thread = being_checked(tested());
    with_files(thread.exit_with(0), "fixed").send("one more thing");
    with_files(&mut thread, "fixed").say("changed");
    assert!(matches!(
        with_files(&mut thread, "changed").action(),
        Some(ExecutorAction::RunCheck(_))
    ));
}
