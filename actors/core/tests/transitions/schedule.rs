use selvedge_core::owner::schedule::{Order, ScheduleFact};

use crate::harness::*;

fn each_minute() -> Harness {
    let routine = Routine {
        when: When::Every(60),
        content: vec![Content::Text("look".into())],
        options: TurnOptions::default(),
        worktree: false,
        from: None,
        thread: None,
    };
    let added = ScheduleFact::Added { routine: routine.into(), next_at: Some(61_000) };
    let mut schedule = Harness::with(
        Origin { is_schedule: true, ..Origin::default() },
        Settings::new("/work"),
        vec![added.into()],
    );
    schedule.forget();
    schedule
}

fn end_of_run(failure: Option<&str>) -> Input {
    Input::Receive { message: AgentMessage::RunEnded { failure: failure.map(Into::into) } }
}

#[test]
fn it_fires_once_however_many_times_were_missed() {
    assert_eq!(each_minute().wait(3_600_000).facts_of("Schedule"), ["Fired"]);
}

#[test]
fn it_waits_for_its_run_to_end() {
    let mut schedule = each_minute();
    assert!(schedule.wait(60_000).forget().wait(60_000).facts_of("Schedule").is_empty());
    assert_eq!(schedule.tell(end_of_run(None)).facts_of("Schedule"), ["Ended", "Fired"]);
}

#[test]
fn the_third_failure_in_a_row_pauses_it() {
    let mut schedule = each_minute();
    for _ in 0..3 {
        schedule.wait(60_000).forget().tell(end_of_run(Some("it broke")));
    }
    assert_eq!(schedule.facts_of("Schedule"), ["Ended", "Paused"]);
}

#[test]
fn a_paused_one_does_not_fire() {
    let mut schedule = each_minute();
    assert_eq!(
        schedule.tell(Input::Schedule { order: Order::Pause }).wait(60_000).facts_of("Schedule"),
        ["Paused"]
    );
}

#[test]
fn a_time_that_a_wrong_clock_set_is_taken_back() {
    let mut schedule = each_minute();
    schedule.wait(365 * 86_400_000).tell(end_of_run(None)).forget();
    schedule.now = 2000;
    assert_eq!(schedule.wait(0).facts_of("Schedule"), ["Rescheduled"]);
}
