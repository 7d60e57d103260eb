//! The first launch whose output differs between the captures of two runs.
//!
//! Launches are paired by kernel and number, and buffers by how the kernel gets to them, so neither
//! addresses nor the order of streams have to agree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_sys::host::demangle;
use ocannl_debug_trace::op::{Dimensions, Element};

use super::capture::format::{self, Buffer};
use super::capture::{self, Capture, Contents, Error};
use super::compare::{Differences, Leeway, Pair};
use super::job::Limits;
use crate::check::words::counted;

const SIDES: [&str; 2] = ["in the first", "in the second"];

/// What came of comparing.
pub struct Comparison {
    /// Whether some launch's output differs.
    pub differs: bool,
    /// The account, in lines that are fit for a terminal.
    pub lines: Vec<String>,
}

/// The captures of the run at `path`, oldest first. One that a killed run left unfinished is none.
pub fn captures_of(path: &Path) -> Vec<PathBuf> {
    let is_capture = |path: &Path| path.join(format::MANIFEST).symlink_metadata().is_ok();
    if is_capture(path) {
        return vec![path.into()];
    }
    let inner = path.join(capture::DIRECTORY);
    let directory = if inner.is_dir() && !inner.is_symlink() {
        &inner
    } else {
        path
    };
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let directories = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let mut found: Vec<_> = directories
        .map(|it| it.path())
        .filter(|it| is_capture(it))
        .collect();
    found.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let number = name.split('-').next().and_then(|it| it.parse::<u64>().ok());
        (number, path.clone())
    });
    found
}

/// Compares two lists of captures, in the order of the first.
pub fn compare(paths: [&[PathBuf]; 2], settings: &Settings) -> Result<Comparison, Error> {
    let open = |paths: &[PathBuf]| {
        paths
            .iter()
            .map(|it| Capture::open(it))
            .collect::<Result<Vec<_>, _>>()
    };
    let (first, second) = (open(paths[0])?, open(paths[1])?);
    let key = |it: &Capture| (it.manifest.kernel.clone(), it.manifest.launch);
    let partners: BTreeMap<_, _> = second.iter().map(|it| (key(it), it)).collect();
    let (mut alike, mut unpaired) = (0, first.len() + second.len());
    for ours in &first {
        let theirs = partners.get(&key(ours)).filter(|it| it.results.is_some());
        let Some(theirs) = theirs.filter(|_| ours.results.is_some()) else {
            continue;
        };
        let pair = [ours, *theirs];
        let limit = Limits::from(settings).memory / 2;
        pair.iter().try_for_each(|it| it.check_size(limit))?;
        let notes = Launches::new(pair, settings).differences()?;
        if !notes.is_empty() {
            let (name, number) = (demangle(&ours.manifest.kernel), ours.manifest.launch);
            let heading = format!(
                "The first launch whose output differs is launch {number} of `{name}`, after {} alike:",
                counted(alike, "captured launch")
            );
            let sides = ['-', '+'].into_iter().zip(pair).map(|(sign, it)| {
                let (path, manifest) = (it.directory().display(), &it.manifest);
                format!("{sign} {path}: {}, on {}", manifest.call, manifest.device)
            });
            let notes = notes.into_iter().map(|note| format!("  {note}"));
            let lines = [heading].into_iter().chain(sides).chain(notes);
            let lines = lines.map(|line| Escaped(&line).to_string()).collect();
            return Ok(Comparison {
                differs: true,
                lines,
            });
        }
        (alike, unpaired) = (alike + 1, unpaired.saturating_sub(2));
    }
    let mut lines = Vec::new();
    if alike > 0 {
        let launches = counted(alike, "captured launch");
        lines.push(format!(
            "The output is the same, within the tolerance, in {launches}."
        ));
    }
    if unpaired > 0 {
        let captures = counted(unpaired as u64, "capture");
        lines.push(format!(
            "{captures} had no partner with results, and went uncompared."
        ));
    }
    Ok(Comparison {
        differs: false,
        lines,
    })
}

/// Two captures of one launch.
struct Launches<'a> {
    captures: [&'a Capture; 2],
    leeway: Leeway,
    /// Each one's buffers, by start.
    buffers: [BTreeMap<u64, &'a Buffer>; 2],
}

impl<'a> Launches<'a> {
    fn new(captures: [&'a Capture; 2], settings: &Settings) -> Self {
        Self {
            captures,
            leeway: Leeway {
                relative: captures[0]
                    .settings_under(settings)
                    .tolerance
                    .map(f64::from),
                floats: captures[0].manifest.floats.clone(),
            },
            buffers: captures.map(|it| {
                it.manifest
                    .buffers
                    .iter()
                    .map(|it| (it.address.0, it))
                    .collect()
            }),
        }
    }

    /// A line for each thing that differs. Those on the input come only with one on the output.
    fn differences(&self) -> Result<Vec<String>, Error> {
        let endings = self.captures.map(|it| it.failure().unwrap_or("success"));
        if endings[0] != endings[1] {
            let [first, second] = endings;
            return Ok(vec![format!(
                "it ended with {first} {}, and {second} {}",
                SIDES[0], SIDES[1]
            )]);
        }
        let (mut outputs, mut inputs) = (Vec::new(), self.differing_arguments());
        let [ours, theirs] = self.captures.map(|it| &it.manifest.buffers);
        let partners: BTreeMap<_, _> = theirs.iter().map(|it| &it.role).zip(0..).collect();
        for (index, buffer) in ours.iter().enumerate() {
            let title = format!("{} ({})", buffer.title(), buffer.role);
            let Some(&partner) = partners.get(&buffer.role) else {
                if self.captures[0].after(index)?.is_some() {
                    outputs.push(format!("{title} is written {} only", SIDES[0]));
                }
                continue;
            };
            let before = [
                self.captures[0].before(index)?,
                self.captures[1].before(partner)?,
            ];
            let after = [
                self.captures[0].after(index)?,
                self.captures[1].after(partner)?,
            ];
            let (is_output, before) = (after.iter().any(Option::is_some), before.each_ref());
            if buffer.bytes != theirs[partner].bytes {
                let (first, second) = (buffer.bytes, theirs[partner].bytes);
                inputs.push(format!(
                    "{title} has {first} bytes {}, and {second} {}",
                    SIDES[0], SIDES[1]
                ));
            }
            let note = self.compare(buffer, before, None).into_iter().next();
            inputs.extend(note.map(|note| format!("{title} differed before it too: {note}")));
            if is_output {
                let after = [0, 1].map(|side| after[side].as_ref().unwrap_or(before[side]));
                let notes = self.compare(buffer, after, Some(before)).into_iter();
                outputs.extend(notes.map(|note| format!("{title}: {note}")));
            }
        }
        let roles: BTreeSet<_> = ours.iter().map(|it| &it.role).collect();
        for (index, buffer) in theirs.iter().enumerate() {
            if !roles.contains(&buffer.role) && self.captures[1].after(index)?.is_some() {
                outputs.push(format!(
                    "{} ({}) is written {} only",
                    buffer.title(),
                    buffer.role,
                    SIDES[1]
                ));
            }
        }
        if !outputs.is_empty() {
            inputs.extend(
                inputs
                    .is_empty()
                    .then(|| "its arguments and buffers were the same before it".into()),
            );
            outputs.append(&mut inputs);
        }
        Ok(outputs)
    }

    fn differing_arguments(&self) -> Vec<String> {
        let [ours, theirs] = self.captures.map(|it| &it.manifest);
        let shapes = [ours, theirs].map(|it| {
            format!(
                "<<<{}, {}, {}>>>",
                Dimensions(it.grid),
                Dimensions(it.block),
                it.dynamic_shared
            )
        });
        let is_same = |a: &[u8], b: &[u8]| {
            let word = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_le_bytes);
            let mut words = a.chunks(8).zip(b.chunks(8));
            a.len() == b.len()
                && words.all(|(a, b)| a == b || self.is_same_pointer([a, b].map(word)))
        };
        let arguments = ours.arguments.iter().zip(&theirs.arguments).enumerate();
        let differing = arguments.filter(|(_, (a, b))| !is_same(&a.0, &b.0));
        let shape = (shapes[0] != shapes[1]).then(|| "the launch's shape differs".into());
        (shape
            .into_iter()
            .chain(differing.map(|(index, _)| format!("argument {index} differs"))))
        .collect()
    }

    /// Whether two words point to the same place, each in its own run.
    fn is_same_pointer(&self, words: [u64; 2]) -> bool {
        let place = |side: usize| {
            let (start, buffer) = self.buffers[side].range(..=words[side]).next_back()?;
            Some((&buffer.role, words[side] - start)).filter(|it| it.1 <= buffer.bytes)
        };
        place(0).is_some() && place(0) == place(1)
    }

    /// Compares what both have of a buffer. With `before`, an entry that neither launch changed does
    /// not count: new memory holds zeros on the CPU, and anything on a GPU.
    fn compare(
        &self,
        buffer: &Buffer,
        now: [&Contents; 2],
        before: Option<[&Contents; 2]>,
    ) -> Vec<String> {
        let mut found = Differences::new(buffer.typing.clone(), &self.leeway);
        let [ours, theirs] = now.map(|it| {
            it.parts()
                .map(|(start, bytes)| start..start + bytes.len() as u64)
        });
        for common in overlaps(ours, theirs) {
            let get = |contents| Contents::get(contents, common.clone()).unwrap_or_default();
            let (sides, before) = (now.map(get), before.map(|both| both.map(get)));
            let pair = Pair {
                offset: common.start,
                sides,
            };
            found.add(pair, |entry| {
                let is_kept = |old: [&[u8]; 2]| {
                    (0..2).all(|side| old[side][entry.clone()] == sides[side][entry.clone()])
                };
                before.is_some_and(is_kept)
                    || self.is_same_pointer(pair.bits(entry.start, Element::U64))
            });
        }
        found.describe(SIDES)
    }
}

/// What two rising lists of ranges have in common.
fn overlaps(
    ours: impl Iterator<Item = Range<u64>>,
    theirs: impl Iterator<Item = Range<u64>>,
) -> Vec<Range<u64>> {
    let (mut ours, mut theirs, mut common) = (ours.peekable(), theirs.peekable(), Vec::new());
    while let (Some(a), Some(b)) = (ours.peek(), theirs.peek()) {
        common.push(a.start.max(b.start)..a.end.min(b.end));
        _ = if a.end <= b.end {
            ours.next()
        } else {
            theirs.next()
        };
    }
    common.retain(|range| !range.is_empty());
    common
}
