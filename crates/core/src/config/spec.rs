//! What the table knows about one key, with its type erased, and the macro that reads the table.

use std::ffi::OsStr;

use serde_json::Value as Json;

use super::keys::{Key, Settings};
use super::limits::VALUE_BYTES;
use super::value::{Invalid, Shape, Value};

/// Turns the table into [`Key`], [`Settings`] and a [`Spec`] for each key.
macro_rules! keys {
    ($($section:literal {$(
        $(#[doc = $doc:literal])+
        $name:ident: $type:ty = $default:literal $(, $mark:ident($($argument:expr),*))*;
    )+})+) => {
        /// The name of a setting, spelled as in a config file.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Key {
            $($($(#[doc = $doc])+ $name,)+)+
        }

        impl Key {
            /// Every key, in the order of the reference page.
            pub const ALL: &[Key] = &[$($(Key::$name,)+)+];

            pub(crate) fn spec(self) -> &'static Spec {
                static SPECS: &[Spec] = &[$($(
                    Spec::new::<$type>(
                        $section,
                        stringify!($name),
                        concat!($($doc),+),
                        $default,
                        |settings, text| Value::parse_os(text).map(|value| settings.$name = value),
                    )$(.$mark($($argument),*))*,
                )+)+];
                &SPECS[self as usize]
            }
        }

        /// The value in force for each key. Paths are absolute.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($($(#[doc = $doc])+ pub $name: $type,)+)+
            pub(super) provenance: Provenance,
            pub(super) merged: Arc<Merged>,
            pub(super) tables: Arc<KernelTables>,
        }

        impl Default for Settings {
            /// Our defaults, with paths left relative.
            fn default() -> Self {
                Self {
                    $($($name: Value::initial($default),)+)+
                    provenance: Provenance::default(),
                    merged: Arc::default(),
                    tables: Arc::default(),
                }
            }
        }
    };
}
pub(super) use keys;

type Store = fn(&mut Settings, &OsStr) -> Result<(), Invalid>;

/// One entry of the table.
// Some fields serve only the command's help and the generated documents.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct Spec {
    pub section: &'static str,
    pub name: &'static str,
    help: &'static str,
    /// The default value, or for an optional key what happens while it is unset.
    pub default: &'static str,
    pub optional: bool,
    pub shape: Shape,
    /// The words among the values, for suggestions, completion and the schema.
    pub words: &'static [&'static str],
    pub range: Option<(u64, u64)>,
    pub alias: Option<&'static str>,
    pub live: bool,
    pub runs_code: bool,
    pub before_files: bool,
    pub outside_profiles: bool,
    pub shared_by_run: bool,
    pub unprefixed: bool,
    pub per_kernel: bool,
    pub picks_kernels: bool,
    expected: fn() -> String,
    parse: fn(&OsStr) -> Result<Json, Invalid>,
    pub(super) store: Store,
}

impl Spec {
    pub(super) const fn new<T: Value>(
        section: &'static str,
        name: &'static str,
        help: &'static str,
        default: &'static str,
        store: Store,
    ) -> Self {
        Self {
            section,
            name,
            help,
            default,
            optional: T::OPTIONAL,
            shape: T::SHAPE,
            words: T::WORDS,
            range: None,
            alias: None,
            live: false,
            runs_code: false,
            before_files: false,
            outside_profiles: false,
            shared_by_run: false,
            unprefixed: false,
            per_kernel: false,
            picks_kernels: false,
            expected: T::expected,
            parse: |text| T::parse_os(text).map(|value| value.to_json()),
            store,
        }
    }

    /// The key can change while the program runs.
    pub(super) const fn live(mut self) -> Self {
        self.live = true;
        self
    }

    /// A program accepts the flag without `ocannl_`, as it does for any key with `debug` in it.
    pub(super) const fn unprefixed(mut self) -> Self {
        self.unprefixed = true;
        self
    }

    /// The key is about a launch, so a kernel's table takes it.
    pub(super) const fn per_kernel(mut self) -> Self {
        self.per_kernel = true;
        self
    }

    /// The same, for a key whose value picks kernels.
    pub(super) const fn picks_kernels(mut self) -> Self {
        self.picks_kernels = true;
        self.per_kernel()
    }

    /// Another system's variable, which ranks just below our own.
    pub(super) const fn alias(mut self, variable: &'static str) -> Self {
        self.alias = Some(variable);
        self
    }

    /// The least and the greatest number allowed.
    pub(super) const fn within(mut self, least: u64, greatest: u64) -> Self {
        self.range = Some((least, greatest));
        self
    }

    /// The value is loaded or run as code, so a discovered file may not set it.
    pub(super) const fn runs_code(mut self) -> Self {
        self.runs_code = true;
        self
    }

    /// The key decides which files are read, so no file can set it.
    pub(super) const fn before_files(mut self) -> Self {
        self.before_files = true;
        self
    }

    /// The key is needed before the profile is known, so no profile can set it.
    pub(super) const fn outside_profiles(mut self) -> Self {
        self.outside_profiles = true;
        self
    }

    /// Every process under `run` gets the command's value, wherever it starts.
    pub(super) const fn shared_by_run(mut self) -> Self {
        self.shared_by_run = true;
        self
    }

    /// The value is a name and not free text, so a comment may follow it.
    pub(super) const fn one_word(mut self) -> Self {
        self.shape = Shape::Word;
        self
    }

    pub fn takes_unprefixed_flag(&self) -> bool {
        self.unprefixed || self.name.contains("debug")
    }

    #[cfg(feature = "clap")]
    pub fn help(&self) -> &'static str {
        self.help.trim_start()
    }

    /// The default for a person to read, with a value in backticks.
    #[cfg(feature = "clap")]
    pub fn shown_default(&self) -> String {
        match self.default {
            "" => "none".to_owned(),
            words if self.optional => words.to_owned(),
            value => format!("`{value}`"),
        }
    }

    pub fn is_path(&self) -> bool {
        matches!(self.shape, Shape::Path | Shape::Program)
    }

    /// What is allowed, as words that can follow "expected".
    pub fn expected(&self) -> String {
        match self.range {
            Some((least, greatest)) => format!("{} from {least} to {greatest}", (self.expected)()),
            None => (self.expected)(),
        }
    }

    /// Checks `text`, and gives the value in its canonical form.
    pub(super) fn parse(&self, text: &OsStr) -> Result<Json, Invalid> {
        if text.len() > VALUE_BYTES {
            return Err(Invalid::because("longer than the limit of 16 KiB"));
        }
        let value = (self.parse)(text)?;
        match (self.range, value.as_u64()) {
            (Some((least, greatest)), Some(number)) if !(least..=greatest).contains(&number) => {
                Err(Invalid::because("out of range"))
            }
            _ => Ok(value),
        }
    }
}

impl Key {
    /// The key as it is written in a file.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The environment variable that sets the key.
    pub fn variable(self) -> String {
        format!("OCANNL_{}", self.name().to_ascii_uppercase())
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
