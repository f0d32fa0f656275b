//! A running command that wants a new host. Its connection is held meanwhile, and it is not run again.

use super::{
    Call, CallFact,
    asking::{announce, resolve},
    facts::HostGrant,
};
use crate::{
    Result, invalid,
    owner::{Context, Fact, State, turn},
    types::{Answer, Ask, Decision, Host, Subject},
};

fn answered(call: &Call, host: Host, grant: HostGrant) -> Fact {
    call.fact(CallFact::HostAnswered { host, grant })
}

pub(super) fn want(state: &State, call: &Call, host: Host, cx: &Context<'_>) -> Vec<Fact> {
    if call.ask().is_some() || call.host_answers.iter().any(|(known, _)| *known == host) {
        return Vec::new();
    }
    match cx.governor.judge_host(&host, state.settings(), &state.calls.hosts) {
        Decision::Allow | Decision::AllowUnsandboxed => {
            vec![answered(call, host, HostGrant::Command)]
        }
        Decision::Deny => vec![answered(call, host, HostGrant::Refused)],
        Decision::Ask => {
            let reason = format!("it is running, and wants to reach {host}");
            let command =
                call.action.command().map_or(&call.request.arguments, |exec| &exec.command);
            let subject =
                Subject::Host { name: host.name, port: host.port, command: command.clone() };
            announce(state, call, subject, reason, cx, |ask| CallFact::HostAsked { ask })
        }
    }
}

pub(super) fn answer(state: &State, call: &Call, ask: &Ask, answer: Answer) -> Result<Vec<Fact>> {
    let Subject::Host { name, port, .. } = &ask.subject else { return Ok(Vec::new()) };
    let grant = match answer {
        Answer::Accept => HostGrant::Command,
        Answer::AcceptForSession => HostGrant::Thread,
        Answer::AcceptHost => HostGrant::Project,
        Answer::Decline | Answer::DeclineBecause(_) | Answer::Cancel => HostGrant::Refused,
        Answer::AcceptPrefix(_) | Answer::Replies(_) => {
            return invalid("this is about a host; accept or decline it");
        }
    };
    let mut facts = resolve(state, call, ask.id, Some(answer.clone()));
    facts.push(answered(call, Host { name: name.clone(), port: *port }, grant));
    if answer == Answer::Cancel {
        facts.extend(turn::interrupt(state));
    }
    Ok(facts)
}
