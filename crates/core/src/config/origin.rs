//! Where a value came from.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::names::normalize;
use crate::logging::Escaped;

/// Where a value came from, from the highest source to the lowest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A change that the program made while running.
    Code,
    /// A flag, as it was spelled.
    Flag(String),
    /// Handed down by `ocannl-debug run`, with the origin that it had there.
    Run(String),
    /// An environment variable, by name.
    Variable(String),
    /// A line of a config file.
    File {
        /// The file.
        path: Arc<Path>,
        /// The line, counted from 1.
        line: usize,
        /// The `[profile.NAME]` table that the line is in.
        profile: Option<String>,
    },
    /// A default that the program gave.
    Program,
    /// Our own default.
    Default,
}

impl Origin {
    /// The profile that the value is in, in its plain spelling.
    pub(super) fn profile(&self) -> Option<String> {
        match self {
            Self::File { profile, .. } => profile.as_deref().map(normalize),
            _ => None,
        }
    }

    /// Itself in brackets, to end a message with, unless the excerpt under that message shows it.
    pub(super) fn unless_evident(&self) -> String {
        match self {
            Self::Code | Self::Program | Self::Run(_) => format!(" ({self})"),
            _ => String::new(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Code => "changed from code".to_owned(),
            Self::Flag(flag) => format!("flag {flag}"),
            Self::Run(origin) => format!("{origin}, through `ocannl-debug run`"),
            Self::Variable(name) => format!("variable {name}"),
            Self::File {
                path,
                line,
                profile,
            } => match profile {
                Some(profile) => format!("{}:{line}, profile {profile}", path.display()),
                None => format!("{}:{line}", path.display()),
            },
            Self::Program => "the program's default".to_owned(),
            Self::Default => "default".to_owned(),
        };
        f.pad(&Escaped(&text).to_string())
    }
}

/// One value that a source gave to a key, whether or not it won.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub(super) text: OsString,
    pub(super) origin: Origin,
    /// The position of its source, and whether it is outside the profile. The least wins.
    pub(super) rank: (usize, bool),
}

impl Assignment {
    /// The value as it was written, except that a path has been made absolute.
    pub fn value(&self) -> Cow<'_, str> {
        self.text.to_string_lossy()
    }

    /// The same, exact also where it is not UTF-8.
    pub fn as_os_str(&self) -> &OsStr {
        &self.text
    }

    /// Where it was written.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}
