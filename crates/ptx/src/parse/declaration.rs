//! Declarations of registers, variables and parameters, which share one grammar, with initializers.

use super::{Cursor, Kind, Result, TextPosition, invalid};
use crate::limits;
use crate::types::{Space, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    Memory(Space),
    /// A reference to a texture, a sampler or a surface.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    /// Where the name stands.
    pub at: TextPosition,
    pub storage: Storage,
    pub ty: Type,
    /// The elements of `.v2`, `.v4` or `.v8`, else 1.
    pub vector: u32,
    /// How many `name<N>` declares.
    pub range: Option<u32>,
    /// Zero for an array of unstated length.
    pub size: u64,
    pub align: u32,
    pub managed: bool,
    pub initializer: Initializer,
}

impl Declaration {
    /// Itself, or for `name<N>` one for each of `name0`, `name1` and so on.
    pub fn each(self) -> impl Iterator<Item = Self> {
        let (range, count) = (self.range, self.range.unwrap_or(1));
        std::iter::repeat_n(self, count as usize)
            .enumerate()
            .map(move |(number, mut it)| {
                it.name.extend(range.map(|_| number.to_string()));
                Self { range: None, ..it }
            })
    }
}

/// The first bytes of a variable, with holes for addresses.
#[derive(Clone, Debug, Default)]
pub struct Initializer {
    /// Each run of elements, with its offset. A short text can skip a great many zeros between them.
    runs: Vec<(usize, Vec<u8>)>,
    pub relocations: Vec<Relocation>,
}

impl Initializer {
    /// All up to the last element.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (offset, run) in &self.runs {
            bytes.resize(*offset, 0);
            bytes.extend_from_slice(run);
        }
        bytes
    }

    fn append(&mut self, offset: usize, element: &[u8]) {
        match self.runs.last_mut() {
            Some((start, run)) if *start + run.len() == offset => run.extend_from_slice(element),
            _ => self.runs.push((offset, element.to_vec())),
        }
    }
}

/// `size` bytes at `offset` that hold `(symbol + addend) >> shift`.
#[derive(Clone, Debug)]
pub struct Relocation {
    pub offset: usize,
    pub size: usize,
    pub symbol: String,
    pub at: TextPosition,
    pub addend: u64,
    pub shift: u32,
}

impl Cursor<'_> {
    pub fn at_declaration(&self) -> bool {
        self.token.kind == Kind::Dotted
            && (matches!(self.token.text, "reg" | "tex")
                || Space::from_name(self.token.text).is_some())
    }

    /// A statement that declares one or more names, with its `;`.
    pub fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let common = self.qualifiers()?;
        let mut declared = vec![self.declarator(common.clone())?];
        while self.eat(b',') {
            declared.push(self.declarator(common.clone())?);
        }
        self.expect(b';')?;
        Ok(declared)
    }

    /// A list of parameters in parentheses, if one follows.
    pub fn parameters(&mut self) -> Result<Vec<Declaration>> {
        let mut declared = Vec::new();
        if !self.eat(b'(') {
            return Ok(declared);
        }
        while !self.eat(b')') {
            if !declared.is_empty() && !self.eat(b',') {
                return self.expected("`,` or `)`");
            }
            if self.token.kind != Kind::Dotted || !matches!(self.token.text, "param" | "reg") {
                return self.expected("`.param` or `.reg`");
            }
            let common = self.qualifiers()?;
            declared.push(self.declarator(common)?);
        }
        Ok(declared)
    }

    /// What precedes the names, as a declaration that lacks only what follows it.
    fn qualifiers(&mut self) -> Result<Declaration> {
        let first = self.advance();
        let mut storage = match first.text {
            "reg" => Storage::Register,
            space => Space::from_name(space).map_or(Storage::Opaque, Storage::Memory),
        };
        let (mut ty, mut vector, mut align, mut managed) = (None, 1, 1, false);
        // After `.ptr`, a space and an alignment describe what the parameter points to.
        let mut pointee = false;
        while self.token.kind == Kind::Dotted {
            let word = self.advance();
            match word.text {
                "align" => {
                    let value = self.literal("an alignment", limits::ALIGNMENT)? as u32;
                    if !value.is_power_of_two() {
                        return invalid(
                            word.at,
                            format!("the alignment {value} is not a power of two"),
                        );
                    }
                    align = if pointee { align } else { value };
                }
                "v2" => vector = 2,
                "v4" => vector = 4,
                "v8" => vector = 8,
                "ptr" => pointee = true,
                "attribute" => managed |= self.attribute()?,
                "texref" | "samplerref" | "surfref" => {
                    ty = Some(Type::B64);
                    if storage != Storage::Memory(Space::Param) {
                        storage = Storage::Opaque;
                    }
                }
                space if pointee && Space::from_name(space).is_some() => {}
                name => match Type::from_name(name) {
                    Some(named) if ty.is_none() => ty = Some(named),
                    Some(_) => return invalid(word.at, "a declaration has one type"),
                    None => return invalid(word.at, format!("unknown type `.{name}`")),
                },
            }
        }
        let Some(ty) = ty else {
            return self.expected("a type");
        };
        if ty == Type::Pred && storage != Storage::Register {
            return invalid(first.at, "a predicate must be a register");
        }
        let size = ty.bytes() * vector;
        Ok(Declaration {
            name: String::new(),
            at: first.at,
            storage,
            ty,
            vector,
            range: None,
            size: size.into(),
            align: align.max(size),
            managed,
            initializer: Initializer::default(),
        })
    }

    /// The parentheses after `.attribute`, and whether they say `.managed`.
    pub fn attribute(&mut self) -> Result<bool> {
        self.expect(b'(')?;
        let (mut depth, mut managed) = (1, false);
        while depth > 0 {
            match self.token.kind {
                Kind::Punctuation(b'(') => depth += 1,
                Kind::Punctuation(b')') => depth -= 1,
                Kind::End | Kind::Punctuation(b';') => return self.expected("`)`"),
                _ => managed |= self.token.text == "managed",
            }
            self.advance();
        }
        Ok(managed)
    }

    /// The `<N>` after a name, if there is one.
    pub fn range(&mut self, what: &str, limit: u32) -> Result<Option<u32>> {
        if !self.eat(b'<') {
            return Ok(None);
        }
        let count = self.literal(what, limit.into())? as u32;
        self.expect(b'>').map(|()| Some(count))
    }

    fn declarator(&mut self, mut declared: Declaration) -> Result<Declaration> {
        let name = self.expect_kind(Kind::Name, "a name")?;
        (declared.name, declared.at) = (name.text.to_owned(), name.at);
        declared.range = match declared.storage {
            Storage::Register => self.range("a number of registers", limits::REGISTERS as u32)?,
            _ => self.range("a number of variables", limits::NUMBERED)?,
        };
        if declared.storage == Storage::Register || declared.range.is_some() {
            return Ok(declared);
        }

        let too_large = || {
            invalid(
                name.at,
                format!(
                    "`{}` is larger than the limit of {} bytes",
                    name.text,
                    limits::VARIABLE_BYTES
                ),
            )
        };
        let mut dimensions = Vec::new();
        while self.eat(b'[') {
            if dimensions.len() == limits::EXPRESSION_DEPTH {
                return invalid(
                    name.at,
                    format!(
                        "an array has more dimensions than the limit of {}",
                        limits::EXPRESSION_DEPTH
                    ),
                );
            }
            let unstated = self.at(b']') && dimensions.is_empty();
            let length = if unstated {
                0
            } else {
                self.integer_expression()?
            };
            self.expect(b']')?;
            dimensions.push(length);
            declared.size = declared.size.saturating_mul(length.max(1));
        }
        if declared.size > limits::VARIABLE_BYTES {
            return too_large();
        }
        if declared.vector > 1 {
            dimensions.push(declared.vector.into());
        }

        let mut entries = 0;
        if self.eat(b'=') {
            match declared.storage {
                Storage::Memory(Space::Global | Space::Const) => {
                    entries =
                        self.initializer(&mut declared.initializer, declared.ty, &dimensions, 0)?;
                }
                Storage::Opaque if self.at(b'{') => self.skip_braces()?,
                _ => {
                    return invalid(
                        name.at,
                        "only global and constant variables can have initializers",
                    );
                }
            }
        }
        if dimensions.first() == Some(&0) {
            declared.size = declared.size.saturating_mul(entries);
        }
        if declared.size > limits::VARIABLE_BYTES {
            too_large()
        } else {
            Ok(declared)
        }
    }

    /// Reads the value of the array or element at `offset`, and returns how many entries it had.
    fn initializer(
        &mut self,
        into: &mut Initializer,
        ty: Type,
        dimensions: &[u64],
        offset: u64,
    ) -> Result<u64> {
        let Some((&length, inner)) = dimensions.split_first() else {
            return self.element(into, ty, offset).map(|()| 1);
        };
        let stride = inner.iter().product::<u64>() * u64::from(ty.bytes());
        self.expect(b'{')?;
        let mut entries = 0;
        while !self.eat(b'}') {
            if entries > 0 && !self.eat(b',') {
                return self.expected("`,` or `}`");
            }
            if entries == length && length > 0 || stride == 0 {
                return invalid(
                    self.token.at,
                    "the initializer has more elements than the array",
                );
            }
            self.initializer(
                into,
                ty,
                inner,
                offset.saturating_add(entries.saturating_mul(stride)),
            )?;
            entries += 1;
        }
        Ok(entries)
    }

    fn element(&mut self, into: &mut Initializer, ty: Type, offset: u64) -> Result<()> {
        let at = self.token.at;
        if offset > limits::INITIALIZER_BYTES {
            return invalid(
                at,
                format!(
                    "an initializer spans more than the limit of {} bytes",
                    limits::INITIALIZER_BYTES
                ),
            );
        }
        let (offset, size) = (offset as usize, ty.bytes().min(8) as usize);
        let mut bits = 0;

        // `0xFF00(x)` is the second byte of `x`.
        let masked = self.token.kind == Kind::Number && self.following() == b'(';
        let mut shift = 0;
        if masked {
            shift = self.literal("a mask", u64::MAX)?.trailing_zeros() % 64;
            self.expect(b'(')?;
        }
        if self.token.kind == Kind::Name && self.token.text != "WARP_SZ" {
            let mut symbol = self.advance();
            if symbol.text == "generic" && self.eat(b'(') {
                symbol = self.expect_kind(Kind::Name, "a variable")?;
                self.expect(b')')?;
            }
            let addend = self.displacement()?;
            into.relocations.push(Relocation {
                offset,
                size,
                symbol: symbol.text.to_owned(),
                at: symbol.at,
                addend,
                shift,
            });
        } else {
            bits = self
                .expression()?
                .bits(if masked { Type::U64 } else { ty }, at)?
                >> shift;
        }
        into.append(
            offset,
            &u128::from(bits).to_le_bytes()[..ty.bytes() as usize],
        );
        if masked { self.expect(b')') } else { Ok(()) }
    }

    /// The `+ 4` or `- 4` after a name, or zero.
    pub fn displacement(&mut self) -> Result<u64> {
        if self.eat(b'+') || self.at(b'-') {
            self.integer_expression()
        } else {
            Ok(0)
        }
    }
}
