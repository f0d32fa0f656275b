use crate::harness::*;

#[test]
fn an_answer_ends_the_turn() {
    let mut thread = Harness::sampling();
    assert_eq!(thread.say("done").facts_of("Turn"), ["Used", "Ending", "Ended"]);
    assert_eq!(thread.last_end(), Some(TurnEnd::Completed));
}

#[test]
fn a_fault_backs_off_until_it_is_due() {
    let mut thread = Harness::sampling();
    let fault = OperationResult::Faulted(Fault::new(FaultKind::Transient, "busy"));
    assert_eq!(thread.report(fault).facts_of("Turn"), ["Faulted"]);
    assert_eq!(thread.wait(60_000).facts_of("Turn"), ["Entered"]);
}

#[test]
fn a_response_that_the_output_limit_cut_is_continued() {
    let mut response = Response::new([Said::Text("half".into())]);
    response.ending = Ending::OutputLimit;
    assert_eq!(Harness::sampling().respond(response).facts_of("Turn"), ["Used", "Cut", "Entered"]);
}

#[test]
fn a_restart_gives_the_request_up_and_asks_again() {
    assert_eq!(Harness::sampling().tell(Input::Restarted).facts_of("Turn"), ["Voided", "Entered"]);
}

#[test]
fn a_spent_budget_of_seconds_is_not_taken_for_one_of_dollars() {
    let mut settings = Settings::new("/work");
    settings.thread_budget.seconds = Some(5);
    let mut thread = Harness::with(Origin::default(), settings, Vec::new());
    thread.send("go").gather().wait(5000);
    assert_eq!(thread.state.job_status().spent_limit, Some(SpentLimit::Seconds));
}
