//! The dotted words after an opcode. An instruction takes the ones it knows, in any order, and one
//! that is left over is a mistake.

use crate::math::{Comparison, Flags, Rounding};
use crate::parse::{Cursor, Kind, Result, TextPosition, Token, invalid};
use crate::types::{Order, Scope, Space, Type};

/// No instruction that we run has more.
const MOST: usize = 16;

pub struct Modifiers<'a> {
    opcode: &'a str,
    at: TextPosition,
    words: Vec<Token<'a>>,
    /// Last first.
    types: Vec<(Type, TextPosition)>,
}

impl Default for Modifiers<'_> {
    fn default() -> Self {
        Modifiers {
            opcode: "",
            at: TextPosition::START,
            words: Vec::new(),
            types: Vec::new(),
        }
    }
}

/// Whether this valid opcode is one that we cannot run.
fn lacks_opcode(opcode: &str) -> bool {
    matches!(
        opcode,
        "wgmma"
            | "tcgen05"
            | "tensormap"
            | "istypep"
            | "mapa"
            | "getctarank"
            | "multimem"
            | "clusterlaunchcontrol"
    )
}

/// Whether this valid modifier is one that we cannot run.
fn lacks_modifier(word: &str) -> bool {
    matches!(
        word,
        "bulk"
            | "rs"
            | "oob"
            | "s2f6x2"
            | "expect_tx"
            | "complete_tx"
            | "mbarrier::complete_tx::bytes"
            | "block_scale"
            | "m8n16"
            | "m16n8"
            | "m16n16"
            | "2dms"
            | "a2dms"
    ) || word.starts_with("kind::")
}

impl<'a> Modifiers<'a> {
    /// Reads those of `opcode`, and returns whether the instruction is one that we lack.
    pub fn read(&mut self, opcode: Token<'a>, cursor: &mut Cursor<'a>) -> Result<bool> {
        (self.opcode, self.at) = (opcode.text, opcode.at);
        self.words.clear();
        self.types.clear();
        let mut lacking = lacks_opcode(opcode.text);
        while cursor.token.kind == Kind::Dotted && !lacking {
            let word = cursor.advance();
            lacking = lacks_modifier(word.text);
            match Type::from_name(word.text) {
                Some(ty) => self.types.push((ty, word.at)),
                None => self.words.push(word),
            }
            if self.words.len() + self.types.len() > MOST {
                let name = opcode.text;
                let message = format!("`{name}` has more modifiers than the limit of {MOST}");
                return invalid(word.at, message);
            }
        }
        self.types.reverse();
        Ok(lacking)
    }

    /// Takes the first word that has a meaning.
    #[inline]
    pub fn pick<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, meant) = self
            .words
            .iter()
            .enumerate()
            .find_map(|(index, word)| Some((index, meaning(word.text)?)))?;
        self.words.remove(index);
        Some(meant)
    }

    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.pick(|word| {
            choices
                .iter()
                .find(|(name, _)| *name == word)
                .map(|&(_, meant)| meant)
        })
    }

    pub fn must_choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        match self.choose(choices) {
            Some(meant) => Ok(meant),
            None => self.missing(
                &choices
                    .iter()
                    .map(|(name, _)| format!("`.{name}`"))
                    .collect::<Vec<_>>()
                    .join(" or "),
            ),
        }
    }

    #[inline]
    pub fn take(&mut self, name: &str) -> bool {
        self.pick(|word| (word == name).then_some(())).is_some()
    }

    pub fn require(&mut self, name: &str) -> Result<()> {
        self.must_choose(&[(name, ())])
    }

    /// Takes those of the `allowed` flags that are there.
    pub fn flags(&mut self, allowed: &[Flags]) -> Flags {
        let meaning = |word: &str| {
            let flag = match word {
                "ftz" => Flags::FTZ,
                "sat" => Flags::SAT,
                "relu" => Flags::RELU,
                "satfinite" => Flags::SATFINITE,
                "NaN" => Flags::NAN,
                "xorsign" => Flags::XORSIGN,
                "abs" => Flags::ABS,
                "approx" => Flags::APPROX,
                "shiftamt" => Flags::SHIFT_AMOUNT,
                _ => return None,
            };
            allowed.contains(&flag).then_some(flag)
        };
        std::iter::from_fn(|| self.pick(meaning)).fold(Flags::NONE, Flags::with)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        self.choose(&[
            ("rn", Rounding::Nearest),
            ("rz", Rounding::Zero),
            ("rm", Rounding::Down),
            ("rp", Rounding::Up),
        ])
    }

    pub fn comparison(&mut self, ty: Type) -> Result<Comparison> {
        use Comparison as C;
        let ordered = [
            ("eq", C::EQ),
            ("ne", C::NE),
            ("lt", C::LT),
            ("le", C::LE),
            ("gt", C::GT),
            ("ge", C::GE),
        ];
        let unsigned = [("lo", C::LT), ("ls", C::LE), ("hi", C::GT), ("hs", C::GE)];
        let unordered = [
            ("equ", C::EQU),
            ("neu", C::NEU),
            ("ltu", C::LTU),
            ("leu", C::LEU),
            ("gtu", C::GTU),
            ("geu", C::GEU),
            ("num", C::NUM),
            ("nan", C::NAN),
        ];
        let special: &[_] = if ty.is_float() {
            &unordered
        } else if ty.is_signed() {
            &[]
        } else {
            &unsigned
        };
        self.choose(&ordered)
            .or_else(|| self.choose(special))
            .map_or_else(|| self.missing(&format!("a comparison for `.{ty}`")), Ok)
    }

    pub fn space(&mut self) -> Option<Space> {
        self.pick(Space::from_name)
    }

    pub fn vector(&mut self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn order(&mut self) -> Option<Order> {
        self.pick(|word| match word {
            "weak" => Some(Order::Weak),
            "volatile" => Some(Order::Volatile),
            "relaxed" => Some(Order::Relaxed),
            "acquire" => Some(Order::Acquire),
            "release" => Some(Order::Release),
            "acq_rel" | "sc" => Some(Order::AcquireRelease),
            _ => None,
        })
    }

    pub fn scope(&mut self) -> Option<Scope> {
        self.pick(|word| match word {
            "cta" | "cluster" => Some(Scope::Block),
            "gpu" | "gl" => Some(Scope::Device),
            "sys" => Some(Scope::System),
            _ => None,
        })
    }

    /// Takes what only advises the caches, and returns whether a cache policy follows the operands.
    pub fn cache_hints(&mut self) -> bool {
        let policy = self.take("L2::cache_hint");
        let advises = |word: &str| {
            matches!(
                word,
                "nc" | "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "mmio"
            ) || word.starts_with("L1::")
                || word.starts_with("L2::")
        };
        self.words.retain(|word| !advises(word.text));
        policy
    }

    /// Takes every word and type that has a meaning, in their order.
    pub fn pick_all<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        let mut is_left = |name, at: TextPosition| match meaning(name) {
            Some(meant) => {
                found.push((at.offset, meant));
                false
            }
            None => true,
        };
        self.words.retain(|word| is_left(word.text, word.at));
        self.types.retain(|&(ty, at)| is_left(ty.name(), at));
        found.sort_by_key(|&(offset, _)| offset);
        found.into_iter().map(|(_, meant)| meant).collect()
    }

    pub fn peek_type(&self) -> Option<Type> {
        self.types.last().map(|&(ty, _)| ty)
    }

    /// Takes the next type, which must be one of `allowed`.
    pub fn ty(&mut self, allowed: &[Type]) -> Result<Type> {
        self.ty_if(|ty| allowed.contains(&ty))
    }

    pub fn ty_if(&mut self, allowed: impl Fn(Type) -> bool) -> Result<Type> {
        match self.types.pop() {
            Some((ty, _)) if allowed(ty) => Ok(ty),
            Some((ty, at)) => invalid(
                at,
                format!("`{}` does not take the type `.{ty}` here", self.opcode),
            ),
            None => self.missing("a type"),
        }
    }

    #[cold]
    pub fn missing<T>(&self, what: &str) -> Result<T> {
        let instead = self
            .words
            .last()
            .map(|word| format!("; it has `.{}`", word.text))
            .unwrap_or_default();
        invalid(self.at, format!("`{}` needs {what}{instead}", self.opcode))
    }

    pub fn finish(&self) -> Result<()> {
        let word = self.words.first().map(|word| (word.text, word.at));
        match word.or(self.types.last().map(|&(ty, at)| (ty.name(), at))) {
            Some((text, at)) => invalid(
                at,
                format!(
                    "`{}` does not take the modifier `.{text}` here",
                    self.opcode
                ),
            ),
            None => Ok(()),
        }
    }
}
