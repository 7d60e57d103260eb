//! Where in the program a call came from.
//!
//! Capturing a stack only collects return addresses and finds the one shared copy of that list.
//! Debug information is read when someone first asks for the stack's text.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::frames::{
    crate_of, first_beside_main, holds_no_user_code, is_plumbing, is_users_own, stubbed_kernel,
};
use super::objects::Object;
use super::python::{self, Interpreter, Places};
use super::symbols::{Frame, SourceLine, Symbolizer};
use super::unwind::{Start, Walker};

/// The frames of a short stack.
const SHORT_DEPTH: usize = 6;
/// Recursion can make distinct stacks without end. Past this many, only their inner ends count.
const MAX_STACKS: usize = 1 << 15;
const INNER_END: usize = 16;

/// A call stack. Each distinct one exists once, and lives as long as the process.
pub struct Stack {
    /// The return addresses, innermost first. In Python they end at the interpreter, and after a 0 come the
    /// numbers of Python's own frames.
    words: Box<[usize]>,
    site: OnceLock<Option<&'static Frame>>,
    rust_test: OnceLock<Option<&'static str>>,
    /// Numbers stacks from 0, for those who keep something about each.
    pub index: usize,
}

type Stacks = FxHashMap<&'static [usize], &'static Stack>;

impl Stack {
    /// The calling thread's stack.
    pub fn capture() -> &'static Self {
        thread_local! {
            static SEEN: RefCell<(Places, Vec<usize>, Stacks)> = RefCell::default();
        }
        let native = Self::native();
        let Some(python) = Interpreter::get() else {
            return native;
        };
        let with_python = SEEN.try_with(|seen| {
            let (places, words, seen) = &mut *seen.borrow_mut();
            words.clear();
            words.extend(
                native
                    .words
                    .iter()
                    .take_while(|it| !python.code.contains(it)),
            );
            words.push(0);
            let before = words.len();
            python.walk(places, words);
            (words.len() > before).then(|| Self::among(seen, words))
        });
        with_python.ok().flatten().unwrap_or(native)
    }

    /// The one with these words, which a thread looks for in its own list first.
    fn among(seen: &mut Stacks, words: &[usize]) -> &'static Self {
        seen.get(words).copied().unwrap_or_else(|| {
            let stack = Self::intern(words);
            seen.insert(&stack.words, stack);
            stack
        })
    }

    #[inline(never)]
    fn native() -> &'static Self {
        thread_local! {
            static SEEN: RefCell<(Walker<&'static Stack>, Stacks)> =
                RefCell::new((Walker::new(), Stacks::default()));
        }
        let start = Start::here();
        let cached = SEEN.try_with(|seen| {
            let (walker, seen) = &mut *seen.borrow_mut();
            walker.walk(start, |addresses| Self::among(seen, addresses))
        });
        // The walk needs this frame, so it must not be a tail call.
        std::hint::black_box(
            cached.unwrap_or_else(|_dying_thread| Walker::new().walk(start, Self::intern)),
        )
    }

    /// The stack of a call that this process did not make.
    pub fn unknown() -> &'static Self {
        Self::intern(&[])
    }

    fn intern(mut addresses: &[usize]) -> &'static Self {
        static ALL: LazyLock<Mutex<Stacks>> = LazyLock::new(Mutex::default);
        let mut all = ALL.lock();
        if all.len() >= MAX_STACKS && !all.contains_key(addresses) {
            addresses = &addresses[..addresses.len().min(INNER_END)];
        }
        if let Some(known) = all.get(addresses) {
            return known;
        }
        let stack: &Self = Box::leak(Box::new(Self {
            words: addresses.into(),
            site: OnceLock::new(),
            rust_test: OnceLock::new(),
            index: all.len(),
        }));
        all.insert(&stack.words, stack);
        stack
    }

    /// The return addresses, innermost first.
    pub fn addresses(&self) -> &[usize] {
        self.words.split(|&it| it == 0).next().unwrap_or_default()
    }

    fn python_frames(&self) -> impl Iterator<Item = &'static Frame> {
        let numbers = self.words.iter().skip(self.addresses().len() + 1);
        numbers.map(|&number| python::frame(number))
    }

    /// The directories of the installed Python packages that it passes through, innermost first.
    pub fn packages(&self) -> impl Iterator<Item = String> {
        let package =
            |file: &str| Some(file.rsplit_once("-packages/")?.1.split('/').next()?.into());
        let native = self
            .addresses()
            .iter()
            .filter_map(|&it| Object::holding(it));
        let scripts = self.python_frames().filter_map(|it| it.line.as_ref());
        let native = native.filter_map(move |it| package(it.path.to_str()?));
        native.chain(scripts.filter_map(move |it| package(&it.file)))
    }

    /// The test that made the call, if Rust's test harness ran that on this thread.
    pub fn rust_test(&self) -> Option<&'static str> {
        *self.rust_test.get_or_init(|| self.find_rust_test())
    }

    fn find_rust_test(&self) -> Option<&'static str> {
        // Reading the debug information of every frame is slow, so only a program that cargo has built for
        // its tests is searched.
        let program = std::env::current_exe().ok()?;
        program.parent().filter(|it| it.ends_with("deps"))?;
        let is_harness = |address: &usize| {
            let mut frames = resolve(*address).iter();
            frames.any(|it| it.function.contains("test::__rust_begin_short_backtrace"))
        };
        let inside = &self.addresses()[..self.addresses().iter().position(is_harness)?];
        let frames = inside.iter().rev().flat_map(|&it| resolve(it).iter().rev());
        let mut names = frames.filter(|it| !is_plumbing(it)).map(|it| &*it.function);
        // The first part of the name is the crate, which the harness leaves out.
        let (_, path) = names.find_map(|it| it.split_once("::"))?;
        Some(path.trim_end_matches("::{{closure}}"))
    }

    /// Whether a shared library made the call, rather than the program's own file.
    pub fn is_from_library(&self) -> bool {
        let objects = Object::all();
        let holder = |&address: &usize| objects.iter().find(|it| it.holds(address));
        let mut files = self
            .addresses()
            .iter()
            .filter_map(holder)
            .map(|it| &it.path);
        // The innermost frames are ours, and the outermost are the C library's.
        let ours = files.next();
        let caller = files
            .find(|&file| Some(file) != ours)
            .and_then(|file| file.file_name());
        caller.is_some_and(|name| {
            !["libc.so", "libpthread"]
                .iter()
                .any(|it| name.to_string_lossy().starts_with(it))
        })
    }

    /// Whether a library made the call for its own ends, linked in or not. CUDA's runtime only passes
    /// on the user's.
    pub fn is_of_library(&self) -> bool {
        self.frames()
            .next()
            .is_some_and(|frame| self.is_librarys(frame))
    }

    /// Whether even its [site](Self::site) is in such a library.
    pub fn has_site_in_library(&self) -> bool {
        self.site().is_some_and(|frame| match &frame.line {
            Some(line) if self.python_frames().any(|it| std::ptr::eq(it, frame)) => {
                !python::is_users_file(&line.file)
            }
            _ => self.is_librarys(frame),
        })
    }

    fn is_librarys(&self, frame: &Frame) -> bool {
        static PROGRAM: LazyLock<String> = LazyLock::new(|| {
            let path = std::env::current_exe().unwrap_or_default();
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .replace('-', "_")
        });
        let name = frame.function.trim_start_matches(['<', '&']);
        match crate_of(frame) {
            // A library that was built elsewhere has lines, and no files.
            _ if let Some(line) = &frame.line => {
                !is_users_own(frame) || !Path::new(&*line.file).exists() && self.is_from_library()
            }
            _ if name.starts_with("cuda") || name.starts_with("libcudart") => false,
            // Without lines, a Rust function is known by its crate: the program's is named like its
            // file, or has its `main`.
            Some(package) => {
                let is_main = |it: &Frame| it.function.strip_suffix("::main") == Some(package);
                !PROGRAM.starts_with(package.trim_start_matches('_')) && !self.frames().any(is_main)
            }
            _ => self.is_from_library(),
        }
    }

    /// The first frame in the user's own workspace, crate or Python files, else the first outside std and cudarc.
    pub fn site(&self) -> Option<&'static Frame> {
        let find = || {
            if Interpreter::get().is_none() {
                return self
                    .frames()
                    .find(|it| is_users_own(it))
                    .or_else(|| first_beside_main(&Vec::from_iter(self.frames())))
                    .or_else(|| self.frames().next());
            }
            // Python's own modules and its packages have lines too, of files that are not here.
            let is_here =
                |it: &SourceLine| Path::new(&it.file).exists() && !it.file.contains("/Modules/");
            let is_own_extension =
                |it: &&Frame| is_users_own(it) && it.line.as_ref().is_some_and(is_here);
            let is_own_script = |it: &&Frame| {
                it.line
                    .as_ref()
                    .is_some_and(|it| python::is_users_file(&it.file))
            };
            let native = self.native_frames().find(is_own_extension);
            native
                .or_else(|| self.python_frames().find(is_own_script))
                .or_else(|| self.python_frames().next())
                .or_else(|| self.frames().next())
        };
        *self.site.get_or_init(find)
    }

    /// The site and a few of its callers. Under a framework, the framework's own call comes first.
    pub fn short(&self) -> Vec<&'static Frame> {
        let is_site = |frame: &&Frame| self.site().is_some_and(|site| std::ptr::eq(site, *frame));
        let innermost = self.frames().next().filter(|frame| !is_site(frame));
        let from_site = self.frames().skip_while(|frame| !is_site(frame));
        innermost
            .into_iter()
            .chain(from_site)
            .take(SHORT_DEPTH)
            .collect()
    }

    /// The frames that are not plumbing, innermost first, each resolved when it is reached.
    fn frames(&self) -> impl Iterator<Item = &'static Frame> {
        self.native_frames().chain(self.python_frames())
    }

    fn native_frames(&self) -> impl Iterator<Item = &'static Frame> {
        let frames = self
            .addresses()
            .iter()
            .flat_map(|&address| resolve(address));
        let frames = frames.filter(|frame| !is_plumbing(frame));
        // nvcc makes a launch a call of a function named as the kernel is, which calls the kernel's stub.
        let mut kernel = None;
        frames.filter(move |frame| match stubbed_kernel(&frame.function) {
            Some(name) => {
                kernel = Some(name);
                false
            }
            None => kernel.take().is_none_or(|name| name != *frame.function),
        })
    }
}

/// The frames at a return address, innermost first.
fn resolve(address: usize) -> &'static [Frame] {
    type Resolved = (Symbolizer, FxHashMap<usize, &'static [Frame]>);
    static RESOLVED: LazyLock<Mutex<Resolved>> = LazyLock::new(Mutex::default);
    let (symbolizer, known) = &mut *RESOLVED.lock();
    let find = || &*symbolizer.frames_at(address, holds_no_user_code).leak();
    known.entry(address).or_insert_with(find)
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.site() {
            Some(site) => site.fmt(f),
            None => f.write_str("an unknown place"),
        }
    }
}
