use std::{
    ops::{Deref, DerefMut},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::{TIMEOUT, eventually, list, script};

pub struct Client {
    socket: WebSocket<UnixStream>,
    work: PathBuf,
    last_id: u64,
    /// Every notification and request so far.
    pub inbox: Vec<Value>,
}

/// A client that follows one thread.
pub struct Thread {
    client: Client,
    pub id: String,
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

impl Client {
    pub fn connect(socket: &Path, work: &Path) -> Option<Self> {
        let stream = UnixStream::connect(socket).ok()?;
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut client = Self {
            socket: tungstenite::client("ws://localhost/", stream).ok()?.0,
            work: work.into(),
            last_id: 0,
            inbox: Vec::new(),
        };
        client.try_call("initialize", json!({})).ok().map(|_| client)
    }

    pub fn send(&mut self, frame: impl ToString) {
        drop(self.socket.send(Message::text(frame.to_string())));
    }

    pub fn read(&mut self) -> Result<Value, String> {
        let frame: Value = serde_json::from_slice(
            &self.socket.read().map_err(|error| error.to_string())?.into_data(),
        )
        .map_err(|error| error.to_string())?;
        self.inbox.extend(frame.get("method").map(|_| frame.clone()));
        Ok(frame)
    }

    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        loop {
            let mut frame = self.read()?;
            if frame["id"] == self.last_id {
                return frame
                    .get("error")
                    .map(Value::to_string)
                    .map_or_else(|| Ok(frame["result"].take()), Err);
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).expect(method)
    }

    /// The first such message, past or future.
    #[track_caller]
    pub fn expect_where(&mut self, method: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        for at in 0.. {
            while at == self.inbox.len() {
                self.read().expect(method);
            }
            if self.inbox[at]["method"] == method && wanted(&self.inbox[at]["params"]) {
                return self.inbox[at].clone();
            }
        }
        unreachable!()
    }

    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.expect_where(method, |_| true)
    }

    /// Waits for a request that has not been answered, answers it, and returns its parameters.
    #[track_caller]
    pub fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method);
        self.inbox.retain(|message| *message != request);
        self.send(json!({ "id": request["id"], "result": result }));
        request["params"].clone()
    }

    #[track_caller]
    pub fn decide(&mut self, decision: impl Into<Value>) -> Value {
        self.answer("item/commandExecution/requestApproval", json!({ "decision": decision.into() }))
    }

    #[track_caller]
    pub fn thread(mut self, params: Value) -> Thread {
        let reply = self.call("thread/start", merged(json!({ "cwd": self.work }), params));
        Thread { id: reply["thread"]["id"].as_str().unwrap().into(), client: self }
    }

    #[track_caller]
    pub fn resume(mut self, id: &str) -> Thread {
        self.call("thread/resume", json!({ "threadId": id, "excludeTurns": true }));
        Thread { id: id.into(), client: self }
    }
}

impl Deref for Thread {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Thread {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Thread {
    pub fn try_ask(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.client.try_call(method, merged(json!({ "threadId": self.id }), params))
    }

    /// Calls a method of this thread.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.try_ask(method, params).expect(method)
    }

    /// The parameters of a message that makes the model take `steps`.
    pub fn input(steps: &[Value], more: Value) -> Value {
        merged(json!({ "input": [{ "type": "text", "text": script(steps) }] }), more)
    }

    #[track_caller]
    pub fn submit(&mut self, steps: &[Value]) -> Value {
        self.ask("turn/start", Self::input(steps, json!({})))["turn"]["id"].clone()
    }

    #[track_caller]
    pub fn finished(&mut self, turn: &Value) -> Value {
        self.expect_where("turn/completed", |params| params["turn"]["id"] == *turn)["params"]["turn"].take()
    }

    /// Runs a turn that completes, and returns its calls.
    #[track_caller]
    pub fn run(&mut self, steps: &[Value]) -> Vec<Value> {
        let turn = self.submit(steps);
        let ended = self.finished(&turn);
        assert_eq!(ended["status"], "completed", "{ended}");
        let items = self
            .inbox
            .iter()
            .filter(|message| {
                message["method"] == "item/completed" && message["params"]["turnId"] == turn
            })
            .map(|message| message["params"]["item"].clone());
        items.filter(|item| item.get("outcome").is_some()).collect()
    }

    pub fn turns(&mut self) -> Vec<Value> {
        list(&self.ask("thread/read", json!({ "includeTurns": true }))["thread"]["turns"])
    }

    /// Its turns, once there are `count` and none is running.
    #[track_caller]
    pub fn settled(&mut self, count: usize) -> Vec<Value> {
        eventually("the turns end", || {
            Some(self.turns()).filter(|turns| {
                turns.len() >= count && turns.iter().all(|turn| turn["status"] != "inProgress")
            })
        })
    }

    #[track_caller]
    pub fn await_activity(&mut self, state: &str) -> Value {
        let mut shown = Value::Null;
        eventually(state, || {
            let activity = self.ask("thread/read", json!({}))["thread"]["activity"].take();
            if std::mem::replace(&mut shown, activity.clone()) != activity {
                println!("{activity}");
            }
            Some(activity).filter(|activity| activity["state"] == state)
        })
    }

    pub fn receipts(&mut self) -> Vec<Value> {
        list(&self.ask("thread/receipts/list", json!({ "limit": 1000 }))["data"])
    }
}
