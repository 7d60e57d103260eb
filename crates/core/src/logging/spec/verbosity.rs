//! `verbosity`: Allen's property, for components and kernels by name or glob.

use std::fmt;
use std::str::FromStr;

use super::{SpecError, split_entry, write_list};
use crate::glob::{Glob, KernelName, split_list};
use crate::logging::Level;

/// Verbosities from 0 to 5 by name or glob: `fit=4,seed_*=0`. A bare number stands for `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verbosity {
    entries: Vec<Component>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Component {
    glob: Glob,
    level: Level,
}

impl Verbosity {
    /// Each name or glob, with its level. [`Level::verbosity`] gives the number back.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Level)> {
        self.entries
            .iter()
            .map(|entry| (entry.glob.as_str(), entry.level))
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The level of `name`: its own entry, else the matching glob that spells out most of it.
    pub fn level_of(&self, name: &str) -> Option<Level> {
        self.level_of_kernel(name.into())
    }

    pub(crate) fn level_of_kernel(&self, kernel: KernelName<'_>) -> Option<Level> {
        let precision = |glob: &str| {
            let is_exact = kernel.spellings().any(|spelling| spelling == glob);
            (is_exact, glob.matches(|c| c != '*' && c != '?').count())
        };
        let matching = self.entries.iter().filter(|entry| entry.glob.picks(kernel));
        let best = matching.max_by_key(|entry| precision(entry.glob.as_str()));
        best.map(|entry| entry.level)
    }
}

fn parse_level(value: &str) -> Option<Level> {
    match value.parse::<i8>() {
        Ok(verbosity @ 0..=5) => Some(Level::from_i8(verbosity - 2)),
        Ok(_) => None,
        Err(_) if value.eq_ignore_ascii_case("verbose") => Some(Level::TRACE),
        Err(_) => Level::parse(value),
    }
}

impl FromStr for Verbosity {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let mut spec = Self::default();
        for entry in split_list(text) {
            let (name, value) = split_entry(entry).unwrap_or(("*", entry));
            if name.is_empty() {
                return Err(SpecError::expected(
                    "a component or kernel before `=`",
                    text,
                    name,
                ));
            }
            let allowed = "a verbosity from 0 (off) to 5 (trace), as in `fit=4`";
            let level =
                parse_level(value).ok_or_else(|| SpecError::expected(allowed, text, value))?;
            spec.entries.retain(|earlier| earlier.glob.as_str() != name);
            spec.entries.push(Component {
                glob: Glob::new(name),
                level,
            });
        }
        Ok(spec)
    }
}

impl fmt::Display for Verbosity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_list(
            f,
            self.entries()
                .map(|(name, level)| format!("{name}={}", level.verbosity())),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_precise_entry_wins() {
        let spec: Verbosity = "fit=4, fit*=1, fit_t*=verbose, 2, seed=0".parse().unwrap();
        assert_eq!(spec.level_of("fit"), Some(Level::DEBUG));
        assert_eq!(spec.level_of("fitter"), Some(Level::ERROR));
        assert_eq!(spec.level_of("fit_tracks"), Some(Level::TRACE));
        assert_eq!(spec.level_of("seed"), Some(Level::OFF));
        assert_eq!(spec.level_of("other"), Some(Level::WARN));
        assert_eq!(spec.to_string(), "fit=4,fit*=1,fit_t*=5,*=2,seed=0");
    }

    #[test]
    fn errors_point_at_the_fault() {
        for (text, offset) in [("fit=6", 4), ("fit=4,seed", 6), ("=3", 0), ("fit=-1", 4)] {
            assert_eq!(
                text.parse::<Verbosity>().unwrap_err().offset(),
                offset,
                "{text}"
            );
        }
    }
}
