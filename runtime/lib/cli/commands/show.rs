//! `selvedge show`.

use anyhow::Result;

use crate::{
    cli::ui::{
        names,
        render::Styles,
        screen::rest_of,
        terminal::say,
        text::{ago, brief, safe, short},
        turns::each_turn,
    },
    client::Client,
    history::ActivityState,
    protocol::{Body, TurnStatus},
};

pub async fn run(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let styles = Styles::stdout();
    let thread = client.thread(id).await?;
    let about = format!(
        "{}/{} in {}, {} tokens{}",
        thread.model_provider,
        thread.model,
        thread.cwd.display(),
        thread.total_tokens,
        thread.cost_usd.map(|cost| format!(", {cost}")).unwrap_or_default()
    );
    say(format_args!(
        "{}  {}  {}\n{}",
        thread.id,
        styles.state(&thread.activity),
        styles.on(brief(thread.title(), 60)).bold(),
        styles.on(safe(&about)).dim()
    ))?;
    each_turn(client, id, |turn| {
        say(styles
            .on(format!("\nturn {}, {}", short(turn.id), ago(turn.started_at.unwrap_or_default())))
            .dim())?;
        for item in turn.items_to_read() {
            let text = match &item.body {
                Body::AgentMessage { text } => Some(safe(text.trim_end())),
                Body::CommandExecution { aggregated_output: Some(output), .. }
                    if !output.is_empty() =>
                {
                    Some(styles.on(rest_of(output, 0)).dim().to_string())
                }
                _ => None,
            };
            [styles.heading(item), text, styles.ending(item)]
                .into_iter()
                .flatten()
                .try_for_each(say)?;
        }
        match (turn.error, turn.status) {
            (Some(error), _) => {
                say(styles.on(format!("The turn failed: {}", safe(&error.message))).red())
            }
            (_, TurnStatus::Interrupted) => say(styles.on("The turn was interrupted.").yellow()),
            _ => Ok(()),
        }
    })
    .await?;
    // A failure has been shown with its turn.
    if !thread.activity.detail.is_empty() && thread.activity.state != ActivityState::Failed {
        say(format_args!(
            "\n{}{}",
            styles.state(&thread.activity),
            styles.detail(&thread.activity, 1000)
        ))?;
    }
    thread.pending_approvals.iter().try_for_each(|approval| say(styles.approval(approval)))
}
