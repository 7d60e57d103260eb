//! `vlog` and `TVM_LOG_DEBUG`: levels by source file.

use std::fmt;
use std::str::FromStr;

use super::{SpecError, entries, split_entry, write_list};
use crate::logging::Level;

const DEFAULT: &str = "DEFAULT";

/// VLOG levels in `TVM_LOG_DEBUG`'s syntax: `DEFAULT=1,ir/transform.rs=2,noisy.rs=-1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VlogSpec {
    /// Normalized paths, each once.
    files: Vec<(String, i32)>,
    default: Option<i32>,
}

impl VlogSpec {
    /// The entries other than `DEFAULT`.
    pub fn files(&self) -> impl Iterator<Item = (&str, Level)> {
        self.files
            .iter()
            .map(|(file, n)| (file.as_str(), Level::from_vlog(*n)))
    }

    /// The level of `DEFAULT`.
    pub fn default_level(&self) -> Option<Level> {
        self.default.map(Level::from_vlog)
    }

    /// The entry for a source file, as [`files`](Self::files) gives it.
    pub fn entry_for(&self, path: &str) -> Option<(&str, Level)> {
        if self.files.is_empty() {
            return None;
        }
        let path = normalize(path);
        self.files().find(|(file, _)| *file == path)
    }
}

/// Drops everything through the last `/src/`, or a leading `src/`.
pub(in crate::logging) fn normalize(path: &str) -> String {
    let path = path.replace('\\', "/");
    let mut path = path
        .rsplit_once("/src/")
        .map_or(&*path, |(_, rest)| rest)
        .trim();
    while let Some(rest) = path.strip_prefix("./").or(path.strip_prefix("src/")) {
        path = rest.trim_start();
    }
    path.to_owned()
}

fn parse_level(text: &str, level: &str) -> Result<i32, SpecError> {
    level.parse().map_err(|_| {
        let after_number = level.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        match level[..level.len() - after_number.len()].parse::<i32>() {
            Ok(_) => SpecError::expected("a comma after the level", text, after_number.trim()),
            Err(_) => SpecError::expected("a whole number, -1 or more", text, level),
        }
    })
}

/// Points at what stands in the place of the `=`, as in `baz.cc+2`, or else at the entry's end.
fn missing_equals(text: &str, entry: &str) -> SpecError {
    let before_level = entry.trim_end_matches(|c: char| c.is_ascii_digit());
    let part = match before_level.strip_suffix(|c: char| !c.is_alphanumeric()) {
        Some(file) => &before_level[file.len()..],
        None => &entry[entry.len()..],
    };
    SpecError::expected(
        "`=` and a level, as in `solver.rs=2` or `DEFAULT=2`",
        text,
        part,
    )
}

impl FromStr for VlogSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let mut spec = Self::default();
        // In TVM these two switch DLOG, and enable no VLOG.
        if matches!(text.trim(), "0" | "1") {
            return Ok(spec);
        }
        for entry in entries(text) {
            let (file, level) = split_entry(entry).ok_or_else(|| missing_equals(text, entry))?;
            let path = normalize(file);
            if path.is_empty() {
                return Err(SpecError::expected(
                    "a file or DEFAULT before `=`",
                    text,
                    file,
                ));
            }
            let level = parse_level(text, level)?;
            if path.eq_ignore_ascii_case(DEFAULT) {
                spec.default.get_or_insert(level);
            } else if spec.entry_for(file).is_none() {
                spec.files.push((path, level));
            }
        }
        Ok(spec)
    }
}

impl fmt::Display for VlogSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let default = self.default.iter().map(|n| format!("{DEFAULT}={n}"));
        write_list(
            f,
            default.chain(self.files.iter().map(|(file, n)| format!("{file}={n}"))),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_compared_below_src_and_the_first_entry_wins() {
        let spec: VlogSpec = "src/foo/bar.rs=3, foo/bar.rs=1, DEFAULT=0, baz.rs=-1,"
            .parse()
            .unwrap();
        for path in [
            "foo/bar.rs",
            "src/foo/bar.rs",
            "/a/src/b/src/foo/bar.rs",
            r"a\src\foo\bar.rs",
        ] {
            assert_eq!(
                spec.entry_for(path),
                Some(("foo/bar.rs", Level::new(5))),
                "{path}"
            );
        }
        assert_eq!(spec.entry_for("src/other/baz.rs"), None);
        assert_eq!(spec.default_level(), Some(Level::DEBUG));
        assert_eq!(spec.to_string(), "DEFAULT=0,foo/bar.rs=3,baz.rs=-1");
    }

    #[test]
    fn zero_and_one_enable_nothing() {
        for text in ["", "0", "1"] {
            assert_eq!(text.parse(), Ok(VlogSpec::default()));
        }
    }

    #[test]
    fn errors_point_at_the_offending_character() {
        for (text, offset) in [
            ("foo/bar.cc=bogus;", 11),
            ("DEFAULT=2;bar/baz.cc=2", 9),
            ("DEFAULT=2,bar/baz.cc+2", 20),
            ("main.rs", 7),
            ("main.rs=", 8),
            ("a.rs=1,=2", 7),
        ] {
            assert_eq!(
                text.parse::<VlogSpec>().unwrap_err().offset(),
                offset,
                "{text}"
            );
        }
    }
}
