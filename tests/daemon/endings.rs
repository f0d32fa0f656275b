//! Responses that end abnormally, and prompts that a provider keeps refusing.

use crate::rig::*;

fn cut(mut step: Value) -> Value {
    step["finish"] = "length".into();
    step
}

fn ends(thread: &mut Thread, steps: &[Value]) -> Value {
    let turn = thread.submit(steps);
    thread.finished(&turn)
}

fn refuse_where(rig: &Rig, is_bad: impl Fn(&str) -> bool + Send + 'static) {
    rig.model.overrule(move |request| is_bad(&request.to_string()).then(|| failing(400, "no")));
}

#[test]
fn an_empty_or_oddly_ended_reply_is_asked_for_again_and_a_refused_one_runs_nothing() {
    let (rig, mut thread) = Rig::with_thread();
    let touch = |finish: &str| json!({ "calls": shell("echo x > ran")["calls"], "finish": finish });
    for (step, words, requests) in [
        (say(" "), "empty", 4),
        (touch("abort"), "abort", 4),
        (touch("content_filter"), "refused", 1),
    ] {
        let before = rig.model.requests().len();
        has(&ends(&mut thread, &[step])["error"]["message"], words);
        assert_eq!((rig.model.requests().len() - before, &*rig.read("ran")), (requests, ""));
    }
    thread.run(&[]);
}

#[test]
fn text_that_the_output_limit_cut_is_continued_and_given_whole() {
    let rig = Rig::new();
    rig.model.overrule(|request| {
        Some(match request.to_string().matches("Go on from the very character").count() {
            0 => cut(say("one, tw")),
            1 => cut(say("o, thr")),
            _ => say("ee"),
        })
    });
    assert_eq!(rig.cli(&["run", "count"]), "one, two, three\n");
}

#[test]
fn calls_that_are_cut_never_run_and_end_the_turn_after_a_few_tries() {
    let (rig, mut thread) = Rig::with_thread();
    has(&ends(&mut thread, &[cut(shell("echo x > ran"))])["error"]["message"], "max_output_tokens");
    assert_eq!((rig.model.requests().len(), thread.receipts().len()), (4, 0));
}

#[test]
fn a_model_that_repeats_a_failing_call_is_told_and_then_stopped() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&vec![shell("echo x >> tries; wc -l tries; false"); 8]);
    has(&ends(&mut thread, &vec![shell("false"); 20])["error"]["message"], "same failing call");
    assert_eq!(thread.receipts().len(), 8 + 6);
    assert_eq!(rig.model.last_request().to_string().matches("same call three times").count(), 1);
}

#[test]
fn an_overflow_in_unknown_words_is_found_by_its_size() {
    let (rig, mut thread) = Rig::with_thread();
    refuse_where(&rig, |request| request.len() > 70_000);
    for _ in 0..4 {
        thread.run(&[shell("seq 100000 103000")]);
    }
    has(json!(thread.turns()), "contextCompaction");
}

#[test]
fn a_bad_setting_costs_a_long_prompt_nothing() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("seq 100000 103000")]);
    refuse_where(&rig, |_| true);
    for _ in 0..3 {
        assert_eq!(ends(&mut thread, &[say("kept")])["status"], "failed");
    }
    refuse_where(&rig, |_| false);
    thread.run(&[]);
    let prompt = rig.model.last_request().to_string();
    assert_eq!((prompt.matches("kept").count(), prompt.contains("102999")), (3, true));
}

#[test]
fn what_a_provider_keeps_refusing_fails_one_turn_and_is_left_out_of_the_next() {
    let (rig, mut thread) = Rig::with_thread();
    refuse_where(&rig, |request| request.contains("zebrafinch"));
    assert_eq!(ends(&mut thread, &[shell("echo zebra''finch")])["status"], "failed");
    thread.run(&[]);
    has(rig.model.last_request(), "was left out");
}

#[test]
fn only_the_tools_whose_schemas_are_refused_are_left_out() {
    let mut rig = Rig::new();
    refuse_where(&rig, |request| request.contains("poison"));
    let tool = |(name, title): (&str, &str)| json!({ "name": name, "description": "", "inputSchema": { "title": title, "properties": { "rows": { "type": "array" } } } });
    let tools = [("a", ""), ("b", "poison"), ("c", ""), ("d", ""), ("e", "poison")].map(tool);
    let mut thread = rig.start().thread(json!({ "model": "responses/m", "dynamicTools": tools, "config": { "tools": ["a", "b", "c", "d", "e"] } }));
    thread.run(&[]);
    let offered = list(&rig.model.last_request()["tools"]);
    assert_eq!(each(&offered, "name"), ["a", "c", "d"]);
    assert_eq!(offered[0]["parameters"]["properties"]["rows"]["items"], json!({}));
    has(thread.expect("warning"), "the schema of b");
}

#[test]
fn a_field_that_a_model_demands_is_added_from_then_on() {
    let (rig, mut thread) = Rig::with_thread();
    rig.model.overrule(|request| {
        let lacks =
            |it: &Value| it.get("tool_calls").is_some() && it.get("reasoning_content").is_none();
        list(&request["messages"])
            .iter()
            .any(lacks)
            .then(|| failing(400, "reasoning_content is missing"))
    });
    thread.run(&[shell("true"), shell("true")]);
    assert_eq!(rig.model.requests().len(), 4);
}

#[test]
fn a_large_picture_is_scaled_down_before_it_is_sent() {
    use base64::{Engine, prelude::BASE64_STANDARD};

    let (rig, mut thread) = Rig::with_thread();
    image::GrayImage::new(8000, 400).save(rig.work.join("wide.png")).unwrap();
    thread.run(&[call("view_image", json!({ "path": "wide.png" }))]);
    let request = rig.model.last_request().to_string();
    let sent = request.split("base64,").nth(1).unwrap().split('"').next().unwrap();
    let sent = image::load_from_memory(&BASE64_STANDARD.decode(sent).unwrap()).unwrap();
    assert_eq!((sent.width(), sent.height()), (2000, 100));
}

#[test]
fn an_interrupted_answer_keeps_the_text_that_was_being_read() {
    let (rig, mut thread) = Rig::with_thread();
    let turn = thread.submit(&[json!({ "say": "half an answer", "faults": ["stall"] })]);
    let read = thread.expect("item/agentMessage/delta")["params"]["delta"].take();
    rig.cli(&["interrupt"]);
    thread.finished(&turn);
    has(rig.cli(&["show"]), &format!("\n{}", read.as_str().unwrap().trim()));
}
