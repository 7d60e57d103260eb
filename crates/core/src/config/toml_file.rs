//! `ocannl_config.toml`. Each value is turned into the text that a flag would have, so that one
//! parser serves every source, and keeps the place where it was written.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::app_key::AppKey;
use super::choices::Check;
use super::diagnostic::Diagnostic;
use super::files::Tables;
use super::keys::Key;
use super::limits::{APP_DEPTH, ENTRIES};
use super::names::{Name, normalize, split_kernel};
use super::node;
use super::raw::RawSetting;
use super::text::Text;
use super::value::{Invalid, Shape, Value};
use crate::glob::Glob;

type Pair<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

pub(super) fn parse(text: &Text, report: &mut Vec<Diagnostic>) -> Tables {
    let (document, errors) = DeTable::parse_recoverable(&text.content);
    if count_keys(document.get_ref()) > ENTRIES {
        report.push(text.too_many_entries());
        return Tables::default();
    }
    let mut reader = Reader {
        text,
        tables: Tables::default(),
        report,
        broken_lines: BTreeMap::new(),
    };
    for error in errors.iter().take(ENTRIES) {
        reader.syntax_error(error);
    }
    for pair in in_order(document.get_ref()) {
        match (Name::new(pair.0.get_ref()), pair.1.get_ref()) {
            (Name::Key(Key::profile), DeValue::Table(profiles)) => {
                in_order(profiles).for_each(|profile| reader.profile(profile));
            }
            _ => reader.item(pair, None),
        }
    }
    reader.report.extend(reader.broken_lines.into_values());
    reader.tables
}

struct Reader<'a> {
    text: &'a Text,
    tables: Tables,
    report: &'a mut Vec<Diagnostic>,
    /// The first syntax error of each line that has any. What the parser made of those is a guess.
    broken_lines: BTreeMap<usize, Diagnostic>,
}

impl Reader<'_> {
    fn syntax_error(&mut self, error: &toml::de::Error) {
        let span = error.span().unwrap_or_default();
        let (line, extent) = self.text.line_at(span.start);
        let written = &self.text.content[extent];
        let odd_space = written.chars().find(|c| c.is_whitespace() && !c.is_ascii());
        let is_profile = self.text.content.get(span.clone()) == Some("profile");
        let mut diagnostic = Diagnostic::error(error.message()).at(self.text.excerpt(span, None));
        if is_profile {
            diagnostic = diagnostic.help(
                "beside `[profile.NAME]` tables, choose one with `ocannl_profile = \"NAME\"`",
            );
        }
        if written.trim_start().starts_with("[kernel.") && !written.contains(['"', '\'']) {
            diagnostic = diagnostic.help("put the name or glob in quotes: `[kernel.\"gemm_*\"]`");
        }
        if let Some(space) = odd_space.map(u32::from) {
            diagnostic = diagnostic.help(format!(
                "the line has U+{space:04X}, which looks like a space but is none to TOML"
            ));
        }
        self.broken_lines.entry(line).or_insert(diagnostic);
    }

    /// The table that `pair` should be, or else an error that shows its heading.
    fn inner<'t>(
        &mut self,
        (name, table): Pair<'t>,
        what: &str,
        heading: &str,
    ) -> Option<&'t DeTable<'t>> {
        let table = table.get_ref().as_table();
        if table.is_none() {
            let message = format!("a {what}'s keys go in a table with its name, `[{heading}]`");
            let excerpt = self.text.excerpt(name.span(), None);
            self.report.push(Diagnostic::error(message).at(excerpt));
        }
        table
    }

    fn profile(&mut self, pair: Pair) {
        if let Some(table) = self.inner(pair, "profile", "profile.NAME") {
            let name = pair.0.get_ref();
            self.tables.profiles.push(normalize(name));
            in_order(table).for_each(|pair| self.item(pair, Some(name)));
        }
    }

    /// What stands at the top level, or at that of a profile.
    fn item(&mut self, pair: Pair, profile: Option<&str>) {
        let name = Name::new(pair.0.get_ref());
        match (name.as_str(), pair.1.get_ref()) {
            ("app", DeValue::Table(table)) => {
                in_order(table).for_each(|pair| self.app(&[], pair, profile))
            }
            ("kernel", DeValue::Table(tables)) => {
                in_order(tables).for_each(|pair| self.kernel(pair, profile))
            }
            _ => {
                let kernels = split_kernel(pair.0.get_ref()).map(|(glob, _)| Glob::new(glob));
                let setting = self
                    .entry(pair, profile)
                    .map(|it| RawSetting { kernels, ..it });
                self.tables.settings.extend(setting);
            }
        }
    }

    fn kernel(&mut self, pair: Pair, profile: Option<&str>) {
        let Some(table) = self.inner(pair, "kernel", "kernel.\"NAME\"") else {
            return;
        };
        let kernels = Some(Glob::new(pair.0.get_ref()));
        for pair in in_order(table) {
            let setting = self.entry(pair, profile);
            let kernels = kernels.clone();
            self.tables
                .settings
                .extend(setting.map(|it| RawSetting { kernels, ..it }));
        }
    }

    /// One of the program's keys, or a table of them, inside the tables `outer`.
    fn app(&mut self, outer: &[String], pair: Pair, profile: Option<&str>) {
        let path = [outer, &[pair.0.get_ref().to_string()]].concat();
        match (pair.1.get_ref(), AppKey::new(path.clone())) {
            (DeValue::Table(table), Some(_)) if !table.is_empty() => {
                in_order(table).for_each(|pair| self.app(&path, pair, profile));
            }
            (_, Some(key)) => {
                let setting = self.named_entry(Name::App(key), pair, profile);
                let warning = setting
                    .as_ref()
                    .and_then(|it| self.stranded_checks(pair, it));
                self.report.extend(warning);
                self.tables.settings.extend(setting);
            }
            (_, None) => {
                let message =
                    format!("a key under `app` has 1 to {APP_DEPTH} parts, and none is empty");
                let excerpt = self.text.excerpt(pair.0.span(), None);
                self.report.push(Diagnostic::error(message).at(excerpt));
            }
        }
    }

    /// A line that is added at the end of a file lands in the last table. Under `[app]`, where any key
    /// is allowed, `checks = "all"` would leave a run unchecked that then passes for a clean one.
    fn stranded_checks(&self, (name, value): Pair, setting: &RawSetting) -> Option<Diagnostic> {
        let checks = Name::Key(Key::checks);
        let is_set = |it: &RawSetting| it.name == checks && it.kernels.is_none();
        if Name::new(name.get_ref()) != checks || self.tables.settings.iter().any(is_set) {
            return None;
        }
        let text = flatten(value.get_ref(), Shape::Set)?;
        let asked = Vec::<Check>::parse(&text).ok()?;
        (!asked.is_empty()).then(|| {
            let name = setting.full_name();
            Diagnostic::warning(format!(
                "`{name}` is the program's key, and turns no check on"
            ))
            .at(setting.at_name())
            .help("move it above the first `[table]`; if it is meant, set `checks` there too")
        })
    }

    fn entry(&mut self, pair: Pair, profile: Option<&str>) -> Option<RawSetting> {
        self.named_entry(Name::new(pair.0.get_ref()), pair, profile)
    }

    fn named_entry(
        &mut self,
        meant: Name,
        (name, value): Pair,
        profile: Option<&str>,
    ) -> Option<RawSetting> {
        let (line, _) = self.text.line_at(name.span().start);
        if let Some(error) = self.broken_lines.get_mut(&line) {
            if let Name::Key(key) = meant {
                *error = error
                    .clone()
                    .help(format!("`{key}` takes {}", key.spec().expected()));
            }
            return None;
        }
        let written = &self.text.content[value.span()];
        let spans = [name.span(), value.span()];
        let entry = self.text.entry(meant, written, spans, profile);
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
            (Name::App(_), value) => {
                let typed = Some(node::from_toml(value));
                return Some(RawSetting { typed, ..entry });
            }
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
                Ok(_) => parts.push(part),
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
