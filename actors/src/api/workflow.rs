//! Starting workflows, and handles to them.

use selvedge_core::{
    Error, Result, invalid,
    owner::{Fact, Input, ThreadFact, workflow::WorkflowFact},
    text::start_of,
    types::{Origin, Settings, TurnEnd},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{Runtime, Thread, id_of_key};
use crate::{Paging, workflow::encode};

const MAX_NAME_BYTES: usize = 256;

/// A workflow to be started.
#[derive(Debug, Clone)]
#[must_use]
pub struct NewWorkflow {
    name: String,
    key: String,
    input: std::result::Result<String, String>,
    settings: Settings,
}

impl NewWorkflow {
    /// Runs the function that is registered as `name` on `input`. There is one workflow for each name and `key`.
    pub fn new(name: impl Into<String>, key: impl Into<String>, input: impl Serialize) -> Self {
        Self {
            name: name.into(),
            key: key.into(),
            input: encode(&input),
            settings: Settings::default(),
        }
    }

    /// The settings of its agents. The limit in dollars holds for all of them together.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }
}

/// A handle to a workflow.
#[derive(Clone)]
pub struct Workflow(Thread);

fn whole_key(name: &str, key: &str) -> String {
    format!("workflow {name:?} {key}")
}

impl Runtime {
    /// Starts a workflow. If there is one with its name and key, that is left as it is, and returned.
    pub async fn start_workflow(&self, new: NewWorkflow) -> Result<Workflow> {
        let NewWorkflow { name, key, input, settings } = new;
        if !self.services().workflows.code.contains_key(&name) {
            return invalid(format!(
                "no workflow is called {name:?}; register it with `Builder::workflow`"
            ));
        } else if key.is_empty() {
            return invalid("the workflow's key is empty");
        }
        let input =
            input.or_else(|cause| invalid(format!("the workflow cannot start: {cause}")))?;
        let origin =
            Origin { fingerprint: Some(blake3::hash(name.as_bytes())), ..Origin::default() };
        let named =
            ThreadFact::Named { name: start_of(&format!("{name} {key}"), MAX_NAME_BYTES).into() };
        let key = whole_key(&name, &key);
        let past = vec![Fact::from(named), WorkflowFact::Started { name, input }.into()];
        Ok(Workflow(self.create(origin, settings, (past, Vec::new()), Some(&key)).await?))
    }

    /// A handle to a workflow that may or may not exist.
    pub fn workflow(&self, name: &str, key: &str) -> Workflow {
        Workflow(self.thread(id_of_key(&whole_key(name, key))))
    }
}

impl Workflow {
    /// Its thread, which has its activity, its questions, its agents and a receipt for each step.
    pub fn thread(&self) -> &Thread {
        &self.0
    }

    /// Waits for what its function returns.
    ///
    /// The function's own error comes back as [`Error::Unfinished`]. [`Error::Stalled`] says that the
    /// code cannot go on; nothing is lost, and the next runtime tries again.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let activity = self.0.wait().await?;
        let turn =
            self.0.turns(&Paging::newest(1))?.entries.pop().filter(|turn| turn.end.is_some());
        match self.0.finished(turn.ok_or(Error::Stalled(activity.detail))?.id).await? {
            (TurnEnd::Completed, json) => {
                serde_json::from_str(&json).map_err(|error| Error::WrongType(error.to_string()))
            }
            (TurnEnd::Interrupted, _) => Err(Error::Cancelled),
            (end, _) => Err(Error::Unfinished(end)),
        }
    }

    /// Stores `value` for the next step that waits for the signal `name`.
    pub async fn signal(&self, name: &str, value: impl Serialize) -> Result<()> {
        if name.len() > MAX_NAME_BYTES {
            return invalid(format!("a signal's name has up to {MAX_NAME_BYTES} bytes"));
        }
        let value = encode(&value)
            .or_else(|cause| invalid(format!("the signal cannot be sent: {cause}")))?;
        self.0.tell(Input::Signal { name: name.into(), value }, Vec::new()).await.map(drop)
    }

    /// Ends its waits and its agents, and refuses further steps but for those that clean up. A closure that
    /// is running may finish. [`Thread::stop_tree`] ends it at once, with no clean-up.
    pub async fn cancel(&self) -> Result<()> {
        self.0.tell(Input::Cancel, Vec::new()).await.map(drop)
    }
}
