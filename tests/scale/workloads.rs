use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use selvedge::{
    Builder, Content, Entry, Event, Happening, Paging, Request, Response, Runtime, Said,
    ScriptedModel, Settings, Thread, Tool, TurnEnd, policy::Guardrails, store::Query,
};
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use crate::{measure::*, waiting};

const STEPS_IN_A_TURN: usize = 25;
const ROUNDS: usize = 9;

type Figures = Vec<(&'static str, f64)>;

struct Bench {
    scratch: tempfile::TempDir,
    /// The tool `wait` counts itself here, and ends when the gate closes.
    waiting: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
}

/// The user's message names what to do.
fn think(request: &Request) -> Said {
    let mut entries = request.entries.iter().rev().enumerate();
    let (since, message) = entries.find(|(_, entry)| matches!(***entry, Entry::User(_))).unwrap();
    match (&*Content::text_of(message.content()), since / 2) {
        ("steps", ..STEPS_IN_A_TURN) => ScriptedModel::call("nothing", json!({})),
        ("wait", 0) => ScriptedModel::call("wait", json!({})),
        ("command", 0) => ScriptedModel::shell("echo hello"),
        _ => ScriptedModel::say(&"word ".repeat(200)),
    }
}

async fn turn(thread: &Thread, message: &str) {
    assert_eq!(
        thread.finished(thread.send(message).await.unwrap()).await.unwrap().0,
        TurnEnd::Completed
    );
}

pub async fn run(name: &str, size: usize) -> Figures {
    let bench = Bench {
        scratch: tempfile::tempdir_in("/var/tmp").unwrap(),
        waiting: Arc::default(),
        gate: Arc::new(Semaphore::new(0)),
    };
    std::fs::create_dir(bench.path("work")).unwrap();
    match name {
        "steps" => bench.steps(size).await,
        "stored" => bench.stored(size).await,
        "history" => bench.history(size).await,
        "in-flight" => bench.in_flight(size).await,
        "subscribers" => bench.subscribers(size).await,
        "workflows" | "schedules" | "sleeping" => {
            waiting::sleepers(bench.scratch.path(), name, size).await
        }
        "replay" => waiting::replay(bench.scratch.path(), size).await,
        _ => bench.soak(size).await,
    }
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    async fn open(&self) -> Runtime {
        let waiting = self.waiting.clone();
        let gate = self.gate.clone();
        let mut guardrails = Guardrails::default();
        guardrails.unload_after = Duration::from_secs(1);
        let wait = Tool::new("wait", "", move |_: Map<String, Value>, _| {
            waiting.fetch_add(1, Ordering::Relaxed);
            let gate = gate.clone();
            async move { gate.acquire().await.map(|_| "") }
        });
        let nothing =
            Tool::new("nothing", "", async |_: Map<String, Value>, _| Ok::<_, String>("ok"));
        let model = ScriptedModel::from_fn(|request| Ok(Response::new([think(request)])));
        Builder::new(self.path("home"))
            .model(model)
            .tool(wait)
            .tool(nothing)
            .guardrails(guardrails)
            .build()
            .await
            .unwrap()
    }

    async fn thread(&self, runtime: &Runtime) -> Thread {
        runtime.start(Settings::new(self.path("work"))).await.unwrap()
    }

    async fn steps(&self, steps: usize) -> Figures {
        let runtime = self.open().await;
        let step_ms = async |threads: usize, steps: usize| {
            let turns = stream::iter(0..steps / STEPS_IN_A_TURN)
                .for_each_concurrent(threads, async |_| {
                    turn(&self.thread(&runtime).await, "steps").await
                });
            milliseconds(turns).await / steps as f64
        };
        // In turns, so that a change in the disk's mood touches all three.
        let mut bare = Vec::new();
        let mut alone = Vec::new();
        let mut together = Vec::new();
        for _ in 0..3 {
            bare.push(bare_append_ms(self.scratch.path(), steps).await);
            alone.push(step_ms(1, steps).await);
            together.push(step_ms(32, steps).await);
        }
        let [bare, alone, together] = [bare, alone, together].map(median);
        vec![
            ("bare synced append, ms", bare),
            ("durable step, ms", alone),
            ("appends that a step costs", alone / bare),
            ("rate of 32 threads to that of one", alone / together),
        ]
    }

    async fn stored(&self, threads: usize) -> Figures {
        let runtime = self.open().await;
        stream::iter(0..threads)
            .for_each_concurrent(64, async |_| drop(self.thread(&runtime).await))
            .await;
        runtime.shut_down().await;
        let mut start_ups = Vec::new();
        let mut pages = Vec::new();
        for _ in 0..ROUNDS {
            let mut opened = None;
            start_ups.push(milliseconds(async { opened = Some(self.open().await) }).await);
            let runtime = opened.unwrap();
            pages.push(
                milliseconds(async {
                    assert_eq!(
                        runtime.list(&Query::default(), &Paging::newest(50)).unwrap().entries.len(),
                        50
                    )
                })
                .await,
            );
            runtime.shut_down().await;
        }
        vec![("start-up, ms", median(start_ups)), ("first page of the list, ms", median(pages))]
    }

    async fn history(&self, turns: usize) -> Figures {
        let mut runtime = self.open().await;
        let id = self.thread(&runtime).await.id();
        // Spread over a whole cycle of compaction, so that neither size is measured with an empty prompt.
        let mut samples = Vec::new();
        for left in (0..turns).rev() {
            if left < 450 && left % 10 == 0 {
                runtime.shut_down().await;
                runtime = self.open().await;
                samples.push(milliseconds(turn(&runtime.thread(id), "talk")).await);
            } else {
                turn(&runtime.thread(id), "talk").await;
            }
        }
        vec![("load and take the next turn, ms", median(samples))]
    }

    async fn in_flight(&self, turns: usize) -> Figures {
        let runtime = self.open().await;
        turn(&self.thread(&runtime).await, "steps").await;
        let before = heap_kib();
        let all =
            join_all((0..turns).map(async |_| turn(&self.thread(&runtime).await, "wait").await));
        let at_the_peak = async {
            while self.waiting.load(Ordering::Relaxed) < turns {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let grown = heap_kib() - before;
            self.gate.close();
            grown
        };
        vec![("KiB for each turn", tokio::join!(all, at_the_peak).1 / turns as f64)]
    }

    async fn subscribers(&self, subscribers: usize) -> Figures {
        let runtime = self.open().await;
        let thread = self.thread(&runtime).await;
        turn(&thread, "steps").await;
        let before = heap_kib();
        let mut all = Vec::from_iter((0..subscribers).map(|_| thread.subscribe(None).unwrap()));
        let reading = all.iter_mut().map(async |events| {
            while !matches!(
                events.next().await.unwrap().unwrap(),
                Event::Recorded { what: Happening::TurnEnded(_), .. }
            ) {}
        });
        tokio::join!(join_all(reading), turn(&thread, "steps"));
        vec![("KiB for each subscriber", (heap_kib() - before) / subscribers as f64)]
    }

    /// Threads of 50 turns, 16 at a time. One turn in 25 runs a sandboxed command.
    async fn soak(&self, turns: usize) -> Figures {
        let runtime = self.open().await;
        let life = async |_| {
            let thread = self.thread(&runtime).await;
            for number in 0..50 {
                turn(&thread, if number % 25 == 0 { "command" } else { "talk" }).await;
            }
        };
        stream::iter(0..turns / 50).for_each_concurrent(16, life).await;
        while !runtime.loaded().await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        vec![
            ("heap, MiB", heap_kib() / 1024.0),
            ("descriptors", entries("/proc/self/fd")),
            ("processes", descendants("self")),
            ("spools", entries(self.path("home/spools"))),
        ]
    }
}
