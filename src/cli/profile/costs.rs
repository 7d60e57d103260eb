//! Reads each function's own instruction count from a file in callgrind's format.

use std::io::{self, BufRead};

use rustc_hash::FxHashMap;

/// Instructions by function, leaving out those of the functions that it calls.
#[derive(Default)]
pub(super) struct Costs(FxHashMap<String, u64>);

impl Costs {
    pub(super) fn read(file: impl BufRead) -> io::Result<Self> {
        let mut costs = Self::default();
        let mut names = Names::default();
        let mut function = String::new();
        // A cost line starts with this many columns of position, and goes on with instructions.
        let mut positions = 1;
        let mut is_call_cost = false;
        for line in file.split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            if let Some(columns) = line.strip_prefix("positions:") {
                positions = columns.split_whitespace().count();
            } else if let Some(name) = line.strip_prefix("fn=") {
                function = names.resolve(name);
            } else if let Some(name) = line
                .strip_prefix("cfn=")
                .or_else(|| line.strip_prefix("jfn="))
            {
                names.resolve(name);
            } else if line.starts_with("calls=") {
                is_call_cost = true;
            } else if line.starts_with(|c: char| c.is_ascii_digit() || "+-*".contains(c))
                && !std::mem::take(&mut is_call_cost)
                && let Some(Ok(cost)) = line
                    .split_whitespace()
                    .nth(positions)
                    .map(str::parse::<u64>)
            {
                *costs.0.entry(function.clone()).or_default() += cost;
            }
        }
        Ok(costs)
    }

    pub(super) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The most costly first.
    pub(super) fn ranked(&self) -> Vec<(&str, u64)> {
        let mut ranked: Vec<_> = self
            .0
            .iter()
            .map(|(name, &cost)| (name.as_str(), cost))
            .collect();
        ranked.sort_by_key(|&(name, cost)| (std::cmp::Reverse(cost), name));
        ranked
    }
}

/// A name is written once as `(7) name`, and from then on as `(7)`.
#[derive(Default)]
struct Names(FxHashMap<u64, String>);

impl Names {
    fn resolve(&mut self, text: &str) -> String {
        let numbered = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        match numbered.and_then(|(number, name)| Some((number.parse().ok()?, name.trim()))) {
            Some((number, name)) => self
                .0
                .entry(number)
                .or_insert_with(|| without_depth(name).to_owned())
                .clone(),
            None => without_depth(text).to_owned(),
        }
    }
}

/// Callgrind counts the deeper levels of a recursion as `name'2`.
fn without_depth(name: &str) -> &str {
    name.rsplit_once('\'')
        .filter(|(_, depth)| depth.parse::<u32>().is_ok())
        .map_or(name, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_left_out_and_recursion_is_merged() {
        let file = "positions: instr line\nevents: Ir Dr\nfl=(1) a.c\n\
                    fn=(1) main\n0x10 3 20 1\ncfn=(2) fib\ncalls=1 0x40 9\n+4 * 700\n+4 +1 5\n\n\
                    fn=(2)\n0x40 9 100\nfn=(3) fib'2\n0x40 9 600\nfn=(below main)\n0x8 0 1\n* *\ntotals: 726\n";
        let costs = Costs::read(file.as_bytes()).unwrap();
        assert_eq!(
            costs.ranked(),
            [("fib", 700), ("main", 25), ("(below main)", 1)]
        );
    }
}
