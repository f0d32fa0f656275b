//! `selvedge schedule`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgGroup, Args, Subcommand};
use jiff::{Timestamp, tz::TimeZone};

use super::run::Run;
use crate::{
    cli::{
        connect,
        ui::{
            flags::Format,
            names,
            terminal::{note, say, say_json},
            text::{brief, count, short},
            time,
        },
    },
    client::Client,
    home::Home,
    protocol::{
        job::{Schedule, Times},
        method,
        params::{Nothing, OfSchedule, Request, ScheduleAdd},
    },
};

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Give an agent a task at set times; it takes the flags of `run`
    Add(Box<Add>),
    /// List the schedules
    #[command(alias = "ls")]
    List(Format),
    /// Keep one from firing
    Pause(Which),
    /// Have one fire again, from its next time on
    Resume(Which),
    /// Start a run of one now
    Run(Which),
    /// Remove one; its runs stay
    #[command(alias = "rm")]
    Remove(Which),
}

#[derive(Args)]
pub struct Which {
    /// A name, or a piece of an id
    schedule: String,
}

#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true)))]
#[command(mut_args(hide_if_for_run_alone))]
pub struct Add {
    /// Each time that this has passed, such as 2h
    #[arg(long, group = "when", value_name = "TIME", value_parser = time::duration)]
    every: Option<Duration>,
    /// By a pattern such as "0 9 * * MON-FRI"
    #[arg(long, group = "when", value_name = "PATTERN")]
    cron: Option<String>,
    /// Once, such as at 23:30 or "2027-03-01 06:00"
    #[arg(long, group = "when", value_name = "TIME")]
    at: Option<String>,
    /// For --cron and --at, such as Europe/Paris; by default this machine's
    #[arg(
        long,
        visible_alias = "tz",
        alias = "timezone",
        value_name = "ZONE",
        conflicts_with = "every"
    )]
    time_zone: Option<String>,
    #[command(flatten)]
    run: Run,
}

fn hide_if_for_run_alone(flag: Arg) -> Arg {
    const FOR_RUN_ALONE: [&str; 6] = ["on", "once", "no_daemon", "timeout", "wait", "detach"];
    if FOR_RUN_ALONE.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag }
}

impl Add {
    fn times(&self) -> Result<Times> {
        let zone = match &self.time_zone {
            Some(name) => TimeZone::get(name).ok().with_context(|| {
                format!("{name:?} is no time zone; write one such as Europe/Paris or UTC")
            })?,
            None => TimeZone::system(),
        };
        let mut times = Times {
            every_seconds: self.every.map(|period| period.as_secs()),
            cron: self.cron.clone(),
            ..Times::default()
        };
        if self.cron.is_some() {
            let name = zone
                .iana_name()
                .context("this machine's time zone has no name; give --time-zone")?;
            times.time_zone = Some(name.into());
        }
        if let Some(typed) = &self.at {
            let at = time::moment(typed, &zone).with_context(|| {
                format!("{typed:?} is no time; write 23:30 or \"2027-03-01 06:00\"")
            })?;
            ensure!(
                at > Timestamp::now(),
                "{typed} has passed; give a later time, or use `selvedge run`"
            );
            times.at_ms = Some(at.as_millisecond().unsigned_abs());
        }
        Ok(times)
    }
}

async fn add(home: &Home, client: &mut Client, add: Add) -> Result<()> {
    let times = add.times()?;
    let run = add.run;
    ensure!(
        run.job.on.is_none(),
        "a schedule runs on this machine; have its task spawn an agent `on` that label"
    );
    ensure!(
        !run.no_daemon && run.timeout.is_none(),
        "a schedule needs the daemon; bound its runs with `-c budget.turn.seconds=N`"
    );
    let request = run.job.add_to(run.message.request()?)?;
    let mut overrides = run.choice.overrides(client)?;
    let thread_id = run.choice.existing(client).await?;
    if thread_id.is_none() {
        connect::choose_model(home, client, &mut overrides).await?;
    }
    let request = Request { overrides, ..request };
    let params = ScheduleAdd {
        times,
        thread_id,
        name: run.choice.name,
        worktree: Some(run.job.worktree),
        from: run.job.from,
        request,
    };
    let schedule = client.call(method::ScheduleAdd, &params).await?.schedule;
    note(format_args!(
        "{}. It fires while the daemon runs; `selvedge daemon install` sees to that after a reboot.",
        standing(&schedule)
    ));
    if run.format.json { say_json(&schedule) } else { say(schedule.id) }
}

pub fn standing(schedule: &Schedule) -> String {
    match (&schedule.paused, schedule.next_at_ms) {
        (Some(why), _) => format!("Paused: {}", brief(why, 200)),
        (None, Some(time)) => format!("Next at {}", time::local(time)),
        (None, None) => "It has fired".into(),
    }
}

pub fn title(schedule: &Schedule) -> String {
    format!(
        "{}  {}",
        short(schedule.id),
        brief(schedule.name.as_ref().unwrap_or(&schedule.preview), 60)
    )
}

fn describe(schedule: &Schedule) -> String {
    let when = match &schedule.times {
        Times { every_seconds: Some(seconds), .. } => {
            format!("every {:#}", jiff::SignedDuration::from_secs(*seconds as i64))
        }
        Times { cron: Some(pattern), time_zone: Some(zone), .. } => {
            brief(&format!("{pattern} in {zone}"), 80)
        }
        Times { at_ms, .. } => format!("at {}", time::local(at_ms.unwrap_or_default())),
    };
    let needs_person = schedule
        .last_run
        .as_ref()
        .is_some_and(|run| run.standing == crate::job::Standing::NeedsPerson);
    let last = match (schedule.last_thread_id, schedule.is_running, schedule.failures) {
        (None, ..) => String::new(),
        (Some(id), true, _) if needs_person => {
            format!("; {} needs you, and no run starts until it has ended", short(id))
        }
        (Some(id), true, _) => format!("; {} is under way", short(id)),
        (Some(id), false, 0) => format!("; the last is {}", short(id)),
        (Some(id), false, _) => format!("; the last, {}, did not succeed", short(id)),
    };
    format!(
        "{}\n  {when}; {}{last}. {}",
        title(schedule),
        count(schedule.runs as usize, "run"),
        standing(schedule)
    )
}

async fn find(client: &mut Client, which: Which) -> Result<OfSchedule> {
    let wanted = which.schedule.trim().to_lowercase();
    ensure!(!wanted.is_empty(), "the schedule's name is empty; is a variable unset?");
    let all = client.call(method::ScheduleList, &Nothing {}).await?.data;
    let found = names::fitting(all, &wanted, |schedule| (schedule.name.as_deref(), schedule.id));
    Ok(OfSchedule {
        schedule_id: names::only(found, &wanted, "schedule", "selvedge schedule list", title)?.id,
    })
}

pub async fn run(home: &Home, client: &mut Client, command: ScheduleCommand) -> Result<()> {
    match command {
        ScheduleCommand::Add(new) => add(home, client, *new).await,
        ScheduleCommand::List(format) => {
            let all = client.call(method::ScheduleList, &Nothing {}).await?.data;
            if all.is_empty() && !format.json {
                note("There is no schedule; see `selvedge schedule add --help`.");
            }
            all.iter().try_for_each(|schedule| {
                if format.json { say_json(schedule) } else { say(describe(schedule)) }
            })
        }
        ScheduleCommand::Pause(which) => {
            let which = find(client, which).await?;
            say(describe(&client.call(method::SchedulePause, &which).await?.schedule))
        }
        ScheduleCommand::Resume(which) => {
            let which = find(client, which).await?;
            say(describe(&client.call(method::ScheduleResume, &which).await?.schedule))
        }
        ScheduleCommand::Run(which) => {
            let which = find(client, which).await?;
            client
                .call(method::ScheduleRun, &which)
                .await?
                .schedule
                .last_thread_id
                .map_or(Ok(()), say)
        }
        ScheduleCommand::Remove(which) => {
            let which = find(client, which).await?;
            client.call(method::ScheduleRemove, &which).await.map(drop)
        }
    }
}
