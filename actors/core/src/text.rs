//! Turning a command's bytes into text that is safe to show and short enough to send.

use std::borrow::Cow;

/// Strips control sequences from a stream of bytes. Of a line that was repainted after a
/// carriage return, it keeps the last version that it has not yet given out.
#[derive(Default)]
pub struct EscapeStripper {
    parser: vte::Parser,
    lines: Lines,
}

#[derive(Default)]
struct Lines {
    text: String,
    line_start: usize,
    returned: bool,
    line_partly_taken: bool,
    keeps_styles: bool,
}

impl vte::Perform for Lines {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.text.truncate(self.line_start);
            if self.line_partly_taken {
                self.execute(b'\n');
            }
        }
        if character == '\t' || !character.is_control() {
            self.text.push(character);
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, intermediates: &[u8], _: bool, action: char) {
        if self.keeps_styles && action == 'm' && intermediates.is_empty() {
            let numbers: Vec<_> = params.iter().flatten().map(u16::to_string).collect();
            // Printing begins the line afresh after a carriage return, and drops the character.
            self.print('\0');
            self.text += &format!("\u{1b}[{}m", numbers.join(";"));
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                self.text.push('\n');
                *self = Self {
                    line_start: self.text.len(),
                    text: std::mem::take(&mut self.text),
                    keeps_styles: self.keeps_styles,
                    ..Self::default()
                };
            }
            b'\r' => self.returned = true,
            b'\t' => self.print('\t'),
            0x08 if self.text.len() > self.line_start => drop(self.text.pop()),
            0x80.. => self.print(char::REPLACEMENT_CHARACTER),
            _ => {}
        }
    }
}

impl EscapeStripper {
    /// The text that `bytes` add.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        // An unfinished sequence in binary output would swallow all that follows.
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ended = line.strip_suffix(b"\n");
            self.parser.advance(&mut self.lines, ended.unwrap_or(line));
            if ended.is_some() {
                const CANCEL: u8 = 0x18;
                self.parser.advance(&mut self.lines, &[CANCEL, b'\n']);
            }
        }
        self.lines.line_partly_taken |= self.lines.text.len() > self.lines.line_start;
        self.lines.line_start = 0;
        std::mem::take(&mut self.lines.text)
    }
}

/// A whole output as plain text.
pub fn clean(bytes: &[u8]) -> String {
    EscapeStripper::default().feed(bytes)
}

/// The same with its colours, and with no other control sequence. `None` if it has none.
pub fn clean_with_colours(bytes: &[u8]) -> Option<String> {
    let mut stripper = EscapeStripper::default();
    stripper.lines.keeps_styles = true;
    if !bytes.contains(&0x1b) {
        return None;
    }
    let text = stripper.feed(bytes);
    text.contains('\u{1b}').then_some(text)
}

/// The start of `text`, up to `max_bytes`.
pub fn start_of(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// `text` without its middle, if it is longer than `max_bytes`.
pub fn abridge(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head = start_of(text, max_bytes / 2);
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    format!("{head}\n[... {} bytes cut ...]\n{tail}", text.len() - head.len() - tail.len()).into()
}

/// Tells the model how to read what was cut.
pub fn pointer(id: impl std::fmt::Display) -> String {
    format!("\n[Cut. read_output with id \"{id}\" has the rest.]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_become_plain_text() {
        let cases: [(&[u8], &str); 6] = [
            (b"\x1b[31mred\x1b[0m\r\n", "red\n"),
            (b"10%\r20%\rdone\n", "done\n"),
            (b"a\0b\x07\tc", "ab\tc"),
            (b"caf\xe9!", "caf\u{fffd}!"),
            (b"\x1b]0;never ended\nnext\n", "\nnext\n"),
            (b"typo\x08\x08ped", "typed"),
        ];
        for (bytes, text) in cases {
            assert_eq!(clean(bytes), text);
        }
    }

    #[test]
    fn a_character_may_be_split_between_reads() {
        let mut stripper = EscapeStripper::default();
        let text: String =
            "线程🧵\n".as_bytes().chunks(1).map(|byte| stripper.feed(byte)).collect();
        assert_eq!(text, "线程🧵\n");
    }
}
