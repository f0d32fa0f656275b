use crate::harness::*;

#[test]
fn a_spawn_makes_a_busy_child() {
    let mut parent = Harness::sampling();
    assert_eq!(
        parent.call("spawn_agent", json!({ "message": "help" })).facts_of("Agents"),
        ["Posted", "Posted"]
    );
    assert!(parent.state.has_busy_children());
}

#[test]
fn a_parent_whose_turn_has_ended_waits_for_its_child() {
    let mut parent = Harness::sampling();
    parent.call("spawn_agent", json!({ "message": "help" })).say("asked");
    assert_eq!(parent.state.activity().state, ActivityState::Waiting);
}

#[test]
fn one_response_cannot_spawn_more_than_the_tree_has_room_for() {
    let spawn = |id| Said::Call(ToolCall::new(id, "spawn_agent", r#"{"message": "help"}"#));
    let mut parent = Harness::sampling();
    parent.respond(Response::new([spawn("one"), spawn("two")]));
    assert_eq!(parent.state.children().count(), 1);
}
