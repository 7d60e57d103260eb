//! A setting as a source wrote it, and what can be said against it.

use std::ffi::{OsStr, OsString};
use std::ops::Range;

use figment::value::Value as Node;

use super::choices::Check;
use super::diagnostic::{Diagnostic, Excerpt, quote};
use super::keys::Key;
use super::names::{Name, nearest, split_kernel};
use super::node;
use super::origin::Origin;
use super::ranges::grouped_number;
use super::value::{Invalid, Value};
use crate::glob::{Glob, split_list};
use crate::logging::LogFilter;

/// A name and a value as they were written, not yet checked.
#[derive(Clone, Debug)]
pub(super) struct RawSetting {
    pub name: Name,
    /// The kernels that it is for, if it is in a kernel's table.
    pub kernels: Option<Glob>,
    pub value: OsString,
    /// The value of one of the program's keys, where the source has types. Others have only text.
    pub typed: Option<Node>,
    pub origin: Origin,
    /// The text to show in a diagnostic, and where in it the name and the value are.
    pub line: String,
    pub name_span: Range<usize>,
    pub value_span: Range<usize>,
}

impl RawSetting {
    /// An entry from outside any file, to be shown as `written=value`.
    pub fn new(written: &str, value: &OsStr, origin: Origin) -> Self {
        let line = format!("{written}={}", value.display());
        Self {
            name: Name::new(written),
            kernels: split_kernel(written).map(|(glob, _)| Glob::new(glob)),
            value: value.to_owned(),
            typed: None,
            origin,
            name_span: 0..written.len(),
            value_span: written.len() + 1..line.len(),
            line,
        }
    }

    fn excerpt(&self, span: Range<usize>, label: Option<String>) -> Excerpt {
        let (origin, line) = (self.origin.clone(), self.line.clone());
        Excerpt {
            origin,
            line,
            span,
            label,
        }
    }

    pub fn at_name(&self) -> Excerpt {
        self.excerpt(self.name_span.clone(), None)
    }

    pub fn at_value(&self, label: Option<String>) -> Excerpt {
        self.excerpt(self.value_span.clone(), label)
    }

    /// Its name in full, as a file of lines has it.
    pub fn full_name(&self) -> String {
        match &self.kernels {
            Some(kernels) => format!("kernel.{kernels}.{}", self.name.as_str()),
            None => self.name.as_str().into(),
        }
    }

    /// Whether the value is empty, which is as if the entry were not there.
    pub fn is_unset(&self) -> bool {
        self.value.as_encoded_bytes().trim_ascii().is_empty()
    }

    /// The value in its canonical form, if `key` can have it.
    pub fn check(&self, key: Key) -> Result<Node, Diagnostic> {
        let spelled_out = self
            .kernels
            .as_ref()
            .and_then(|_| for_all_in_table(key, &self.value));
        match key
            .spec()
            .parse(spelled_out.as_deref().unwrap_or(&self.value))
        {
            Ok(value) => Ok(node::from_json(value)),
            Err(invalid) => Err(self.invalid(key, invalid)),
        }
    }

    /// Where `part` of the value is, if the line has the value letter for letter; else all of it.
    fn locate(&self, part: Option<Range<usize>>) -> Range<usize> {
        let written = self.line.get(self.value_span.clone()).unwrap_or_default();
        match (part, written.find(self.value.to_string_lossy().trim())) {
            (Some(part), Some(offset)) => {
                let start = self.value_span.start + offset;
                start + part.start..start + part.end
            }
            _ => self.value_span.clone(),
        }
    }

    /// Warnings about a value that is valid, but may not mean what was intended.
    pub fn doubts(&self) -> Vec<Diagnostic> {
        let doubt = |message: &str, part| {
            Diagnostic::warning(message).at(self.excerpt(self.locate(Some(part)), None))
        };
        match self.name {
            Name::Key(Key::log_filter) => {
                let filter = LogFilter::parse_os(&self.value).ok();
                let warnings = filter.iter().flat_map(LogFilter::warnings);
                Vec::from_iter(warnings.map(|it| doubt(&it.to_string(), it.span())))
            }
            Name::Key(Key::check_launches | Key::routine_launches | Key::routine_threads) => {
                let number = grouped_number(self.value.to_string_lossy().trim());
                Vec::from_iter(number.map(|part| {
                    doubt("this is read as two numbers", part)
                        .help("a comma starts a new number, so write no thousands separator")
                }))
            }
            Name::Key(Key::suppress) => {
                let text = self.value.to_string_lossy();
                Vec::from_iter(split_list(&text).filter_map(|rule| {
                    let (word, meant) = misspelt_check(rule)?;
                    let start = text.trim().find(rule)?;
                    let message =
                        format!("{} is not a check, so this rule hides nothing", quote(word));
                    Some(doubt(&message, start..start + word.len()).suggest(Some(meant.to_owned())))
                }))
            }
            _ => Vec::new(),
        }
    }

    /// Whether this is a `RUST_LOG` with tracing's span filters, which the program may well read.
    pub fn is_for_tracing(&self) -> bool {
        self.line.starts_with("RUST_LOG=") && self.line.contains('[')
    }

    pub fn invalid(&self, key: Key, invalid: Invalid) -> Diagnostic {
        let value = self.value.to_string_lossy();
        let value = value.trim();
        let span = self.locate(invalid.span.clone());
        let word = invalid
            .span
            .and_then(|part| value.get(part))
            .unwrap_or(value);
        let spec = key.spec();
        let place = self.origin.unless_evident();
        Diagnostic::error(format!("invalid value {} for `{key}`{place}", quote(value)))
            .at(self.excerpt(span, invalid.reason))
            .help(format!("expected {}", spec.expected()))
            .suggest(nearest(word, spec.words.iter().copied()).filter(|&near| near != word))
    }

    pub fn unknown(&self) -> Diagnostic {
        let written = quote(
            self.line
                .get(self.name_span.clone())
                .unwrap_or(self.name.as_str()),
        );
        let nearest = self.name.nearest();
        let (what, nearest) = match self.origin {
            _ if self.kernels.is_some() => ("key", nearest.map(str::to_owned)),
            Origin::Variable(_) => {
                let nearest = nearest.map(|name| format!("OCANNL_{}", name.to_ascii_uppercase()));
                ("variable", nearest)
            }
            Origin::Flag(_) => ("flag", nearest.map(|name| format!("--ocannl_{name}"))),
            _ => ("key", nearest.map(str::to_owned)),
        };
        let unknown = Diagnostic::warning(format!("unknown {what} {written}")).at(self.at_name());
        match (self.name.as_str().split('.').next(), &nearest) {
            (Some("kernel" | "kernels"), _) => unknown.help(
                "a kernel's keys go under `[kernel.\"NAME\"]` in TOML, and are written \
                 `kernel.NAME.KEY=VALUE` elsewhere",
            ),
            (Some("app"), _) => unknown.help(
                "the program's keys go under `[app]` in TOML, and are written `app.KEY=VALUE` elsewhere",
            ),
            (_, Some(_)) => unknown.suggest(nearest),
            (_, None) => unknown.help("`ocannl-debug config` lists the keys"),
        }
    }
}

/// The word before the colon in a rule of `suppress`, and the check that it is a slip away from.
fn misspelt_check(rule: &str) -> Option<(&str, &'static str)> {
    let (word, rest) = rule.split_once(':')?;
    // Otherwise the colon is part of a kernel's name, or comes before a line.
    (!rest.starts_with(|it: char| it == ':' || it.is_ascii_digit())).then_some(())?;
    let lowered = word.trim().to_lowercase();
    let meant = nearest(&lowered, Check::WORDS.iter().copied())?;
    (meant != lowered).then_some((word, meant))
}

/// A table has named its kernels already. So there a key that picks kernels also takes a boolean,
/// and `stop_before` the numbers of launches.
fn for_all_in_table(key: Key, value: &OsStr) -> Option<OsString> {
    let text = value.to_str()?;
    let numbered = |number: &str| Some(format!("*:{}", number.trim().parse::<u64>().ok()?));
    if key == Key::stop_before
        && let Some(entries) = text.split(',').map(numbered).collect::<Option<Vec<_>>>()
    {
        return Some(entries.join(",").into());
    }
    let is_on = bool::parse_os(value)
        .ok()
        .filter(|_| key.spec().picks_kernels)?;
    Some(if is_on { "*" } else { "," }.into())
}
