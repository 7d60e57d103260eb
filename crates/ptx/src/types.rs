//! The vocabulary that every stage shares: PTX's types and state spaces.

use std::fmt;

macro_rules! types {
    ($($variant:ident $name:literal $bytes:literal,)*) => {
        /// A PTX type, such as `.u32` or `.f16x2`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Type {
            $(#[doc = concat!("`.", $name, "`")] $variant,)*
        }

        impl Type {
            /// The type that PTX spells `name`, without the dot.
            pub fn from_name(name: &str) -> Option<Type> {
                match name {
                    $($name => Some(Type::$variant),)*
                    _ => None,
                }
            }

            /// How PTX spells it, without the dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Type::$variant => $name,)*
                }
            }

            /// The size of one value. A predicate is held in four bytes.
            #[inline]
            pub fn bytes(self) -> u32 {
                match self {
                    $(Type::$variant => $bytes,)*
                }
            }
        }
    };
}

types! {
    Pred "pred" 4,
    B8 "b8" 1, B16 "b16" 2, B32 "b32" 4, B64 "b64" 8, B128 "b128" 16,
    U8 "u8" 1, U16 "u16" 2, U32 "u32" 4, U64 "u64" 8,
    S8 "s8" 1, S16 "s16" 2, S32 "s32" 4, S64 "s64" 8,
    F16 "f16" 2, BF16 "bf16" 2, TF32 "tf32" 4, F32 "f32" 4, F64 "f64" 8,
    U16x2 "u16x2" 4, S16x2 "s16x2" 4, F16x2 "f16x2" 4, BF16x2 "bf16x2" 4, F32x2 "f32x2" 8,
    U8x4 "u8x4" 4, S8x4 "s8x4" 4,
    E4M3x2 "e4m3x2" 2, E5M2x2 "e5m2x2" 2, E2M3x2 "e2m3x2" 2, E3M2x2 "e3m2x2" 2,
    E2M1x2 "e2m1x2" 1, UE8M0x2 "ue8m0x2" 2,
}

impl Type {
    /// The size of one value in bits.
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// Whether it holds signed integers.
    pub fn is_signed(self) -> bool {
        matches!(
            self,
            Type::S8 | Type::S16 | Type::S32 | Type::S64 | Type::S16x2 | Type::S8x4
        )
    }

    /// Whether it holds signed or unsigned integers, as opposed to untyped bits.
    pub fn is_integer(self) -> bool {
        self.is_signed()
            || matches!(
                self,
                Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::U16x2 | Type::U8x4
            )
    }

    /// Whether it holds floating-point numbers.
    pub fn is_float(self) -> bool {
        use Type::*;
        !self.is_integer() && !matches!(self, Pred | B8 | B16 | B32 | B64 | B128)
    }

    /// Whether it packs two numbers into one value.
    pub fn is_pair(self) -> bool {
        use Type::*;
        self.element().bytes() * 2 == self.bytes()
            || matches!(self, E4M3x2 | E5M2x2 | E2M3x2 | E3M2x2 | E2M1x2 | UE8M0x2)
    }

    /// The type of each part of a packed value, where PTX has a name for it; else the type itself.
    pub fn element(self) -> Type {
        match self {
            Type::U8x4 => Type::U8,
            Type::S8x4 => Type::S8,
            Type::U16x2 => Type::U16,
            Type::S16x2 => Type::S16,
            Type::F16x2 => Type::F16,
            Type::BF16x2 => Type::BF16,
            Type::F32x2 => Type::F32,
            other => other,
        }
    }

    /// Whether a value takes a 64-bit register.
    pub(super) fn is_wide(self) -> bool {
        self.bytes() > 4
    }

    /// The low bits of `raw` that belong to a value of this type.
    pub fn truncate(self, raw: u64) -> u64 {
        raw & (u64::MAX >> (64 - self.bits().min(64)))
    }

    /// The low bits of `raw`, sign-extended if this type is signed and zero-extended if not.
    pub fn extend(self, raw: u64) -> u64 {
        let unused = 64 - self.bits().min(64);
        if self.is_signed() {
            ((raw << unused) as i64 >> unused) as u64
        } else {
            self.truncate(raw)
        }
    }

    /// The same for the value that these bytes of memory start with.
    pub(super) fn extend_bytes(self, bytes: &[u8]) -> u64 {
        let own = bytes.iter().take(self.bytes() as usize);
        self.extend(own.rfold(0, |raw, &byte| raw << 8 | u64::from(byte)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An addressable state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The device's memory.
    Global,
    /// One block's memory.
    Shared,
    /// One thread's stack.
    Local,
    /// Module variables that kernels only read. They lie in the device's memory.
    Const,
    /// The parameters of a launch.
    Param,
}

impl Space {
    pub(super) fn from_name(name: &str) -> Option<Space> {
        match name {
            "global" => Some(Space::Global),
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "const" => Some(Space::Const),
            "param" | "param::entry" | "param::func" => Some(Space::Param),
            _ => None,
        }
    }

    /// What turns an address in this space into a generic one.
    pub(super) fn generic_offset(self) -> u64 {
        match self {
            Space::Shared => window::SHARED,
            Space::Local => window::LOCAL,
            Space::Global | Space::Const | Space::Param => 0,
        }
    }

    /// The generic address of an offset in this space, or of a device address.
    pub fn generic(self, within: u64) -> u64 {
        within.wrapping_add(match self {
            Space::Param => window::PARAM,
            space => space.generic_offset(),
        })
    }

    /// The space that a generic address points into, and the offset or the device address there.
    pub fn split(address: u64) -> (Space, u64) {
        let space = Space::of_generic(address);
        (space, address.wrapping_sub(space.generic(0)))
    }

    /// The space that a generic address points into. An address somewhat outside a window still
    /// belongs to it, so that an overrun in either direction is blamed on the right space.
    pub(super) fn of_generic(address: u64) -> Space {
        match address.wrapping_add(1 << 55) & (0xff << 56) {
            window::SHARED => Space::Shared,
            window::LOCAL => Space::Local,
            window::PARAM => Space::Param,
            _ => Space::Global,
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Space::Global => "global",
            Space::Shared => "shared",
            Space::Local => "local",
            Space::Const => "constant",
            Space::Param => "parameter",
        })
    }
}

/// Generic addresses of what is not the device's memory, all far above it.
pub(super) mod window {
    pub const SHARED: u64 = 0x51 << 56;
    pub const LOCAL: u64 = 0x52 << 56;
    pub const PARAM: u64 = 0x53 << 56;
    /// A function's address is this plus its index.
    pub const CODE: u64 = 0x54 << 56;
}

/// How an access is ordered with those of other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// An ordinary load or store.
    Weak,
    /// `.volatile`
    Volatile,
    /// `.relaxed`, which is also what an atomic is unless it says otherwise.
    Relaxed,
    /// `.acquire`
    Acquire,
    /// `.release`
    Release,
    /// `.acq_rel`, and for a fence also `.sc`.
    AcquireRelease,
}

impl Order {
    /// Whether later accesses stay after it.
    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcquireRelease)
    }

    /// Whether earlier accesses stay before it.
    pub fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcquireRelease)
    }
}

/// The threads with which an access or a fence is ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// `.cta`, and `.cluster`, since every cluster here is one block.
    Block,
    /// `.gpu`
    Device,
    /// `.sys`
    System,
}

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
pub fn bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (set != 0).then(|| {
            let lowest = set.trailing_zeros() as usize;
            set &= set - 1;
            lowest
        })
    })
}
