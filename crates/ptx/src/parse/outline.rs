//! The top level of one PTX text: its header, and the variables and functions that it declares.

use rustc_hash::FxHashMap;

use super::{Cursor, Declaration, Error, Kind, Result, Storage, TextPosition, invalid};
use crate::error::ParseErrorKind;
use crate::limits;
use crate::types::Space;

/// The newest major version of the PTX ISA that we know.
const NEWEST_MAJOR: u32 = 9;

#[derive(Debug, Default)]
pub struct Outline {
    pub version: (u32, u32),
    pub target: String,
    pub sm: u32,
    /// Whether `.target` says `debug`.
    pub is_for_debugging: bool,
    /// The source files that `.loc` refers to by number.
    pub files: FxHashMap<u32, String>,
    pub items: Vec<(Linkage, Item)>,
    /// Each `.alias`, the function that it stands for, and where it says so.
    pub aliases: Vec<(String, String, TextPosition)>,
    /// How many variables were declared as `name<N>`.
    numbered: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Private,
    Visible,
    Weak,
    Extern,
}

#[derive(Debug)]
pub enum Item {
    Variable(Declaration),
    Function(Signature),
}

#[derive(Debug)]
pub struct Signature {
    pub name: String,
    pub at: TextPosition,
    pub is_kernel: bool,
    pub results: Vec<Declaration>,
    pub params: Vec<Declaration>,
    pub bounds: Bounds,
    /// Where the body's `{` stands, unless this is a prototype.
    pub body: Option<TextPosition>,
}

/// What a kernel demands of its launches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub max_block: Option<[u32; 3]>,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    /// `.explicitcluster`
    pub is_clustered: bool,
}

impl Outline {
    pub fn parse(text: &str) -> Result<Outline> {
        if text.len() > limits::TEXT_BYTES {
            return invalid(
                TextPosition::START,
                format!(
                    "the text is longer than the limit of {} bytes",
                    limits::TEXT_BYTES
                ),
            );
        }
        let mut cursor = Cursor::new(text, TextPosition::START);
        let mut outline = Outline {
            version: version(&mut cursor)?,
            ..Outline::default()
        };
        if !cursor.eat_dotted("target") {
            return cursor.expected("`.target`");
        }
        outline.target(&mut cursor)?;
        while cursor.token.kind != Kind::End {
            outline.statement(&mut cursor)?;
        }
        Ok(outline)
    }

    fn target(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        loop {
            let word = cursor.expect_kind(Kind::Name, "a target such as `sm_80`")?;
            let number = word
                .text
                .strip_prefix("sm_")
                .or(word.text.strip_prefix("compute_"));
            match number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok()) {
                Some(sm) => (self.target, self.sm) = (word.text.to_owned(), sm),
                None if word.text == "debug" => self.is_for_debugging = true,
                None if matches!(word.text, "texmode_unified" | "texmode_independent") => {}
                None => return invalid(word.at, format!("unknown target `{}`", word.text)),
            }
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn statement(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let at = cursor.token.at;
        if cursor.at(b'@') && cursor.following() == b'@' {
            cursor.skip_line();
        } else if cursor.eat_dotted("target") {
            self.target(cursor)?;
        } else if cursor.eat_dotted("address_size") {
            if cursor.literal_u32("an address size")? != 64 {
                return invalid(at, "the address size must be 64");
            }
        } else if cursor.eat_dotted("file") {
            let number = cursor.literal_u32("a file number")?;
            let mut path = cursor
                .expect_kind(Kind::String, "a file name")?
                .text
                .to_owned();
            // LLVM may give the directory and the name apart.
            if cursor.token.kind == Kind::String {
                path = std::path::Path::new(&path)
                    .join(cursor.advance().text)
                    .display()
                    .to_string();
            }
            self.files
                .insert(number, path.replace("\\\\", "\\").replace("\\\"", "\""));
            while cursor.eat(b',') {
                cursor.literal("a time or size", u64::MAX)?;
            }
        } else if cursor.eat_dotted("section") {
            cursor.advance();
            if !cursor.at(b'{') {
                return cursor.expected("`{`");
            }
            cursor.skip_braces()?;
        } else if cursor.eat_dotted("pragma") {
            cursor.pragma()?;
        } else if cursor.eat_dotted("alias") {
            let alias = cursor.expect_kind(Kind::Name, "a function")?;
            cursor.expect(b',')?;
            let original = cursor.expect_kind(Kind::Name, "a function")?;
            self.aliases
                .push((alias.text.to_owned(), original.text.to_owned(), original.at));
            cursor.expect(b';')?;
        } else if !cursor.eat(b';') {
            self.item(cursor)?;
        }
        Ok(())
    }

    fn item(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let linkages = [
            ("visible", Linkage::Visible),
            ("weak", Linkage::Weak),
            ("common", Linkage::Weak),
            ("extern", Linkage::Extern),
        ];
        let linkage = linkages
            .into_iter()
            .find(|(word, _)| cursor.eat_dotted(word))
            .map_or(Linkage::Private, |(_, linkage)| linkage);
        if cursor.at_declaration() {
            for declared in cursor.declarations()? {
                if matches!(
                    declared.storage,
                    Storage::Register | Storage::Memory(Space::Local | Space::Param)
                ) {
                    return invalid(
                        declared.at,
                        format!("`{}` can only be declared inside a function", declared.name),
                    );
                }
                self.numbered += declared.range.unwrap_or(0);
                if self.numbered > limits::NUMBERED {
                    let message = format!(
                        "more variables are declared with `< >` than the limit of {}",
                        limits::NUMBERED
                    );
                    return invalid(declared.at, message);
                }
                self.items
                    .extend(declared.each().map(|it| (linkage, Item::Variable(it))));
            }
            return Ok(());
        }
        let is_kernel = cursor.eat_dotted("entry");
        if !is_kernel && !cursor.eat_dotted("func") {
            return cursor.expected("a kernel, a function or a variable");
        }
        self.items
            .push((linkage, Item::Function(signature(cursor, is_kernel)?)));
        Ok(())
    }
}

fn version(cursor: &mut Cursor<'_>) -> Result<(u32, u32)> {
    if !cursor.eat_dotted("version") {
        return cursor.expected("`.version`, which starts every PTX module");
    }
    let parts = cursor.token.text.split_once('.');
    let Some((major, minor)) =
        parts.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))
    else {
        return cursor.expected("a version such as `8.0`");
    };
    let at = cursor.advance().at;
    if major > NEWEST_MAJOR {
        let message =
            format!("PTX version {major}.{minor} is not supported; the newest is {NEWEST_MAJOR}.x");
        return Err(Error::new(ParseErrorKind::UnsupportedVersion, at, message));
    }
    Ok((major, minor))
}

pub fn signature(cursor: &mut Cursor<'_>, is_kernel: bool) -> Result<Signature> {
    if cursor.eat_dotted("attribute") {
        cursor.attribute()?;
    }
    let results = if is_kernel {
        Vec::new()
    } else {
        cursor.parameters()?
    };
    let name = cursor.expect_kind(Kind::Name, "a name")?;
    let params = cursor.parameters()?;
    if let Some(param) = params
        .iter()
        .find(|param| is_kernel && param.storage == Storage::Register)
    {
        return invalid(param.at, "a kernel's parameters must be `.param`");
    }

    let mut bounds = Bounds::default();
    while cursor.token.kind == Kind::Dotted {
        let directive = cursor.advance();
        match directive.text {
            "maxntid" => bounds.max_block = Some(extents(cursor)?),
            "reqntid" => bounds.required_block = Some(extents(cursor)?),
            "reqnctapercluster" => bounds.required_cluster = Some(extents(cursor)?),
            "maxnreg"
            | "local_maxnreg"
            | "minnctapersm"
            | "maxnctapersm"
            | "maxclusterrank"
            | "abi_preserve"
            | "abi_preserve_control" => {
                cursor.literal_u32("a count")?;
            }
            "language" => loop {
                if !matches!(cursor.token.kind, Kind::String | Kind::Number) {
                    return cursor.expected("a language");
                }
                cursor.advance();
                if !cursor.eat(b',') {
                    break;
                }
            },
            "explicitcluster" => bounds.is_clustered = true,
            "noreturn" | "blocksareclusters" => {}
            "pragma" => cursor.pragma()?,
            other => {
                return invalid(
                    directive.at,
                    format!("expected `{{` or `;`, found `.{other}`"),
                );
            }
        }
    }

    let body = cursor.at(b'{').then_some(cursor.token.at);
    if body.is_some() {
        cursor.skip_braces()?;
    } else if !cursor.eat(b';') {
        return cursor.expected("`{` or `;`");
    }
    Ok(Signature {
        name: name.text.to_owned(),
        at: name.at,
        is_kernel,
        results,
        params,
        bounds,
        body,
    })
}

fn extents(cursor: &mut Cursor<'_>) -> Result<[u32; 3]> {
    let mut extents = [cursor.literal_u32("a size")?, 1, 1];
    for extent in &mut extents[1..] {
        if cursor.eat(b',') {
            *extent = cursor.literal_u32("a size")?;
        }
    }
    Ok(extents)
}

impl Cursor<'_> {
    /// What follows `.pragma`. Pragmas only advise an optimizer.
    pub fn pragma(&mut self) -> Result<()> {
        self.expect_kind(Kind::String, "a string")?;
        while self.eat(b',') {
            self.expect_kind(Kind::String, "a string")?;
        }
        self.expect(b';')
    }
}
