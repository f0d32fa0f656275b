use crate::rig::*;

fn after(faults: Value) -> Value {
    json!({ "say": "at last", "faults": faults })
}

#[test]
fn each_api_gets_its_key_effort_schema_picture_and_cache_hint() {
    let mut rig = Rig::new();
    let provider = |api| {
        format!(
            "[model_providers.k{api}]\nbase_url = '{}'\nwire_api = '{api}'\nenv_key = 'MY_KEY'\n",
            rig.model.url
        )
    };
    rig.configure(&["chat", "responses", "anthropic"].map(provider).concat());
    rig.env = vec![("MY_KEY", "very-secret-key".into()), ("SELVEDGE_LOG", "trace".into())];
    let mut thread = rig.start().thread(json!({}));
    let picture = json!({ "type": "image", "url": "data:image/gif;base64,R0lGODlhAQABAAAAADs=" });
    let table = [
        (
            "kchat/a",
            [
                "/headers/authorization",
                "/reasoning_effort",
                "/response_format/json_schema/schema",
                "/stream_options",
            ],
        ),
        (
            "kresponses/b",
            [
                "/headers/authorization",
                "/reasoning/effort",
                "/text/format/schema",
                "/prompt_cache_key",
            ],
        ),
        (
            "kanthropic/c",
            [
                "/headers/x-api-key",
                "/output_config/effort",
                "/output_config/format/schema",
                "/cache_control",
            ],
        ),
    ];
    let empty_object = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    for (model, [key, effort, schema, hint]) in table {
        let mut params = Thread::input(
            &[shell("env"), say("{}")],
            json!({ "model": model, "effort": "high", "outputSchema": empty_object }),
        );
        params["input"].as_array_mut().unwrap().push(picture.clone());
        let turn = thread.ask("turn/start", params)["turn"]["id"].take();
        assert_eq!(thread.finished(&turn)["status"], "completed");
        let request = rig.model.last_request();
        let at = |pointer| {
            request.pointer(pointer).unwrap_or_else(|| panic!("{model} has no {pointer}"))
        };
        assert_eq!(
            json!([at(effort), at(schema), at(hint).is_null()]),
            json!(["high", empty_object, false])
        );
        has(at(key), "very-secret-key");
        has(&request, "R0lGODlhAQABAAAAADs=");
    }
    thread.submit(&[after(json!([{ "status": 401, "message": "{key} is wrong" }]))]);
    assert_eq!(
        thread.settled(4)[3]["error"]["message"],
        "HTTP 401: [key] is wrong (the key is from MY_KEY)"
    );
    assert_eq!(rig.sh("grep -rla very-secret-key ../home ../stderr || true"), "");
}

#[test]
fn a_key_alone_selects_a_model_and_a_missing_one_says_what_to_do() {
    let mut rig = Rig::new();
    rig.write("../home/config.toml", format!("[model_providers.anthropic]\nbase_url = '{}'\nwire_api = 'anthropic'\nenv_key = 'ANTHROPIC_API_KEY'", rig.model.url));
    assert_eq!(rig.refusal(&["run", "hi"]).lines().count(), 3);
    rig.cli(&["daemon", "start"]);
    rig.env.push(("ANTHROPIC_API_KEY", "a key".into()));
    has(rig.refusal(&["run", "hi"]), "selvedge daemon restart");
    rig.cli(&["daemon", "restart"]);
    assert_eq!(rig.cli(&["run", "--continue", &script(&[])]), "done\n");
}

#[test]
fn a_stall_is_retried_visibly_and_then_a_fallback_takes_over() {
    let mut rig = Rig::new();
    rig.configure(&format!("model_max_retries = 1\nmodel_fallbacks = ['messages/spare']\n[model_providers.slow]\nbase_url = '{}'\nstream_idle_timeout_ms = 300", rig.model.url));
    let mut thread = rig.start().thread(json!({ "model": "slow/first" }));
    thread.run(&[after(json!(["stall", { "status": 503 }]))]);
    has(thread.expect("error"), "sent nothing");
    thread
        .expect_where("error", |params| params.to_string().contains("switching to messages/spare"));
    assert_eq!(each(&rig.model.requests(), "model"), ["first", "first", "spare"]);
}

#[test]
fn a_long_rate_limit_parks_the_turn_across_a_restart_and_can_be_interrupted() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[after(json!([{ "status": 429, "retry_after": "7200" }]))]);
    has(thread.expect("error"), "trying again in 7200");
    let mut thread = rig.restart(&thread);
    assert_eq!(each(&thread.turns(), "status"), ["inProgress"]);
    thread.ask("turn/interrupt", json!({}));
    assert_eq!(
        (each(&thread.settled(1), "status"), rig.model.requests().len()),
        (vec![json!("interrupted")], 1)
    );
    thread.run(&[]);
}

#[test]
fn budgets_count_across_restarts_and_end_the_turn_by_name() {
    let mut rig = Rig::new();
    let mut thread = rig.start().thread(json!({ "budget": { "tokens": 400 } }));
    thread.ask(
        "turn/start",
        Thread::input(
            &[shell(&format!("echo in > running; {HOLD}")), shell("true"), shell("true")],
            json!({ "budget": { "modelCalls": 2 } }),
        ),
    );
    rig.await_file("running");
    let mut thread = rig.restart(&thread);
    rig.release();
    has(&thread.settled(1)[0]["error"], "model calls");
    assert_eq!(rig.model.requests().len(), 2);

    thread.ask(
        "turn/start",
        Thread::input(&[shell("sleep 60")], json!({ "budget": { "seconds": 1 } })),
    );
    has(&thread.settled(2)[1]["error"], "seconds");
    thread.submit(&[shell("true"), shell("true")]);
    has(&thread.settled(3)[2]["error"], "tokens");
}

#[test]
fn the_prompt_is_compacted_with_headroom_on_overflow_and_on_request_and_history_stays() {
    let (rig, mut thread) = Rig::with_thread();
    let compactions = |thread: &mut Thread| {
        json!(thread.turns()).to_string().matches("contextCompaction").count()
    };
    thread.run(&[shell("seq 5000"), json!({ "say": "full", "tokens": 120_000 })]);
    thread.run(&[]);
    assert_eq!(compactions(&mut thread), 1);
    thread.run(&[after(json!([{ "status": 400, "message": "prompt is too long" }]))]);
    assert_eq!(compactions(&mut thread), 2);
    thread.ask("thread/compact/start", json!({}));
    thread.settled(4);
    assert_eq!(compactions(&mut thread), 3);

    thread.run(&[]);
    assert!(!rig.model.last_request().to_string().contains("4999"));
    has(&thread.turns()[0], "4999");
}

#[test]
fn a_loop_of_compactions_ends_the_turn_and_not_the_thread() {
    let (_rig, mut thread) = Rig::with_thread();
    let turn = thread
        .submit(&[json!({ "always": { "status": 400, "message": "context_length_exceeded" } })]);
    assert_eq!(thread.finished(&turn)["error"]["codexErrorInfo"], "contextWindowExceeded");
    thread.run(&[]);
}

#[test]
fn instructions_come_from_the_config_and_from_each_agents_md_down_to_the_folder() {
    let mut rig = Rig::new();
    rig.configure("instructions = 'Be brief.'\ntools = ['exec_command']");
    [
        ("AGENTS.md", "\u{feff}top\r\n"),
        ("a/b/AGENTS.md", "bottom"),
        ("a/c/AGENTS.md", "beside"),
        ("../AGENTS.md", "above"),
    ]
    .iter()
    .for_each(|(name, words)| rig.write(name, words));
    rig.make_repository();
    let cwd = rig.work.join("a/b");
    rig.start().thread(json!({ "cwd": cwd })).run(&[]);
    let request = rig.model.last_request();
    let system = request["messages"][0]["content"].as_str().unwrap();
    assert!(
        system.starts_with("Be brief.")
            && system.find("\ntop").unwrap() < system.find("\nbottom").unwrap(),
        "{system}"
    );
    assert!(
        !system.contains("beside")
            && !system.contains("above")
            && list(&request["tools"]).len() == 1,
        "{system}"
    );
}

#[test]
fn signed_reasoning_is_not_sent_under_other_instructions() {
    let mut rig = Rig::new();
    let mut thread = rig.start().thread(json!({ "model": "messages/m" }));
    let is_signed = || rig.model.last_request()["messages"].to_string().contains("signature");
    thread.run(&[json!({ "think": "hm", "say": "yes" })]);
    thread.id = thread.ask("thread/fork", json!({}))["thread"]["id"].as_str().unwrap().into();
    thread.run(&[]);
    assert!(is_signed());
    thread.ask("thread/settings/update", json!({ "developerInstructions": "Be brief." }));
    thread.run(&[]);
    assert!(!is_signed());
}

#[test]
fn a_model_that_takes_no_pictures_or_cannot_reason_still_finishes_its_turn() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0;");
    thread.run(&[
        call("view_image", json!({ "path": "dot.gif" })),
        json!({ "say": "ok", "faults": [{ "status": 400 }] }),
    ]);
    has(&rig.model.results()[0], "could not be shown");

    thread.ask("thread/settings/update", json!({ "model": "responses/old" }));
    let refusal =
        json!({ "status": 400, "message": "Encrypted content is not supported with this model." });
    thread.run(&[json!({ "say": "ok", "faults": [refusal] })]);
    assert_eq!(rig.model.last_request().get("include"), None);
}

#[test]
fn a_turn_waits_for_a_daemon_that_has_its_key_and_the_environment_file_gives_it() {
    let mut rig = Rig::new();
    let url = &rig.model.url;
    rig.configure(&format!(
        "[model_providers.keyed]\nbase_url = '{url}'\nwire_api = 'chat'\nenv_key = 'THE_KEY'"
    ));
    rig.write("../home/environment", "\u{feff}# keys\r\n\r\nTHE_KEY=from-the-file\r\n");
    let mut thread = rig.start().thread(json!({ "model": "keyed/m" }));
    thread.submit(&[shell(&format!("echo \"[$THE_KEY]\" > running; {HOLD}"))]);
    assert_eq!(rig.await_file("running"), "[]\n");
    assert_eq!(rig.model.last_request()["headers"]["authorization"], "Bearer from-the-file");
    rig.write("../home/environment", "");
    let mut thread = rig.restart(&thread);
    rig.release();
    has(thread.expect_where("error", |params| params["willRetry"] == true), "THE_KEY is not set");
}

#[test]
fn the_time_that_the_daemon_is_down_is_not_counted() {
    let (mut rig, mut thread) = Rig::with_thread();
    let steps = [shell(&format!("echo in > running; {HOLD}"))];
    thread.ask("turn/start", Thread::input(&steps, json!({ "budget": { "seconds": 5 } })));
    rig.await_file("running");
    rig.kill();
    rig.release();
    // The passing of time is what is tested.
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(rig.restart(&thread).settled(1)[0]["status"], "completed");
}

#[test]
fn tools_can_be_left_out_by_name_and_a_schema_of_alternatives_is_made_plain() {
    let mut rig = Rig::new();
    rig.configure("tools = ['!view_image']");
    let schema = json!({
        "anyOf": [{
            "properties": { "a": { "type": "string" } },
        }, { "properties": { "b": { "type": "number" } } }],
    });
    let tools = json!([{ "name": "either", "description": "", "inputSchema": schema }]);
    rig.start().thread(json!({ "model": "responses/m", "dynamicTools": tools })).run(&[]);
    let offered = list(&rig.model.last_request()["tools"]);
    let names = each(&offered, "name");
    assert!(names.contains(&json!("exec_command")) && !names.contains(&json!("view_image")));
    assert_eq!(
        offered.last().unwrap()["parameters"],
        json!({ "type": "object", "properties": { "a": { "type": "string" }, "b": { "type": "number" } } })
    );
}

#[test]
fn an_effort_that_the_model_refuses_is_dropped_with_a_warning() {
    let (_rig, mut thread) = Rig::with_thread();
    let refusal = json!({ "status": 400, "message": "Unsupported parameter: 'reasoning_effort'" });
    let step = json!({ "say": "hello", "faults": [refusal] });
    thread.ask("turn/start", Thread::input(&[step], json!({ "effort": "high" })));
    has(&thread.expect("warning")["params"]["message"], "effort");
}
