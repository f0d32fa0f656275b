use crate::harness::*;

fn pursuing() -> Harness {
    let mut thread = Harness::new();
    thread
        .submit(
            "go",
            TurnOptions { goal: Some(Goal::new("go")), ..TurnOptions::default() },
            Route::Start,
        )
        .gather();
    thread
}

fn status(thread: &Harness) -> GoalStatus {
    thread.state.goal().unwrap().status
}

#[test]
fn a_completed_turn_is_followed_by_a_round() {
    let mut thread = pursuing();
    thread.say("half of it");
    assert_eq!(status(&thread), GoalStatus::Active);
    assert!(thread.state.active_turn().is_some());
}

#[test]
fn with_no_check_the_model_says_when_it_is_complete() {
    assert_eq!(
        status(pursuing().call("update_goal", json!({ "status": "complete" })).say("done")),
        GoalStatus::Complete
    );
}

#[test]
fn the_model_can_say_that_it_is_blocked() {
    let blocked = json!({ "status": "blocked", "reason": "no key" });
    assert_eq!(status(pursuing().call("update_goal", blocked).say("stuck")), GoalStatus::Blocked);
}

#[test]
fn an_interrupt_pauses_it_and_a_message_takes_it_up() {
    let mut thread = pursuing();
    assert_eq!(status(thread.tell(Input::Interrupt { turn: None })), GoalStatus::Paused);
    assert_eq!(status(thread.send("go on")), GoalStatus::Active);
}
