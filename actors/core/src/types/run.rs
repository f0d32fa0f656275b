use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{ThreadId, ToolSpec, TurnEnd, Usage, Usd};
use crate::{Error, Result};

/// What came of a message to an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The agent.
    pub thread: ThreadId,
    /// The model's last message.
    pub answer: String,
    /// How it ended. With a goal, it is completed only if that is reached.
    pub end: TurnEnd,
    /// The tokens that went into it. Only `Thread::run` counts those of the agent's own sub-agents too.
    pub usage: Usage,
}

impl Run {
    /// What it cost, if the model's prices are known.
    pub fn cost(&self) -> Option<Usd> {
        self.usage.cost()
    }
}

/// Providers want an object at the top, so anything else is asked for in this.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

fn own_schema<T: JsonSchema>() -> Option<Value> {
    Some(ToolSpec::of::<T>("", "").parameters).filter(|schema| schema["type"] == "object")
}

/// The schema of an answer that holds a `T`.
pub fn schema_of_answer<T: JsonSchema>() -> Value {
    own_schema::<T>().unwrap_or_else(|| ToolSpec::of::<Wrapped<T>>("", "").parameters)
}

/// The `T` in the answer of a run that had [`schema_of_answer`].
pub fn value_of_answer<T: JsonSchema + DeserializeOwned>(run: Run) -> Result<T> {
    if run.end != TurnEnd::Completed {
        return Err(Error::Unfinished(run.end));
    }
    let value = match own_schema::<T>() {
        Some(_) => serde_json::from_str(&run.answer),
        None => serde_json::from_str(&run.answer).map(|wrapped: Wrapped<T>| wrapped.value),
    };
    value.map_err(|error| Error::WrongType(error.to_string()))
}

impl Run {
    /// What came of a message to `thread`.
    pub fn new(thread: ThreadId, answer: String, end: TurnEnd, usage: Usage) -> Self {
        Self { thread, answer, end, usage }
    }
}
