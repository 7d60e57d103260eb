//! The source text behind a module's line information.
//!
//! What NVRTC compiled in this process may exist nowhere else, and may share its name with other
//! programs, so it is found by the code that it became. Any other file is read from the disk.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use ocannl_debug_ptx::Location;
use ocannl_debug_sys::image;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// What NVRTC calls a program that has no name.
pub const UNNAMED: &str = "default_program";

/// A larger file on the disk is taken for something other than a kernel's source.
const MAX_FILE_SIZE: u64 = 16 << 20;

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct File {
    /// Its name, as the compiler was given it.
    pub name: String,
    /// Its text.
    pub text: Arc<str>,
}

/// What was handed to a compiler in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// The file that was compiled.
    pub main: File,
    /// The headers that came with it.
    pub headers: Vec<File>,
}

static COMPILED: LazyLock<Mutex<FxHashMap<Fingerprint, Arc<Program>>>> =
    LazyLock::new(Mutex::default);

/// The names of files that were given in memory, by the paths that the compiler recorded.
static GIVEN_NAMES: LazyLock<Mutex<FxHashMap<String, String>>> = LazyLock::new(Mutex::default);

/// The texts that we have named, by name.
static NAMED: LazyLock<Mutex<FxHashMap<String, Arc<str>>>> = LazyLock::new(Mutex::default);

/// The text has not been compiled yet, so this is a guess: the name before the first `(` after
/// `__global__`, apart from attributes such as `__launch_bounds__(256)`.
fn first_kernel(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("__global__")?;
    let declaration = rest.split(['{', ';']).next()?.rsplit_once('(')?.0;
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut names = declaration
        .split('(')
        .filter_map(|before| before.trim_end().rsplit(is_separator).next());
    names.find(|name| !name.is_empty() && !name.starts_with("__"))
}

/// Whether a name tells a reader nothing: it is what some library passes for every source, or a hash.
pub fn is_placeholder(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name);
    let digits = file.bytes().take_while(u8::is_ascii_hexdigit).count();
    ["", "<null>", UNNAMED].contains(&file) || digits >= 32
}

/// A file name for a source that was given none: `scale.cu`, and `scale-2.cu` for another text with
/// that kernel.
pub fn name_after_kernel(text: &str) -> Option<String> {
    const LONGEST: usize = 100;
    let (kernel, mut named) = (first_kernel(text)?, NAMED.lock());
    let stem = &kernel[..kernel.floor_char_boundary(LONGEST)];
    let mut names = (1..).map(|number| match number {
        1 => format!("{stem}.cu"),
        _ => format!("{stem}-{number}.cu"),
    });
    names.find(|name| **named.entry(name.clone()).or_insert_with(|| text.into()) == *text)
}

/// Counts a source that an earlier run may have named among those that we have, if its name is free.
pub fn adopt_name(File { name, text }: &File) {
    if !name.contains('/') && !Path::new(name).exists() {
        NAMED
            .lock()
            .entry(name.clone())
            .or_insert_with(|| text.clone());
    }
}

/// The text that [`name_after_kernel`] gave this name.
pub fn named_by_us(name: &str) -> Option<Arc<str>> {
    NAMED.lock().get(name).cloned()
}

/// The text of a source that a compiler got in memory under this name, and that `fits`.
pub fn given_as(name: &str, fits: impl Fn(&Arc<str>) -> bool) -> Option<Arc<str>> {
    let compiled = COMPILED.lock();
    let mut files = compiled.values().flat_map(|it| it.files_called(name));
    Some(files.find(|file| fits(&file.text))?.text.clone())
}

/// Tells one piece of code from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(usize, u64);

impl Fingerprint {
    /// That of PTX or of a binary image. A final NUL or blank line makes no difference.
    pub fn of(code: &[u8]) -> Self {
        let end = code
            .iter()
            .rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace());
        let code = &code[..end.map_or(0, |last| last + 1)];
        Self(code.len(), FxBuildHasher.hash_one(code))
    }
}

/// The program that was compiled to this PTX or LTO-IR.
pub fn behind(code: &[u8]) -> Option<Arc<Program>> {
    COMPILED.lock().get(&Fingerprint::of(code)).cloned()
}

/// Notes that `program` was compiled to `ptx`, or to LTO-IR.
pub fn remember(ptx: &[u8], program: Arc<Program>) {
    let text = String::from_utf8_lossy(ptx);
    let given = recorded_files(&text).filter_map(|path| {
        let file = program
            .files_called(path)
            .max_by_key(|file| file.name.len())?;
        Some((path.to_owned(), file.name.clone()))
    });
    (GIVEN_NAMES.lock()).extend(given);
    COMPILED.lock().insert(Fingerprint::of(ptx), program);
}

/// What to call a file of the line information. NVRTC records the name of a source that it got in
/// memory with the working directory before it, where there is no such file.
pub fn shown_name(recorded: &str) -> String {
    let names = GIVEN_NAMES.lock();
    match names.get(recorded) {
        Some(given) => given.clone(),
        None if [UNNAMED, "<null>"]
            .iter()
            .any(|it| Path::new(recorded).ends_with(it)) =>
        {
            UNNAMED.into()
        }
        None => recorded.into(),
    }
}

/// A place in a kernel, with its file's [`shown_name`].
pub fn shown(location: &Location) -> Location {
    let mut location = location.clone();
    if let Some(line) = &mut location.source {
        line.file = shown_name(&line.file);
    }
    location
}

/// The paths of the `.file` directives.
fn recorded_files(ptx: &str) -> impl Iterator<Item = &str> {
    (ptx.lines()).filter_map(|line| line.trim_start().strip_prefix(".file")?.split('"').nth(1))
}

impl Program {
    /// Those of its files that the line information of `ptx` names.
    pub fn files_used_by(&self, ptx: &str) -> Vec<&File> {
        let used = Vec::from_iter(recorded_files(ptx).flat_map(|path| self.files_called(path)));
        let all = [&self.main].into_iter().chain(&self.headers);
        all.filter(|it| used.contains(it)).collect()
    }

    /// Those of its files that NVRTC may have recorded as `path`.
    fn files_called(&self, path: &str) -> impl Iterator<Item = &File> {
        let all = [&self.main].into_iter().chain(&self.headers);
        all.filter(move |file| Path::new(path).ends_with(file.name.trim_start_matches("./")))
    }
}

/// The source files of one module.
#[derive(Debug, Default)]
pub struct Source {
    compiled: Vec<Arc<Program>>,
    /// The first `.file` of the PTX.
    first_file: Option<String>,
    /// What has been looked for on the disk.
    read: Mutex<FxHashMap<String, Option<Arc<str>>>>,
    /// The files that a line was asked of. One launch may ask for thousands.
    lines: Mutex<FxHashMap<String, Vec<String>>>,
}

impl Source {
    /// The source of the module with this PTX. This reads through the PTX, so keep the result.
    pub fn of(ptx: &str) -> Self {
        let compiled = |unit: &str| behind(unit.as_bytes());
        Self {
            compiled: image::units(ptx).into_iter().filter_map(compiled).collect(),
            first_file: recorded_files(ptx).next().map(str::to_owned),
            ..Self::default()
        }
    }

    /// The file that the module was compiled from, if it can be had.
    pub fn main(&self) -> Option<File> {
        if let Some(program) = self.compiled.first() {
            return Some(program.main.clone());
        }
        let name = self.first_file.clone()?;
        Some(File {
            text: self.text(&name)?,
            name,
        })
    }

    /// Line `number`, from 1, of the file that the line information calls `file`.
    pub fn line(&self, file: &str, number: u32) -> Option<String> {
        let split = |text: Arc<str>| text.lines().map(|line| line.trim_end().into()).collect();
        let mut lines = self.lines.lock();
        let lines = (lines.entry(file.into()))
            .or_insert_with(|| self.text(file).map(split).unwrap_or_default());
        lines.get(number.checked_sub(1)? as usize).cloned()
    }

    /// The whole text of the file that the line information calls `file`.
    pub fn text(&self, file: &str) -> Option<Arc<str>> {
        if let Some(given) = self.given(file) {
            return Some(given.text.clone());
        }
        let mut read = self.read.lock();
        read.entry(file.to_owned())
            .or_insert_with(|| read_from_disk(Path::new(file)))
            .clone()
    }

    fn given<'a>(&'a self, file: &'a str) -> Option<&'a File> {
        let programs = self.compiled.iter();
        let matching: Vec<_> = programs.flat_map(|it| it.files_called(file)).collect();
        let best = matching.iter().max_by_key(|given| given.name.len())?;
        // Of two linked programs with one name, neither is better than a wrong line.
        matching
            .iter()
            .all(|other| other.name != best.name || other.text == best.text)
            .then_some(*best)
    }
}

/// A relative path is from where the compiler ran: most likely the project's root, which is at or
/// above the working directory or the executable.
pub fn read_from_disk(file: &Path) -> Option<Arc<str>> {
    let starts: Vec<PathBuf> = [std::env::current_dir(), std::env::current_exe()]
        .into_iter()
        .flatten()
        .collect();
    let mut paths = starts
        .iter()
        .flat_map(|start| start.ancestors())
        .map(|directory| directory.join(file));
    let path = paths.find(|path| {
        path.metadata()
            .is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_SIZE)
    })?;
    let bytes = std::fs::read(path).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(text: &str, headers: &[(&str, &str)]) -> Arc<Program> {
        let file = |&(name, text): &(&str, &str)| File {
            name: name.into(),
            text: text.into(),
        };
        Arc::new(Program {
            main: file(&("default_program", text)),
            headers: headers.iter().map(file).collect(),
        })
    }

    #[test]
    fn programs_with_one_name_are_told_apart_by_their_code() {
        remember(
            b"// one\n\0",
            program("first\r\nof one", &[("a.h", "short"), ("lib/a.h", "long")]),
        );
        remember(b"// two\n\0", program("first\nof two", &[]));
        let (one, two) = (Source::of("// one\n"), Source::of("// two"));
        assert_eq!(one.line("/home/me/default_program", 2).unwrap(), "of one");
        assert_eq!(two.line("default_program", 2).unwrap(), "of two");
        assert_eq!(one.line("/home/me/lib/a.h", 1).unwrap(), "long");
        assert_eq!(
            (
                two.line("default_program", 0),
                two.line("default_program", 3)
            ),
            (None, None)
        );
        assert_eq!(Source::of("// three").line("default_program", 1), None);
        assert_eq!(
            Source::of(&image::join_units(&["// one", "// two"])).line("default_program", 1),
            None
        );
    }

    #[test]
    fn a_file_that_was_given_in_memory_keeps_its_name() {
        let ptx = b".file 1 \"/cwd/lib/tile.h\"\n.file 2 \"/usr/include/cuda_fp16.h\"";
        remember(ptx, program("", &[("lib/tile.h", "")]));
        let recorded = [
            "/cwd/lib/tile.h",
            "/usr/include/cuda_fp16.h",
            "/else/default_program",
        ];
        let expected = ["lib/tile.h", "/usr/include/cuda_fp16.h", "default_program"];
        assert_eq!(recorded.map(shown_name), expected);
    }

    #[test]
    fn a_kernels_name_is_found_among_its_attributes() {
        for (source, name) in [
            (
                "extern \"C\" __global__ void scale (float *x) {}",
                Some("scale"),
            ),
            (
                "__global__ void __launch_bounds__(256, 2)\nstep(int (*x)[4]) { f(x); }",
                Some("step"),
            ),
            (
                "template <class T> __global__ void fill(T *x);",
                Some("fill"),
            ),
            ("__device__ int f(int x) { return x; }", None),
            ("__global__ void broken", None),
        ] {
            assert_eq!(first_kernel(source), name, "{source}");
        }
    }

    #[test]
    fn other_files_come_from_the_disk() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("k.cu");
        std::fs::write(&path, b"\xef\xbb\xbfint a;\r\nint b; // \xe9\r\n").unwrap();
        let source = Source::of(&format!("\t.file\t1 \"{}\"\n", path.display()));
        let main = source.main().unwrap();
        assert_eq!(source.line(&main.name, 1).unwrap(), "int a;");
        assert_eq!(source.text(directory.path().to_str().unwrap()), None);
    }
}
