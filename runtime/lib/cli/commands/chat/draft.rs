//! What is being typed, and what was typed before.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use crossterm::event::{Event, KeyEvent};
use tui_input::{Input, backend::crossterm::EventHandler};

use super::pane::Footer;
use crate::cli::ui::text::safe;

const MAX_HISTORY: usize = 1000;
const MAX_REMEMBERED_BYTES: usize = 16 << 10;
const GUTTER: usize = 2;

pub struct Draft {
    input: Input,
    /// It has a JSON string on each line.
    file: PathBuf,
    history: Vec<String>,
    /// The place in the history, with the draft that was set aside to look at it.
    recalling: Option<(usize, String)>,
}

impl Draft {
    pub fn open(file: PathBuf) -> Self {
        let stored = fs::read_to_string(&file).unwrap_or_default();
        let mut lines: Vec<_> = stored.lines().collect();
        if lines.len() > 2 * MAX_HISTORY {
            lines.drain(..lines.len() - MAX_HISTORY);
            drop(fs::write(&file, lines.join("\n") + "\n"));
        }
        let history =
            lines.into_iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Self { input: Input::default(), file, history, recalling: None }
    }

    pub fn text(&self) -> &str {
        self.input.value()
    }

    pub fn set(&mut self, text: String) {
        self.input = Input::new(text);
    }

    pub fn edit(&mut self, key: KeyEvent) {
        self.input.handle_event(&Event::Key(key));
    }

    /// What stands before the cursor, and what after it.
    pub fn halves(&self) -> (&str, &str) {
        let cursor = self.text().char_indices().nth(self.input.cursor());
        self.text().split_at(cursor.map_or(self.text().len(), |(at, _)| at))
    }

    pub fn word(&self) -> &str {
        self.halves().0.rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    /// Puts `text` in place of this many bytes before the cursor.
    pub fn replace(&mut self, bytes: usize, text: &str) {
        let (before, after) = self.halves();
        let start = format!("{}{text}", &before[..before.len() - bytes]);
        self.input = Input::new(format!("{start}{after}")).with_cursor(start.chars().count());
    }

    /// Empties it into the history.
    pub fn take(&mut self) -> String {
        let text = self.input.value_and_reset();
        self.recalling = None;
        if self.history.last() != Some(&text)
            && (1..=MAX_REMEMBERED_BYTES).contains(&text.trim().len())
        {
            let line = format!("{}\n", serde_json::Value::from(text.as_str()));
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.file);
            drop(file.and_then(|mut file| file.write_all(line.as_bytes())));
            self.history.push(text.clone());
        }
        text
    }

    /// To the line above, or from the first line to an earlier draft.
    pub fn up(&mut self) {
        if let Some(end) = self.halves().0.rfind('\n').filter(|_| !self.is_recalled()) {
            return self.move_to(end);
        }
        let (place, own) =
            self.recalling.take().unwrap_or((self.history.len(), self.text().into()));
        let place = place.saturating_sub(1);
        self.set(self.history.get(place).unwrap_or(&own).clone());
        self.recalling = Some((place, own));
    }

    pub fn down(&mut self) {
        let (before, after) = self.halves();
        if let Some(end) = after.find('\n').filter(|_| !self.is_recalled()) {
            return self.move_to(before.len() + end + 1);
        }
        let Some((place, own)) = self.recalling.take() else { return };
        self.set(self.history.get(place + 1).unwrap_or(&own).clone());
        self.recalling = (place + 1 < self.history.len()).then_some((place + 1, own));
    }

    fn is_recalled(&self) -> bool {
        let recalled = self.recalling.as_ref().and_then(|(place, _)| self.history.get(*place));
        recalled.is_some_and(|text| text == self.text()) && self.halves().1.is_empty()
    }

    fn move_to(&mut self, byte: usize) {
        let cursor = self.text()[..byte].chars().count();
        self.input = std::mem::take(&mut self.input).with_cursor(cursor);
    }

    pub fn draw(&self, footer: &mut Footer, width: usize) {
        let (before, after) = self.halves();
        let mut column = GUTTER;
        footer.rows.push("> ".into());
        for half in [before, after] {
            footer.cursor = (footer.rows.len() - 1, column);
            for character in safe(half).replace('\t', "    ").chars() {
                let columns = console::measure_text_width(character.encode_utf8(&mut [0; 4]));
                if character == '\n' || column + columns >= width {
                    footer.rows.push(" ".repeat(GUTTER));
                    column = GUTTER;
                }
                if let Some(row) = footer.rows.last_mut().filter(|_| character != '\n') {
                    row.push(character);
                    column += columns;
                }
            }
        }
    }
}
