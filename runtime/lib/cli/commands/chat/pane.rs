//! The terminal: lines that scroll away, and beneath them a few rows that are drawn again and again.

use std::io::{self, Write};

use crossterm::{
    cursor::{MoveToColumn, MoveUp},
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute, queue,
    terminal::{self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate},
};

/// The rows at the bottom.
#[derive(Default)]
pub struct Footer {
    pub rows: Vec<String>,
    /// Its row and column.
    pub cursor: (usize, usize),
}

/// While it lives, the terminal is raw.
pub struct Pane {
    cursor_row: usize,
}

/// Columns and rows.
pub fn size() -> (usize, usize) {
    let known = terminal::size().ok().filter(|(width, height)| *width > 0 && *height > 0);
    known.map_or((80, 24), |(width, height)| {
        (usize::from(width).max(10), usize::from(height).max(6))
    })
}

impl Pane {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(Self { cursor_row: 0 })
    }

    /// Adds `text`, which ends its last line, to what scrolls.
    pub fn draw(&mut self, text: &str, footer: &Footer) -> io::Result<()> {
        let mut out = Vec::new();
        let (width, height) = size();
        queue!(out, BeginSynchronizedUpdate, MoveToColumn(0))?;
        move_up(&mut out, self.cursor_row)?;
        queue!(out, Clear(ClearType::FromCursorDown))?;
        // A row that wrapped or scrolled away could not be found again.
        let skipped = footer.rows.len().saturating_sub(height).min(footer.cursor.0);
        let rows = footer.rows.iter().skip(skipped).take(height);
        let rows: Vec<_> = rows.map(|row| console::truncate_str(row, width - 1, "…")).collect();
        write!(out, "{}{}", text.replace('\n', "\r\n"), rows.join("\r\n"))?;
        self.cursor_row = footer.cursor.0 - skipped;
        move_up(&mut out, rows.len().saturating_sub(self.cursor_row + 1))?;
        queue!(out, MoveToColumn(footer.cursor.1 as u16), EndSynchronizedUpdate)?;
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }
}

/// To a terminal, 0 rows means 1.
fn move_up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    if rows > 0 { queue!(out, MoveUp(rows as u16)) } else { Ok(()) }
}

impl Drop for Pane {
    fn drop(&mut self) {
        drop(self.draw("", &Footer::default()));
        drop(execute!(io::stdout(), DisableBracketedPaste));
        drop(terminal::disable_raw_mode());
    }
}
