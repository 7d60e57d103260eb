//! What can go wrong, from loading a module to running a kernel, and where it did.

use std::fmt;

use super::texture::Misuse;
use super::types::Space;

/// Why a module was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct ParseError {
    /// Which rule was broken.
    pub kind: ParseErrorKind,
    /// Which of the linked texts is at fault.
    pub input: usize,
    /// The line in that text, from 1.
    pub line: u32,
    /// The character in that line, from 1.
    pub column: u32,
    /// What is wrong.
    pub message: String,
}

/// The kinds of [`ParseError`] that the driver has separate codes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseErrorKind {
    /// The text is not valid PTX, or exceeds a limit.
    Invalid,
    /// `.version` is newer than we know.
    UnsupportedVersion,
    /// A symbol is defined nowhere, or twice.
    Unresolved,
}

/// Valid PTX that the executor cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel `{kernel}` uses {feature}, which the CPU backend does not support, at {location}")]
pub struct Unsupported {
    /// The kernel that needs it.
    pub kernel: String,
    /// The instruction or function, in backquotes.
    pub feature: String,
    /// Its first use.
    pub location: Location,
}

impl Unsupported {
    /// The family of features that it belongs to, such as `clusters`.
    pub fn kind(&self) -> &str {
        let has = |words: &[&str]| words.iter().any(|word| self.feature.contains(word));
        if has(&[".bulk", "tensormap", "expect_tx", "complete_tx"]) {
            "bulk copies"
        } else if has(&["cluster", "mapa", "getctarank"]) {
            "clusters"
        } else {
            let name = self.feature.split('`').nth(1).unwrap_or(&self.feature);
            name.split('.').next().unwrap_or(name)
        }
    }
}

/// Where an instruction came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Its line in the PTX text, from 1.
    pub ptx_line: u32,
    /// Its place in the source, if the module has line information. A library's code counts as the
    /// user's line that called it.
    pub source: Option<SourceLine>,
    /// Its place in that library, unless that is one of CUDA's own wrappers of instructions.
    pub library: Option<SourceLine>,
}

/// A place in a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// The path as the compiler recorded it.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(source) => write!(
                f,
                "{}:{} (PTX line {})",
                source.file, source.line, self.ptx_line
            ),
            None => write!(f, "PTX line {}", self.ptx_line),
        }
    }
}

/// What ended a launch early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// The first thread that it happened to.
    pub thread: [u32; 3],
    /// That thread's block.
    pub block: [u32; 3],
    /// How many more threads were seen to do the same at this instruction.
    pub others: u32,
    /// The instruction.
    pub location: Location,
}

/// The ways in which a kernel fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access that is not wholly inside an allocation or its space.
    OutOfBounds(BadAccess),
    /// An access whose address is not a multiple of its size.
    Misaligned(BadAccess),
    /// An access that its space does not allow, such as an atomic on local memory.
    WrongSpace(BadAccess),
    /// `trap` or `brkpt`, or an index that is out of range for `brx.idx` or a barrier.
    Trap,
    /// A failed `assert`.
    Assert {
        /// The condition's text.
        message: String,
        /// The source file.
        file: String,
        /// The line in it.
        line: u32,
        /// The function that it stands in.
        function: String,
    },
    /// Calls went deeper than the stack allows.
    StackOverflow,
    /// A call through a pointer that is not a function's.
    BadCall {
        /// The pointer.
        address: u64,
    },
    /// Every live thread of a block waits for another.
    Deadlock,
    /// Only a part of a warp came to a tensor core's instruction.
    Diverged {
        /// The lanes that did.
        lanes: u32,
        /// Those that exist and have not exited.
        live: u32,
    },
    /// A bad handle of a texture or surface, or a place outside a surface.
    Texture(Misuse),
    /// `free` of an address at which no block of the heap starts.
    BadFree {
        /// The address.
        address: u64,
    },
    /// `cudaGraphSetConditional` with something that is no conditional handle.
    BadCondition {
        /// The handle.
        handle: u64,
    },
    /// Whoever watched the launch stopped it.
    Cancelled,
    /// The kernel needs something that we lack.
    Unsupported(Unsupported),
}

/// An access that faulted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAccess {
    /// The space that the address points into.
    pub space: Space,
    /// The device address, or for shared, local and parameter memory the offset into it, which is
    /// negative as an `i64` when it lies before the start.
    pub address: u64,
    /// The bytes accessed.
    pub size: u32,
    /// Whether it was a store or an atomic.
    pub write: bool,
}

impl fmt::Display for BadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.write { "wrote" } else { "read" };
        let plural = if self.size == 1 { "" } else { "s" };
        write!(
            f,
            "{verb} {} byte{plural} of {} memory at ",
            self.size, self.space
        )?;
        match self.space {
            Space::Global | Space::Const => write!(f, "{:#x}", self.address),
            _ => write!(f, "offset {}", self.address as i64),
        }
    }
}

/// What the kernel did, to follow its name.
impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            FaultKind::OutOfBounds(access) => format!("{access}, which is out of bounds"),
            FaultKind::Misaligned(access) => format!("{access}, which is misaligned"),
            FaultKind::WrongSpace(access) => format!("{access}, which that instruction may not do"),
            FaultKind::Trap => "trapped".into(),
            FaultKind::Assert {
                message,
                file,
                line,
                function,
            } => {
                format!("failed the assertion `{message}` in {function}, {file}:{line}")
            }
            FaultKind::StackOverflow => "overflowed its stack".into(),
            FaultKind::BadCall { address } => {
                format!("called {address:#x}, which is not a function")
            }
            FaultKind::Deadlock => {
                "deadlocked, with every live thread of a block waiting for another".into()
            }
            FaultKind::Cancelled => "was stopped before it finished".into(),
            FaultKind::Unsupported(unsupported) => format!(
                "uses {}, which the CPU backend does not support",
                unsupported.feature
            ),
            FaultKind::Diverged { lanes, .. } => format!(
                "ran a tensor core's instruction with {} of a warp's 32 lanes",
                lanes.count_ones()
            ),
            FaultKind::Texture(misuse) => misuse.to_string(),
            FaultKind::BadFree { address } => {
                format!("freed {address:#x}, where no block from `malloc` starts")
            }
            FaultKind::BadCondition { handle } => {
                format!("set {handle:#x}, which is no conditional handle of its context")
            }
        };
        f.write_str(&what)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let FaultKind::Unsupported(unsupported) = &self.kind {
            return unsupported.fmt(f);
        }
        let ([tx, ty, tz], [bx, by, bz]) = (self.thread, self.block);
        write!(
            f,
            "kernel `{}` {}: thread ({tx},{ty},{tz}) of block ({bx},{by},{bz})",
            self.kernel, self.kind
        )?;
        if self.others > 0 {
            write!(f, " and {} more", self.others)?;
        }
        write!(f, ", at {}", self.location)
    }
}

impl std::error::Error for Fault {}
