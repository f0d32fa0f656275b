//! `selvedge doctor`.

mod other_files;
mod setup;
mod trial;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{
        connect,
        ui::{render::Styles, terminal::say, text::safe},
    },
    client::Client,
    config,
    home::Home,
    policy::{Enforced, Tier},
    protocol::{method, params::Nothing, replies::SandboxProbe},
};

const NO_SANDBOX: &str = "Sandboxed commands are refused. \
    They need Linux 5.13 or later, with landlock in the `lsm=` boot option.";
const MORE: &str = "To get user namespaces:
  on Ubuntu 24.04, give this program alone an AppArmor profile:
    echo 'abi <abi/4.0>, profile selvedge \"PROGRAM\" flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/selvedge | sudo apparmor_parser -r
  elsewhere, sudo sysctl user.max_user_namespaces=15000
  in Docker, --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
Then run `selvedge daemon restart`.";

#[derive(clap::Args)]
pub struct Args {
    /// Also try this model, with two short requests
    #[arg(short, long)]
    model: Option<String>,
    /// Also try this agent, with one tool call
    #[arg(long, value_parser = crate::ModelName::AGENTS, ignore_case = true)]
    agent: Option<String>,
}

#[derive(Default)]
struct Report {
    failed: bool,
}

impl Report {
    fn line(&mut self, topic: &str, finding: Result<String, String>) -> Result<()> {
        self.failed |= finding.is_err();
        let styles = Styles::stdout();
        let (mark, text) = finding.map_or_else(
            |text| (styles.on('✗').red(), text),
            |text| (styles.on('✓').green(), text),
        );
        let mark =
            if matches!(topic, "left out" | "untrusted") { styles.on('!').yellow() } else { mark };
        say(format_args!("{mark} {topic:8} {}", safe(&text).replace('\n', "\n           ")))
    }
}

pub async fn run(home: &Home, client: &mut Client, args: Args) -> Result<ExitCode> {
    let trial_of = match args.agent {
        Some(agent) => crate::ModelName::of_agent(&agent, args.model.as_deref())
            .ok()
            .map(|name| name.to_string()),
        None => args.model,
    };
    let mut report = Report::default();
    let file = config::load(&home.config());
    report.line("home", Ok(home.0.display().to_string()))?;
    let absent = if home.config().exists() { "" } else { " (not there; the defaults hold)" };
    report.line(
        "config",
        file.as_ref().map(|_| format!("{}{absent}", home.config().display())).map_err(Clone::clone),
    )?;
    let was_running = home.dial().await.is_ok();
    if let Ok(config) = &file {
        if trial_of.is_none() {
            report.line("model", model(config, was_running))?;
        }
        crate::cli::ui::usage::old_prices()
            .map_or(Ok(()), |words| report.line("prices", Ok(words)))?;
        let roots = config.settings(".".into()).writable_roots;
        for root in roots.iter().filter(|root| root.is_absolute() && !root.exists()) {
            report.line(
                "config",
                Err(format!("{} is not there; take it out of writable_roots", root.display())),
            )?;
        }
    }
    match client.call(method::ServerStatus, &Nothing {}).await {
        Ok(status) => {
            let about = if was_running {
                format!("pid {}, version {}", status.pid, status.version)
            } else {
                "not running; it starts when needed".into()
            };
            report.line("daemon", status.trouble.or(status.stuck).map_or(Ok(about), Err))?;
            report
                .line("sandbox", sandbox(client.call(method::ServerSandbox, &Nothing {}).await?))?;
            if let Ok(config) = &file {
                let found = self::setup::findings(home, config, client).await;
                for (topic, finding) in
                    found.unwrap_or_else(|error| vec![("project", Err(format!("{error:#}")))])
                {
                    report.line(topic, finding)?;
                }
            }
            if let Some(model) = trial_of {
                let trying = trial::run(
                    connect::client(home, client.context.config.clone().unwrap_or_default()),
                    &model,
                );
                for (topic, finding) in trying
                    .await
                    .unwrap_or_else(|error| vec![("request", Err(format!("{error:#}")))])
                {
                    report.line(topic, finding)?;
                }
            }
            // It may lack a key that the user has yet to export.
            if !was_running && status.unfinished_threads == 0 {
                client.stop_server().await?;
            }
        }
        Err(error) => report.line("daemon", Err(format!("{error:#}")))?,
    }
    Ok(u8::from(report.failed).into())
}

/// A daemon that is running has an environment of its own, which cannot be seen from here.
fn model(config: &config::Config, daemon_is_running: bool) -> Result<String, String> {
    let model = config.default_model()?;
    let key = config.providers().remove(&model.provider).and_then(|provider| provider.env_key);
    match key.filter(|key| std::env::var_os(key).is_none()) {
        Some(key) if daemon_is_running => {
            Ok(format!("{model}, if the daemon has {key}, which this shell lacks"))
        }
        Some(key) => Err(format!(
            "{model} needs {key}; export it, or put it in the home's `environment` file"
        )),
        None => Ok(model.to_string()),
    }
}

fn sandbox(probe: SandboxProbe) -> Result<String, String> {
    let program = crate::cli::daemon::control::program().unwrap_or_default();
    let more = MORE.replace("PROGRAM", &program.to_string_lossy());
    let refusal = probe
        .namespaces_refused
        .map(|cause| format!("\nUser namespaces are refused: {cause}\n{more}"))
        .unwrap_or_default();
    match probe.enforced {
        Some(enforced) => Ok(describe(&enforced) + &refusal),
        None => Err(format!("{}\n{NO_SANDBOX}{refusal}", probe.error.unwrap_or_default())),
    }
}

fn describe(enforced: &Enforced) -> String {
    let namespaces = if enforced.tier == Tier::Namespaces {
        "user, mount, PID and network namespaces, "
    } else {
        ""
    };
    let gaps: String = enforced.gaps.iter().map(|gap| format!("\nNot enforced: {gap}")).collect();
    format!("{namespaces}Landlock {}, seccomp, no capabilities{gaps}", enforced.landlock_abi)
}
