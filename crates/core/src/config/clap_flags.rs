//! The table of keys as clap's arguments: for a program that flattens [`Flags`] into its own, and
//! for the command.

use std::ffi::{OsStr, OsString};

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::flags::{Flag, Flags};
use super::keys::Key;
use super::names::PREFIX;
use super::origin::Origin;
use super::raw::RawSetting;
use super::value::Shape;

/// The id of a key's argument, which no argument of the program's will have.
fn id(key: Key) -> String {
    format!("{PREFIX}{key}")
}

fn kebab(name: &str) -> String {
    name.replace('_', "-")
}

/// Adds a flag for each key. Each has the prefixed names, and the bare ones if `is_bare` says so.
fn add_flags(command: Command, is_bare: impl Fn(Key) -> bool) -> Command {
    let taken = long_names(&command);
    command.args(Key::ALL.iter().map(|&key| {
        let dashed = kebab(key.name());
        let mut names = vec![dashed.clone(), key.to_string()];
        names.retain(|name| is_bare(key) && !taken.contains(name));
        names.extend([
            kebab(&id(key)),
            id(key),
            format!("{PREFIX}{dashed}"),
            format!("ocannl-{key}"),
        ]);
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        argument(key).long(names.remove(0)).aliases(names)
    }))
}

/// The long flags of `command` and of its subcommands, which ours reach too.
fn long_names(command: &Command) -> Vec<String> {
    let own = command.get_arguments().flat_map(|arg| {
        arg.get_all_aliases()
            .unwrap_or_default()
            .into_iter()
            .chain(arg.get_long())
    });
    own.map(str::to_owned)
        .chain(command.get_subcommands().flat_map(long_names))
        .collect()
}

/// Starts the id of an argument from [`open_ended_flags`].
const OPEN_ENDED: &str = "ocannl:";

/// clap knows only flags that are listed. So those for the program's own keys and for kernels'
/// tables are listed as this process was given them.
fn open_ended_flags() -> impl Iterator<Item = Arg> {
    let name = |arg: OsString| {
        let flag = Flag::recognize(&arg).filter(|flag| flag.prefixed && flag.is_open_ended())?;
        Some(flag.written.strip_prefix("--")?.to_owned())
    };
    let names: std::collections::BTreeSet<_> = std::env::args_os().filter_map(name).collect();
    names.into_iter().map(|name| {
        let id = format!("{OPEN_ENDED}--{name}");
        let argument = Arg::new(&id)
            .long(name)
            .overrides_with(id)
            .hide(true)
            .global(true);
        let argument = argument
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true");
        argument.value_parser(clap::value_parser!(OsString))
    })
}

fn argument(key: Key) -> Arg {
    let spec = key.spec();
    let summary = spec
        .help()
        .split(". ")
        .next()
        .unwrap_or_default()
        .trim_end_matches('.');
    let argument = Arg::new(id(key))
        .help(summary)
        .long_help(format!(
            "{}\n\nTakes {}. Default: {}.",
            spec.help(),
            spec.expected(),
            spec.shown_default()
        ))
        .help_heading("Debug settings")
        .hide_short_help(!spec.unprefixed)
        .hide_possible_values(true)
        .global(true)
        .action(ArgAction::Set)
        .overrides_with(id(key))
        .value_parser(Unchecked(key));
    match spec.shape {
        Shape::Bool => argument
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Shape::Path | Shape::Program => argument
            .value_name("PATH")
            .value_hint(clap::ValueHint::AnyPath),
        Shape::Number | Shape::Fraction => argument.value_name("N"),
        Shape::Size => argument.value_name("SIZE"),
        Shape::Level => argument.value_name("LEVEL"),
        Shape::Word => argument.value_name("NAME"),
        Shape::Time => argument.value_name("TIME"),
        Shape::Set | Shape::Mask | Shape::Table | Shape::Terms => argument.value_name("LIST"),
        Shape::Text => argument.value_name("TEXT"),
    }
}

/// Offers a key's words for completion, and leaves checking to the resolver, which reports every
/// error of every source together.
#[derive(Clone)]
struct Unchecked(Key);

impl TypedValueParser for Unchecked {
    type Value = OsString;

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        value: &OsStr,
    ) -> Result<OsString, clap::Error> {
        Ok(value.to_owned())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let words = self.0.spec().words;
        (!words.is_empty())
            .then(|| Box::new(words.iter().map(|&word| PossibleValue::new(word))) as _)
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        add_flags(command, |key| key.spec().takes_unprefixed_flag()).args(open_ended_flags())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.read(matches, |key| key.spec().takes_unprefixed_flag());
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

impl Flags {
    fn read(&mut self, matches: &ArgMatches, is_bare: impl Fn(Key) -> bool) {
        for id in matches.ids().map(clap::Id::as_str) {
            if let Some(flag) = id.strip_prefix(OPEN_ENDED)
                && let Some(value) = matches.get_one::<OsString>(id)
            {
                self.0
                    .push(RawSetting::new(flag, value, Origin::Flag(flag.into())));
            }
        }
        for &key in Key::ALL {
            if let Some(value) = matches.get_one::<OsString>(&id(key)) {
                let flag = format!(
                    "--{}",
                    kebab(&if is_bare(key) {
                        key.to_string()
                    } else {
                        id(key)
                    })
                );
                self.0
                    .push(RawSetting::new(&flag, value, Origin::Flag(flag.clone())));
            }
        }
    }
}

/// The command's own flags: every key without the prefix, and in OCANNL's spellings too.
#[cfg(feature = "cli")]
impl Flags {
    #[doc(hidden)]
    pub fn add_all_to(command: Command) -> Command {
        add_flags(command, |_| true)
    }

    /// Parses `args` for a command that [`add_all_to`](Self::add_all_to) gave the flags.
    #[doc(hidden)]
    pub fn parse_all(
        mut command: Command,
        args: &[OsString],
    ) -> Result<(ArgMatches, Self), clap::Error> {
        // No more is respelled than clap trips over, since the rest may be a program's arguments.
        let last = args
            .iter()
            .position(|arg| arg == "--")
            .unwrap_or(args.len());
        let mut count = 0;
        loop {
            let mut flags = Self::default();
            match command.try_get_matches_from_mut(flags.respell(args, count)) {
                Ok(matches) => {
                    flags.read(&matches, |_| true);
                    return Ok((matches, flags));
                }
                Err(error) if error.kind() != clap::error::ErrorKind::UnknownArgument => {
                    return Err(error);
                }
                Err(error) if count == last => return Err(error),
                Err(_) => count += 1,
            }
        }
    }

    /// Rewrites the spellings that clap cannot know, and takes over the flags that it has not got.
    /// It looks only at the first `count` arguments.
    fn respell(&mut self, args: &[OsString], count: usize) -> Vec<OsString> {
        use super::names::Name;

        let (ours, rest) = args.split_at(count);
        let respelled = ours.iter().filter_map(|arg| match Flag::recognize(arg) {
            Some(flag) if flag.is_open_ended() => {
                self.0.push(flag.entry(None));
                None
            }
            Some(Flag {
                name: Name::Key(key),
                value,
                ..
            }) => {
                let mut arg = OsString::from(format!("--{}", id(key)));
                arg.extend(value.into_iter().flat_map(|value| [OsStr::new("="), value]));
                Some(arg)
            }
            Some(flag) if flag.prefixed || matches!(flag.name, Name::Inert(_)) => {
                self.0.push(flag.entry(None));
                None
            }
            _ => Some(arg.clone()),
        });
        respelled.chain(rest.iter().cloned()).collect()
    }
}
