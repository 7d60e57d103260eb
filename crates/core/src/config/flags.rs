//! Our flags among a program's arguments, in every spelling that OCANNL takes.
//!
//! The command line belongs to the program. A flag with our prefix is surely ours; one without it
//! is ours only if we understand its value.

use std::ffi::{OsStr, OsString};

use super::diagnostic::Diagnostic;
use super::keys::Key;
use super::names::{Name, PREFIX, known_names, normalize};
use super::origin::Origin;
use super::raw::RawSetting;
use super::value::Shape;

/// Our flags, parsed by clap.
///
/// With the `clap` feature this is a `clap::Args`. Flatten it after the program's own arguments
/// and subcommands. Where the program has a flag of the same name, such as `--backend`, ours keeps
/// only its prefixed form.
///
/// ```
/// # #[cfg(feature = "clap")] {
/// use clap::Parser;
/// use ocannl_debug::config::{Flags, Sources};
///
/// #[derive(Parser)]
/// struct Cli {
///     #[arg(long)]
///     epochs: u32,
///     #[command(flatten)]
///     debug: Flags,
/// }
///
/// let cli = Cli::parse_from(["train", "--epochs=3", "--ocannl-keep-runs=5"]);
/// let sources = Sources { flags: Some(cli.debug), ..Sources::default() };
/// assert_eq!(sources.resolve().unwrap().keep_runs, 5);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Flags(pub(super) Vec<RawSetting>);

/// A command line, split into ours and the program's.
#[derive(Default)]
pub(super) struct Scan {
    pub entries: Vec<RawSetting>,
    pub rest: Vec<OsString>,
    pub report: Vec<Diagnostic>,
}

pub(super) fn scan(args: &[OsString], prefixed_only: bool) -> Scan {
    let mut scan = Scan::default();
    let mut args = args.iter().peekable();
    scan.rest.extend(args.next().cloned());
    while let Some(arg) = args.next_if(|&arg| arg != "--") {
        let flag = Flag::recognize(arg).filter(|flag| flag.prefixed || !prefixed_only);
        let hint = |flag: &Flag| flag.missing_prefix(args.peek().map(|next| next.as_os_str()));
        scan.report.extend(flag.as_ref().and_then(hint));
        let Some(flag) = flag.filter(|flag| flag.prefixed || flag.may_be_ours()) else {
            scan.rest.push(arg.clone());
            continue;
        };
        let next =
            args.next_if(|next| flag.wants_next() && !next.as_encoded_bytes().starts_with(b"-"));
        let entry = flag.entry(next.map(OsString::as_os_str));
        let problem = match entry.name {
            Name::Key(key) if flag.wants_next() && next.is_none() => Some(
                Diagnostic::error(format!("`{}` needs a value", flag.written))
                    .help(format!("expected {}", key.spec().expected())),
            ),
            Name::Key(key) if !flag.prefixed && !entry.is_unset() => entry.check(key).err(),
            _ => None,
        };
        match problem {
            None => scan.entries.push(entry),
            Some(error) if flag.prefixed => scan.report.push(error),
            Some(error) => {
                scan.rest.extend([arg].into_iter().chain(next).cloned());
                // So many programs have a `--backend` of their own that a warning would be noise.
                if entry.name != Name::Key(Key::backend) {
                    scan.report
                        .push(error.into_warning().help("the flag is left to the program"));
                }
            }
        }
    }
    scan.rest.extend(args.cloned());
    scan
}

/// One argument that looks like a flag.
pub(super) struct Flag<'a> {
    /// The dashes, the prefix and the name, as written.
    pub written: String,
    pub name: Name,
    pub prefixed: bool,
    pub value: Option<&'a OsStr>,
}

impl<'a> Flag<'a> {
    pub fn recognize(arg: &'a OsStr) -> Option<Self> {
        // Names are ASCII, so all that matters is in the part before any invalid byte.
        let text = arg.as_encoded_bytes().utf8_chunks().next()?.valid();
        let dashes = text.len() - text.trim_start_matches('-').len();
        if !(1..=2).contains(&dashes) {
            return None;
        }
        let equals = text.find('=');
        if equals.is_none() && text.len() < arg.len() {
            return None;
        }
        let head = &text[..equals.unwrap_or(text.len())];
        let normalized = normalize(&head[dashes..]);
        let unprefixed = normalized.strip_prefix(PREFIX);
        let flag = |name_end: usize, value_start: Option<usize>| Self {
            written: text[..name_end].to_owned(),
            name: Name::new(&text[..name_end]),
            prefixed: unprefixed.is_some(),
            value: value_start.map(|start| after(arg, text, start)),
        };
        let whole = flag(head.len(), equals.map(|equals| equals + 1));
        let (Name::Unknown(_), Some(name)) = (&whole.name, unprefixed) else {
            return Some(whole);
        };

        // The value may follow the name after `_`, `-` or nothing: `--ocannl_log_level_9`.
        let known = known_names().filter(|known| name.starts_with(known));
        let Some(known) = known.max_by_key(|known| known.len()) else {
            return Some(whole);
        };
        let name_end = dashes + PREFIX.len() + known.len();
        let separated = name[known.len()..].starts_with('_');
        let glued = flag(name_end, Some(name_end + usize::from(separated)));
        // With an `=` further on, only a filter can be meant. Else the name is mistyped.
        let is_filter = matches!(glued.name, Name::Key(key) if key.spec().shape == Shape::Table);
        let is_slip = !separated && name.len() - known.len() <= 2;
        Some(if equals.is_none() || is_filter && !is_slip {
            glued
        } else {
            whole
        })
    }

    /// Whether it names one of the program's keys or a kernel's table, which no list of flags has.
    #[cfg(feature = "clap")]
    pub fn is_open_ended(&self) -> bool {
        matches!(self.name, Name::App(_)) || super::names::split_kernel(&self.written).is_some()
    }

    fn may_be_ours(&self) -> bool {
        match &self.name {
            Name::Key(key) => key.spec().takes_unprefixed_flag(),
            Name::Inert(name) => name.contains("debug"),
            Name::App(_) | Name::Unknown(_) => false,
        }
    }

    /// `--checks=all` works for the command and not for a program. Whoever mixes the two up would
    /// take the silence for a clean run.
    fn missing_prefix(&self, next: Option<&OsStr>) -> Option<Diagnostic> {
        if self.prefixed || self.name != Name::Key(Key::checks) {
            return None;
        }
        let entry = self.entry(Some(self.value.or(next)?));
        (!entry.is_unset() && entry.check(Key::checks).is_ok()).then(|| {
            Diagnostic::warning("this flag is left to the program, and turns no check on")
                .at(entry.at_name())
                .help("write `--ocannl_checks`")
        })
    }

    fn wants_next(&self) -> bool {
        self.value.is_none()
            && matches!(self.name, Name::Key(key) if key.spec().shape != Shape::Bool)
    }

    pub fn entry(&self, next: Option<&OsStr>) -> RawSetting {
        let value = self.value.or(next).unwrap_or(OsStr::new("true"));
        RawSetting::new(&self.written, value, Origin::Flag(self.written.clone()))
    }
}

/// What follows the first `start` bytes of `arg`, whose valid beginning is `text`.
fn after<'a>(arg: &'a OsStr, text: &str, start: usize) -> &'a OsStr {
    assert!(start > 0 && text.is_char_boundary(start));
    // SAFETY: the bytes are an `OsStr`'s, split right after a non-empty run of valid UTF-8.
    unsafe { OsStr::from_encoded_bytes_unchecked(&arg.as_encoded_bytes()[start..]) }
}
