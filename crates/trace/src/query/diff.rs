//! Where two runs first part.
//!
//! Threads are compared one to one, since how they interleave is chance. Those that did the very
//! same are paired off first, as the order in which they started is chance too.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::io;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::line::{IN_FLIGHT, Printer};
use crate::op::Op;
use crate::read::{Bookmark, Cursor};
use crate::store::record::ThreadId;
use crate::{Body, Event, Setting, Trace};

/// Each pair of threads takes a pass, so only this many are searched for the earliest parting.
const MAX_PAIRS: usize = 32;

/// The first difference between two runs.
pub struct Parting {
    /// How many pairs of threads differ.
    pub threads: usize,
    /// How many lines of the two threads were alike.
    pub alike: u64,
    /// The last of those, as the first run has them.
    pub before: Vec<String>,
    /// What each run has next. It is empty where the thread has ended, or never began.
    pub after: [Vec<String>; 2],
    time: u64,
}

/// Compares two runs, and gives `context` lines on either side of the first difference.
pub fn first_parting(
    runs: [&Trace; 2],
    printer: Printer<'_>,
    context: usize,
) -> io::Result<Option<Parting>> {
    let renumber = has_racing_threads(runs[0])? || has_racing_threads(runs[1])?;
    let (mut left, mut right) = (summarize(runs[0], renumber)?, summarize(runs[1], renumber)?);
    let mut pairs = Vec::new();
    let likenesses: [fn(&Summary, &Summary) -> bool; 3] = [
        |a, b| a.hash == b.hash,
        |a, b| a.name == b.name,
        |_, _| true,
    ];
    for is_like in likenesses {
        left.retain(|&thread, ours| {
            let Some((other, theirs)) = right
                .extract_if(.., |_, theirs| is_like(ours, theirs))
                .next()
            else {
                return true;
            };
            pairs.extend((ours.hash != theirs.hash).then_some([Some(thread), Some(other)]));
            false
        });
    }
    pairs.extend(left.into_keys().map(|thread| [Some(thread), None]));
    pairs.extend(right.into_keys().map(|thread| [None, Some(thread)]));

    let mut partings = Vec::new();
    for pair in pairs.iter().take(MAX_PAIRS) {
        let sides = [0, 1].map(|index| Side {
            cursor: runs[index].cursor(Bookmark::default()),
            thread: pair[index],
            essence: Essence {
                renumber,
                ..Essence::default()
            },
            printer,
        });
        partings.extend(walk(sides, context)?);
    }
    let first = partings.into_iter().min_by_key(|parting| parting.time);
    Ok(first.map(|parting| Parting {
        threads: pairs.len(),
        ..parting
    }))
}

/// Each setting that differs between two runs, as either has it. A run lacks a key of the program's or
/// of a kernel's table that it did not set.
pub fn differing_settings(runs: [&Trace; 2]) -> Vec<[Option<&Setting>; 2]> {
    let [first, second] = runs.map(|run| &run.catalog.run.settings);
    let mut unpaired: BTreeMap<_, _> = second.iter().map(|it| (&it.key, it)).collect();
    let pairs = first
        .iter()
        .map(|ours| [Some(ours), unpaired.remove(&ours.key)]);
    let mut pairs = Vec::from_iter(pairs);
    pairs.extend(unpaired.into_values().map(|theirs| [None, Some(theirs)]));
    pairs.retain(|pair| {
        let [ours, theirs] = pair.map(|it| it.map(|it| &it.value));
        ours != theirs && pair.iter().flatten().any(|it| it.is_set)
    });
    pairs
}

/// Whether more than one thread makes driver calls.
fn has_racing_threads(trace: &Trace) -> io::Result<bool> {
    let (mut cursor, mut first) = (trace.cursor(Bookmark::default()), None);
    while let Some(event) = cursor.next()? {
        if event.op().is_some() && *first.get_or_insert(event.thread) != event.thread {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Default)]
struct Summary {
    name: String,
    hash: u64,
    lines: u64,
}

fn summarize(trace: &Trace, renumber: bool) -> io::Result<BTreeMap<ThreadId, Summary>> {
    let mut threads = BTreeMap::<ThreadId, (Summary, Essence)>::new();
    trace.each(|event| {
        let (summary, essence) = threads.entry(event.thread).or_default();
        essence.renumber = renumber;
        if let Body::Thread { name, .. } = event.body {
            name.clone_into(&mut summary.name);
        } else if is_compared(event) {
            summary.hash = xxh3_64_with_seed(essence.of(event).as_bytes(), summary.hash);
            summary.lines += 1;
        }
        Ok(())
    })?;
    Ok(threads
        .into_iter()
        .filter(|(_, it)| it.0.lines > 0)
        .map(|(thread, it)| (thread, it.0))
        .collect())
}

/// How often a program polls is a matter of timing.
fn is_compared(event: &Event<'_>) -> bool {
    event.has_line() && !matches!(event.op(), Some(Op::Query(_)))
}

struct Side<'a> {
    cursor: Cursor<'a>,
    thread: Option<ThreadId>,
    essence: Essence,
    printer: Printer<'a>,
}

impl Side<'_> {
    /// Moves to the thread's next line, and returns its time and its text.
    fn next(&mut self) -> io::Result<Option<(u64, String)>> {
        while let Some(event) = self.cursor.next()? {
            if Some(event.thread) == self.thread && is_compared(&event) {
                self.essence.of(&event);
                let mut line = String::new();
                self.printer.line(&mut line, &event);
                return Ok(Some((event.time, line)));
            }
        }
        Ok(None)
    }
}

fn walk([mut left, mut right]: [Side<'_>; 2], context: usize) -> io::Result<Option<Parting>> {
    let (mut before, mut alike) = (VecDeque::new(), 0);
    let firsts = loop {
        match [left.next()?, right.next()?] {
            [None, None] => return Ok(None),
            [Some((_, line)), Some(_)] if left.essence.text == right.essence.text => {
                alike += 1;
                before.push_back(line);
                if before.len() > context {
                    before.pop_front();
                }
            }
            firsts => break firsts,
        }
    };
    let time = firsts.iter().flatten().next().map_or(0, |first| first.0);
    let mut after = firsts.map(|first| Vec::from_iter(first.map(|first| first.1)));
    for (lines, mut side) in after.iter_mut().zip([left, right]) {
        while lines.len() <= context
            && let Some((_, line)) = side.next()?
        {
            lines.push(line);
        }
    }
    Ok(Some(Parting {
        threads: 1,
        alike,
        before: before.into(),
        after,
        time,
    }))
}

/// What a line says once addresses and times are taken out. Call sites are left out too, since an
/// edit moves them.
#[derive(Default)]
struct Essence {
    /// Whether objects are numbered as this thread meets them. Threads race for the real numbers.
    renumber: bool,
    numbers: FxHashMap<u64, u32>,
    raw: String,
    text: String,
}

impl Essence {
    fn of(&mut self, event: &Event<'_>) -> &str {
        self.raw.clear();
        event.write_content(&mut self.raw);
        self.text.clear();
        let ending = match event.body {
            Body::Enter(_) => "+",
            Body::Leave { panicked: true, .. } => "panicked",
            Body::Leave { .. } => "-",
            _ if event.is_in_flight() => IN_FLIGHT,
            _ => event.status.map_or("", |status| &status.name),
        };
        _ = write!(self.text, "{} {} {ending} ", event.depth(), event.label());
        // A size is shown rounded.
        if let Some(bytes) = event.bytes() {
            _ = write!(self.text, "{bytes} ");
        }
        self.mask();
        &self.text
    }

    /// Appends `raw` to `text`, with each number that is chance replaced.
    fn mask(&mut self) {
        let mut rest = self.raw.as_str();
        while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
            let (before, number) = rest.split_at(start);
            self.text.push_str(before);
            let digits = number
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(number.len());
            let in_word = before.ends_with(|c: char| c.is_alphabetic() || c == '_');
            let kinds = ["buf#", "ctx#", "event#", "graph#", "module#", "stream="];
            let object = kinds
                .iter()
                .find(|&kind| self.renumber && before.ends_with(kind));
            let length = match (
                object,
                address(number)
                    .or_else(|| timestamp(number))
                    .or_else(|| duration(number)),
            ) {
                (Some(kind), _) => {
                    let key =
                        xxh3_64_with_seed(kind.as_bytes(), number[..digits].parse().unwrap_or(0));
                    let next = self.numbers.len() as u32;
                    _ = write!(self.text, "{}", self.numbers.entry(key).or_insert(next));
                    digits
                }
                (_, Some(length)) if !in_word => {
                    self.text.push('_');
                    length
                }
                _ => {
                    self.text.push_str(&number[..digits]);
                    digits
                }
            };
            rest = &number[length..];
        }
        self.text.push_str(rest);
    }
}

/// The length of the address that `text` starts with. `0x…~1.5` is a value, shown two ways.
fn address(text: &str) -> Option<usize> {
    let digits = text.strip_prefix("0x")?;
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_hexdigit());
    (digits.len() - rest.len() > 8 && !rest.starts_with('~')).then_some(text.len() - rest.len())
}

/// The same for a time of day, such as `12:30:05.25`, with any date before it.
fn timestamp(text: &str) -> Option<usize> {
    let fits = |shape: &&str| {
        let alike = |(byte, wanted): (u8, u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'T' => b"T ".contains(&byte),
            _ => byte == wanted,
        };
        text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(alike)
    };
    let shape = ["0000-00-00T00:00:00", "00:00:00"].into_iter().find(fits)?;
    Some(text.len() - after_number(&text[shape.len()..]).len())
}

/// The same for a duration, such as `1.5ms` or `20 µs`.
fn duration(text: &str) -> Option<usize> {
    let unit = after_number(text);
    let unit = unit.strip_prefix(' ').unwrap_or(unit);
    let rest = unit.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let units = ["ns", "us", "µs", "μs", "ms", "s", "sec", "secs", "seconds"];
    units
        .contains(&&unit[..unit.len() - rest.len()])
        .then_some(text.len() - rest.len())
}

fn after_number(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(raw: &str) -> String {
        let mut essence = Essence {
            raw: raw.into(),
            ..Essence::default()
        };
        essence.mask();
        essence.text
    }

    #[test]
    fn addresses_and_times_are_masked() {
        assert_eq!(
            masked("at 0x7ffd12345678, took 1.25ms or 20 µs"),
            "at _, took _ or _"
        );
        assert_eq!(
            masked("2031-01-02T03:04:05.678Z then 23:59:59"),
            "_Z then _"
        );
    }

    #[test]
    fn values_are_not() {
        for text in [
            "value=0x3f800000",
            "0x4000000000000000~2.0",
            "loss 1.25 in 3 steps",
            "conv2s buf#12 4.0 KiB",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
