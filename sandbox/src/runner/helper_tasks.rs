//! What is done in a view for a launcher, which has threads and so cannot enter one itself.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process,
};

use nix::sys::{prctl, signal::Signal};
use serde::{Deserialize, Serialize};

use crate::{Policy, Result, Spool, View, error::Step, layout::Layout, sys};

#[derive(Serialize, Deserialize)]
pub(crate) enum HelperTask {
    /// Send the view's root down the standard input, which is a socket, and print the policy's
    /// layout. Then hold the view until that socket closes.
    Hold { policy: Option<Policy> },
    /// Disarm what a lost command may have planted, and print the new names.
    Disarm { policy: Policy, spool: PathBuf },
    /// Run the program that the remaining arguments name, after its working folder.
    Run,
}

pub(super) fn run(view: &str, task: &str, arguments: &[String]) -> Result<i32> {
    let view: View = serde_json::from_str(view).step("read the view")?;
    match serde_json::from_str(task).step("read the task")? {
        HelperTask::Hold { policy } => hold(&view, policy.as_ref())?,
        HelperTask::Disarm { policy, spool } => {
            let _holder = view.enter()?;
            println!("{}", serde_json::json!(Spool(spool).disarm(&policy)));
        }
        HelperTask::Run => return run_program(&view, arguments),
    }
    Ok(0)
}

fn hold(view: &View, policy: Option<&Policy>) -> Result<()> {
    let _holder = view.enter()?;
    let root = File::open("/").step("open the root")?;
    sys::send_descriptors(io::stdin().as_fd(), &[root.as_fd()]).step("hand the root over")?;
    let layout = policy.map(Layout::of).unwrap_or_default();
    let mut output = io::stdout();
    output.write_all(&layout.to_bytes()).and(output.flush()).step("hand the layout over")?;
    nix::unistd::dup2_stdout(io::stdin()).step("close the output")?;
    drop(io::stdin().read(&mut [0]));
    Ok(())
}

/// The program is a child, since it might close the descriptor by which a view is held.
fn run_program(view: &View, arguments: &[String]) -> Result<i32> {
    let [cwd, program, arguments @ ..] = arguments else {
        return Err("none is named").step("run a program");
    };
    let _holder = view.enter_for_programs()?;
    let Some(child) = sys::fork().step(format_args!("start {program}"))? else {
        prctl::set_pdeathsig(Signal::SIGKILL).step("end with the launcher")?;
        let error = process::Command::new(program).args(arguments).current_dir(cwd).exec();
        return Err(error).step(format_args!("run {program}"));
    };
    match nix::sys::wait::waitpid(child, None) {
        Ok(nix::sys::wait::WaitStatus::Exited(_, status)) => Ok(status),
        _ => Ok(1),
    }
}
