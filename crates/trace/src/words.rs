//! Numbers of things, in words.

use std::ops::RangeInclusive;

/// `1 byte` or `4 bytes`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with(['h', 's']) => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// `rank 3`, or `ranks 0-5, 7`, from `ranges` that are in order.
pub(crate) fn name_ranks(ranges: impl Iterator<Item = RangeInclusive<u32>>) -> Option<String> {
    let mut joined = Vec::<(u32, u32)>::new();
    for (start, end) in ranges.map(RangeInclusive::into_inner) {
        match joined.last_mut() {
            Some(last) if last.1 + 1 == start => last.1 = end,
            _ => joined.push((start, end)),
        }
    }
    let words = joined.iter().map(|&(start, end)| match start == end {
        true => start.to_string(),
        false => format!("{start}-{end}"),
    });
    match joined[..] {
        [] => None,
        [(start, end)] if start == end => Some(format!("rank {start}")),
        _ => Some(format!("ranks {}", Vec::from_iter(words).join(", "))),
    }
}
