//! The standard streams, each with an env_logger that formats, colours and writes its lines.

use std::cell::Cell;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::sync::LazyLock;
use std::{env, fmt};

use anstream::{AutoStream, ColorChoice};
use env_logger::fmt::Formatter;
use env_logger::fmt::style::Style;
use env_logger::{Logger, Target};
use log::kv::Value;
use log::{Log, Record};

use super::escaped::Escaped;
use super::layout::{self, LABEL_WIDTH};
use super::{Channel, Level};
use crate::guest::survive_broken_stream;

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

/// What goes around a text.
pub(super) enum Look<'a> {
    /// A label and a margin before it, and where it comes from after it.
    Line {
        level: Level,
        channels: Channel,
        margin: &'a str,
        source: &'a str,
    },
    /// A heading in the colour of a level. The text is escaped already.
    Notice { level: Level, heading: &'a str },
}

impl Stream {
    /// Writes a line, or several, in one piece.
    pub(super) fn write(self, look: Look<'_>, text: &str) {
        static STDOUT: LazyLock<Logger> =
            LazyLock::new(|| logger(AutoStream::choice(&io::stdout())));
        static STDERR: LazyLock<Logger> =
            LazyLock::new(|| logger(AutoStream::choice(&io::stderr())));
        // `log` has too few levels for ours, so those go with the rest of the look.
        let look: &[(&str, Value)] = match look {
            Look::Line {
                level,
                channels,
                margin,
                source,
            } => &[
                ("level", level.to_i8().into()),
                ("channels", channels.to_byte().into()),
                ("margin", margin.into()),
                ("source", source.into()),
            ],
            Look::Notice { level, heading } => {
                &[("level", level.to_i8().into()), ("heading", heading.into())]
            }
        };
        let logger = match self {
            Self::Stdout => &STDOUT,
            Self::Stderr => &STDERR,
        };
        logger.log(
            &Record::builder()
                .key_values(&look)
                .args(format_args!("{text}"))
                .build(),
        );
        self.print(&Outbox::take());
    }

    /// `print!` and `eprint!` are the only ways that `cargo test` captures.
    fn print(self, bytes: &[u8]) {
        // Those macros panic on a closed pipe only if the value's `Display` passes the error on.
        let text = fmt::from_fn(|f| f.write_str(&String::from_utf8_lossy(bytes)).or(Ok(())));
        survive_broken_stream(|| match self {
            Self::Stdout => print!("{text}"),
            Self::Stderr => eprint!("{text}"),
        });
    }
}

fn logger(usual: ColorChoice) -> Logger {
    let mut builder = env_logger::Builder::new();
    // To env_logger, `auto` means never for a target of our own.
    match env::var("RUST_LOG_STYLE").as_deref() {
        Ok(style @ ("always" | "never")) => builder.parse_write_style(style),
        _ => builder.write_style(usual.into()),
    };
    let builder = builder.filter_level(log::LevelFilter::Trace).format(format);
    builder.target(Target::Pipe(Box::new(Outbox))).build()
}

fn format(out: &mut Formatter, record: &Record<'_>) -> io::Result<()> {
    let part = |name: &str| record.key_values().get(name.into());
    let number = |name| part(name).and_then(|it| it.to_i64()).unwrap_or(0);
    let word = |name| part(name).map(|it| it.to_string()).unwrap_or_default();
    let (level, channels) = (
        Level::from_i8(number("level") as i8),
        Channel::from_byte(number("channels") as u8),
    );
    let ((label, style), text) = (layout::label(level, channels), record.args());
    if let Some(heading) = part("heading") {
        return writeln!(out, "{style}{heading}{style:#}{text}");
    }
    let (margin, source) = (word("margin"), word("source"));
    write!(out, "{style}[{label:LABEL_WIDTH$}]{style:#}{margin}")?;
    // A text's later lines stand under its first, where they cannot pass for lines of ours.
    for (index, line) in text.to_string().lines().enumerate() {
        if index > 0 {
            write!(out, "\n{:1$}", "", LABEL_WIDTH + "[]".len() + margin.len())?;
        }
        write!(out, "{}", Escaped(line))?;
    }
    if !source.is_empty() {
        let dimmed = Style::new().dimmed();
        write!(out, "  {dimmed}{}{dimmed:#}", Escaped(&source))?;
    }
    writeln!(out)
}

/// Where a logger leaves a line, for the same thread to print.
///
/// env_logger holds a mutex while it writes to a target of ours. To wait for the stream under that
/// would deadlock with a thread that logs from a `Display` inside `eprintln!`. Its own targets have
/// no mutex, but either escape the test harness's capture, or panic on a closed pipe.
struct Outbox;

thread_local! {
    // With no destructor, a thread that is ending still has it. It is empty between lines.
    static OUTBOX: Cell<ManuallyDrop<Vec<u8>>> = const { Cell::new(ManuallyDrop::new(Vec::new())) };
}

impl Outbox {
    fn take() -> Vec<u8> {
        ManuallyDrop::into_inner(OUTBOX.take())
    }
}

impl Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        OUTBOX.set(ManuallyDrop::new([&Self::take(), bytes].concat()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
