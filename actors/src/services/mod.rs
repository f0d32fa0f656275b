//! What all the actors of one runtime share.

mod checking;
pub(crate) mod operation;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use selvedge_core::{
    Result,
    governor::{HostPolicy, Rule},
    types::{Answer, Ask, CheckoutId, Json, Project, Settings, ThreadId},
};
use selvedge_sandbox::{Sandbox, Spool};

use crate::{
    accounting::{today::Today, tree::Tree},
    clock::Clock,
    confinement::{Confinement, checkout::Checkout, guardrails::Guardrails},
    home::Home,
    host::{model::Model, toolbox::Toolbox},
    observer::Observer,
    store::Store,
    sync::Registry,
    workspace::{Workspace, Workspaces},
};

/// A host's way to answer approvals and questions. `None` leaves one to the clients.
pub type ApprovalHandler = dyn Fn(Ask) -> BoxFuture<'static, Option<Answer>> + Send + Sync;

/// A host's way to find the project of a folder, as it is trusted now.
pub type ProjectFinder = dyn Fn(&std::path::Path) -> Option<Project> + Send + Sync;

pub(crate) struct Services {
    pub home: Home,
    pub clock: Clock,
    pub store: Store,
    pub observer: Observer,
    pub sandbox: Arc<Sandbox>,
    pub model: Arc<dyn Model>,
    pub toolboxes: Vec<Arc<dyn Toolbox>>,
    pub policy: Option<Arc<HostPolicy>>,
    pub project_of: Option<Arc<ProjectFinder>>,
    pub approver: Option<Arc<ApprovalHandler>>,
    pub guardrails: Mutex<Arc<Guardrails>>,
    pub grants: Mutex<Arc<[Rule]>>,
    pub today: Today,
    pub fleet: Option<Arc<dyn crate::host::fleet::Fleet>>,
    pub leases: crate::host::fleet::Leases,
    pub workflows: crate::workflow::Workflows,
    pub network: crate::confinement::network::Network,
    pub trees: Registry<ThreadId, Tree>,
    pub workspaces: Arc<Workspaces>,
}

impl Services {
    pub fn guardrails(&self) -> Arc<Guardrails> {
        self.guardrails.lock().clone()
    }

    pub fn fleet_obstacle(&self) -> Option<String> {
        match (&self.fleet, &self.policy) {
            (None, _) => Some("this runtime has no fleet".into()),
            (_, Some(_)) => Some(
                "the host's policy cannot judge calls on another machine; use rules, which go along".into(),
            ),
            (Some(fleet), None) => fleet.obstacle(),
        }
    }

    pub fn grants(&self) -> Arc<[Rule]> {
        self.grants.lock().clone()
    }

    pub fn reload_grants(&self) -> Result<()> {
        let mut grants = self.grants.lock();
        *grants = self.store.grants()?.into();
        Ok(())
    }

    pub fn spool(&self, id: selvedge_core::types::SpoolId) -> Spool {
        self.sandbox.spool(&id.to_string())
    }

    pub fn tree(&self, root: ThreadId) -> Result<Arc<Tree>> {
        let slots = self.guardrails().max_running_agents;
        self.trees.get_or_make(root, || Tree::load(&self.store, root, slots))
    }

    /// Callers that would touch files must see to it that `checkout` is there.
    pub fn confinement(
        &self,
        settings: Json<Settings>,
        checkout: Option<CheckoutId>,
    ) -> Confinement {
        let confinement = Confinement {
            home: self.home.clone(),
            guardrails: self.guardrails(),
            sandbox: self.sandbox.clone(),
            settings,
            checkout: None,
            own_tmp: None,
            enters_own_tmp: false,
        };
        match checkout.and_then(|id| Checkout::load(&self.home, id)) {
            Some(checkout) => confinement.within(checkout),
            None => confinement,
        }
    }

    pub fn agent_host(
        &self,
        thread: ThreadId,
        settings: Json<Settings>,
        model_cache: crate::host::model_cache::ModelCache,
    ) -> crate::AgentHost {
        crate::AgentHost {
            confinement: self.confinement(settings, None),
            folder: self.home.agent_of(thread),
            unsynced: self.clock.boots.unsynced.clone(),
            model_cache,
        }
    }

    pub fn workspace(
        &self,
        thread: ThreadId,
        settings: Json<Settings>,
        checkout: Option<CheckoutId>,
    ) -> Workspace {
        self.workspace_within(thread, self.confinement(settings, checkout))
    }

    pub fn workspace_within(&self, thread: ThreadId, confinement: Confinement) -> Workspace {
        Workspace {
            thread,
            confinement,
            store: self.store.clone(),
            shared: self.workspaces.clone(),
        }
    }
}
