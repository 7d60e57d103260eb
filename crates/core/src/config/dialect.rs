//! OCANNL's `ocannl_config`: one `key=value` to a line.

use std::ops::Range;

use super::diagnostic::Diagnostic;
use super::files::Tables;
use super::limits::ENTRIES;
use super::names::{Name, split_kernel};
use super::raw::RawSetting;
use super::text::Text;
use crate::glob::Glob;

pub(super) fn parse(text: &Text, report: &mut Vec<Diagnostic>) -> Tables {
    let mut tables = Tables::default();
    let (mut start, mut entries) = (0, 0);
    for line in text.content.split('\n') {
        let span = trim(text, start..start + line.len());
        start += line.len() + 1;
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') || line.starts_with("~~") {
            continue;
        }
        entries += 1;
        if entries > ENTRIES {
            *report = vec![text.too_many_entries()];
            return Tables::default();
        }
        match parse_line(text, span, report) {
            Ok(entry) => tables.settings.push(entry),
            Err(error) => report.push(error),
        }
    }
    tables
}

fn parse_line(
    text: &Text,
    span: Range<usize>,
    report: &mut Vec<Diagnostic>,
) -> Result<RawSetting, Diagnostic> {
    let line = &text.content[span.clone()];
    let error = |message: &str, span| Diagnostic::error(message).at(text.excerpt(span, None));
    if line.starts_with('[') {
        return Err(
            error("this file has `key=value` lines, and no sections", span)
                .help("tables and profiles belong in `ocannl_config.toml`"),
        );
    }
    // In `log_filter: app=debug` the `=` is not the one that ends the key.
    let equals = line.find('=').filter(|&equals| {
        let name = &line[..equals];
        equals > 0
            && !split_kernel(name)
                .map_or(name, |(_, key)| key)
                .contains(':')
    });
    let Some(equals) = equals else {
        return Err(error("expected `key=value`", span).help("a comment starts with `#`"));
    };
    let name_span = trim(text, span.start..span.start + equals);
    let written = &text.content[name_span.clone()];
    let name = Name::new(written);
    let mut value_span = trim(text, span.start + equals + 1..span.end);
    let value = &text.content[value_span.clone()];

    if let Some(inner) = quoted(value) {
        value_span = value_span.start + 1..value_span.start + 1 + inner.len();
    } else if let Name::App(_) = name {
        // A colour such as `#ff0000` is a value.
        let comment = comments_in(value).find(|&at| at > 0 || value.starts_with("# "));
        let end = comment.unwrap_or(value.len());
        value_span = trim(text, value_span.start..value_span.start + end);
    } else if let Name::Key(key) = name {
        if value.starts_with(['“', '‘'])
            || value.starts_with(['"', '\'']) && !key.spec().shape.is_free_text()
        {
            return Err(error(
                &format!("the value of `{key}` is not properly quoted"),
                value_span,
            )
            .help("put it between two plain `\"`, or leave the quotes out"));
        } else if !key.spec().shape.is_free_text() {
            let end = value.find('#').unwrap_or(value.len());
            value_span = trim(text, value_span.start..value_span.start + end);
        } else if let Some(comment) = comments_in(value).next() {
            report.push(
                Diagnostic::warning(format!(
                    "this `#` is part of the value of `{key}`, which is free text"
                ))
                .at(text.excerpt(value_span.start + comment..value_span.end, None))
                .help("put the value in quotes, with or without it"),
            );
        }
    }
    let value = &text.content[value_span.clone()];
    Ok(RawSetting {
        kernels: split_kernel(written).map(|(glob, _)| Glob::new(glob)),
        ..text.entry(name, value, [name_span, value_span], None)
    })
}

/// What is between the quotes, if `value` is a quoted string with at most a comment after it.
fn quoted(value: &str) -> Option<&str> {
    let quote = value
        .chars()
        .next()
        .filter(|first| ['"', '\''].contains(first))?;
    let (inner, rest) = value[1..].split_once(quote)?;
    let rest = rest.trim_start();
    (rest.is_empty() || rest.starts_with('#')).then_some(inner)
}

/// Each place where something that looks like a comment starts.
fn comments_in(value: &str) -> impl Iterator<Item = usize> {
    let marks = value.match_indices('#').map(|(offset, _)| offset);
    marks.filter(|&offset| offset == 0 || value[..offset].ends_with(char::is_whitespace))
}

fn trim(text: &Text, span: Range<usize>) -> Range<usize> {
    let rest = text.content[span.clone()].trim_start();
    let start = span.end - rest.len();
    start..start + rest.trim_end().len()
}
