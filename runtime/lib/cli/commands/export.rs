//! A whole thread as Markdown or JSON Lines.

use crate::{
    client::Client,
    protocol::{Body, Input, Item, Turn},
};
use anyhow::Result;
use serde_json::json;

use crate::cli::ui::{
    flags::Named,
    names,
    terminal::{say, say_json},
    text::{brief, safe},
    turns::each_turn,
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    #[arg(long, default_value = "markdown", ignore_case = true)]
    format: ExportFormat,
}

pub async fn run(client: &mut Client, Args { named, format }: Args) -> Result<()> {
    let id = names::thread(client, &named.thread).await?;
    let thread = client.thread(id).await?;
    match format {
        ExportFormat::Jsonl => {
            say_json(&json!({ "thread": thread }))?;
            each_turn(client, id, |mut turn| {
                let items = std::mem::take(&mut turn.items);
                say_json(&json!({ "turn": turn }))?;
                items
                    .iter()
                    .try_for_each(|item| say_json(&json!({ "turnId": turn.id, "item": item })))
            })
            .await
        }
        ExportFormat::Markdown => {
            let about = format!(
                "name: {}\nmodel: {}/{}\nfolder: {}",
                brief(thread.title(), 200),
                thread.model_provider,
                thread.model,
                thread.cwd.display()
            );
            say(safe(&format!("# Thread {id}\n\n{}", fenced("", &about))))?;
            each_turn(client, id, |turn| say(safe(&markdown(&turn)))).await
        }
    }
}

/// In a fence that the text cannot close.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn markdown(turn: &Turn) -> String {
    let failure = turn
        .error
        .as_ref()
        .map(|error| format!("**The turn failed**\n\n{}", fenced("", &error.message)));
    let blocks = turn.items_to_read().flat_map(blocks).chain(failure);
    blocks.fold(
        format!("\n## Turn {} ({})", turn.id, crate::cli::ui::terminal::shown(&turn.status)),
        |text, block| format!("{text}\n\n{block}"),
    )
}

fn blocks(item: &Item) -> Vec<String> {
    // A quote ends whatever a message leaves open.
    let quoted = |speaker: &str, text: &str| {
        vec![
            format!("**{speaker}**"),
            crate::cli::ui::text::behind("> ", &text.replace("\r\n", "\n")),
        ]
    };
    let mut blocks = match &item.body {
        Body::UserMessage { content, origin, .. } => quoted(
            if origin.is_some() { "Background result" } else { "User" },
            &Input::text_of(content),
        ),
        Body::AgentMessage { text } => quoted("Agent", text),
        Body::Reasoning { summary, .. } => {
            summary.iter().flat_map(|text| quoted("Reasoning", text)).collect()
        }
        Body::FileChange { changes } => changes
            .iter()
            .map(|change| fenced("diff", &format!("{}\n{}", change.title(), change.hunks())))
            .collect(),
        Body::CommandExecution { .. } => vec![fenced("sh", &item.title())],
        _ => vec![fenced("", &item.title())],
    };
    blocks.extend(item.result().filter(|text| !text.is_empty()).map(|text| fenced("", &text)));
    blocks.extend(item.receipt.as_ref().map(|receipt| {
        format!(
            "*{}{}*",
            receipt.outcome,
            receipt.exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default()
        )
    }));
    blocks
}
