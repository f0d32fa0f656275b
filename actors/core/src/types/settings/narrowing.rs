//! A sub-agent never has more than its parent.

use super::Settings;

impl Settings {
    /// These settings, with no authority that `parent` lacks.
    pub(crate) fn within(mut self, parent: &Self) -> Self {
        self.sandbox = self.sandbox.min(parent.sandbox);
        self.approval = parent.approval;
        self.environment.clone_from(&parent.environment);

        self.project.clone_from(&parent.project);
        self.thread_budget.cost = parent.thread_budget.cost;
        self.mcp_servers.take_if(|own| Some(&*own) != parent.mcp_servers.as_ref());
        self.network &= parent.network;
        self.protected.clone_from(&parent.protected);
        self.hidden.clone_from(&parent.hidden);
        self.hosts.clone_from(&parent.hosts);
        self.writable_tmp &= parent.writable_tmp;
        self.readable_roots.retain(|root| parent.readable_roots.contains(root));
        self.writable_roots.retain(|root| parent.writable_roots.contains(root));
        if let Some(theirs) = &parent.tools {
            let mut tools = self.tools.unwrap_or_else(|| theirs.clone());
            tools.retain(|tool| {
                tool.starts_with('!') || parent.offers(tool) || theirs.contains(tool)
            });
            let exclusions: Vec<_> = theirs
                .iter()
                .filter(|pattern| pattern.starts_with('!') && !tools.contains(pattern))
                .cloned()
                .collect();
            self.tools = Some([tools, exclusions].concat());
        }
        self
    }
}
