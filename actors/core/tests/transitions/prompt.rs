use crate::harness::*;

#[test]
fn a_first_turn_gathers_the_system_prompt() {
    assert_eq!(Harness::new().send("go").gather().facts_of("Prompt"), ["Gathered"]);
}

#[test]
fn a_later_turn_keeps_it() {
    assert!(Harness::sampling().say("done").send("more").is_sampling());
}

#[test]
fn other_settings_make_it_stale() {
    let mut thread = Harness::sampling();
    let mut settings = Settings::new("/work");
    settings.extra_instructions = Some("Be brief.".into());
    thread.say("done").tell(Input::Configure { settings: Box::new(settings) }).send("more");
    assert!(matches!(thread.owed().unwrap().kind, OperationKind::Gather { .. }));
}
