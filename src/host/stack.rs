//! Where in the program a call came from.
//!
//! Capturing a stack only collects return addresses and finds the one shared copy of that list.
//! Debug information is read when someone first asks for the stack's text.

use std::cell::RefCell;
use std::fmt;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::symbols::{Frame, SourceLine, frames_at};
use super::unwind::return_addresses;

/// How far up a stack we look for the user's own code.
const MAX_DEPTH: usize = 96;
/// The frames of a short stack.
const SHORT_DEPTH: usize = 6;
/// Recursion can make distinct stacks without end. Past this many, only their inner ends count.
const MAX_STACKS: usize = 1 << 15;
const INNER_END: usize = 16;

/// A call stack. Each distinct one exists once, and lives as long as the process.
pub struct Stack {
    addresses: Box<[usize]>,
    frames: OnceLock<Frames>,
    /// Numbers stacks from 0, for those who keep something about each.
    pub index: usize,
}

struct Frames {
    short: Vec<Frame>,
    site: usize,
}

type Stacks = FxHashMap<&'static [usize], &'static Stack>;

impl Stack {
    /// The calling thread's stack.
    pub fn capture() -> &'static Self {
        thread_local! {
            static SEEN: RefCell<Stacks> = RefCell::default();
        }
        let mut addresses = [0; MAX_DEPTH];
        let count = return_addresses(&mut addresses);
        let addresses = &addresses[..count];
        let cached = SEEN.try_with(|seen| {
            let mut seen = seen.borrow_mut();
            seen.get(addresses).copied().unwrap_or_else(|| {
                let stack = Self::intern(addresses);
                seen.insert(&stack.addresses, stack);
                stack
            })
        });
        cached.unwrap_or_else(|_dying_thread| Self::intern(addresses))
    }

    fn intern(mut addresses: &[usize]) -> &'static Self {
        static ALL: LazyLock<Mutex<Stacks>> = LazyLock::new(Mutex::default);
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_STACKS && !all.contains_key(addresses) {
            addresses = &addresses[..addresses.len().min(INNER_END)];
        }
        if let Some(known) = all.get(addresses) {
            return known;
        }
        let stack: &Self = Box::leak(Box::new(Self {
            addresses: addresses.into(),
            frames: OnceLock::new(),
            index: all.len(),
        }));
        all.insert(&stack.addresses, stack);
        stack
    }

    /// The first frame in the user's own workspace, else the first outside std and cudarc.
    pub fn site(&self) -> Option<&Frame> {
        let frames = self.resolved();
        frames.short.get(frames.site)
    }

    /// The site and a few of its callers. Under a framework, the framework's own call comes first.
    pub fn short(&self) -> &[Frame] {
        &self.resolved().short
    }

    fn resolved(&self) -> &Frames {
        self.frames.get_or_init(|| {
            let frames = self
                .addresses
                .iter()
                .flat_map(|&address| frames_at(address));
            let mut frames: Vec<_> = frames.filter(|frame| !is_plumbing(frame)).collect();
            let own = frames.iter().position(is_users_own).unwrap_or(0);
            let site = own.min(1);
            frames.drain(site..own);
            frames.truncate(SHORT_DEPTH);
            Frames {
                short: frames,
                site,
            }
        })
    }
}

/// Whether the frame is ours, cudarc's, or the standard library's of Rust or C.
fn is_plumbing(frame: &Frame) -> bool {
    const CRATES: [&str; 5] = ["ocannl_debug::", "cudarc::", "std::", "core::", "alloc::"];
    const C_RUNTIME: [&str; 4] = ["_start", "__libc_", "libc.so", "__rust"];
    const OURS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
    if let Some(SourceLine { file, .. }) = &frame.line {
        let is_cudarc = |part: &str| part == "cudarc" || part.starts_with("cudarc-0.");
        let in_cudarc = file
            .rsplit_once("/src/")
            .is_some_and(|(package, _)| package.rsplit('/').next().is_some_and(is_cudarc));
        return file.starts_with(OURS) || is_standard(file) || in_cudarc;
    }
    // The command's file exports the driver's functions under their own names.
    let name = frame.function.trim_start_matches(['<', '&']);
    let is_export = name
        .strip_prefix("cu")
        .is_some_and(|rest| rest.starts_with(char::is_uppercase));
    is_export
        || CRATES
            .iter()
            .chain(&C_RUNTIME)
            .any(|prefix| name.starts_with(prefix))
}

fn is_standard(file: &str) -> bool {
    file.starts_with("/rustc/") || file.starts_with("/rust/deps/") || file.contains("/rustlib/src/")
}

fn is_users_own(frame: &Frame) -> bool {
    const ELSEWHERE: [&str; 4] = [
        "/registry/src/",
        "/git/checkouts/",
        "/usr/include/",
        "/usr/local/cuda",
    ];
    let file = frame.line.as_ref().map(|line| &line.file);
    file.is_some_and(|file| !ELSEWHERE.iter().any(|place| file.contains(place)))
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.site() {
            Some(site) => site.fmt(f),
            None => f.write_str("an unknown place"),
        }
    }
}
