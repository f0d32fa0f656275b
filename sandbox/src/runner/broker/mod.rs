//! Without user namespaces, init makes some system calls on the command's behalf.
//!
//! Landlock cannot take a folder out of one that it grants, does not cover modes and times, and
//! knows ports but not whose they are. So it grants less than the policy allows, and the broker
//! does the rest.
//!
//! A command can change a call's arguments while the call waits. The broker therefore acts on its
//! own copy of them, and lets a call go on only where Landlock alone would be safe.

mod caller;
mod files;
mod metadata;
mod own_servers;
mod sockets;
mod terminals;

use std::{
    os::fd::{AsFd, OwnedFd},
    thread,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::{Mode, umask},
};

use self::{
    caller::{Answer, Caller},
    own_servers::OwnServers,
    terminals::Terminals,
};
use crate::{
    Result,
    error::Step,
    layout::Layout,
    run_spec::RunSpec,
    sys::{
        self,
        notify::{self, Listener, Rules},
    },
};

/// Has the calls of this process and its descendants wait for a broker. Returns its listener.
pub(super) fn intercept(spec: &RunSpec, layout: &Layout) -> Result<OwnedFd> {
    let mut rules = Rules::new();
    rules.extend(files::rules(layout));
    rules.extend(metadata::rules());
    if spec.command.closes_network() {
        rules.extend(sockets::rules());
    }
    notify::intercept(rules).step("have system calls wait for the broker")
}

/// Answers the command's calls on a thread of its own, for as long as this process lives.
pub(super) fn start(listener: OwnedFd, spec: &RunSpec, layout: &Layout) -> Result<()> {
    // It must not be able to do more than the command could. The thread inherits this.
    sys::drop_capabilities().step("drop the broker's capabilities")?;
    // Each caller's own mask is applied instead.
    umask(Mode::empty());
    let broker = Broker {
        listener: listener.into(),
        layout: layout.clone(),
        servers: OwnServers::of(spec),
        terminals: Terminals::default(),
    };
    thread::Builder::new().spawn(move || broker.serve()).map(drop).step("start the broker")
}

struct Broker {
    listener: Listener,
    layout: Layout,
    servers: OwnServers,
    terminals: Terminals,
}

impl Broker {
    fn serve(&self) {
        thread::scope(|scope| {
            while self.has_callers() {
                let Ok(call) = self.listener.next() else { continue };
                let caller = Caller { listener: &self.listener, call };
                match self.answer(&caller) {
                    Ok(Answer::Continue) => self.listener.let_continue(&call),
                    Ok(Answer::Return(value)) => self.listener.finish(&call, Ok(value)),
                    Err(error) => self.listener.finish(&call, Err(error)),
                    Ok(Answer::Later(work)) => {
                        let finish = move || self.listener.finish(&call, work(&caller));
                        if thread::Builder::new().spawn_scoped(scope, finish).is_err() {
                            self.listener.finish(&call, Err(Errno::EAGAIN));
                        }
                    }
                }
            }
        });
    }

    /// Waits for a call, or until the command's last process has ended.
    fn has_callers(&self) -> bool {
        let mut ready = [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)];
        while poll(&mut ready, PollTimeout::NONE).is_err() {}
        ready[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
    }

    fn answer(&self, caller: &Caller<'_>) -> nix::Result<Answer> {
        if let Some(answer) = files::answer(caller, &self.layout, &self.terminals) {
            return answer;
        }
        if let Some(answer) = sockets::answer(caller, &self.servers) {
            return answer;
        }
        metadata::change(caller, &self.layout, &self.terminals).map(|()| Answer::Return(0))
    }
}
