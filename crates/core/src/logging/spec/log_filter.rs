//! `log_filter` and `RUST_LOG`: levels by module.
//!
//! env_logger's own parser is not used, since it knows no level beyond `trace`, lets `app` match
//! `apple`, and gives errors no position.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use super::{SpecError, entries, split_entry, write_list};
use crate::logging::{Level, level};

/// Bytes of a compiled regex. A search takes memory for each of its states times each of its groups.
const REGEX_BYTES: usize = 64 << 10;
/// Each is shown with the whole filter, and a few make the point.
const MOST_WARNINGS: usize = 5;

/// Directives in `RUST_LOG`'s syntax: `warn,app::solver=5,hyper=off`, then perhaps `/regex`.
#[derive(Clone, Debug, Default)]
pub struct LogFilter {
    default_level: Option<Level>,
    /// In the order written, with `-` read as `_`.
    modules: Vec<(String, Level)>,
    pattern: Option<Regex>,
    warnings: Vec<SpecError>,
}

impl LogFilter {
    /// The bare level, which covers the modules that no directive names.
    pub fn default_level(&self) -> Option<Level> {
        self.default_level
    }

    /// Drops the bare level, for when `log_level` comes from a higher source.
    pub fn clear_default_level(&mut self) {
        self.default_level = None;
    }

    /// The first few bare words that were read as modules, but look like mistyped levels.
    pub fn warnings(&self) -> &[SpecError] {
        &self.warnings
    }

    /// The level of the longest directive that names `target` or a module around it.
    pub fn module_level(&self, target: &str) -> Option<Level> {
        let covering = self
            .modules
            .iter()
            .filter(|(module, _)| covers(module, target));
        covering
            .max_by_key(|(module, _)| module.len())
            .map(|&(_, level)| level)
    }

    /// Each module that is named, with its level.
    pub(crate) fn modules(&self) -> impl Iterator<Item = (&str, Level)> {
        self.modules
            .iter()
            .map(|(module, level)| (module.as_str(), *level))
    }

    /// The highest level that a module is given.
    pub fn max_module_level(&self) -> Option<Level> {
        self.modules.iter().map(|&(_, level)| level).max()
    }

    /// Whether a message passes the `/regex`, if there is one.
    pub fn admits(&self, message: &str) -> bool {
        self.pattern
            .as_ref()
            .is_none_or(|pattern| pattern.is_match(message))
    }

    /// Whether [`admits`](Self::admits) can refuse anything.
    pub(crate) fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    fn add_directive(&mut self, text: &str, directive: &str) -> Result<(), SpecError> {
        let (module, level) = match (split_entry(directive), Level::parse(directive)) {
            (None, Some(level)) => {
                self.default_level = Some(level);
                return Ok(());
            }
            (None, None) if directive.parse::<i64>().is_ok() => {
                return Err(SpecError::expected("a level from 0 to 9", text, directive));
            }
            (None, None) => {
                if self.warnings.len() < MOST_WARNINGS {
                    self.warnings.extend(mistyped_level(text, directive));
                }
                (directive, "")
            }
            (Some(sides), _) => sides,
        };
        let module = module.trim_end_matches(':');
        check_module(text, module)?;
        let level = match level {
            "" => Level::MAX,
            _ => level
                .parse()
                .map_err(|error: SpecError| SpecError::new(error.message, text, level))?,
        };
        self.modules.push((module.replace('-', "_"), level));
        Ok(())
    }
}

/// Whether `target` is `module`, or lies within it.
pub(crate) fn covers(module: &str, target: &str) -> bool {
    let Some((head, rest)) = target.split_at_checked(module.len()) else {
        return false;
    };
    (rest.is_empty() || rest.starts_with("::"))
        && module
            .bytes()
            .zip(head.bytes())
            .all(|(m, t)| m == t || (m, t) == (b'_', b'-'))
}

fn check_module(text: &str, module: &str) -> Result<(), SpecError> {
    let mut strays = module.matches(|c: char| !c.is_alphanumeric() && !"_-:.#".contains(c));
    match strays.next() {
        Some(bracket @ "[") => Err(SpecError::new(
            "tracing's span filters are not supported",
            text,
            bracket,
        )),
        Some(stray) => Err(SpecError::expected(
            "`module=level`, joined by commas",
            text,
            stray,
        )),
        None if module.is_empty() => Err(SpecError::expected("a module before `=`", text, module)),
        None if module.ends_with(".rs") => Err(names_a_file(text, module)),
        None => Ok(()),
    }
}

fn names_a_file(text: &str, part: &str) -> SpecError {
    let message = "expected a module, such as `app::solver`; the levels of files go in `vlog`";
    SpecError::new(message, text, part)
}

fn mistyped_level(text: &str, word: &str) -> Option<SpecError> {
    let lower = word.to_lowercase();
    let level = level::NAMES
        .iter()
        .find(|name| strsim::osa_distance(name, &lower) == 1)?;
    let message = format!(
        "`{word}` is read as a module: write `{level}` for the level, or `{word}=trace` for the module"
    );
    Some(SpecError::new(message, text, word))
}

impl FromStr for LogFilter {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let mut filter = Self::default();
        let (directives, pattern) = text.split_once('/').unwrap_or((text, ""));
        if pattern.contains(".rs=") {
            return Err(names_a_file(text, &text[directives.len()..][..1]));
        }
        for directive in entries(directives) {
            filter.add_directive(text, directive)?;
        }
        if !pattern.is_empty() {
            let regex = RegexBuilder::new(pattern).size_limit(REGEX_BYTES).build();
            filter.pattern = Some(regex.map_err(|error| {
                SpecError::new(
                    format!("what follows `/` is not a regex: {error}"),
                    text,
                    pattern,
                )
            })?);
        }
        Ok(filter)
    }
}

impl fmt::Display for LogFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let modules = self
            .modules
            .iter()
            .map(|(module, level)| format!("{module}={level}"));
        write_list(
            f,
            self.default_level
                .iter()
                .map(Level::to_string)
                .chain(modules),
        )?;
        self.pattern
            .iter()
            .try_for_each(|pattern| write!(f, "/{pattern}"))
    }
}

impl PartialEq for LogFilter {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for LogFilter {}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(text: &str) -> LogFilter {
        text.parse().unwrap()
    }

    #[test]
    fn the_longest_whole_module_wins() {
        let filter = filter("my-app::solver=5, my-app=warn, info, net, my_app=error");
        assert_eq!(filter.default_level(), Some(Level::INFO));
        assert_eq!(
            filter.module_level("my_app::solver::row"),
            Some(Level::new(5))
        );
        assert_eq!(filter.module_level("my_app::solvers"), Some(Level::ERROR));
        assert_eq!(filter.module_level("my-app"), Some(Level::ERROR));
        assert_eq!(filter.module_level("net"), Some(Level::MAX));
        assert_eq!(filter.module_level("network"), None);
    }

    #[test]
    fn a_regex_selects_messages() {
        let filter = filter("debug/step [0-9]+,");
        assert!(filter.admits("at step 12,"));
        assert!(!filter.admits("at step one,"));
    }

    #[test]
    fn a_mistyped_level_is_noticed() {
        assert_eq!(filter("app=info,debgu").warnings()[0].span(), 9..14);
        assert!(filter("warp=trace,hyper").warnings().is_empty());
    }

    #[test]
    fn errors_point_at_the_fault() {
        for (text, offset) in [
            ("app=loud", 4),
            ("a=info,=debug", 7),
            ("src/main.rs=debug", 3),
            ("app[span]=info", 3),
            ("info;app=debug", 4),
            ("info/(", 5),
            ("12", 0),
        ] {
            assert_eq!(
                text.parse::<LogFilter>().unwrap_err().offset(),
                offset,
                "{text}"
            );
        }
    }
}
