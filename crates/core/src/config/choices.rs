//! The keys whose value is one of a few words, or a set of them.

use std::fmt;

use serde_json::Value as Json;

use super::names::normalize;
use super::value::{Invalid, Shape, Value};

/// Defines an enum that is read from, and shown as, its words. `read_by` names a parser that
/// knows further spellings.
macro_rules! choice {
    ($(#[$doc:meta])+ $name:ident $(read_by $parser:path)? {
        $($(#[$variant_doc:meta])+ $variant:ident = $word:literal,)+
    }) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])+ $variant,)+
        }

        impl $name {
            /// How it is written.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            fn from_word(text: &str) -> Result<Self, Invalid> {
                match normalize(text).as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(Invalid::default()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.word())
            }
        }

        impl Value for $name {
            const SHAPE: Shape = Shape::Word;
            const WORDS: &[&str] = &[$($word),+];

            fn parse(text: &str) -> Result<Self, Invalid> {
                Self::from_word(text)$(.or_else(|_| $parser(text)))?
            }

            fn expected() -> String {
                format!("one of {}", quoted(Self::WORDS))
            }

            fn to_json(&self) -> Json {
                self.to_string().into()
            }
        }
    };
}

choice! {
    /// What answers driver calls.
    Backend read_by ocannl_backend {
        /// `Cuda` where there is a driver and a device, else `Cpu`.
        Auto = "auto",
        /// The real driver.
        Cuda = "cuda",
        /// Our own driver, which executes PTX on the host.
        Cpu = "cpu",
    }
}

choice! {
    /// A compute capability that the `cpu` backend can have.
    CpuArch {
        /// Turing, as in a T4.
        Sm75 = "sm_75",
        /// Ampere, as in an A100.
        Sm80 = "sm_80",
        /// Ampere, as in an RTX 3090.
        Sm86 = "sm_86",
        /// Ada, as in an L4 or an RTX 4090.
        Sm89 = "sm_89",
    }
}

choice! {
    /// A format of the trace.
    DebugBackend {
        /// An SQLite database.
        Db = "db",
        /// Flat text, written as the program goes.
        Flushing = "flushing",
        /// A tree in plain text.
        Text = "text",
        /// A self-contained page.
        Html = "html",
        /// A tree in Markdown.
        Markdown = "markdown",
        /// A timeline for Perfetto.
        Perfetto = "perfetto",
    }
}

choice! {
    /// A check.
    Check {
        /// An access outside its buffer.
        Bounds = "bounds",
        /// A read of memory that nothing wrote.
        Uninit = "uninit",
        /// Unordered conflicting accesses within a launch.
        Races = "races",
        /// Threads that do not meet where they should.
        Barriers = "barriers",
        /// The launch that first stores a NaN.
        Nan = "nan",
        /// The launch that first stores an infinity.
        Inf = "inf",
        /// A pointer or a handle that is not, or no longer, what a call needs.
        Lifetime = "lifetime",
        /// Unordered uses of a buffer on two streams.
        Hazards = "hazards",
        /// Memory that is never freed.
        Leaks = "leaks",
        /// A launch or a wait that goes on past `hang_timeout`.
        Hang = "hang",
        /// A 32-bit product that wraps, and becomes an address.
        Overflow = "overflow",
        /// The races that `Races` excuses, such as that of a reader with no fence. It includes `Races`.
        Fences = "fences",
        /// Every check but `Inf`, `Overflow` and `Fences`, which correct programs may not pass.
        All = "all",
    }
}

impl Check {
    /// The checks that `asked` turns on, with `All` spelled out.
    pub fn among(asked: &[Self]) -> impl Iterator<Item = Self> {
        let each = Self::WORDS
            .iter()
            .filter_map(|word| Self::from_word(word).ok());
        each.filter(|check| check.is_in(asked))
    }

    /// Whether `asked` turns it on.
    pub fn is_in(self, asked: &[Self]) -> bool {
        match self {
            Self::All => false,
            Self::Inf | Self::Overflow | Self::Fences => asked.contains(&self),
            Self::Races if asked.contains(&Self::Fences) => true,
            _ => asked.contains(&self) || asked.contains(&Self::All),
        }
    }
}

choice! {
    /// The time shown with a record.
    TimeTagged {
        /// None.
        NotTagged = "not_tagged",
        /// The date and time of day.
        Clock = "clock",
        /// The time since the program started.
        Elapsed = "elapsed",
    }
}

choice! {
    /// The unit of durations.
    ElapsedTimes {
        /// Durations are left out.
        NotReported = "not_reported",
        /// s
        Seconds = "seconds",
        /// ms
        Milliseconds = "milliseconds",
        /// µs
        Microseconds = "microseconds",
        /// ns
        Nanoseconds = "nanoseconds",
    }
}

choice! {
    /// How much of a source location is shown.
    LocationFormat {
        /// Nothing.
        NoLocation = "no_location",
        /// The file.
        FileOnly = "file_only",
        /// The file and the first line.
        BegLine = "beg_line",
        /// The file, and the first line and column.
        BegPos = "beg_pos",
        /// The file and the range of lines.
        RangeLine = "range_line",
        /// The file and the range of lines and columns.
        RangePos = "range_pos",
    }
}

choice! {
    /// An event at which an attached debugger stops.
    StopOn {
        /// A check's finding, or a kernel's fault on the `cpu` backend.
        Findings = "findings",
        /// A driver call that fails.
        Failures = "failures",
    }
}

/// Whether `backend` is one of OCANNL's names for the CPU on one thread.
pub(super) fn is_single_threaded(backend: &str) -> bool {
    ["cc", "sync_cc"].contains(&normalize(backend.trim()).as_str())
}

fn ocannl_backend(text: &str) -> Result<Backend, Invalid> {
    match normalize(text).as_str() {
        "multicore_cc" | "multidev_cc" => Ok(Backend::Cpu),
        name if is_single_threaded(name) => Ok(Backend::Cpu),
        "hip" | "metal" => Err(Invalid::because("only CUDA and the CPU are supported")),
        _ => Err(Invalid::default()),
    }
}

fn quoted(words: &[&str]) -> String {
    format!("`{}`", words.join("`, `"))
}

/// A set of words, sorted, with none twice.
impl<T: Value + Ord> Value for Vec<T> {
    const SHAPE: Shape = Shape::Set;
    const WORDS: &[&str] = T::WORDS;

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Vec::new());
        }
        let mut set = Vec::new();
        let mut offset = 0;
        for word in text.split([',', '+', '|', ' ', '\t']) {
            if !word.is_empty() {
                set.push(
                    T::parse(word).map_err(|invalid| invalid.at(offset..offset + word.len()))?,
                );
            }
            offset += word.len() + 1;
        }
        if set.is_empty() {
            return Err(Invalid::default());
        }
        set.sort();
        set.dedup();
        Ok(set)
    }

    fn expected() -> String {
        format!(
            "one or more of {}, joined by commas; or `none`",
            quoted(T::WORDS)
        )
    }

    fn to_json(&self) -> Json {
        self.iter().map(T::to_json).collect()
    }
}
