//! Text that a terminal cannot take for a command.

use std::fmt;

/// Displays text with its control characters spelled out, as `\n` or `\u{1b}`. Tabs stay.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl Escaped<'_> {
    /// Whether a terminal would act on it. The bidirectional overrides reorder the rest of a line.
    pub(crate) fn is_control(c: char) -> bool {
        c.is_control() && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }

    /// The same for a text whose line breaks are our own, and stay.
    pub fn by_line(self) -> String {
        let lines: Vec<_> = self.0.lines().map(|it| Escaped(it).to_string()).collect();
        lines.join("\n") + if self.0.ends_with('\n') { "\n" } else { "" }
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Nearly all text is printable ASCII. A fold, unlike `all`, checks many bytes at a time.
        if self
            .0
            .bytes()
            .fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
        {
            return f.write_str(self.0);
        }
        let mut written = 0;
        for (start, control) in self.0.match_indices(Self::is_control) {
            write!(f, "{}{}", &self.0[written..start], control.escape_default())?;
            written = start + control.len();
        }
        f.write_str(&self.0[written..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        let text = Escaped("a\x1b[2J\r\n\u{9b}\u{202e}\té\\").to_string();
        assert_eq!(text, "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}\té\\");
    }
}
