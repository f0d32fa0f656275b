//! A thread's events, as lines that are finished and lines that still change.

use super::markdown;
use crate::{
    ItemId,
    cli::ui::{
        render::Styles,
        screen::rest_of,
        text::{behind, brief, count, safe},
    },
    protocol::{Body, Item, ItemStatus, TurnStatus, Update},
};

const LIVE_ROWS: usize = 6;
const MAX_LIVE_OUTPUT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Transcript {
    /// What has yet to be printed.
    pub finished: String,
    open: Vec<Open>,
}

struct Open {
    id: ItemId,
    /// Only a call has one.
    title: Option<String>,
    text: String,
    /// How much of a message has been printed.
    printed: usize,
}

impl Transcript {
    pub fn line(&mut self, text: impl std::fmt::Display) {
        self.finished += &format!("{text}\n");
    }

    pub fn dim(&mut self, text: &str) {
        if !text.is_empty() {
            self.line(Styles::stdout().on(safe(text)).dim());
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.line(Styles::stdout().on(behind("! ", text)).yellow());
    }

    fn prose(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.line(format_args!("{}\n", markdown::render(text)));
        }
    }

    pub fn recall(&mut self, item: &Item) {
        let is_open = item.status == Some(ItemStatus::InProgress)
            || matches!(&item.body, Body::AgentMessage { text } if text.is_empty());
        if is_open { self.start(item) } else { self.end(item) }
    }

    fn start(&mut self, item: &Item) {
        if item.status.is_some() || matches!(item.body, Body::AgentMessage { .. }) {
            let title = item.status.map(|_| item.title());
            self.open.push(Open { id: item.id, title, text: String::new(), printed: 0 });
        }
    }

    fn end(&mut self, item: &Item) {
        let styles = Styles::stdout();
        let printed = self
            .open
            .extract_if(.., |open| open.id == item.id)
            .last()
            .map_or(0, |open| open.printed);
        match &item.body {
            Body::AgentMessage { .. } if item.abandoned => {
                self.dim(if printed > 0 { "(cut short)" } else { "" })
            }
            Body::AgentMessage { text } => self.prose(text.get(printed..).unwrap_or_default()),
            Body::DynamicToolCall { tool, success: Some(true), .. }
                if tool == "hook" || tool == "update_plan" => {}
            body => {
                if let Some(heading) = styles.heading(item) {
                    self.line(heading);
                }
                if let Body::CommandExecution { aggregated_output: Some(output), .. } = body {
                    self.dim(&rest_of(output, 0));
                }
                if let Some(ending) = styles.ending(item) {
                    self.line(ending);
                }
            }
        }
    }

    fn grow(&mut self, id: ItemId, more: &str) {
        let Some(open) = self.open.iter_mut().find(|open| open.id == id) else { return };
        open.text += more;
        if open.title.is_some() {
            let excess = open.text.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES);
            open.text.drain(..open.text.ceil_char_boundary(excess));
        } else if more.contains('\n') {
            let blocks: String = open.text.drain(..markdown::settled(&open.text)).collect();
            open.printed += blocks.len();
            self.prose(&blocks);
        }
    }

    pub fn take(&mut self, update: &Update) {
        let styles = Styles::stdout();
        match update {
            Update::ItemStarted { item, .. } => self.start(item),
            Update::ItemEnded { item, .. } => self.end(item),
            Update::Said(piece) | Update::Output(piece) => self.grow(piece.item_id, &piece.delta),
            Update::Planned { plan, .. } => self.line(styles.plan(plan)),
            Update::Warned { message } => self.warn(message),
            Update::Retrying { error, .. } => self.warn(&brief(&error.message, 400)),
            Update::Diffed { diff, .. } if !diff.is_empty() => {
                let files = diff.lines().filter(|line| line.starts_with("diff --git ")).count();
                self.dim(&format!("{} changed; see /diff, or /undo", count(files, "file")));
            }
            Update::TurnEnded { turn } => match (&turn.error, turn.status) {
                (Some(error), _) => {
                    self.line(styles.on(format!("The turn failed: {}", safe(&error.message))).red())
                }
                (_, TurnStatus::Interrupted) => {
                    self.line(styles.on("The turn was interrupted.").yellow())
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// The ends of what is still being written.
    pub fn live_rows(&self, width: usize) -> Vec<String> {
        let styles = Styles::stdout();
        let mut rows = Vec::new();
        for open in &self.open {
            let (gutter, most) =
                if open.title.is_some() { ("  │ ", LIVE_ROWS / 2) } else { ("", LIVE_ROWS) };
            let start =
                open.text.ceil_char_boundary(open.text.len().saturating_sub(4 * most * width));
            let tail = safe(&open.text[start..]).replace('\t', " ");
            let lines: Vec<Vec<char>> =
                tail.trim_end().lines().map(|line| line.chars().collect()).collect();
            let wrapped: Vec<String> = lines
                .iter()
                .flat_map(|line| line.chunks(width - 6))
                .map(String::from_iter)
                .collect();
            rows.extend(
                open.title.iter().map(|title| {
                    styles.on(format!("● {}", brief(title, width))).cyan().to_string()
                }),
            );
            rows.extend(
                wrapped[wrapped.len().saturating_sub(most)..]
                    .iter()
                    .map(|row| format!("{gutter}{row}")),
            );
        }
        rows
    }
}
