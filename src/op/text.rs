//! How a call's arguments read, after the function's name.

use std::fmt::{self, Display, Formatter};

use super::*;

/// Knows the names that things were given.
pub trait Names {
    /// The name of `subject`, if it has one.
    fn name(&self, subject: Subject) -> Option<&str>;
}

/// A value together with the names that it needs for display.
#[derive(Clone, Copy)]
pub struct Text<'a, T>(T, &'a dyn Names);

impl Op {
    /// The arguments as text, such as `host -> buf#1 4.0 KiB stream=0`. It is empty for `Plain`.
    pub fn text<'a>(&'a self, names: &'a dyn Names) -> Text<'a, &'a Self> {
        Text(self, names)
    }
}

impl Launch {
    /// The launch as CUDA C++ writes it, such as `saxpy<<<4, 256>>>(2.0, buf#1, buf#2, 1024)`.
    pub fn text<'a>(&'a self, names: &'a dyn Names) -> Text<'a, &'a Self> {
        Text(self, names)
    }
}

impl Arg {
    /// The value as text.
    pub fn text<'a>(&'a self, names: &'a dyn Names) -> Text<'a, &'a Self> {
        Text(self, names)
    }
}

impl Place {
    /// The place as text, such as `weights+128`.
    pub fn text(self, names: &dyn Names) -> Text<'_, Self> {
        Text(self, names)
    }
}

impl Subject {
    /// Its name, or else its number.
    pub fn text(self, names: &dyn Names) -> Text<'_, Self> {
        Text(self, names)
    }
}

/// A number of bytes, shown as `4.0 KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl Display for Size {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

impl Display for Text<'_, Subject> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.1.name(self.0) {
            Some(name) => f.write_str(name),
            None => self.0.fmt(f),
        }
    }
}

impl Display for Text<'_, Place> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Place::Host => f.write_str("host"),
            Place::Array => f.write_str("array"),
            Place::Unknown { address } => write!(f, "{address:#x}"),
            Place::Buffer { buffer, offset } | Place::Freed { buffer, offset } => {
                Subject::Buffer(buffer).text(self.1).fmt(f)?;
                if offset > 0 {
                    write!(f, "+{offset}")?;
                }
                if matches!(self.0, Place::Freed { .. }) {
                    f.write_str(" (freed)")?;
                }
                Ok(())
            }
        }
    }
}

impl Display for Text<'_, &Arg> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self.0 {
            Arg::Signed(value) => value.fmt(f),
            Arg::Unsigned(value) => value.fmt(f),
            Arg::F32(value) => write!(f, "{value:?}"),
            Arg::F64(value) => write!(f, "{value:?}"),
            Arg::Pointer(place) => place.text(self.1).fmt(f),
            Arg::Bits32(bits) => write!(f, "{bits:#010x}~{:?}", f32::from_bits(bits)),
            Arg::Bits64(bits) => match f64::from_bits(bits) {
                value if (1e-30..1e30).contains(&value.abs()) => write!(f, "{bits:#x}~{value:?}"),
                _ => write!(f, "{bits:#x}"),
            },
            Arg::Struct {
                bytes,
                ref pointers,
            } => {
                write!(f, "{{{bytes} bytes")?;
                for place in pointers {
                    write!(f, ", {}", place.text(self.1))?;
                }
                f.write_str("}")
            }
            Arg::Missing => f.write_str("<missing>"),
        }
    }
}

/// A grid's or a block's extent, shown as `256` or `(16,16)`.
pub struct Dimensions(pub [u32; 3]);

impl Display for Dimensions {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            [x, 1, 1] => write!(f, "{x}"),
            [x, y, 1] => write!(f, "({x},{y})"),
            [x, y, z] => write!(f, "({x},{y},{z})"),
        }
    }
}

impl Display for Text<'_, &Launch> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(launch, names) = *self;
        let kernel = Subject::Kernel(launch.kernel).text(names);
        let (grid, block) = (Dimensions(launch.grid), Dimensions(launch.block));
        write!(f, "{kernel}<<<{grid}, {block}")?;
        if launch.shared > 0 {
            write!(f, ", {}", launch.shared)?;
        }
        let Some(args) = &launch.args else {
            return f.write_str(">>>(?)");
        };
        f.write_str(">>>(")?;
        for (i, arg) in args.iter().enumerate() {
            write!(f, "{}{}", if i > 0 { ", " } else { "" }, arg.text(names))?;
        }
        f.write_str(")")
    }
}

/// The size of a copy or a fill, with its shape if it has one.
struct Extent(u64, Option<Pitched>);

impl Display for Extent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Size(self.0).fmt(f)?;
        match self.1.map(|pitched| pitched.extent) {
            None => Ok(()),
            Some([width, rows, 1]) => write!(f, " ({width} B x {rows})"),
            Some([width, rows, slices]) => write!(f, " ({width} B x {rows} x {slices})"),
        }
    }
}

impl Text<'_, &Op> {
    /// Writes all but the stream, and says whether that was anything.
    fn write_subject(&self, f: &mut Formatter<'_>) -> Result<bool, fmt::Error> {
        let names = self.1;
        let buffer_name = |buffer| Subject::Buffer(buffer).text(names);
        match *self.0 {
            Op::Plain
            | Op::Stream { .. }
            | Op::DestroyStream { .. }
            | Op::HostFunction { .. }
            | Op::CreateStream {
                non_blocking: false,
                ..
            }
            | Op::Synchronize(Awaited::Stream(_))
            | Op::Query(Awaited::Stream(_)) => return Ok(false),
            Op::CreateStream { .. } => f.write_str("non-blocking"),
            Op::Device { device } => write!(f, "device={device}"),
            Op::OpenContext { context, device }
            | Op::CloseContext {
                context, device, ..
            } => {
                write!(f, "{context} device={device}")
            }
            Op::Alloc(new) => {
                let kind = match new.kind {
                    MemoryKind::Device | MemoryKind::Global => "",
                    MemoryKind::Pinned => " pinned",
                    MemoryKind::Managed => " managed",
                };
                write!(f, "{} {}{kind}", buffer_name(new.buffer), Size(new.bytes))
            }
            Op::Free {
                place, bytes: 0, ..
            } => place.text(names).fmt(f),
            Op::Free { place, bytes, .. } => write!(f, "{} {}", place.text(names), Size(bytes)),
            Op::Copy(copy) => {
                let (from, to) = (copy.from.text(names), copy.to.text(names));
                write!(f, "{from} -> {to} {}", Extent(copy.bytes, copy.pitched))
            }
            Op::Fill(fill) => {
                let (to, size) = (fill.to.text(names), Extent(fill.bytes, fill.pitched));
                let digits = 2 + 2 * usize::from(fill.width);
                write!(f, "{to} {size} value={:#0digits$x}", fill.value)
            }
            Op::CreateEvent { event }
            | Op::DestroyEvent { event }
            | Op::RecordEvent { event, .. }
            | Op::WaitEvent { event, .. }
            | Op::Synchronize(Awaited::Event(event))
            | Op::Query(Awaited::Event(event)) => Subject::Event(event).text(names).fmt(f),
            Op::Synchronize(Awaited::Context(context)) | Op::Query(Awaited::Context(context)) => {
                context.fmt(f)
            }
            Op::LoadModule {
                module,
                image,
                bytes,
            } => match image {
                ImageKind::Ptx => write!(f, "{module} PTX {}", Size(bytes)),
                ImageKind::Fatbin => write!(f, "{module} fatbin {}", Size(bytes)),
                ImageKind::Cubin => write!(f, "{module} cubin {}", Size(bytes)),
                ImageKind::Unknown => module.fmt(f),
            },
            Op::UnloadModule { module } => module.fmt(f),
            Op::GetKernel { kernel, module } => {
                write!(f, "{} in {module}", Subject::Kernel(kernel).text(names))
            }
            Op::GetGlobal { buffer, module } => write!(f, "{} in {module}", buffer_name(buffer)),
            Op::Launch(ref launch) => launch.text(names).fmt(f),
            Op::BeginCapture { graph, .. }
            | Op::EndCapture { graph, .. }
            | Op::Graph { graph }
            | Op::LaunchGraph { graph, .. } => graph.fmt(f),
            Op::AddNode { graph, ref node } => {
                write!(f, "{graph} ")?;
                return node.text(names).write_subject(f);
            }
            Op::Lookup { ref what } => f.write_str(what),
            Op::Compile {
                ref name,
                bytes,
                ref options,
            } => write!(f, "{name} {} {options}", Size(bytes)),
        }?;
        Ok(true)
    }
}

impl Display for Text<'_, &Op> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let space = if self.write_subject(f)? { " " } else { "" };
        match self.0.stream() {
            Some(stream) => write!(f, "{space}stream={}", Subject::Stream(stream).text(self.1)),
            None => Ok(()),
        }
    }
}
