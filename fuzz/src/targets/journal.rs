//! A run's journal and catalog, and every format and query that is made from them.
//!
//! Changed bytes would only fail their checksums. So an input spells its frames out, one to a line,
//! and they are sealed here. Its first byte picks what is made of the run, and each line's picks:
//!
//! | byte | the rest of the line is |
//! |---|---|
//! | `c` | a fact of the catalog |
//! | `r` | a record |
//! | `o` | six bytes of a call's outcome, and its record |
//! | `p` | the end of a piece: nothing, or the header that it gets in place of a sound one |
//! | `x`, `y` | damage, in the journal or in the catalog |
//!
//! A string stands between two marks, in place of its length, so that a changed one still decodes.

use std::hint::black_box;
use std::{fs, io};

use ocannl_debug::config::Settings;
use ocannl_debug_trace::query::diff;
use ocannl_debug_trace::query::ranks::JobStats;
use ocannl_debug_trace::query::search::{Context, Query};
use ocannl_debug_trace::query::stats::Stats;
use ocannl_debug_trace::{Format, Job, Printer, Style, Trace, db};
use xxhash_rust::xxh3::xxh3_64;

use super::{Target, files, scratch};

pub const JOURNAL: Target = Target {
    name: "journal",
    read,
    seeds,
    sources: &[
        "crates/trace/src/format/line.rs",
        "crates/trace/src/format/html",
        "crates/trace/src/store/finding.rs",
    ],
};

const WORD: usize = 8;
const PIECE: usize = 16 << 10;
const HEADER: usize = 3 * WORD;
/// Stands for a line feed within a frame.
const LINE_FEED: u8 = 0xf5;
/// Stands before and after a string.
const QUOTE: u8 = 0xf6;

const FORMATS: [Format; 6] = [
    Format::Jsonl,
    Format::Text,
    Format::Html,
    Format::Markdown,
    Format::Perfetto,
    Format::Dot,
];
/// The formats, and then the database, `stats`, `search`, `diff`, and what the command makes of a job.
const USES: u8 = 11;

fn sample(name: &str) -> Vec<u8> {
    files("tests/data/trace-v2", name).remove(0)
}

fn seeds() -> Vec<Vec<u8>> {
    let mut text = unseal(&sample(".catalog")[WORD..], b'c');
    for piece in sample(".journal").chunks(PIECE) {
        text.extend(unseal(&piece[HEADER..], b'r'));
        text.extend(b"p\n");
    }
    (0..USES)
        .map(|first| [&[first], &text[..]].concat())
        .collect()
}

/// A line for each frame.
fn unseal(mut frames: &[u8], kind: u8) -> Vec<u8> {
    let spell = |&byte: &u8| match byte {
        b'\n' => LINE_FEED,
        LINE_FEED | QUOTE => LINE_FEED - 1,
        _ => byte,
    };
    let mut text = Vec::new();
    while let Some((&[a, b, c, flags, ..], rest)) = frames.split_first_chunk::<WORD>()
        && let length @ 1.. = u32::from_le_bytes([a, b, c, 0]) as usize
    {
        let (payload, rest) = rest.split_at(length.next_multiple_of(WORD));
        let (outcome, rest) = rest.split_at(WORD * usize::from(flags & 1));
        text.push(if outcome.is_empty() { kind } else { b'o' });
        text.extend(outcome.iter().take(6).map(spell));
        let mut payload = &payload[..length];
        while let Some((first, rest)) = payload.split_first() {
            let is_text = |it: &&[u8]| it.iter().all(|it| matches!(it, b'\n' | b' '..=b'~'));
            let string = rest.get(..usize::from(*first)).filter(is_text);
            let string = string.filter(|it| (4..128).contains(&it.len()));
            match string {
                Some(string) => text.extend(
                    [
                        &[QUOTE],
                        &*Vec::from_iter(string.iter().map(spell)),
                        &[QUOTE],
                    ]
                    .concat(),
                ),
                None => text.push(spell(first)),
            }
            payload = &rest[string.map_or(0, <[u8]>::len)..];
        }
        text.push(b'\n');
        frames = rest;
    }
    text
}

/// The bytes that a line spells.
fn restore(line: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (index, part) in line.split(|&byte| byte == QUOTE).enumerate() {
        if index % 2 == 1 {
            // Seven bits to a byte, in as many bytes as an input can need.
            let length = part.len();
            bytes.extend([
                length as u8 | 0x80,
                (length >> 7) as u8 | 0x80,
                (length >> 14) as u8,
            ]);
        }
        bytes.extend(
            part.iter()
                .map(|&byte| if byte == LINE_FEED { b'\n' } else { byte }),
        );
    }
    bytes
}

/// `low`, with a check of `checked` in the bits from `start` on.
fn checked_word(low: u64, checked: u64, start: u32) -> u64 {
    low | (!checked).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> start << start
}

fn seal(file: &mut Vec<u8>, payload: &[u8], outcome: Option<&[u8; 6]>) {
    let low = payload.len() as u64 | u64::from(outcome.is_some()) << 24;
    file.extend((checked_word(low, low, 32) ^ xxh3_64(payload) << 32).to_le_bytes());
    file.extend(payload);
    file.resize(file.len().next_multiple_of(WORD), 0);
    if let Some(&[a, b, c, d, e, f]) = outcome {
        let low = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
        let word = if low == 0 {
            0
        } else {
            checked_word(low, low, 48)
        };
        file.extend(word.to_le_bytes());
    }
}

fn end_piece(journal: &mut Vec<u8>, frames: &[u8], header: &[u8]) {
    let start = journal.len();
    let fill = frames.len() as u64 | (frames.len() as u64 / 32) << 20;
    if header.is_empty() {
        journal.extend(b"OCJRNL\x01\x0e");
        journal.extend(
            [0, checked_word(fill, fill, 40)]
                .map(u64::to_le_bytes)
                .concat(),
        );
    }
    journal.extend(header);
    journal.resize(start + HEADER, 0);
    journal.extend(frames);
    journal.resize(start + PIECE, 0);
}

fn open(name: &str, text: &[u8]) -> io::Result<Trace> {
    let (mut catalog, mut journal) = (b"OCCATLG\x02".to_vec(), Vec::new());
    let mut frames = Vec::new();
    for line in text.split(|&byte| byte == b'\n') {
        match &restore(line)[..] {
            [b'c', fact @ ..] => seal(&mut catalog, fact, None),
            [b'r', record @ ..] => seal(&mut frames, record, None),
            [b'o', call @ ..] if call.len() > 6 => {
                seal(&mut frames, &call[6..], call.first_chunk())
            }
            // A few bytes of input must not make megabytes of journal.
            [b'p', header @ ..] if journal.len() < 8 * PIECE => {
                end_piece(&mut journal, &std::mem::take(&mut frames), header);
            }
            [b'x', damage @ ..] => frames.extend(damage),
            [b'y', damage @ ..] => catalog.extend(damage),
            _ => {}
        }
    }
    let path = scratch(name);
    fs::write(path.with_extension("catalog"), catalog)?;
    fs::write(path.with_extension("journal"), journal)?;
    Trace::open(&path.with_extension("journal"))
}

fn read(input: &[u8]) -> bool {
    let Some((first, text)) = input.split_first() else {
        return false;
    };
    make(first % USES, text).is_ok_and(|trace| trace.damage().is_empty())
}

fn make(what: u8, text: &[u8]) -> io::Result<Trace> {
    let (trace, style) = (open("debug", text)?, Style::from(&Settings::default()));
    match what {
        6 => db::write(&trace, ":memory:".as_ref())?,
        7 => drop(black_box(Stats::of(&trace, 0..=u64::MAX, true)?)),
        8 => search(&trace)?,
        9 => {
            // The same run, without its last record or so.
            let mut lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
            lines.remove(lines.len().saturating_sub(4));
            let other = open("other", &lines.join(&b'\n'))?;
            black_box(diff::first_parting(
                [&trace, &other],
                Printer::plain(&style),
                3,
            )?);
        }
        10 => {
            let mut job = Job::from(open("debug", text)?);
            job.runs.push(open("other", text)?);
            black_box(job.notices());
            black_box(JobStats::of(&job, 0..=u64::MAX, true)?);
            for format in [
                Format::Text,
                Format::Html,
                Format::Perfetto,
                Format::Otlp,
                Format::Junit,
                Format::Jsonl,
            ] {
                format.write_job(&job, &style, &mut io::sink())?;
            }
        }
        format => {
            let mut out = Vec::new();
            FORMATS[usize::from(format)].write(&trace, &style, &mut out)?;
            assert!(!out.contains(&0x1b), "a terminal would obey it");
        }
    }
    Ok(trace)
}

fn search(trace: &Trace) -> io::Result<()> {
    let query = Query {
        terms: &["buf".into(), "step".into()],
        ignore_case: true,
        in_sites: true,
    };
    let found = query.run(trace)?;
    let mut is_shown = found.selector(Context {
        ancestors: true,
        subtree: true,
    });
    trace.each(|event| {
        black_box(is_shown(event));
        Ok(())
    })
}
