//! The types that values have.

use std::sync::{Arc, LazyLock, OnceLock};

use ocannl_debug_ptx::Space;
use ocannl_debug_trace::op::Element;

#[derive(Debug)]
pub struct Type {
    pub name: String,
    pub size: u64,
    pub shape: Shape,
}

/// What a pointer points to. It is set later than the pointer is made, as it may hold the pointer.
pub type Pointee = Arc<OnceLock<Arc<Type>>>;

#[derive(Clone, Debug)]
pub enum Shape {
    Number(Element),
    /// Up to eight bytes that the code only moves. Each value is taken for what it looks like.
    Untyped,
    Bool,
    Enumeration(Element, Arc<[(String, i128)]>),
    Pointer {
        to: Pointee,
        /// What it holds an offset into, unless it holds a generic address.
        space: Option<Space>,
        is_reference: bool,
    },
    Array {
        of: Arc<Type>,
        /// Zero where the declaration gives none.
        count: u64,
    },
    Struct(Arc<[Member]>),
    /// One of several types, as a member says by its number. Numba has these for a variable whose type changes.
    Variants(Member, Arc<[(i128, Member)]>),
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub ty: Arc<Type>,
    /// For a bit field, its lowest bit and its width.
    pub bits: Option<(u32, u32)>,
}

/// Each type's names in C, of which the first is the one that is shown.
const C_NAMES: [(Element, &[&str]); 12] = [
    (Element::U8, &["unsigned char", "uint8_t"]),
    (Element::U16, &["unsigned short", "uint16_t"]),
    (Element::U32, &["unsigned", "unsigned int", "uint32_t"]),
    (
        Element::U64,
        &["unsigned long", "unsigned long long", "uint64_t", "size_t"],
    ),
    (Element::I8, &["char", "signed char", "int8_t"]),
    (Element::I16, &["short", "int16_t"]),
    (Element::I32, &["int", "int32_t"]),
    (Element::I64, &["long", "long long", "int64_t"]),
    (Element::F16, &["half", "__half"]),
    (Element::BF16, &["__nv_bfloat16", "nv_bfloat16"]),
    (Element::F32, &["float"]),
    (Element::F64, &["double"]),
];

impl Type {
    pub fn new(name: impl Into<String>, size: u64, shape: Shape) -> Arc<Self> {
        let name = name.into();
        Arc::new(Self { name, size, shape })
    }

    pub fn void() -> Arc<Self> {
        Self::new("void", 0, Shape::Opaque)
    }

    pub fn bool() -> Arc<Self> {
        static BOOL: LazyLock<Arc<Type>> = LazyLock::new(|| Type::new("bool", 1, Shape::Bool));
        BOOL.clone()
    }

    pub fn number(element: Element) -> Arc<Self> {
        static ALL: LazyLock<[Arc<Type>; 12]> = LazyLock::new(|| {
            C_NAMES.map(|(it, names)| Type::new(names[0], it.size() as u64, Shape::Number(it)))
        });
        let index = C_NAMES.iter().position(|it| it.0 == element);
        index.map_or_else(Self::void, |index| ALL[index].clone())
    }

    pub fn untyped(size: u64) -> Arc<Self> {
        Self::new(format!("b{}", 8 * size), size, Shape::Untyped)
    }

    /// The number type with this name in C, or in Rust.
    pub fn named(name: &str) -> Option<Arc<Self>> {
        let mut all = C_NAMES.iter();
        let (element, _) = all.find(|(it, names)| it.name() == name || names.contains(&name))?;
        Some(Self::number(*element))
    }

    pub fn pointer(to: Arc<Self>) -> Arc<Self> {
        let name = format!("{} *", to.name);
        let shape = Shape::Pointer {
            to: Arc::new(to.into()),
            space: None,
            is_reference: false,
        };
        Self::new(name, 8, shape)
    }

    pub fn array(of: Arc<Self>, count: u64) -> Arc<Self> {
        let (stem, inner) = of.name.split_at(of.name.find('[').unwrap_or(of.name.len()));
        let (name, size) = (
            format!("{stem}[{count}]{inner}"),
            of.size.saturating_mul(count),
        );
        Self::new(name, size, Shape::Array { of, count })
    }

    /// The integer type of a size.
    pub fn integer_element(size: u64, is_signed: bool) -> Option<Element> {
        let fits = |it: &&Element| {
            !it.is_float() && it.size() as u64 == size && it.name().starts_with('i') == is_signed
        };
        Element::ALL.iter().find(fits).copied()
    }

    /// What it is, or is an array of, if that is a number.
    pub fn element(&self) -> Option<Element> {
        match &self.shape {
            Shape::Number(element) | Shape::Enumeration(element, _) => Some(*element),
            Shape::Array { of, .. } => of.element(),
            _ => None,
        }
    }
}
