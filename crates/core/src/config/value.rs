//! The types that a key can have: how each is read from text, described and shown.

use std::ffi::OsStr;
use std::fmt;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::Value as Json;

use crate::logging::{Channel, Detail, Level, LogFilter, SpecError, Verbosity, VlogSpec};

/// The type of a key.
pub(super) trait Value: Sized {
    const SHAPE: Shape;
    const OPTIONAL: bool = false;
    const WORDS: &[&str] = &[];

    fn parse(text: &str) -> Result<Self, Invalid>;

    /// What is allowed, as words that can follow "expected".
    fn expected() -> String;

    /// The canonical form, which parses to the same value.
    fn to_json(&self) -> Json;

    fn parse_os(text: &OsStr) -> Result<Self, Invalid> {
        let text = text
            .to_str()
            .ok_or_else(|| Invalid::because("this is not UTF-8"))?;
        Self::parse(text.trim())
    }

    /// The value of a key whose entry in the table has this default.
    fn initial(default: &str) -> Self {
        Self::parse(default).expect("the table's defaults are valid")
    }
}

/// The form of a value, as far as flags, files and the schema must know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Bool,
    Number,
    Fraction,
    Size,
    Time,
    Level,
    Word,
    /// Several words.
    Set,
    /// Several words, or their sum.
    Mask,
    /// `name=level` parts.
    Table,
    Terms,
    Text,
    Path,
    /// A path, or a name to look for on `PATH`.
    Program,
}

impl Shape {
    /// Whether a `#` can be part of the value.
    pub fn is_free_text(self) -> bool {
        matches!(self, Self::Terms | Self::Text | Self::Path | Self::Program)
    }
}

/// Why a text is no value, beyond not being what was expected, and which part of it is at fault.
#[derive(Debug, Default)]
pub(super) struct Invalid {
    pub reason: Option<String>,
    pub span: Option<Range<usize>>,
}

impl Invalid {
    pub fn because(reason: impl Into<String>) -> Self {
        Self {
            reason: Some(reason.into()),
            span: None,
        }
    }

    pub fn at(self, span: Range<usize>) -> Self {
        Self {
            span: Some(span),
            ..self
        }
    }
}

impl<T: Value> Value for Option<T> {
    const SHAPE: Shape = T::SHAPE;
    const OPTIONAL: bool = true;
    const WORDS: &[&str] = T::WORDS;

    fn parse(text: &str) -> Result<Self, Invalid> {
        T::parse(text).map(Some)
    }

    fn expected() -> String {
        T::expected()
    }

    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::to_json)
    }

    fn parse_os(text: &OsStr) -> Result<Self, Invalid> {
        T::parse_os(text).map(Some)
    }

    fn initial(_: &str) -> Self {
        None
    }
}

/// Implements [`Value`] for a type that is read from UTF-8.
macro_rules! value {
    ($type:ty, $shape:ident, $words:expr, $expected:expr, $parse:expr, $to_json:expr) => {
        impl Value for $type {
            const SHAPE: Shape = Shape::$shape;
            const WORDS: &[&str] = $words;

            fn parse(text: &str) -> Result<Self, Invalid> {
                $parse(text)
            }

            fn expected() -> String {
                $expected.to_owned()
            }

            fn to_json(&self) -> Json {
                Json::from($to_json(self))
            }
        }
    };
}

value! {
    bool, Bool, &["true", "false"],
    "`true` or `false` (or `1`, `on`, `yes`; `0`, `off`, `no`)",
    parse_bool, bool::clone
}
value! {
    usize, Number, &[],
    "a whole number",
    |text: &str| text.parse().map_err(|_| Invalid::default()), usize::clone
}
value! {
    Fraction, Fraction, &[],
    "a number from 0 to 1, such as `0.01` or `1e-3`",
    parse_fraction, |fraction: &Fraction| fraction.0
}
value! {
    ByteSize, Size, &[],
    "a size above zero, such as `65536`, `500MB` or `1.5GiB`",
    parse_size, ByteSize::as_u64
}
value! {
    Duration, Time, &[],
    "a time above zero, such as `30s`, `500ms` or `2m`; a bare number is seconds",
    parse_duration, |time: &Duration| humantime::format_duration(*time).to_string()
}
value! {
    String, Text, &[],
    "text",
    |text: &str| Ok(text.to_owned()), String::clone
}
value! {
    Level, Level, &["off", "error", "warn", "info", "debug", "trace"],
    "`off`, `error`, `warn` (0), `info` (1), `debug` (2), `trace` (3), or a number up to 9",
    parse_words, level_to_json
}
value! {
    Channel, Mask, &["device", "event", "memory", "queue", "kernel", "all", "none"],
    "`device` (1), `event` (2), `memory` (4), `queue` (8) or `kernel` (16), joined by `+` or as a \
     sum; `all` or `none`",
    parse_words, |channels: &Channel| channels.bits()
}
value! {
    Detail, Word, &["short", "long"],
    "`short` or `long`",
    parse_words, Detail::to_string
}
value! {
    LogFilter, Table, &[],
    "directives as in `RUST_LOG`, such as `warn,app::solver=debug`",
    parse_spec, LogFilter::to_string
}
value! {
    VlogSpec, Table, &[],
    "levels as in `TVM_LOG_DEBUG`, such as `DEFAULT=1,ir/transform.rs=2`",
    parse_spec, VlogSpec::to_string
}
value! {
    Verbosity, Table, &[],
    "names or globs with a verbosity from 0 to 5, such as `fit=4,seed_*=0`",
    parse_spec, Verbosity::to_string
}
value! {
    FileName, Text, &[],
    "a name with no directory in it",
    FileName::new, FileName::to_string
}
value! {
    Terms, Terms, &[],
    "terms joined by `|`",
    Terms::new, |terms: &Terms| terms.join("|")
}

fn parse_bool(text: &str) -> Result<bool, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Ok(true),
        "false" | "0" | "off" | "no" => Ok(false),
        _ => Err(Invalid::default()),
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fraction(f64);

impl From<Fraction> for f64 {
    fn from(fraction: Fraction) -> Self {
        fraction.0
    }
}

fn parse_fraction(text: &str) -> Result<Fraction, Invalid> {
    let number = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    number.map(Fraction).ok_or_else(Invalid::default)
}

fn parse_size(text: &str) -> Result<ByteSize, Invalid> {
    // A size too large to count comes back as the greatest.
    let size = text
        .parse()
        .ok()
        .filter(|&ByteSize(bytes)| bytes > 0 && bytes < u64::MAX);
    size.ok_or_else(Invalid::default)
}

fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    time.filter(|time| !time.is_zero())
        .ok_or_else(Invalid::default)
}

fn parse_spec<T: std::str::FromStr<Err = SpecError>>(text: &str) -> Result<T, Invalid> {
    text.parse()
        .map_err(|error: SpecError| Invalid::because(error.to_string()).at(error.span()))
}

/// The error of a word would only say again what is expected.
fn parse_words<T: std::str::FromStr<Err = SpecError>>(text: &str) -> Result<T, Invalid> {
    parse_spec(text).map_err(|invalid| Invalid {
        reason: None,
        ..invalid
    })
}

fn level_to_json(level: &Level) -> Json {
    level
        .number()
        .map_or_else(|| level.to_string().into(), Json::from)
}

impl Value for PathBuf {
    const SHAPE: Shape = Shape::Path;

    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(text.into())
    }

    fn expected() -> String {
        "a path".to_owned()
    }

    fn to_json(&self) -> Json {
        self.to_string_lossy().into()
    }

    fn parse_os(text: &OsStr) -> Result<Self, Invalid> {
        Ok(text.into())
    }
}

/// A program to start: an absolute path, or a bare name to look for on `PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program(PathBuf);

impl Deref for Program {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Value for Program {
    const SHAPE: Shape = Shape::Program;

    fn parse(text: &str) -> Result<Self, Invalid> {
        Self::parse_os(text.as_ref())
    }

    fn expected() -> String {
        "a program's name or path".to_owned()
    }

    fn to_json(&self) -> Json {
        self.0.to_json()
    }

    fn parse_os(text: &OsStr) -> Result<Self, Invalid> {
        Ok(Self(text.into()))
    }
}

/// One component of a path, which cannot lead out of the directory that it is joined to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName(String);

impl FileName {
    fn new(text: &str) -> Result<Self, Invalid> {
        match text.match_indices(['/', '\\', '\0']).next() {
            Some((offset, _)) => Err(Invalid::default().at(offset..offset + 1)),
            None if Path::new(text).file_name() != Some(text.as_ref()) => Err(Invalid::default()),
            None => Ok(Self(text.to_owned())),
        }
    }
}

impl Deref for FileName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// Terms to look for, none of them empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms(Vec<String>);

impl Terms {
    fn new(text: &str) -> Result<Self, Invalid> {
        let terms = text
            .split('|')
            .map(str::trim)
            .filter(|term| !term.is_empty());
        Ok(Self(terms.map(str::to_owned).collect()))
    }
}

impl Deref for Terms {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}
