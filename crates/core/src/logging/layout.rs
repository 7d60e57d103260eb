//! The start of a line, which is alpaka's. The console and the text formats of a trace share it.

use std::fmt::{self, Display};

use env_logger::fmt::style::{AnsiColor, Style};

use super::{Channel, Level};

/// Labels are padded to this many letters.
pub const LABEL_WIDTH: usize = 6;

/// Deeper lines are indented no further, or a runaway recursion would print quadratically much.
const MAX_INDENT: u32 = 100;

/// What a line is to a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Its entry: `[+]`.
    Enter,
    /// Its exit: `[-]`.
    Exit,
    /// Neither: three spaces.
    None,
}

/// A line's label and its colour: those of the first channel, or without any, of the level.
pub fn label(level: Level, channels: Channel) -> (&'static str, Style) {
    use AnsiColor::{Blue, Cyan, Green, Magenta, Red, Yellow};
    const FROM_TRACE: [&str; 7] = [
        "Trace", "Log 4", "Log 5", "Log 6", "Log 7", "Log 8", "Log 9",
    ];

    if !channels.is_empty() {
        let colour = [Blue, Yellow, Green, Cyan, Magenta][channels.first()];
        return (channels.label(), colour.on_default());
    }
    match level.number() {
        None => ("Error", Red.on_default().bold()),
        Some(0) => ("Warn", Yellow.on_default().bold()),
        Some(1) => ("Info", Style::new().bold()),
        Some(2) => ("Debug", Style::new()),
        Some(number) => (FROM_TRACE[usize::from(number) - 3], Style::new().dimmed()),
    }
}

/// What stands between the label and the text of a line with `depth` scopes around it.
pub fn margin(mark: Mark, depth: u32, indent: bool) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str(match mark {
            Mark::Enter => "[+]",
            Mark::Exit => "[-]",
            Mark::None => "   ",
        })?;
        if indent {
            f.write_str("|-")?;
            (0..depth.min(MAX_INDENT)).try_for_each(|_| f.write_str("--"))?;
        }
        f.write_str(" ")
    })
}
