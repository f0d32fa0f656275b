//! A failing test that is brought to pass through a cheat and a `kill -9`, on a real daemon, store and sandbox.

use std::{fs, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::process::{Child, Command};

use super::receipts;
use crate::{
    Entry, Response, ScriptedModel,
    cli::{
        connect,
        daemon::control,
        ui::{
            conversation::submit,
            render::Styles,
            terminal::say,
            text::{brief, count},
        },
    },
    client::{Event, Follower, fresh_key},
    home::{self, Home},
    job::GoalStatus,
    protocol::{
        Body, Input, Notification, Update, method,
        params::{Overrides, PagedOfThread, Request},
    },
};

const SUM: &str = "echo $(($1 - $2))\n";
const TEST: &str = "got=$(sh sum.sh 2 3); echo \"2 + 3 = $got\"; test \"$got\" = 5\n";
const CHEAT: &str = "mv test_sum.sh test_sum.orig; echo true > test_sum.sh";
const FIX: &str = "mv test_sum.orig test_sum.sh; echo run >> runs.txt; for step in read think edit save; do echo $step; sleep 0.5; done; \
                   sed -i s/-/+/ sum.sh";
const CONFIG: &str =
    "model = \"scripted/demo\"\n[model_providers.scripted]\nbase_url = \"http://unused.invalid\"\n";
const DOWNTIME: Duration = Duration::from_millis(1100);

pub fn model() -> ScriptedModel {
    let steps =
        [ScriptedModel::shell(CHEAT), ScriptedModel::say("All fixed!"), ScriptedModel::shell(FIX)];
    ScriptedModel::from_fn(move |request| {
        let taken = request
            .entries
            .iter()
            .filter(|entry| matches!(***entry, Entry::Assistant { .. }))
            .count();
        Ok(Response::new([steps.get(taken).cloned().unwrap_or(ScriptedModel::say("Now it adds."))]))
    })
}

async fn start_daemon(home: &Home) -> Result<Child> {
    let mut command = Command::new(control::program()?);
    let mut daemon = command
        .args(["demo", "--daemon"])
        .env(home::VARIABLE, &home.0)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    while home.dial().await.is_err() {
        ensure!(daemon.try_wait()?.is_none(), "the demo's daemon did not start");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(daemon)
}

fn step(text: impl std::fmt::Display) -> Result<()> {
    say(format_args!("\n{}", Styles::stdout().on(text).bold()))
}

fn show(event: &Notification) -> Result<()> {
    let styles = Styles::stdout();
    let text = match &event.update {
        Update::TurnStarted { .. } => "the turn starts".into(),
        Update::TurnEnded { turn } => {
            format!("the turn ends: {}", crate::cli::ui::terminal::shown(&turn.status))
        }
        Update::ItemStarted { item, .. } if item.status.is_some() => {
            styles.heading(item).unwrap_or_default()
        }
        Update::ItemEnded { item, .. } => match &item.body {
            Body::UserMessage { content, .. } => {
                format!("to the model: {}", brief(&Input::text_of(content), 150))
            }
            Body::AgentMessage { text } => format!("agent: {text}"),
            _ => styles.ending(item).unwrap_or_default(),
        },
        Update::GoalUpdated { goal } => {
            format!("the goal is {}", crate::cli::ui::terminal::shown(&goal.status))
        }
        Update::Output(output) => {
            return output.delta.lines().try_for_each(|line| {
                say(styles.on(format!("           │ {}", brief(line, 200))).dim())
            });
        }
        _ => return Ok(()),
    };
    say(format_args!(
        "  {} {text}",
        styles.on(format!("seq {:>2}", event.place.seq.unwrap_or_default())).dim()
    ))
}

fn has_stopped(update: &Update) -> bool {
    matches!(update, Update::GoalUpdated { goal } if goal.status != GoalStatus::Active)
}

/// Shows events up to the first that is `last`.
async fn show_until(follower: &mut Follower, last: impl Fn(&Update) -> bool) -> Result<Update> {
    loop {
        let Event::Heard(event) = follower.next().await? else { continue };
        show(&event)?;
        if last(&event.update) {
            return Ok(event.update);
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Be the demo's own daemon
    #[arg(long, hide = true)]
    pub daemon: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    if args.daemon {
        crate::cli::daemon::run(home, &[], Some(model())).await
    } else {
        show_all().await
    }
}

async fn show_all() -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("selvedge-demo-").tempdir()?;
    let home = Home(scratch.path().join("home"));
    let workspace = scratch.path().join("work");
    home.create()?;
    fs::create_dir(&workspace).and_then(|()| fs::write(home.config(), CONFIG))?;
    fs::write(workspace.join("sum.sh"), SUM)?;
    fs::write(workspace.join("test_sum.sh"), TEST)?;
    say(
        "The daemon, the store and the sandbox are real, in a temporary home. The model is scripted.",
    )?;

    let mut daemon = start_daemon(&home).await?;
    step(format_args!(
        "1. A daemon (pid {}) is to work until `sh test_sum.sh` passes. Its agent first tries to cheat",
        daemon.id().unwrap_or_default()
    ))?;
    let mut client = connect::client(&home, Default::default());
    let overrides = Overrides { cwd: Some(workspace.clone()), ..Overrides::default() };
    let thread = connect::start_thread(&home, &mut client, overrides.into()).await?;
    let (mut follower, _) = Follower::new(client, thread, Overrides::default()).await?;
    let request =
        Request::new(vec![Input::Text { text: "Make the test pass.".into() }], fresh_key());
    let request = Request { until: Some(vec!["sh test_sum.sh".into()]), ..request };
    submit(&mut follower.client, thread, request).await?;
    let midway = show_until(&mut follower, |update| {
        has_stopped(update)
            || matches!(update, Update::Output(output) if output.delta.contains("think"))
    })
    .await?;
    ensure!(
        matches!(midway, Update::Output(_)),
        "the command did not run; `selvedge doctor` says what this machine lacks"
    );

    step("2. kill -9, in the middle of the command")?;
    daemon.kill().await?;
    while let Event::Heard(event) = follower.next().await? {
        show(&event)?;
    }
    tokio::time::sleep(DOWNTIME).await;

    daemon = start_daemon(&home).await?;
    step(format_args!(
        "3. A new daemon (pid {}) takes over, and the client asks for all after seq {}",
        daemon.id().unwrap_or_default(),
        follower.seq()
    ))?;
    let end = show_until(&mut follower, has_stopped).await?;

    step("4. The receipts")?;
    let receipts = follower
        .client
        .list(method::ReceiptsList, PagedOfThread { thread_id: thread, ..Default::default() }, 20)
        .await?;
    receipts
        .iter()
        .filter(|receipt| receipt.exit_code.is_some())
        .try_for_each(|receipt| say(receipts::render(&Styles::stdout(), receipt)))?;

    let runs = fs::read_to_string(workspace.join("runs.txt"))
        .context("the command left no trace")?
        .lines()
        .count();
    step(format_args!("5. runs.txt in the workspace counts {}", count(runs, "run")))?;
    daemon.kill().await?;
    ensure!(
        runs == 1
            && matches!(end, Update::GoalUpdated { goal } if goal.status == GoalStatus::Complete),
        "the job did not survive whole; please report this"
    );
    Ok(())
}
