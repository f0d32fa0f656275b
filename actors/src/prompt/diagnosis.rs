//! Finding the part of a request that its provider rejects, by asking again with less.

use std::sync::Arc;

use futures::StreamExt;
use selvedge_core::{
    owner::{OperationResult, RejectionCause, Sampling},
    types::{Entry, Fault, FaultKind},
};

use crate::host::model::{Model, Request};

struct Prober<'a> {
    model: &'a dyn Model,
    /// The request, with a few words in place of the conversation.
    bare: Request,
    accepted: u64,
}

/// `bare` is the rejected request without its entries.
pub(super) async fn diagnose(
    model: &dyn Model,
    mut bare: Request,
    sampling: &Sampling,
    fault: Fault,
) -> OperationResult {
    if sampling.untried_tools.is_empty() && !sampling.has_suspect_entries {
        return OperationResult::Faulted(fault);
    }
    bare.entries = vec![Arc::new(Entry::user("Say OK."))];
    let mut prober = Prober { model, bare, accepted: 0 };
    match prober.find(&sampling.untried_tools).await {
        Ok(suspect) => OperationResult::Rejected { fault, suspect, probes: prober.accepted },
        // The provider has failed meanwhile, in a way that says nothing about the request.
        Err(other) => OperationResult::Faulted(other),
    }
}

impl Prober<'_> {
    async fn find(&mut self, untried: &[String]) -> Result<RejectionCause, Fault> {
        if self.accepts_without(&[]).await? {
            return Ok(RejectionCause::Conversation);
        }
        if untried.is_empty() || !self.accepts_without(untried).await? {
            return Ok(RejectionCause::Unknown);
        }
        // The first tool with which it is rejected. If there are more, the next rejection finds the next.
        let mut good = 0;
        let mut bad = untried.len();
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            if self.accepts_without(&untried[middle..]).await? {
                good = middle;
            } else {
                bad = middle;
            }
        }
        Ok(RejectionCause::Tools(vec![untried[good].clone()]))
    }

    /// It hangs up at the first piece of an answer.
    async fn accepts_without(&mut self, left_out: &[String]) -> Result<bool, Fault> {
        let tools = self.bare.tools.iter().filter(|tool| !left_out.contains(&tool.name));
        let request = Request { tools: tools.cloned().collect(), ..self.bare.clone() };
        match self.model.respond(request).next().await {
            Some(Err(fault)) if fault.kind == FaultKind::Rejected => Ok(false),
            Some(Err(fault)) => Err(fault),
            Some(Ok(_)) | None => {
                self.accepted += 1;
                Ok(true)
            }
        }
    }
}
