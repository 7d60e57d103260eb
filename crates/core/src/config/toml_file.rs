//! `ocannl_config.toml`. Each value is turned into the text that a flag would have, so that one
//! parser serves every source, and keeps the place where it was written.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::diagnostic::Diagnostic;
use super::files::Tables;
use super::keys::Key;
use super::layer::RawSetting;
use super::limits::ENTRIES;
use super::names::{Name, normalize};
use super::text::Text;
use super::value::{Invalid, Shape};

type Pair<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

pub(super) fn parse(text: &Text, report: &mut Vec<Diagnostic>) -> Tables {
    let (document, errors) = DeTable::parse_recoverable(&text.content);
    if count_keys(document.get_ref()) > ENTRIES {
        report.push(text.too_many_entries());
        return Tables::default();
    }
    let mut reader = Reader {
        text,
        report,
        broken_lines: BTreeMap::new(),
    };
    for error in errors.iter().take(ENTRIES) {
        reader.syntax_error(error);
    }
    let mut tables = Tables::default();
    for (name, value) in in_order(document.get_ref()) {
        match (Name::new(name.get_ref()), value.get_ref()) {
            (Name::Key(Key::profile), DeValue::Table(profiles)) => {
                for profile in in_order(profiles) {
                    reader.profile(profile, &mut tables);
                }
            }
            _ => tables.main.extend(reader.entry((name, value), None)),
        }
    }
    reader.report.extend(reader.broken_lines.into_values());
    tables
}

struct Reader<'a> {
    text: &'a Text,
    report: &'a mut Vec<Diagnostic>,
    /// The first syntax error of each line that has any. What the parser made of those is a guess.
    broken_lines: BTreeMap<usize, Diagnostic>,
}

impl Reader<'_> {
    fn syntax_error(&mut self, error: &toml::de::Error) {
        let span = error.span().unwrap_or_default();
        let (line, extent) = self.text.line_at(span.start);
        let odd_space = self.text.content[extent]
            .chars()
            .find(|c| c.is_whitespace() && !c.is_ascii());
        let is_profile = self.text.content.get(span.clone()) == Some("profile");
        let mut diagnostic = Diagnostic::error(error.message()).at(self.text.excerpt(span, None));
        if is_profile {
            diagnostic = diagnostic.help(
                "beside `[profile.NAME]` tables, choose one with `ocannl_profile = \"NAME\"`",
            );
        }
        if let Some(space) = odd_space.map(u32::from) {
            diagnostic = diagnostic.help(format!(
                "the line has U+{space:04X}, which looks like a space but is none to TOML"
            ));
        }
        self.broken_lines.entry(line).or_insert(diagnostic);
    }

    fn profile(&mut self, (name, table): Pair, tables: &mut Tables) {
        let DeValue::Table(table) = table.get_ref() else {
            let error =
                Diagnostic::error("a profile's keys go in a table with its name, `[profile.NAME]`");
            return self
                .report
                .push(error.at(self.text.excerpt(name.span(), None)));
        };
        let entries = tables
            .profiles
            .entry(normalize(name.get_ref()))
            .or_default();
        entries.extend(in_order(table).filter_map(|pair| self.entry(pair, Some(name.get_ref()))));
    }

    fn entry(&mut self, (name, value): Pair, profile: Option<&str>) -> Option<RawSetting> {
        let (line, _) = self.text.line_at(name.span().start);
        if let Some(error) = self.broken_lines.get_mut(&line) {
            if let Name::Key(key) = Name::new(name.get_ref()) {
                *error = error
                    .clone()
                    .help(format!("`{key}` takes {}", key.spec().expected()));
            }
            return None;
        }
        let written = &self.text.content[value.span()];
        let spans = [name.span(), value.span()];
        let entry = self
            .text
            .entry(Name::new(name.get_ref()), written, spans, profile);
        let flat = match (&entry.name, value.get_ref()) {
            (&Name::Key(key), DeValue::Table(table)) if key.spec().shape == Shape::Table => {
                self.table(key, table, "", profile).join(",")
            }
            (&Name::Key(key), value) => match flatten(value, key.spec().shape) {
                Some(flat) => flat,
                None => {
                    let reason = format!("a TOML {} cannot be used here", value.type_str());
                    self.report
                        .push(entry.invalid(key, Invalid::because(reason)));
                    return None;
                }
            },
            (_, value) => scalar(value).unwrap_or_else(|| written.to_owned()),
        };
        Some(RawSetting {
            value: flat.into(),
            ..entry
        })
    }

    /// A table of levels as `name=level` parts. Each is checked alone, to point at its own line.
    fn table(
        &mut self,
        key: Key,
        table: &DeTable,
        prefix: &str,
        profile: Option<&str>,
    ) -> Vec<String> {
        let mut parts = Vec::new();
        for (name, value) in in_order(table) {
            let full_name = format!("{prefix}{}", name.get_ref());
            // To TOML, the `solver.rs` of `solver.rs = 2` is a table `solver` with a key `rs`.
            if let DeValue::Table(inner) = value.get_ref() {
                parts.extend(self.table(key, inner, &format!("{full_name}."), profile));
                continue;
            }
            let level = scalar(value.get_ref())
                .unwrap_or_else(|| self.text.content[value.span()].to_owned());
            let part = format!("{full_name}={level}");
            let entry =
                self.text
                    .entry(Name::Key(key), &part, [name.span(), value.span()], profile);
            // A one-word key such as `backend` is also a likely name for a module or a component.
            let stray = Name::new(&full_name);
            if matches!(stray, Name::Key(stray) if stray.name().contains('_') || entry.check(key).is_err())
            {
                let warning = Diagnostic::warning(format!(
                    "`{full_name}` is in the table `{key}`, so it does not set that key"
                ));
                self.report.push(
                    warning
                        .at(entry.at_name())
                        .help("move it above the first `[table]`"),
                );
            }
            match entry.check(key) {
                Ok(()) => parts.push(part),
                Err(error) => self.report.push(error),
            }
        }
        parts
    }
}

fn count_keys(table: &DeTable) -> usize {
    let inner = table
        .values()
        .filter_map(|value| value.get_ref().as_table());
    table.len() + inner.map(count_keys).sum::<usize>()
}

fn in_order<'a>(table: &'a DeTable<'a>) -> impl Iterator<Item = Pair<'a>> {
    let mut pairs: Vec<Pair> = table.iter().collect();
    pairs.sort_by_key(|(name, _)| name.span().start);
    pairs.into_iter()
}

fn flatten(value: &DeValue, shape: Shape) -> Option<String> {
    match value {
        DeValue::Array(items) => {
            let items: Vec<_> = items
                .iter()
                .map(|item| scalar(item.get_ref()))
                .collect::<Option<_>>()?;
            match shape {
                Shape::Set | Shape::Mask if items.is_empty() => Some("none".to_owned()),
                Shape::Set | Shape::Mask | Shape::Table => Some(items.join(",")),
                Shape::Terms => Some(items.join("|")),
                _ => None,
            }
        }
        // `log_dir = false` is not meant to name a directory.
        DeValue::Boolean(_) if shape.is_free_text() => None,
        _ => scalar(value),
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(integer) => {
            let number = i128::from_str_radix(integer.as_str(), integer.radix());
            Some(number.map_or_else(|_| integer.to_string(), |number| number.to_string()))
        }
        DeValue::Float(float) => Some(float.to_string()),
        DeValue::Boolean(boolean) => Some(boolean.to_string()),
        DeValue::Datetime(datetime) => Some(datetime.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
