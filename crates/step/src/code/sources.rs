//! The files that a kernel's lines are in, and which of them a user means.
//!
//! A source that was compiled from memory often lies in a file all the same: a `.cu` file that the program read, or a
//! string in its own Rust or Python. When a breakpoint names such a file, the source is found in it by its lines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_layer::source;
use ocannl_debug_ptx::{Module, SourceLine};

use super::Code;

/// Fewer characters of code than this could stand in any file by chance.
const LEAST_TO_RECOGNIZE: usize = 16;

pub struct File {
    /// Its path in the line information.
    pub recorded: String,
    lines: OnceLock<Vec<String>>,
}

impl File {
    pub(super) fn source(path: &str) -> Self {
        Self {
            recorded: path.into(),
            lines: OnceLock::new(),
        }
    }

    /// One of a module's texts, as the source of a kernel that has no other.
    pub(super) fn ptx(module: &Module, text: usize) -> Self {
        Self::source(&match module.texts().len() {
            1 => "module.ptx".into(),
            _ => format!("module-{}.ptx", text + 1),
        })
    }
}

/// A file on the disk that holds a source, after so many lines of its own.
struct Host {
    path: PathBuf,
    lines: Vec<String>,
    shift: i64,
}

/// The files of one launch.
pub struct Sources<'a> {
    run: &'a Execution<'a>,
    code: &'a OnceLock<Arc<Code>>,
    /// By the index of the file that each holds.
    hosts: BTreeMap<usize, Host>,
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    let lines = |text: &str| text.lines().map(|it| it.trim_end().into()).collect();
    source::read_from_disk(path).map(|text| lines(&text))
}

impl<'a> Sources<'a> {
    /// `code` is the room for [`Self::code`]. There are no sources for a kernel that cannot run.
    pub fn new(run: &'a Execution<'a>, code: &'a OnceLock<Arc<Code>>) -> Option<Self> {
        run.program.listing(run.launch.kernel).ok()?;
        let hosts = BTreeMap::new();
        Some(Self { run, code, hosts })
    }

    /// It is read at the first call, so a launch that has no breakpoints and does not stop never pays for it.
    pub fn code(&self) -> &'a Code {
        let read = || Code::of(self.run).expect("the kernel has a listing");
        self.code.get_or_init(read)
    }

    fn own_lines(&self, file: usize) -> &'a [String] {
        let File { recorded, lines } = &self.code().files[file];
        lines.get_or_init(|| {
            let module = self.run.program.module();
            let is_this = |&text: &usize| File::ptx(module, text).recorded == *recorded;
            if let Some(text) = (0..module.texts().len()).find(is_this) {
                return module.texts()[text].lines().map(String::from).collect();
            }
            let line = |line| SourceLine {
                file: recorded.clone(),
                line,
                column: 0,
            };
            ((1..).map_while(|number| self.run.source_line(&line(number)))).collect()
        })
    }

    /// The lines of a file as it is shown. There are none if it cannot be had.
    pub fn lines(&self, file: usize) -> &[String] {
        self.hosts
            .get(&file)
            .map_or_else(|| self.own_lines(file), |it| &it.lines)
    }

    /// The number that a line of the line information is shown with.
    pub fn number(&self, file: usize, line: u32) -> u32 {
        (i64::from(line) + self.hosts.get(&file).map_or(0, |it| it.shift)) as u32
    }

    pub fn name(&self, file: usize) -> String {
        let path = match self.hosts.get(&file) {
            Some(host) => host.path.clone(),
            None => source::shown_name(&self.code().files[file].recorded).into(),
        };
        let here = std::env::current_dir().unwrap_or_default();
        (path.strip_prefix(here).unwrap_or(&path).display()).to_string()
    }

    /// Where an editor finds the same text.
    pub fn path(&self, file: usize) -> Option<String> {
        let path = match self.hosts.get(&file) {
            Some(host) => &host.path,
            None => Some(Path::new(&self.code().files[file].recorded))
                .filter(|it| read_lines(it).is_some_and(|it| it == self.own_lines(file)))?,
        };
        Some(path.canonicalize().ok()?.display().to_string())
    }

    /// The files that a user means by a path, or by the end of one.
    pub fn meant_by(&mut self, given: &str) -> Vec<usize> {
        let (path, all) = (Path::new(given), 0..self.code().files.len());
        let real = path.canonicalize().ok();
        let is_named = |&file: &usize| {
            let host = self.hosts.get(&file).map(|it| it.path.as_path());
            let shown = source::shown_name(&self.code().files[file].recorded);
            let known = host.unwrap_or(Path::new(&shown));
            known.ends_with(path) || (real.is_some() && known.canonicalize().ok() == real)
        };
        let (mut named, others): (Vec<_>, Vec<_>) = all.partition(is_named);
        if named.is_empty()
            && let Some(lines) = read_lines(path)
        {
            for file in others {
                if let Some(shift) = self.place_within(file, &lines) {
                    let (path, lines) = (path.into(), lines.clone());
                    self.hosts.insert(file, Host { path, lines, shift });
                    named.push(file);
                }
            }
        }
        named
    }

    /// How much further on all of a file's lines of code stand in `host`, if they do, and in one place only.
    fn place_within(&self, file: usize, host: &[String]) -> Option<i64> {
        let spots = self.code().ops.iter().flat_map(|it| &it.spots[..]);
        let numbers = BTreeSet::from_iter(spots.filter(|it| it.file == file).map(|it| it.line));
        let own = |number: u32| {
            let index = number.checked_sub(1)?;
            let text = self.own_lines(file).get(index as usize)?;
            Some((i64::from(index), text.trim()))
        };
        // A string in a program spells these in other ways.
        let is_plain = |(_, text): &(_, &str)| !text.contains(['"', '\\']);
        let lines = Vec::from_iter(numbers.into_iter().filter_map(own).filter(is_plain));
        (lines.iter().map(|it| it.1.len()).sum::<usize>() >= LEAST_TO_RECOGNIZE).then_some(())?;
        let fits = |shift: &i64| {
            (lines.iter()).all(|(at, text)| {
                (host.get((at + shift) as usize)).is_some_and(|line| line.contains(text))
            })
        };
        let mut shifts = (-lines[0].0..host.len() as i64).filter(fits);
        shifts.next().filter(|_| shifts.next().is_none())
    }
}
