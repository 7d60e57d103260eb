//! The value of a key that picks launches or threads by number.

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

/// Whether `part`, which follows a comma, starts as the second half of `10,000` does. Read as a list,
/// that would pick launch 10 without a word.
fn continues_a_number(part: &str) -> bool {
    part.starts_with('0') && part.bytes().take_while(u8::is_ascii_digit).count() == 3
}

impl Value for Ranges {
    const SHAPE: Shape = Shape::Table;

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (mut ranges, mut start) = (Vec::new(), 0);
        for part in text.split(',') {
            let span = start..start + part.len();
            start = span.end + 1;
            if span.start > 0 && continues_a_number(part) {
                let reason = "a comma starts a new number, so write no thousands separator";
                return Err(Invalid::because(reason).at(span));
            }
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
