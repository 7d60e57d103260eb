//! Writing to the standard streams as a guest: whole lines, no panic, and nothing that a terminal
//! would take for a command.

use std::sync::LazyLock;
use std::{fmt, io};

use anstream::AutoStream;
use env_logger::{Target, WriteStyle};
use log::Log;

use crate::guest::survive_broken_stream;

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

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Writes `line` and a newline in one piece. env_logger strips its styles where they are unwanted.
    pub(super) fn write_line(self, line: &str) {
        // A shared logger would hold its own mutex while it waits for the stream. That deadlocks
        // with a thread that logs from a `Display` inside `eprintln!`, so each line gets its own.
        let logger = env_logger::Builder::new()
            .filter_level(log::LevelFilter::Trace)
            .format(|out, record| io::Write::write_fmt(out, format_args!("{}\n", record.args())))
            .write_style(self.style())
            .target(Target::Pipe(Box::new(self)))
            .build();
        logger.log(&log::Record::builder().args(format_args!("{line}")).build());
    }

    fn style(self) -> WriteStyle {
        static STDOUT: LazyLock<WriteStyle> =
            LazyLock::new(|| AutoStream::choice(&io::stdout()).into());
        static STDERR: LazyLock<WriteStyle> =
            LazyLock::new(|| AutoStream::choice(&io::stderr()).into());
        match self {
            Self::Stdout => *STDOUT,
            Self::Stderr => *STDERR,
        }
    }
}

/// Writes through `print!` and `eprint!`, the only ways that `cargo test` captures.
impl io::Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Those macros panic on a closed pipe only if the value's `Display` passes the error on.
        let text = fmt::from_fn(|f| f.write_str(&String::from_utf8_lossy(bytes)).or(Ok(())));
        survive_broken_stream(|| match self {
            Self::Stdout => print!("{text}"),
            Self::Stderr => eprint!("{text}"),
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
