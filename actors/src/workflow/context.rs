//! What a workflow's code can do.

use std::{
    fmt::Display,
    future::{pending, poll_fn},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use schemars::JsonSchema;
use selvedge_core::{
    Error, Result, invalid,
    owner::CallResult,
    tools::{HostStep, StepKind},
    types::{ItemId, Outcome, Question, Run, ThreadId, schema_of_answer, value_of_answer},
};
use serde::{Serialize, de::DeserializeOwned};

use super::journal::{Ended, Journal, StepInstruction, Wanted};
use crate::{clock::Skew, host::message::Message};

const MAX_STEPS: u64 = 1_000_000;
const MAX_OPEN_STEPS: usize = 1024;
const MAX_NAME_BYTES: usize = 256;
/// Longer is for ever, and must not overflow a time.
const MAX_WAIT: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

tokio::task_local! {
    /// The workflow whose step is running.
    static ACTING: ThreadId;
}

/// A workflow's only way to the world, the time and chance.
///
/// The function is run again from its start after each crash and each long wait, and a step that has
/// ended then returns what it returned before. So between steps the code must depend on nothing but
/// its input and their results. A step begins when its method is called, and is given up when its
/// future is dropped.
#[derive(Clone)]
pub struct WorkflowContext {
    id: ThreadId,
    journal: Arc<Mutex<Journal>>,
    skew: Skew,
    is_clean_up: bool,
}

/// A step that the code waits for.
struct Taken {
    journal: Arc<Mutex<Journal>>,
    position: u64,
    name: String,
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.journal.lock().abandon(self.position);
    }
}

impl Taken {
    async fn cue(&self, may_act: bool) -> StepInstruction {
        poll_fn(|cx| self.journal.lock().poll(self.position, may_act, cx.waker())).await
    }

    async fn ended(&self) -> Ended {
        loop {
            if let StepInstruction::End(ended) = self.cue(false).await {
                return ended;
            }
        }
    }

    fn text_of(&self, Ended { outcome, text }: Ended) -> Result<String> {
        match outcome {
            Outcome::Succeeded => Ok(text),
            Outcome::Interrupted => Err(Error::Cancelled),
            Outcome::Unknown => Err(Error::StepUnknown { step: self.name.clone() }),
            _ => Err(Error::StepFailed { step: self.name.clone(), cause: text }),
        }
    }

    /// A result that no longer fits its type means that the code has changed.
    async fn value_of<T: DeserializeOwned>(&self, ended: Ended) -> Result<T> {
        let error = match serde_json::from_str(&self.text_of(ended)?) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let cause = format!(
            "the stored result of its step {:?} does not fit the code's type: {error}",
            self.name
        );
        self.journal.lock().stall(cause);
        pending().await
    }
}

fn milliseconds(time: Duration) -> u64 {
    time.min(MAX_WAIT).as_millis() as u64
}

impl WorkflowContext {
    pub(crate) fn new(id: ThreadId, journal: Arc<Mutex<Journal>>, skew: Skew) -> Self {
        Self { id, journal, skew, is_clean_up: false }
    }

    /// The id of the workflow's thread.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// A context whose steps are taken even after a cancel, when all others return [`Error::Cancelled`].
    #[must_use]
    pub fn clean_up(&self) -> Self {
        Self { is_clean_up: true, ..self.clone() }
    }

    fn take(&self, name: &str, wanted: Wanted) -> Result<Taken> {
        let mut journal = self.journal.lock();
        if ACTING.try_get().is_ok_and(|workflow| workflow == self.id) {
            return invalid(format!(
                "the step {name:.100} is inside another, which a replay skips; take it before or after"
            ));
        } else if name.len() > MAX_NAME_BYTES {
            return invalid(format!("a step's name has up to {MAX_NAME_BYTES} bytes"));
        } else if journal.taken >= MAX_STEPS {
            return invalid(format!("a workflow has up to {MAX_STEPS} steps; go on in a new one"));
        } else if journal.awaited() >= MAX_OPEN_STEPS {
            return invalid(format!(
                "up to {MAX_OPEN_STEPS} steps are open at once; bound them with `each`"
            ));
        }
        let position = journal.take(name, self.is_clean_up, wanted);
        Ok(Taken { journal: self.journal.clone(), position, name: name.into() })
    }

    fn effect<T, E, F, A>(
        &self,
        name: &str,
        may_repeat: bool,
        act: A,
    ) -> impl Future<Output = Result<T>> + use<T, E, F, A>
    where
        T: Serialize + DeserializeOwned,
        E: Display,
        F: Future<Output = std::result::Result<T, E>>,
        A: FnOnce(ItemId) -> F,
    {
        let workflow = self.id;
        let taken = self.take(name, Wanted::Step(StepKind::Effect));
        async move {
            let step = taken?;
            let result = match step.cue(true).await {
                StepInstruction::End(ended) => return step.value_of(ended).await,
                StepInstruction::Act { was_cut: true } if !may_repeat => {
                    CallResult::unknown("the runtime stopped during the step")
                }
                StepInstruction::Act { .. } => {
                    let acting = async { act(HostStep::id(workflow, step.position)).await };
                    result_of(
                        AssertUnwindSafe(ACTING.scope(workflow, acting)).catch_unwind().await.ok(),
                    )
                }
            };
            step.journal.lock().to_end.push((step.position, result));
            step.value_of(step.ended().await).await
        }
    }

    /// Runs `act` at most once, and stores what it returns.
    ///
    /// Its error comes back as [`Error::StepFailed`]. If a crash cuts it, or it panics, that is [`Error::StepUnknown`].
    /// `act` takes no steps of its own.
    pub fn step<T, E, F, A>(
        &self,
        name: &str,
        act: A,
    ) -> impl Future<Output = Result<T>> + use<T, E, F, A>
    where
        T: Serialize + DeserializeOwned,
        E: Display,
        F: Future<Output = std::result::Result<T, E>>,
        A: FnOnce() -> F,
    {
        self.effect(name, false, |_| act())
    }

    /// The same, but one that a crash cuts is run again, with the same idempotency key.
    pub fn idempotent_step<T, E, F, A>(
        &self,
        name: &str,
        act: A,
    ) -> impl Future<Output = Result<T>> + use<T, E, F, A>
    where
        T: Serialize + DeserializeOwned,
        E: Display,
        F: Future<Output = std::result::Result<T, E>>,
        A: FnOnce(ItemId) -> F,
    {
        self.effect(name, true, act)
    }

    fn agent_for(&self, name: &str, message: Message) -> impl Future<Output = Result<Run>> + use<> {
        let taken = self.take(name, Wanted::Agent(Box::new(message)));
        async move {
            let step = taken?;
            step.value_of(step.ended().await).await
        }
    }

    /// Gives `message` to a new sub-agent. It has the workflow's settings, or the message's as far as those allow.
    pub fn agent<M: Into<Message>>(
        &self,
        name: &str,
        message: M,
    ) -> impl Future<Output = Result<Run>> + use<M> {
        self.agent_for(name, message.into())
    }

    /// The same, for an answer that is held to the schema of `T`.
    pub fn agent_as<T: JsonSchema + DeserializeOwned>(
        &self,
        name: &str,
        message: impl Into<Message>,
    ) -> futures::future::BoxFuture<'static, Result<T>> {
        let run = self.agent_for(name, message.into().output_schema(schema_of_answer::<T>()));
        async { value_of_answer(run.await?) }.boxed()
    }

    /// Does `work` for each of `items`, up to `at_once` side by side. The results are in the order of the items.
    pub async fn each<I, F: Future>(
        &self,
        items: impl IntoIterator<Item = I>,
        at_once: usize,
        mut work: impl FnMut(I) -> F,
    ) -> Vec<F::Output> {
        let mut running = futures::stream::FuturesUnordered::new();
        let mut results = Vec::new();
        for (place, item) in items.into_iter().enumerate() {
            if running.len() >= at_once.max(1) {
                results.extend(running.next().await);
            }
            running.push(work(item).map(move |result| (place, result)));
        }
        results.extend(running.collect::<Vec<_>>().await);
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Waits on a stored timer.
    pub fn sleep(&self, name: &str, time: Duration) -> impl Future<Output = Result<()>> + use<> {
        let taken = self.take(name, Wanted::Step(StepKind::Sleep { ms: milliseconds(time) }));
        async move {
            let step = taken?;
            step.text_of(step.ended().await).map(drop)
        }
    }

    /// Waits for the next signal called `name`, which may have been sent already. `None` after `timeout`.
    ///
    /// A signal that comes to a wait which is then dropped is kept for the next.
    pub fn signal<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> impl Future<Output = Result<Option<T>>> + use<T> {
        let taken =
            self.take(name, Wanted::Step(StepKind::Signal { timeout_ms: milliseconds(timeout) }));
        async move {
            let step = taken?;
            let ended = step.ended().await;
            if ended.outcome == Outcome::TimedOut {
                return Ok(None);
            }
            serde_json::from_str(&step.text_of(ended)?)
                .map(Some)
                .map_err(|error| Error::WrongType(error.to_string()))
        }
    }

    /// Asks a person, who may pick one of `options` or write something else. If they decline, the step fails.
    pub fn ask(
        &self,
        name: &str,
        question: &str,
        options: &[&str],
    ) -> impl Future<Output = Result<String>> + use<> {
        let question = Question::new(name, question, options);
        let taken = self.take(name, Wanted::Step(StepKind::Question { question }));
        async move {
            let step = taken?;
            let replies: serde_json::Value = step.value_of(step.ended().await).await?;
            Ok(replies["answers"][&step.name][0].as_str().unwrap_or_default().into())
        }
    }

    async fn remember<T: Serialize + DeserializeOwned>(&self, name: &str, value: T) -> Result<T> {
        self.clean_up().effect(name, true, async |_| Ok::<_, Error>(value)).await
    }

    /// The time at which the workflow first came here.
    pub async fn now(&self) -> Result<SystemTime> {
        Ok(UNIX_EPOCH + Duration::from_millis(self.remember("now", self.skew.now()).await?))
    }

    /// A random number, which is the same in every replay.
    pub async fn random(&self) -> Result<u64> {
        self.remember("random", fastrand::u64(..)).await
    }

    /// For changing code under running workflows: `false` in one that had passed this point before
    /// this call was put here, and `true` in all others. Keep the old steps for the first kind.
    pub async fn changed(&self, name: &str) -> Result<bool> {
        let name = format!("changed: {name}");
        if self.journal.lock().next_name().is_some_and(|recorded| recorded != name) {
            return Ok(false);
        }
        self.remember(&name, true).await
    }
}

/// What cannot be read now would stall every replay.
fn storable<T: Serialize + DeserializeOwned>(value: &T) -> std::result::Result<String, String> {
    let json = super::encode(value)?;
    match serde_json::from_str::<T>(&json) {
        Ok(_) => Ok(json),
        Err(error) => Err(format!("its value cannot be read back from JSON: {error}")),
    }
}

/// `None` is a panic.
fn result_of<T: Serialize + DeserializeOwned, E: Display>(
    returned: Option<std::result::Result<T, E>>,
) -> CallResult {
    match returned.map(|result| result.map(|value| storable(&value))) {
        Some(Ok(Ok(json))) => CallResult::saying(Outcome::Succeeded, json),
        Some(Ok(Err(cause))) => CallResult::saying(Outcome::Failed, format!("it ran, but {cause}")),
        Some(Err(error)) => {
            let words = format!("{error:#}");
            CallResult::saying(
                Outcome::Failed,
                selvedge_core::text::abridge(&words, super::MAX_VALUE_BYTES),
            )
        }
        None => CallResult::unknown("the step panicked"),
    }
}
