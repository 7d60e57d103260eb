//! The value of a key that picks launches or threads by number.

use std::ops::Range;

use serde_json::Value as Json;

use super::value::{Invalid, Shape, Value};

/// Numbers and ranges of them, written `1,5-8,100-`. A range includes both ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// Whether `number` is among them.
    pub fn contains(&self, number: u64) -> bool {
        let holds = |&(first, last): &(u64, u64)| (first..=last).contains(&number);
        self.0.iter().any(holds)
    }
}

fn range(text: &str) -> Option<(u64, u64)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = match last.trim() {
        "" => u64::MAX,
        last => last.parse().ok()?,
    };
    let first = first.trim().parse().ok()?;
    (first <= last).then_some((first, last))
}

/// Where `text` first has what looks like one number with a thousands separator, such as `10,000`.
/// Neither `10,100` nor the padded `001,002` does.
pub(super) fn grouped_number(text: &str) -> Option<Range<usize>> {
    text.match_indices(",0").find_map(|(comma, _)| {
        let before = text[..comma].bytes().rev().take_while(u8::is_ascii_digit);
        let after = text[comma + 1..].bytes().take_while(u8::is_ascii_digit);
        let start = comma - before.count();
        let is_head = (1..=3).contains(&(comma - start)) && !text[start..].starts_with('0');
        (is_head && after.count() == 3).then_some(start..comma + 4)
    })
}

impl Value for Ranges {
    const SHAPE: Shape = Shape::Table;

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (mut ranges, mut start) = (Vec::new(), 0);
        for part in text.split(',') {
            let span = start..start + part.len();
            start = span.end + 1;
            if !part.trim().is_empty() {
                ranges.push(range(part).ok_or_else(|| Invalid::default().at(span))?);
            }
        }
        Ok(Self(ranges))
    }

    fn expected() -> String {
        "numbers or ranges joined by commas, such as `1,5-8,100-`".to_owned()
    }

    fn to_json(&self) -> Json {
        let text = |&(first, last): &(u64, u64)| match last {
            u64::MAX => format!("{first}-"),
            _ if last == first => first.to_string(),
            _ => format!("{first}-{last}"),
        };
        let parts: Vec<_> = self.0.iter().map(text).collect();
        parts.join(",").into()
    }
}
