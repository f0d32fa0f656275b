//! Markdown for a terminal.

use console::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::cli::ui::text::safe;

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(
        text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// Where the last block begins. More text may still change that one, and no other.
pub fn settled(text: &str) -> usize {
    let mut depth = 0;
    let mut start = 0;
    let whole_lines = &text[..text.rfind('\n').map_or(0, |at| at + 1)];
    for (event, range) in parser(whole_lines).into_offset_iter() {
        if depth == 0 {
            start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        }
        depth +=
            i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    start
}

#[derive(Default)]
struct Page {
    text: String,
    styles: Vec<Style>,
    /// What each line starts with, for each block that is open.
    margins: Vec<String>,
    /// The next number of each list that is open.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    /// Whether only a margin or a bullet is on the line.
    is_fresh: bool,
    /// The cells of the table that is open, by row.
    table: Vec<Vec<String>>,
    /// Where the open cell begins in `text`.
    cell_start: usize,
}

pub fn render(markdown: &str) -> String {
    let mut page = Page::default();
    for event in parser(markdown) {
        match event {
            Event::Start(tag) => page.open(tag),
            Event::End(tag) => page.close(tag),
            Event::Code(code) => page.write(&code, &page.style().cyan()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                page.write(&text, &page.style())
            }
            Event::Rule => page.write("────────\n", &Style::new().dim()),
            Event::TaskListMarker(done) => {
                page.write(if done { "[x] " } else { "[ ] " }, &page.style())
            }
            _ => page.end_line(),
        }
    }
    page.text.trim_end().into()
}

impl Page {
    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: &Style) {
        for line in safe(text).split_inclusive('\n') {
            if self.text.is_empty() || self.text.ends_with('\n') {
                self.text += &self.margins.concat();
            }
            self.text += &style.apply_to(line.trim_end_matches('\n')).to_string();
            self.text.extend(line.ends_with('\n').then_some('\n'));
        }
        self.is_fresh = false;
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') && !self.is_fresh {
            self.text.push('\n');
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let style = match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => self.style().bold(),
            Tag::Emphasis => self.style().italic(),
            Tag::Strikethrough => self.style().strikethrough(),
            Tag::CodeBlock(_) => self.style().cyan(),
            Tag::Link { .. } => self.style().underlined(),
            _ => self.style(),
        };
        self.styles.push(style);
        match tag {
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let bullet = number.map_or("• ".into(), |next| {
                    format!("{}. ", std::mem::replace(next, *next + 1))
                });
                self.write(&bullet, &Style::new());
                self.margins.push(" ".repeat(bullet.chars().count()));
                self.is_fresh = true;
            }
            Tag::CodeBlock(_) | Tag::BlockQuote(_) => {
                self.end_line();
                self.margins
                    .push(if matches!(tag, Tag::CodeBlock(_)) { "    " } else { "▏ " }.into());
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::TableCell => self.cell_start = self.text.len(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.to_string())
            }
            _ => {}
        }
    }

    /// Only at its end is it known how wide each column is.
    fn write_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let width_of = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| console::measure_text_width(cell)).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
        for row in &rows {
            self.text += &self.margins.concat();
            for (cell, width) in row.iter().zip(&widths) {
                self.text += &format!(
                    "│ {} ",
                    console::pad_str(cell, *width, console::Alignment::Left, None)
                );
            }
            self.text += "│\n";
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => return,
            TagEnd::TableCell => {
                let written = self.text.split_off(self.cell_start);
                let cell = written.strip_prefix(&self.margins.concat()).unwrap_or(&written);
                return self.table.last_mut().into_iter().for_each(|row| row.push(cell.into()));
            }
            TagEnd::TableHead | TagEnd::TableRow => return,
            TagEnd::Table => self.write_table(),
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                return self.write(&format!(" ({address})"), &Style::new().dim());
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item | TagEnd::CodeBlock | TagEnd::BlockQuote(_) => drop(self.margins.pop()),
            _ => {}
        }
        self.is_fresh = false;
        self.end_line();
        if self.styles.is_empty() {
            self.text.push('\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_laid_out_and_control_characters_are_shown() {
        let text = "# Done\n\n1. **a** `b`\n   - [c](http://d)\n2. \u{1b}[2J\n\n```sh\nx\n\ny\n```";
        let expected = "Done\n\n1. a b\n   • c (http://d)\n2. \\u{1b}[2J\n\n    x\n    \n    y";
        assert_eq!(console::strip_ansi_codes(&render(text)), expected);
    }

    #[test]
    fn a_table_keeps_its_columns() {
        let drawn = render("| a | long |\n|---|---|\n| 語語 | **b** |");
        assert_eq!(console::strip_ansi_codes(&drawn), "│ a    │ long │\n│ 語語 │ b    │");
    }

    #[test]
    fn an_open_block_of_code_is_not_settled_by_its_blank_lines() {
        assert_eq!(settled("one\n\n```\na\n\nb\n"), "one\n\n".len());
    }
}
