//! Changes to an input that keep most of its structure: by word, number and line. Changed bytes
//! alone seldom get past a lexer or a length field.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use super::{Target, files};

/// Text that parsers tend to forget.
const ODD: &[&str] = &[
    "\0",
    "\r",
    "\r\n",
    "\t",
    "\u{feff}",
    "\u{a0}",
    "\u{85}",
    "\u{2028}",
    "é",
    "İ",
    "“",
    "😀",
    "\u{301}",
    "\x1b[2J",
    "\"",
    "'",
    "\\",
    "-",
    "0x",
    "1e999",
    "nan",
    "340282366920938463463374607431768211456",
];

pub struct Mutator {
    seeds: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
}

impl Mutator {
    pub fn new(target: &Target) -> Self {
        let mut words: BTreeSet<Vec<u8>> = ODD.iter().map(|&word| word.into()).collect();
        for source in target.sources.iter().flat_map(|path| files(path, ".rs")) {
            for line in source.split(|&byte| byte == b'\n') {
                let literals = line.split(|&byte| byte == b'"').skip(1).step_by(2);
                let is_word = |word: &&[u8]| (1..40).contains(&word.len()) && !word.contains(&b' ');
                words.extend(literals.filter(is_word).map(Vec::from));
            }
        }
        Self {
            seeds: (target.seeds)(),
            words: words.into_iter().collect(),
        }
    }

    pub fn seeds(&self) -> &[Vec<u8>] {
        &self.seeds
    }

    /// Makes one change.
    pub fn change(&self, input: &mut Vec<u8>, rng: &mut Rng) {
        let word = &self.words[rng.usize(..self.words.len())];
        let seed = &self.seeds[rng.usize(..self.seeds.len())];
        let (own_word, own_line) = (run(input, rng, in_word), run(input, rng, in_line));
        let (place, new) = match rng.u8(..12) {
            0 | 1 => (own_word, word.clone()),
            2 => (own_word.end..own_word.end, [b".", &word[..]].concat()),
            3 => (own_word.start..own_word.start, word.clone()),
            4 => (own_word, input[run(input, rng, in_word)].to_vec()),
            5 => (own_word, seed[run(seed, rng, in_word)].to_vec()),
            6 => {
                let digits = run(input, rng, u8::is_ascii_digit);
                (digits, edge(rng).to_string().into_bytes())
            }
            7 => {
                let size = 1 << rng.u8(..4);
                let start = rng.usize(..=input.len()) / size * size;
                let field = start..input.len().min(start + size);
                (field, edge(rng).to_le_bytes()[..size].to_vec())
            }
            8 => (own_line, Vec::new()),
            9 => (own_line, seed[run(seed, rng, in_line)].to_vec()),
            10 => {
                let line = &input[run(input, rng, in_line)];
                (own_line.end..own_line.end, [b"\n", line].concat())
            }
            // Depth and length, for what recurses or takes quadratic time.
            _ => {
                let start = rng.usize(..=input.len());
                let piece = start..input.len().min(start + rng.usize(1..6));
                let longest = 1 << rng.u8(..11);
                (piece.clone(), input[piece].repeat(rng.usize(..=longest)))
            }
        };
        input.splice(place, new);
    }
}

fn in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_%$".contains(byte)
}

fn in_line(byte: &u8) -> bool {
    *byte != b'\n'
}

/// Some longest run of bytes that belong. It is empty if none follows the place that was drawn.
fn run(input: &[u8], rng: &mut Rng, belongs: fn(&u8) -> bool) -> Range<usize> {
    let drawn = rng.usize(..=input.len());
    let inside = drawn + input[drawn..].iter().position(belongs).unwrap_or(0);
    let before = input[..inside]
        .iter()
        .rev()
        .take_while(|&byte| belongs(byte));
    let after = input[inside..].iter().take_while(|&byte| belongs(byte));
    inside - before.count()..inside + after.count()
}

/// A power of two or a neighbour of one.
fn edge(rng: &mut Rng) -> u64 {
    let power = 1_u64.unbounded_shl(rng.u32(..=64));
    power.wrapping_add_signed(rng.i64(-1..=1))
}
