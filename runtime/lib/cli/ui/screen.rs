//! A turn as it happens: progress on stderr, and the answer on stdout.

use std::{
    collections::HashMap,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    render::Styles,
    text::{behind, brief, count, safe, safe_answer},
};
use crate::{
    ItemId,
    protocol::{Body, Item, ItemStatus, Update},
};

const HEAD_LINES: usize = 12;
const TAIL_LINES: usize = 8;
const MAX_LINE_WIDTH: usize = 400;

pub struct Screen {
    pub styles: Styles,
    /// Both streams are terminals, so messages stream to stdout. Otherwise only the last goes there.
    live: bool,
    began: Instant,
    spinner: Option<ProgressBar>,
    mid_line: bool,
    last_message: Option<String>,
    /// How much of each open message has been shown.
    said: HashMap<ItemId, usize>,
    outputs: HashMap<ItemId, Output>,
    /// The item whose heading is the last on the screen.
    current: Option<ItemId>,
    diff: Option<String>,
}

#[derive(Default)]
struct Output {
    unfinished_line: String,
    shown: usize,
}

/// The lines of `output` after the first `shown`, with the middle left out.
pub fn rest_of(output: &str, shown: usize) -> String {
    let lines: Vec<_> = output.lines().skip(shown).collect();
    let (head, rest) = lines.split_at(HEAD_LINES.saturating_sub(shown).min(lines.len()));
    let (skipped, tail) = rest.split_at(rest.len().saturating_sub(TAIL_LINES));
    let gap = (!skipped.is_empty()).then(|| format!("  ⋮ {} more", count(skipped.len(), "line")));
    head.iter()
        .map(|line| output_line(line))
        .chain(gap)
        .chain(tail.iter().map(|line| output_line(line)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn output_line(line: &str) -> String {
    format!("  │ {}", console::truncate_str(&safe(line.trim_end()), MAX_LINE_WIDTH, "…"))
}

impl Screen {
    pub fn new() -> Self {
        let live = io::stdout().is_terminal() && io::stderr().is_terminal();
        let said = HashMap::new();
        let outputs = HashMap::new();
        Self {
            styles: Styles::stderr(),
            live,
            began: Instant::now(),
            spinner: None,
            mid_line: false,
            last_message: None,
            said,
            outputs,
            current: None,
            diff: None,
        }
    }

    /// With `is_held`, nothing streams to stdout.
    pub fn holding_back(mut self, is_held: bool) -> Self {
        self.live &= !is_held;
        self
    }

    pub fn spin(&mut self) {
        if self.spinner.is_none()
            && !self.mid_line
            && console::colors_enabled_stderr()
            && let Ok(style) =
                ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {msg:.dim}")
        {
            let spinner = ProgressBar::new_spinner()
                .with_style(style)
                .with_elapsed(self.began.elapsed())
                .with_message("Ctrl-C interrupts");
            spinner.enable_steady_tick(Duration::from_millis(100));
            self.spinner = Some(spinner);
        }
    }

    fn stop_spinning(&mut self) {
        self.spinner.take().inspect(|spinner| spinner.finish_and_clear());
    }

    /// Writes on stderr, from the start of a line.
    pub fn begin(&mut self, text: impl std::fmt::Display) {
        self.stop_spinning();
        let break_line = if self.mid_line { "\n" } else { "" };
        let held = self.last_message.take().map(|text| text + "\n").unwrap_or_default();
        let text = text.to_string();
        self.mid_line = !text.is_empty() && !text.ends_with('\n');
        self.current = None;
        drop(write!(io::stderr(), "{break_line}{held}{text}"));
    }

    pub fn line(&mut self, text: impl std::fmt::Display) {
        self.begin(format_args!("{text}\n"));
    }

    /// The user's Enter has ended the line.
    pub fn entered(&mut self) {
        self.mid_line = false;
    }

    fn dim(&mut self, text: String) {
        if !text.is_empty() {
            self.line(self.styles.on(text).dim());
        }
    }

    fn stream(&mut self, item: ItemId, text: &str) -> Result<()> {
        *self.said.entry(item).or_default() += text.len();
        if self.live && !text.is_empty() {
            self.stop_spinning();
            self.mid_line = !text.ends_with('\n');
            super::terminal::print(safe(text))?;
        }
        Ok(())
    }

    fn output(&mut self, item: ItemId, text: &str) {
        // Calls may overlap; what is not under its own heading waits for its end.
        let Some(output) = self.outputs.get_mut(&item).filter(|output| output.shown < HEAD_LINES)
        else {
            return;
        };
        if output.unfinished_line.len() < 1 << 20 {
            output.unfinished_line.push_str(text);
        }
        let whole = output
            .unfinished_line
            .rfind('\n')
            .filter(|_| self.current == Some(item))
            .map_or(0, |end| end + 1);
        let lines: Vec<_> = output
            .unfinished_line
            .drain(..whole)
            .as_str()
            .lines()
            .take(HEAD_LINES - output.shown)
            .map(output_line)
            .collect();
        output.shown += lines.len();
        let current = self.current;
        self.dim(lines.join("\n"));
        self.current = current;
    }

    fn start(&mut self, item: &Item) {
        if let Some(heading) = self.styles.heading(item) {
            self.line(heading);
            self.current = Some(item.id);
            self.outputs.insert(item.id, Output::default());
        }
    }

    fn end(&mut self, item: &Item) -> Result<()> {
        let shown = self.outputs.remove(&item.id).map(|output| output.shown);
        match &item.body {
            Body::AgentMessage { text } => {
                self.stream(
                    item.id,
                    text.get(self.said.get(&item.id).copied().unwrap_or(0)..).unwrap_or_default(),
                )?;
                self.said.remove(&item.id);
                self.begin("");
                match (item.abandoned, self.live) {
                    (true, true) => self.dim("(cut short)".into()),
                    (false, false) => self.last_message = Some(safe_answer(text)),
                    _ => {}
                }
            }
            _ if shown.is_none() || self.current != Some(item.id) && item.receipt.is_some() => {
                if let Some(heading) = self.styles.heading(item) {
                    self.line(heading);
                }
            }
            _ => {}
        }
        if let Body::CommandExecution { aggregated_output: Some(output), .. } = &item.body {
            self.dim(rest_of(output, shown.unwrap_or(0)));
        }
        if let Some(ending) = self.styles.ending(item) {
            self.line(ending);
        }
        Ok(())
    }

    /// Shows an item from the history.
    pub fn recall(&mut self, item: &Item) -> Result<()> {
        if item.status == Some(ItemStatus::InProgress) {
            self.start(item);
            return Ok(());
        }
        self.end(item)?;
        // An open message has no text yet, and its deltas follow.
        self.last_message.take_if(|text| text.is_empty());
        Ok(())
    }

    pub fn show(&mut self, update: &Update) -> Result<()> {
        let warning = |text: &str| self.styles.on(behind("! ", text)).yellow();
        match update {
            // The user has just typed it.
            Update::ItemStarted { item, .. } | Update::ItemEnded { item, .. }
                if matches!(item.body, Body::UserMessage { origin: None, .. }) => {}
            // A hook that has nothing against it is not worth a line.
            Update::ItemStarted { item, .. } | Update::ItemEnded { item, .. } if matches!(&item.body, Body::DynamicToolCall { tool, success: None | Some(true), .. } if tool == "hook") =>
                {}
            Update::ItemStarted { item, .. } => self.start(item),
            Update::ItemEnded { item, .. } => self.end(item)?,
            Update::Said(piece) => self.stream(piece.item_id, &piece.delta)?,
            Update::Output(piece) => self.output(piece.item_id, &piece.delta),
            Update::Planned { plan, .. } => self.line(self.styles.plan(plan)),
            Update::Diffed { diff, skipped } => {
                let files = diff.lines().filter(|line| line.starts_with("diff --git ")).count();
                let unseen = Some(skipped.len())
                    .filter(|number| *number > 0)
                    .map(|number| format!(", {number} skipped"))
                    .unwrap_or_default();
                self.diff =
                    Some(format!("{} changed{unseen}; see `selvedge diff`", count(files, "file")));
            }
            Update::Warned { message } => self.line(warning(message)),
            Update::Retrying { error, .. } => self.line(warning(&brief(&error.message, 400))),
            _ => {}
        }
        Ok(())
    }

    /// A warning, after which a command's output goes on under its heading.
    pub fn aside(&mut self, words: &str) {
        let current = self.current;
        self.line(self.styles.on(behind("! ", words)).yellow());
        self.current = current;
    }

    /// A job's answer may be several turns back.
    pub fn finish_job(&mut self, answer: Option<&str>) -> Result<()> {
        let answer = answer.filter(|_| !self.live).map(safe_answer);
        if self.last_message != answer {
            self.begin("");
        }
        self.last_message = answer;
        self.diff = None;
        self.finish()
    }

    pub fn finish(&mut self) -> Result<()> {
        let answer = self.last_message.take();
        self.begin("");
        answer.map_or(Ok(()), super::terminal::say)?;
        if let Some(summary) = self.diff.take() {
            self.dim(summary);
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.stop_spinning();
    }
}
