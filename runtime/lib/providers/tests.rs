//! Real streams are untidy.

use std::sync::Arc;

use futures::{StreamExt, executor::block_on, stream};
use serde_json::{Value, json};

use super::{Body, Provider, WireApi, http};
use crate::{
    Entry, ModelName, Request, Response, Said,
    model::{Cause, Chunk, Ending, Fault, FaultKind},
};

/// The stream comes a byte at a time, so every character is split.
fn read(api: WireApi, events: &[Value]) -> Result<Response, Fault> {
    let text: String = events
        .iter()
        .map(|event| {
            format!(
                ": ping\r\ndata: {}\r\n\r\n",
                event.as_str().map_or(event.to_string(), Into::into)
            )
        })
        .collect();
    let chunks = block_on(
        http::decode(api, stream::iter(text.as_bytes().chunks(1).map(Ok))).collect::<Vec<_>>(),
    );
    let done = |chunk| if let Chunk::Done(response) = chunk { Some(response) } else { None };
    chunks
        .into_iter()
        .find_map(|chunk| chunk.map(done).transpose())
        .unwrap_or(Err(Fault::new(FaultKind::Transient, "cut short")))
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

fn piece(
    index: impl Into<Value>,
    id: impl Into<Value>,
    name: impl Into<Value>,
    arguments: impl Into<Value>,
) -> Value {
    delta(json!({
        "tool_calls": [{
            "index": index.into(),
            "id": id.into(),
            "function": { "name": name.into(), "arguments": arguments.into() },
        }],
    }))
}

#[track_caller]
fn check(events: &[Value], expected: &[&str]) {
    let call = |said: &Said| {
        if let Said::Call(call) = said {
            Some(format!("{}:{}:{}", call.id, call.name, call.arguments))
        } else {
            None
        }
    };
    let response = read(WireApi::Chat, &[events, &[json!("[DONE]")]].concat()).unwrap();
    assert_eq!(
        response.parts.iter().filter_map(|part| call(&part.said)).collect::<Vec<_>>(),
        expected
    );
}

/// The request that follows `response`, to the model that gave it and to another.
fn sent_back(api: WireApi, response: Response) -> [String; 2] {
    let entry =
        json!({ "Assistant": { "model": ModelName::new("p", "same"), "parts": response.parts } });
    ["same", "other"].map(|name| {
        let mut request = Request::default();
        request.model = ModelName::new("p", name);
        request.entries = vec![Arc::new(serde_json::from_value::<Entry>(entry.clone()).unwrap())];
        let provider = Provider::new("", api);
        let info = Default::default();
        String::from_utf8(
            Body { request: &request, provider: &provider, info, quirks: &[] }.encode().concat(),
        )
        .unwrap()
    })
}

#[test]
fn parallel_calls_that_all_have_index_0() {
    check(
        &[piece(0, "a", "f", "{\"x\""), piece(0, (), (), ":1}"), piece(0, "b", "g", "{}")],
        &["a:f:{\"x\":1}", "b:g:{}"],
    );
}

#[test]
fn parallel_calls_that_interleave() {
    check(
        &[
            piece(0, "a", "f", "{"),
            piece(1, "b", "g", "{"),
            piece(0, (), (), "}"),
            piece(1, (), (), "}"),
        ],
        &["a:f:{}", "b:g:{}"],
    );
}

#[test]
fn a_name_that_comes_after_its_id() {
    check(&[piece(0, "a", (), ()), piece(0, "", "f", "{"), piece(0, "a", "f", "}")], &["a:f:{}"]);
}

#[test]
fn arguments_as_an_object() {
    check(&[piece(0, "a", "f", json!({ "x": 1 }))], &["a:f:{\"x\":1}"]);
}

#[test]
fn a_call_that_finishes_with_stop() {
    check(&[piece(0, "a", "f", "{}"), finish("stop")], &["a:f:{}"]);
}

#[test]
fn missing_or_repeated_ids() {
    check(&[piece((), (), "f", "{}"), piece((), (), "f", "{}")], &[":f:{}", ":f:{}"]);
    check(&[piece(0, "a", "f", "{}"), piece(1, "a", "f", "{}")], &["a:f:{}", "a:f:{}"]);
}

#[test]
fn length_in_the_middle_of_arguments_goes_back_as_valid_json() {
    let response =
        read(WireApi::Chat, &[piece(0, "a", "f", "{\"cmd\": \"rm -rf /t"), finish("length")])
            .unwrap();
    assert_eq!(response.ending, crate::model::Ending::OutputLimit);
    assert!(sent_back(WireApi::Chat, response)[0].contains(r#""arguments":"{}""#));
}

#[test]
fn a_stream_that_just_stops_is_no_response() {
    assert_eq!(read(WireApi::Chat, &[piece(0, "a", "f", "{}")]).unwrap_err().message, "cut short");
}

#[test]
fn an_error_inside_a_200() {
    let table = [
        (
            WireApi::Chat,
            json!({ "error": { "code": 429, "message": "words" } }),
            FaultKind::RateLimited,
        ),
        (
            WireApi::Responses,
            json!({
                "type": "response.failed",
                "response": { "error": { "code": "context_length_exceeded", "message": "words" } },
            }),
            FaultKind::ContextLength,
        ),
        (
            WireApi::Responses,
            json!({ "type": "error", "code": "server_error", "message": "words" }),
            FaultKind::Transient,
        ),
        (
            WireApi::Anthropic,
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "words" } }),
            FaultKind::Transient,
        ),
    ];
    for (api, event, kind) in table {
        assert_eq!(read(api, &[event]), Err(Fault::new(kind, "words")));
    }
}

#[test]
fn a_character_split_between_chunks() {
    assert_eq!(
        read(WireApi::Chat, &[delta(json!({ "content": "語🧵" })), finish("stop")]).unwrap().parts
            [0]
        .said,
        Said::Text("語🧵".into())
    );
}

#[test]
fn reasoning_goes_back_verbatim_to_its_own_model_only_and_cached_tokens_are_counted() {
    let block = |index, block| {
        json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block,
        })
    };
    let more = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    let encrypted =
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque" });
    let table = [
        (
            WireApi::Chat,
            vec![delta(json!({ "reasoning_content": "opa" })), delta(json!({ "reasoning_content": "que" })), finish("stop"), json!({
                "usage": { "prompt_tokens": 10, "prompt_tokens_details": { "cached_tokens": 7 } },
            })],
            r#""reasoning_content":"opaque""#.into(),
        ),
        (
            WireApi::Responses,
            vec![json!({ "type": "response.output_item.done", "item": encrypted }), json!({
                "type": "response.completed",
                "response": {
                    "usage": { "input_tokens": 10, "input_tokens_details": { "cached_tokens": 7 } },
                },
            })],
            encrypted.to_string(),
        ),
        (
            WireApi::Anthropic,
            vec![
                json!({
                    "type": "message_start",
                    "message": { "usage": { "input_tokens": 3, "cache_read_input_tokens": 7 } },
                }),
                block(0, json!({ "type": "thinking", "thinking": "" })),
                more(json!({ "thinking": "hm" })),
                more(json!({ "signature": "opaque" })),
                block(1, json!({ "type": "redacted_thinking", "data": "opaque" })),
                json!({ "type": "message_stop" }),
            ],
            r#"{"type":"thinking","thinking":"hm","signature":"opaque"},{"type":"redacted_thinking","data":"opaque"}"#.into(),
        ),
    ];
    for (api, events, verbatim) in table {
        let response = read(api, &events).unwrap();
        assert_eq!((response.usage.input, response.usage.cached), (10, 7));
        let [same, other] = sent_back(api, response);
        assert!(same.contains(&verbatim) && !other.contains("opaque"), "{same}\n{other}");
    }
}

#[test]
fn a_delay_and_the_upstreams_words_are_read_from_the_body() {
    let fault =
        |body: Value| super::faults::of_response(429, &Default::default(), &body.to_string());
    let gemini =
        fault(json!([{ "error": { "code": 429, "details": [{}, { "retryDelay": "3600.5s" }] } }]));
    assert_eq!(gemini.retry_after.map(|wait| wait.as_millis()), Some(3_600_500));
    let metadata =
        json!({ "raw": "slow down", "headers": { "X-RateLimit-Reset": "9000000000000" } });
    let openrouter =
        fault(json!({ "error": { "message": "Provider returned error", "metadata": metadata } }));
    assert!(openrouter.message.ends_with("slow down") && openrouter.retry_after.is_some());
}

#[test]
fn only_the_listed_endings_are_normal() {
    let refused = |words: &str| Ending::Refused(words.into());
    let unknown = |words: &str| Ending::Unknown(words.into());
    let stop = |delta| {
        vec![json!({ "type": "message_delta", "delta": delta }), json!({ "type": "message_stop" })]
    };
    let incomplete = |reason| {
        vec![
            json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": reason } } }),
        ]
    };
    let completed =
        |item| vec![json!({ "type": "response.completed", "response": { "output": [item] } })];
    let table = [
        (WireApi::Chat, vec![finish("STOP")], Ending::Normal),
        (WireApi::Chat, vec![finish("content_filter")], refused("content_filter")),
        (WireApi::Chat, vec![delta(json!({ "refusal": "no" })), finish("stop")], refused("no")),
        (WireApi::Chat, vec![finish("abort")], unknown("abort")),
        (
            WireApi::Anthropic,
            stop(json!({ "stop_reason": "refusal", "stop_details": { "explanation": "why" } })),
            refused("why"),
        ),
        (
            WireApi::Anthropic,
            stop(json!({ "stop_reason": "schema_enforcement_failed" })),
            unknown("schema_enforcement_failed"),
        ),
        (
            WireApi::Anthropic,
            stop(json!({ "stop_reason": "model_context_window_exceeded" })),
            Ending::WindowFull,
        ),
        (WireApi::Responses, incomplete("content_filter"), refused("content_filter")),
        (WireApi::Responses, incomplete("max_messages"), unknown("incomplete max_messages")),
        (
            WireApi::Responses,
            completed(json!({ "type": "message", "content": [{ "refusal": "no" }] })),
            refused("no"),
        ),
        (
            WireApi::Responses,
            completed(json!({ "type": "message", "phase": "commentary" })),
            unknown("it has commentary and no answer"),
        ),
    ];
    for (api, events, ending) in table {
        assert_eq!(read(api, &events).unwrap().ending, ending);
    }
}

#[test]
fn a_phase_goes_back_to_any_model() {
    let item = json!({ "type": "message", "id": "msg_1", "phase": "final_answer", "content": [{ "text": "a" }] });
    let response = read(
        WireApi::Responses,
        &[json!({ "type": "response.completed", "response": { "output": [item] } })],
    );
    assert!(
        sent_back(WireApi::Responses, response.unwrap())
            .iter()
            .all(|text| text.contains("final_answer"))
    );
}

#[test]
fn hidden_thinking_and_a_reported_cost_are_counted() {
    let usage =
        json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40, "cost": 0.25 });
    let response = read(WireApi::Chat, &[finish("stop"), json!({ "usage": usage })]).unwrap();
    assert_eq!(
        (response.usage.output, response.usage.reasoning, response.cost.map(f64::from)),
        (30, 25, Some(0.25))
    );
}

#[test]
fn faults_say_whether_another_attempt_or_another_model_can_help() {
    let fault = |status, should_retry: &str, error: Value| {
        let headers = [("x-should-retry".parse().unwrap(), should_retry.parse().unwrap())]
            .into_iter()
            .collect();
        let fault =
            super::faults::of_response(status, &headers, &json!({ "error": error }).to_string());
        (fault.kind, fault.cause, fault.retry_after.map(|wait| wait.as_secs()))
    };
    let gone = Some(Cause::Unavailable);
    let daily = json!({ "details": [{ "violations": [{ "quotaId": "RequestsPerDay" }] }, { "retryDelay": "7s" }] });
    assert_eq!(fault(429, "", daily), (FaultKind::RateLimited, None, Some(3600)));
    assert_eq!(
        fault(400, "", json!({ "message": "Your credit balance is too low" })),
        (FaultKind::Unauthorized, gone, None)
    );
    assert_eq!(fault(404, "", json!({})), (FaultKind::Rejected, gone, None));
    assert_eq!(fault(400, "true", json!({})), (FaultKind::Transient, None, None));
    assert_eq!(fault(500, "false", json!({})), (FaultKind::Transient, gone, None));
    assert_eq!(super::faults::of_event(&json!({ "code": "bio_policy" })).kind, FaultKind::Rejected);
}
