//! What names mean inside a function. `{ }` opens a scope for registers, variables and labels alike,
//! which is how inline assembly can be pasted many times with the same names.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::ir::{Reg, Target};
use crate::limits;
use crate::parse::{Result, TextPosition, Token, invalid};
use crate::types::{Space, Type};

#[derive(Clone, Copy, Debug)]
pub enum Binding {
    /// `vector` consecutive registers.
    Register {
        first: Reg,
        ty: Type,
        vector: u32,
    },
    /// A local variable, or a parameter of a function or a call, in the frame.
    Frame {
        offset: u64,
        size: u64,
        /// How far apart those of `name<N>` lie.
        stride: u64,
        ty: Type,
        space: Space,
    },
    KernelParam {
        offset: u64,
        size: u64,
        ty: Type,
    },
    /// The function's n-th shared, global or constant variable.
    Own(u32),
    Targets(usize),
}

impl Binding {
    /// That of one of the names that `name<N>` declares, given that of the first.
    #[inline(always)]
    pub fn nth(mut self, number: u32) -> Self {
        match &mut self {
            Self::Register { first, vector, .. } => {
                *first = Reg::new(first.index() + (number * *vector) as usize)
            }
            Self::Frame { offset, stride, .. } => *offset += u64::from(number) * *stride,
            Self::Own(index) => *index += number,
            Self::KernelParam { .. } | Self::Targets(_) => {}
        }
        self
    }
}

struct Declared<'a> {
    name: &'a str,
    range: Option<u32>,
    binding: Binding,
    /// The earlier entry of the same name.
    shadows: Option<usize>,
}

struct Open {
    id: usize,
    first_entry: usize,
    frame_top: u64,
}

#[derive(Default)]
pub struct Scopes<'a> {
    entries: Vec<Declared<'a>>,
    newest: FxHashMap<&'a str, usize>,
    /// Whether any name like `%r1` was declared on its own. If none was, those need one look-up less.
    has_numbered_names: bool,
    open: Vec<Open>,
    /// The enclosing scope of every scope so far.
    parents: Vec<Option<usize>>,
    labels: FxHashMap<(usize, &'a str), Target>,
    label_uses: Vec<(usize, Token<'a>, Option<u32>, Target)>,
    /// How much of the frame the open scopes take.
    pub frame_top: u64,
}

fn is_numbered(name: &str) -> bool {
    matches!(name.as_bytes(), [b'%', .., b'0'..=b'9'])
}

impl<'a> Scopes<'a> {
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    fn current(&self) -> usize {
        self.open.last().map_or(0, |open| open.id)
    }

    pub fn open(&mut self, at: TextPosition) -> Result<()> {
        if self.depth() > limits::SCOPE_DEPTH {
            return invalid(
                at,
                format!(
                    "braces nest deeper than the limit of {}",
                    limits::SCOPE_DEPTH
                ),
            );
        }
        self.parents.push(self.open.last().map(|open| open.id));
        self.open.push(Open {
            id: self.parents.len() - 1,
            first_entry: self.entries.len(),
            frame_top: self.frame_top,
        });
        Ok(())
    }

    pub fn close(&mut self) {
        let Some(closed) = self.open.pop() else {
            return;
        };
        self.frame_top = closed.frame_top;
        for entry in self.entries.drain(closed.first_entry..).rev() {
            match entry.shadows {
                Some(earlier) => self.newest.insert(entry.name, earlier),
                None => self.newest.remove(entry.name),
            };
        }
    }

    pub fn declare(
        &mut self,
        name: &'a str,
        range: Option<u32>,
        binding: Binding,
        at: TextPosition,
    ) -> Result<()> {
        let first_entry = self.open.last().map_or(0, |open| open.first_entry);
        if self
            .named(name)
            .any(|(index, entry)| index >= first_entry && entry.range.is_some() == range.is_some())
        {
            return invalid(at, format!("`{name}` is declared twice"));
        }
        self.has_numbered_names |= range.is_none() && is_numbered(name);
        let shadows = self.newest.insert(name, self.entries.len());
        self.entries.push(Declared {
            name,
            range,
            binding,
            shadows,
        });
        Ok(())
    }

    /// The entries of that name, innermost first.
    #[inline(always)]
    fn named(&self, name: &str) -> impl Iterator<Item = (usize, &Declared<'a>)> {
        std::iter::successors(self.newest.get(name).copied(), |&index| {
            self.entries[index].shadows
        })
        .map(|index| (index, &self.entries[index]))
    }

    pub fn find(&self, name: &str) -> Option<Binding> {
        let numbered = self.find_numbered(name);
        if is_numbered(name) && !self.has_numbered_names {
            return numbered.map(|(_, binding)| binding);
        }
        let plain = self
            .named(name)
            .find(|(_, entry)| entry.range.is_none())
            .map(|(index, entry)| (index, entry.binding));
        plain
            .into_iter()
            .chain(numbered)
            .max_by_key(|&(index, _)| index)
            .map(|(_, binding)| binding)
    }

    /// `%r12` may be one of `%r<20>`, or of `%r1<5>`.
    #[inline(always)]
    fn find_numbered(&self, name: &str) -> Option<(usize, Binding)> {
        let digits = name
            .bytes()
            .rev()
            .take_while(u8::is_ascii_digit)
            .count()
            .min(9);
        for split in name.len() - digits..name.len() {
            let number = name.as_bytes()[split..]
                .iter()
                .fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
            for (index, entry) in self.named(&name[..split]) {
                if entry.range.is_some_and(|count| number < count) {
                    return Some((index, entry.binding.nth(number)));
                }
            }
        }
        None
    }

    pub fn define_label(&mut self, name: Token<'a>, label: Target) -> Result<()> {
        match self.labels.insert((self.current(), name.text), label) {
            Some(_) => invalid(
                name.at,
                format!("the label `{}` is defined twice", name.text),
            ),
            None => Ok(()),
        }
    }

    /// Notes that `placeholder` stands for a label, which may be defined further on. A `number` ends its name.
    pub fn use_label(&mut self, name: Token<'a>, number: Option<u32>, placeholder: Target) {
        self.label_uses
            .push((self.current(), name, number, placeholder));
    }

    /// The label that each of `count` labels and placeholders stands for.
    pub fn resolve_labels(&self, count: usize) -> Result<Vec<Target>> {
        let mut meanings: Vec<Target> = (0..count).map(Target::new).collect();
        for &(scope, name, number, placeholder) in &self.label_uses {
            let text = number.map_or(Cow::from(name.text), |it| {
                format!("{}{it}", name.text).into()
            });
            let mut outward = std::iter::successors(Some(scope), |&scope| self.parents[scope]);
            match outward.find_map(|scope| self.labels.get(&(scope, &*text))) {
                Some(&label) => meanings[placeholder.index()] = label,
                None => {
                    return invalid(name.at, format!("the label `{text}` is not defined"));
                }
            }
        }
        Ok(meanings)
    }
}
