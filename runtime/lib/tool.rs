use std::{fmt::Display, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Caller, Error, Message, Recovery, Result, Settings, ThreadId,
    tools::{Invocation, Reply, ToolContext, ToolSource, ToolSpec, Toolbox},
};

type Handler = dyn Fn(Value, ToolContext) -> BoxFuture<'static, Reply> + Send + Sync;

const GRACE: Duration = Duration::from_secs(5);

/// A function of the host that the model may call. It runs unconfined, in the host's process.
pub struct Tool {
    spec: ToolSpec,
    handler: Box<Handler>,
    grace: Duration,
    timeout: Option<Duration>,
}

/// A tool's result that the model gets as JSON.
#[derive(Debug, Clone)]
pub struct Json<T>(pub T);

impl<T: serde::Serialize> From<Json<T>> for Message {
    fn from(Json(value): Json<T>) -> Self {
        serde_json::to_string(&value)
            .unwrap_or_else(|error| format!("The result is no JSON: {error}"))
            .into()
    }
}

impl Tool {
    /// A tool that takes an `A`. The docs of `A`'s fields are shown to the model, and so is an error.
    pub fn new<A, F, T, E>(
        name: &str,
        description: &str,
        run: impl Fn(A, Caller) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
        T: Into<Message>,
        E: Display,
    {
        let tool = Self::with_context(name, description, move |arguments, context| {
            run(arguments, context.caller())
        });
        Self { grace: Duration::ZERO, ..tool }
    }

    /// One that can report progress and hear of an interrupt, after which it has five seconds to end.
    pub fn with_context<A, F, T, E>(
        name: &str,
        description: &str,
        run: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
        T: Into<Message>,
        E: Display,
    {
        let handler = move |arguments, context| match serde_json::from_value(arguments) {
            Ok(arguments) => run(arguments, context)
                .map(|result| result.map_or_else(failed, |reply| Reply::Succeeded(reply.into())))
                .boxed(),
            Err(error) => ready(failed(format_args!("Not run: {error}."))).boxed(),
        };
        Self {
            spec: ToolSpec::of::<A>(name, description),
            handler: Box::new(handler),
            grace: GRACE,
            timeout: None,
        }
    }

    /// Drops a call that takes longer, and reports it as timed out.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Declares what becomes of a call that a crash cut short. By default it is reported as unknown.
    #[must_use]
    pub fn recovery(mut self, recovery: Recovery) -> Self {
        self.spec.recovery = recovery;
        self
    }

    /// Declares that it changes nothing, so that its calls may run side by side with others.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self
    }
}

fn failed(cause: impl Display) -> Reply {
    Reply::Failed(cause.to_string().into())
}

pub(crate) struct HostTools(Vec<Tool>);

impl HostTools {
    pub fn new(tools: Vec<Tool>) -> Result<Self> {
        match tools.iter().find(|tool| ToolSpec::plain_name(&tool.spec.name) != tool.spec.name) {
            Some(tool) => Err(Error::Invalid(format!(
                "{:?} cannot name a tool; use 1 to 64 letters, digits, _ and -",
                tool.spec.name
            ))),
            None => Ok(Self(tools)),
        }
    }
}

impl Toolbox for HostTools {
    fn serves(&self, source: &ToolSource, name: &str) -> bool {
        *source == ToolSource::Host && self.0.iter().any(|tool| tool.spec.name == name)
    }

    fn offers<'a>(
        &'a self,
        _: ThreadId,
        _: &'a Settings,
        _: &'a crate::tools::Variables,
    ) -> BoxFuture<'a, Vec<std::result::Result<ToolSpec, String>>> {
        ready(self.0.iter().map(|tool| Ok(tool.spec.clone())).collect()).boxed()
    }

    fn grace(&self, call: &Invocation) -> Duration {
        self.0
            .iter()
            .find(|tool| tool.spec.name == call.name)
            .map_or(Duration::ZERO, |tool| tool.grace)
    }

    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply> {
        match self.0.iter().find(|tool| tool.spec.name == call.name) {
            Some(Tool { handler, timeout: Some(time), .. }) => {
                tokio::time::timeout(*time, handler(call.arguments, call.context))
                    .map(|reply| reply.unwrap_or(Reply::TimedOut(*time)))
                    .boxed()
            }
            Some(tool) => (tool.handler)(call.arguments, call.context),
            None => ready(failed("There is no such tool.")).boxed(),
        }
    }
}
