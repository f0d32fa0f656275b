use crate::harness::*;

#[test]
fn an_absent_thread_is_created() {
    assert_eq!(Harness::new().facts_of("Thread"), ["Created", "Configured"]);
}

#[test]
fn a_request_starts_a_turn() {
    assert_eq!(Harness::new().send("go").facts_of("Turn"), ["Started", "Steered", "Entered"]);
}

#[test]
fn a_request_joins_the_running_turn() {
    assert_eq!(Harness::sampling().send("also").facts_of("Turn"), ["Steered"]);
}

#[test]
fn a_queued_request_starts_a_turn_once_the_thread_is_idle() {
    let mut thread = Harness::sampling();
    assert_eq!(
        thread.submit("later", TurnOptions::default(), Route::Queue).facts_of("Thread"),
        ["Queued"]
    );
    assert_eq!(thread.say("done").facts_of("Thread"), ["Unqueued"]);
}

#[test]
fn an_interrupt_pauses_the_queue() {
    let mut thread = Harness::sampling();
    thread.submit("later", TurnOptions::default(), Route::Queue).forget();
    assert_eq!(thread.tell(Input::Interrupt { turn: None }).facts_of("Thread"), ["Paused"]);
    assert_eq!(thread.state.queue().len(), 1);
}

#[test]
fn a_running_turn_cannot_be_reverted() {
    let revert = Input::Revert { first: 1, prompt: Vec::new() };
    assert!(matches!(Harness::sampling().try_tell(revert), Err(selvedge_core::Error::Busy)));
}
