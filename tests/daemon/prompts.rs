//! The bytes that providers get, through random lives of a real daemon. The model refuses what a provider would.

use std::collections::HashMap;

use crate::rig::{providers::history, *};

const MODELS: [&str; 3] = ["chat/a", "responses/b", "messages/c"];

/// Each request with the one before it in its thread, unless something allowed the prompt to start afresh.
struct Ledger {
    seen: usize,
    last: HashMap<String, Value>,
    compared: usize,
}

impl Ledger {
    fn check(&mut self, rig: &Rig, thread: &str) {
        let requests = rig.model.requests();
        for request in &requests[std::mem::replace(&mut self.seen, requests.len())..] {
            let Some(earlier) = self
                .last
                .insert(thread.into(), request.clone())
                .filter(|earlier| earlier["model"] == request["model"])
            else {
                continue;
            };
            let fixed = |request: &Value| {
                json!([request["instructions"], request["system"], request["tools"]]).to_string()
            };
            // The Messages API joins the user's turns, so its last message may gain blocks.
            let [before, after] =
                [&earlier, request].map(|request| json!(history(request)).to_string());
            let open_end = if request["path"] == "/messages" { "]}]" } else { "]" };
            assert!(
                fixed(&earlier) == fixed(request)
                    && after.starts_with(before.strip_suffix(open_end).unwrap()),
                "{before}\n{after}"
            );
            self.compared += 1;
        }
    }
}

fn live(seed: u64) -> usize {
    let (mut rig, mut thread) = Rig::with_thread();
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut ledger = Ledger { seen: 0, last: HashMap::new(), compared: 0 };
    let pair =
        json!({ "say": "both", "calls": [["exec_command", { "cmd": "echo é" }], ["absent", "{"]] });
    for round in 0..10 {
        let steps = [
            pair.clone(),
            shell(&format!("echo {round}")),
            json!({ "say": "end", "faults": rng.choice([json!([]), json!([{ "status": 500 }])]) }),
        ];
        let turn = thread.ask(
            "turn/start",
            Thread::input(
                &steps,
                json!({ "model": rng.choice(MODELS).filter(|_| rng.u8(..3) == 0) }),
            ),
        )["turn"]["id"]
            .take();
        for _ in 0..rng.usize(..3) {
            (0..rng.usize(..8))
                .for_each(|_| drop(thread.ask("thread/read", json!({ "includeTurns": true }))));
            match rng.u8(..3) {
                0 => drop(thread.try_ask(
                    "turn/steer",
                    Thread::input(&steps[1..], json!({ "expectedTurnId": turn })),
                )),
                1 => drop(thread.try_ask("turn/interrupt", json!({}))),
                _ => thread = rig.restart(&thread),
            }
        }
        thread.settled(1);
        // A whole turn comes last, so that no request of an interrupted one is still on its way.
        thread.run(&[]);
        ledger.check(&rig, &thread.id);
        match rng.u8(..6) {
            0 => {
                thread.id =
                    thread.ask("thread/fork", json!({}))["thread"]["id"].as_str().unwrap().into()
            }
            1 => drop(thread.ask("thread/revert", json!({ "beforeTurnId": turn }))),
            2 => drop((thread.ask("thread/compact/start", json!({})), thread.settled(1))),
            _ => continue,
        }
        ledger.last = HashMap::new();
        ledger.seen = rig.model.requests().len();
    }
    ledger.compared
}

#[test]
fn every_prompt_is_valid_and_extends_the_one_before() {
    let compared: usize = (0..6)
        .map(|seed| {
            std::panic::catch_unwind(|| live(seed)).unwrap_or_else(|_| panic!("seed {seed}"))
        })
        .sum();
    assert!(compared > 60, "only {compared} pairs were compared");
}
