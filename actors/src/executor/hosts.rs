//! A command's proxy, as its executor deals with it.

use std::io;

use selvedge_core::{
    owner::{Intent, OperationResult},
    types::{Effect, Host, private},
};
use selvedge_sandbox::{Command, Spool};

use crate::operation::RunningOperation;

const MAX_REFUSALS_NAMED: usize = 8;

pub(super) fn open_network(
    running: &RunningOperation,
    intent: &Intent,
    command: &mut Command,
) -> io::Result<()> {
    let grants = running.services.grants();
    let granted = private::granted_hosts(&grants, &running.operation.settings).chain(&intent.hosts);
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
    let Some(host) = spool.desk().question() else { return false };
    if intent.host_answers.iter().any(|(answered, _)| *answered == host) {
        // On a full disk the next look tries again.
        drop(spool.desk().answer(&intent.host_answers));
    } else if told_of.replace(host.clone()).as_ref() != Some(&host) {
        (running.report)(OperationResult::WantsHost(host).into()).await;
    }
    true
}

/// What the model is told of hosts that were refused.
pub(super) fn refusals(spool: &Spool) -> Vec<String> {
    let traffic = spool.desk().traffic().into_iter();
    let refused =
        traffic.filter_map(|it| Some(format!("The sandbox refused {}: {}.", it.host, it.refused?)));
    refused.take(MAX_REFUSALS_NAMED).collect()
}

pub(super) fn with_traffic(spool: &Spool, mut effect: Effect) -> Effect {
    let words = effect.detail.take().into_iter().chain(refusals(spool));
    effect.detail = words.reduce(|one, other| format!("{one} {other}"));
    effect.hosts = spool.desk().traffic();
    effect
}
