use std::{path::PathBuf, sync::Arc};

use futures::FutureExt;
use selvedge_actors::{
    Parts,
    workflow::{Returned, WorkflowContext, encode},
};

use crate::{
    Answer, Ask, Decision, Model, Providers, Result, Runtime, Tool,
    policy::{Guardrails, Proposal},
    tool::HostTools,
    tools::Toolbox,
};

/// Puts a [`Runtime`] together.
#[must_use]
pub struct Builder {
    pub(crate) parts: Parts,
    tools: Vec<Tool>,
    #[cfg(feature = "server")]
    pub(crate) setup: Option<crate::Setup>,
}

impl Builder {
    /// A runtime that keeps everything in the folder `home`, and reaches models through the preset [`Providers`].
    pub fn new(home: impl Into<PathBuf>) -> Self {
        let model = Arc::new(Providers::default());
        let guardrails = Guardrails::default();
        let parts = Parts {
            home: home.into(),
            helper: None,
            model,
            toolboxes: Vec::new(),
            policy: None,
            project_of: None,
            approver: None,
            workflows: Default::default(),
            skew: Default::default(),
            needs_sandbox: true,
            fleet: None,
            guardrails,
        };
        Self {
            parts,
            tools: Vec::new(),
            #[cfg(feature = "server")]
            setup: None,
        }
    }

    /// Takes the providers, MCP servers, rules and limits of `setup`. A later call may replace any.
    #[cfg(feature = "config")]
    pub fn setup(mut self, setup: &crate::Setup) -> Self {
        #[cfg(feature = "server")]
        self.setup.replace(setup.clone());
        // A member removes the tasks that its store does not know, so no two stores share one.
        #[cfg(feature = "fleet")]
        self.parts.fleet.replace(Arc::new(crate::fleet::Delegator::new(
            crate::home::Home(self.parts.home.clone()),
            setup.config.clone(),
        )));
        let finder = setup.clone();
        self.parts.project_of = Some(Arc::new(move |folder| finder.project_of(folder).ok()));
        self.parts.guardrails = setup.guardrails(&setup.config());
        self.model(setup.providers.clone()).toolbox(setup.mcp.clone())
    }

    /// Has `model` answer every request, whatever model the thread names.
    pub fn model(mut self, model: impl Model) -> Self {
        self.parts.model = Arc::new(model);
        self
    }

    /// Offers `tool` to every thread.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Registers `code` as the workflow `name`. Keep it registered for as long as one of its runs is unfinished.
    pub fn workflow<I, O, E, F>(
        mut self,
        name: &str,
        code: impl Fn(WorkflowContext, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: serde::de::DeserializeOwned + Send + 'static,
        O: serde::Serialize,
        E: std::fmt::Display,
        F: Future<Output = std::result::Result<O, E>> + Send + 'static,
    {
        let code = Arc::new(code);
        let on_json = move |context, input: &str| {
            let code = code.clone();
            let input = serde_json::from_str(input);
            let running = async move {
                match input {
                    Ok(input) => match code(context, input).await {
                        Ok(value) => encode(&value).map_or_else(Returned::Unfit, Returned::Value),
                        Err(error) => Returned::Error(format!("{error:#}")),
                    },
                    Err(error) => {
                        Returned::Unfit(format!("its input does not fit the code's type: {error}"))
                    }
                }
            };
            running.boxed()
        };
        self.parts.workflows.code.insert(name.into(), Box::new(on_json));
        self
    }

    /// Adds a provider of tools that differ by thread or over time.
    pub fn toolbox(mut self, toolbox: impl Toolbox) -> Self {
        self.parts.toolboxes.push(Arc::new(toolbox));
        self
    }

    /// Has `handler` answer approvals and questions. With `None` one waits for
    /// [`Thread::answer`](crate::Thread::answer). After a restart it is asked again.
    pub fn on_ask<F>(mut self, handler: impl Fn(Ask) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Answer>> + Send + 'static,
    {
        self.parts.approver = Some(Arc::new(move |ask| Box::pin(handler(ask))));
        self
    }

    /// Adds `policy` to the rules; the strictest wins. It must be quick and have no effects.
    pub fn policy(
        mut self,
        policy: impl Fn(&Proposal<'_>) -> Option<Decision> + Send + Sync + 'static,
    ) -> Self {
        self.parts.policy = Some(Arc::new(policy));
        self
    }

    /// Sets the rules and limits that hold for every thread.
    pub fn guardrails(mut self, guardrails: Guardrails) -> Self {
        self.parts.guardrails = guardrails;
        self
    }

    /// Runs commands through this `selvedge` binary, for a host that cannot call [`sandbox_hook`](crate::sandbox_hook).
    pub fn sandbox_helper(mut self, program: impl Into<PathBuf>) -> Self {
        self.parts.helper = Some(program.into());
        self
    }

    /// Opens the folder, and takes up every unfinished turn and workflow.
    pub async fn build(mut self) -> Result<Runtime> {
        self.parts.toolboxes.insert(0, Arc::new(HostTools::new(self.tools)?));
        Runtime::open(self.parts).await
    }
}
