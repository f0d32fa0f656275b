//! A command's proxy, as its executor deals with it.

use std::io;

use selvedge_core::{
    owner::{Intent, OperationResult},
    types::{Effect, Host},
};
use selvedge_sandbox::{Command, Spool};

use crate::services::operation::RunningOperation;

const MAX_REFUSALS_NAMED: usize = 8;

pub(super) fn open_network(
    running: &RunningOperation,
    intent: &Intent,
    command: &mut Command,
) -> io::Result<()> {
    let grants = running.services.grants();
    let project = running.operation.settings.project.root.as_deref();
    let of_thread = intent.program().into_iter().flat_map(|program| &program.hosts);
    let granted = grants.iter().filter_map(|rule| rule.host_in(project)).chain(of_thread);
    let granted: Vec<_> = granted.cloned().collect();
    running.services.network.open_for(command, &running.confinement(), &granted)
}

/// Takes the proxy's question to the owner, or the owner's answer to the proxy. Returns whether a
/// connection is held for want of one.
pub(super) async fn pass_on_question(
    running: &RunningOperation,
    intent: &Intent,
    spool: &Spool,
    told_of: &mut Option<Host>,
) -> bool {
    let Some(host) = spool.mailbox().question() else { return false };
    let answers = intent.program().map_or(&[][..], |program| &program.host_answers);
    if answers.iter().any(|(answered, _)| *answered == host) {
        // On a full disk the next look tries again.
        drop(spool.mailbox().answer(answers));
    } else if told_of.replace(host.clone()).as_ref() != Some(&host) {
        (running.report)(OperationResult::WantsHost(host).into()).await;
    }
    true
}

/// What the model is told of hosts that were refused.
pub(super) fn refusals(spool: &Spool) -> Vec<String> {
    let traffic = spool.mailbox().traffic().into_iter();
    let refused = traffic.filter_map(|traffic| {
        Some(format!("The sandbox refused {}: {}.", traffic.host, traffic.refused?))
    });
    refused.take(MAX_REFUSALS_NAMED).collect()
}

pub(super) fn with_traffic(spool: &Spool, mut effect: Effect) -> Effect {
    let words = effect.detail.take().into_iter().chain(refusals(spool));
    effect.detail = words.reduce(|one, other| format!("{one} {other}"));
    effect.hosts = spool.mailbox().traffic();
    effect
}
