//! Descriptors, which are a tag and then their attributes' bytes. A program may provide the room itself.

use std::ops::Range;

use ocannl_debug_sys::abi::Status;

use crate::math::{Args, Error, Result, args};

/// The number of an attribute, its size, and the value that it starts with.
type Attribute = (i64, usize, i64);

const TAG: usize = 4;
pub const GROUPED: &str = "grouped matrices in cuBLASLt";

/// A kind of descriptor.
pub struct Sort {
    /// How its functions' names start.
    prefix: &'static str,
    attributes: &'static [Attribute],
    /// The attributes that its creation takes, in order.
    given: &'static [i64],
    /// The number, the size and the name of each attribute that we have only with its default, 0. Those take
    /// no room, so that a descriptor fits in what the headers of CUDA 12 give it.
    lacking: &'static [(i64, usize, &'static str)],
}

#[rustfmt::skip]
pub const LAYOUT: Sort = Sort {
    prefix: "cublasLtMatrixLayout",
    attributes: &[(0, 4, 0), (1, 4, 0), (2, 8, 0), (3, 8, 0), (4, 8, 0), (5, 4, 1), (6, 8, 0), (7, 8, 0), (8, 4, 0)],
    given: &[0, 2, 3, 4],
    lacking: &[(9, 8, GROUPED), (10, 8, GROUPED), (11, 8, GROUPED), (12, 4, GROUPED), (13, 4, GROUPED)],
};
#[rustfmt::skip]
pub const MATMUL: Sort = Sort {
    prefix: "cublasLtMatmulDesc",
    attributes: &[
        (0, 4, 0), (1, 4, 0), (2, 4, 0), (3, 4, 0), (4, 4, 0), (5, 4, 0), (6, 4, 2), (7, 4, 1), (8, 8, 0), (10, 8, 0),
        (11, 8, 0), (12, 8, 0), (13, 8, 0), (14, 8, 0), (15, 4, 0), (17, 8, 0), (18, 8, 0), (19, 8, 0), (20, 8, 0),
        (21, 8, 0), (22, 4, -1), (23, 8, 0), (24, 8, 0), (25, 1, 0), (26, 4, -1), (31, 4, 0), (32, 4, 0), (33, 4, 0),
        (34, 4, 0), (35, 4, 0), (37, 4, 0), (41, 4, 0x8000),
    ],
    given: &[0, 1],
    lacking: &[
        (36, 8, "CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER"), (38, 8, "CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR"),
        (39, 8, "CUBLASLT_MATMUL_DESC_ALPHA_BATCH_STRIDE"), (40, 8, "CUBLASLT_MATMUL_DESC_BETA_BATCH_STRIDE"),
    ],
};
#[rustfmt::skip]
const PREFERENCE: Sort = Sort {
    prefix: "cublasLtMatmulPreference",
    attributes: &[
        (0, 4, 0), (1, 8, 0), (3, 4, 7), (5, 4, 256), (6, 4, 256), (7, 4, 256), (8, 4, 256), (9, 4, 0), (12, 8, -1),
        (16, 4, 0),
    ],
    given: &[],
    lacking: &[(13, 8, GROUPED), (14, 8, GROUPED), (15, 8, GROUPED)],
};
pub const TRANSFORM: Sort = Sort {
    prefix: "cublasLtMatrixTransformDesc",
    attributes: &[(0, 4, 0), (1, 4, 0), (2, 4, 0), (3, 4, 0)],
    given: &[0],
    lacking: &[],
};

impl Sort {
    fn of(args: &Args<'_>) -> &'static Self {
        let all = [&LAYOUT, &MATMUL, &PREFERENCE, &TRANSFORM].into_iter();
        let mut named = all.filter(|it| args.name().starts_with(it.prefix));
        named.next().expect("the table gives us only these")
    }

    fn size(&self) -> usize {
        TAG + self.attributes.iter().map(|it| it.1).sum::<usize>()
    }

    /// What one starts with while it lives, which also says whether the room is ours.
    fn tag(&self, is_allocated: bool) -> [u8; TAG] {
        [b'L', b't', self.size() as u8, is_allocated.into()]
    }

    /// Refuses an address that is not that of a live one, and otherwise says whether its room is ours.
    fn check(&self, name: &str, address: u64) -> Result<bool> {
        let tag: [u8; TAG] = args::read(name, address)?;
        let is_allocated = [false, true].into_iter().find(|&it| tag == self.tag(it));
        let why = || format!("`{name}` is no {}, or is destroyed", self.prefix);
        is_allocated.ok_or_else(|| Error::invalid(why()))
    }

    /// Where an attribute's bytes are.
    fn place(&self, number: i64) -> Result<Range<usize>> {
        let mut start = TAG;
        for &(each, size, _) in self.attributes {
            if each == number {
                return Ok(start..start + size);
            }
            start += size;
        }
        Err(Error::invalid(format!(
            "`attr` is {number}, which is no attribute of a {}",
            self.prefix
        )))
    }
}

/// One that a call is given.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    pub args: &'a Args<'a>,
    pub sort: &'static Sort,
    /// The parameter.
    pub name: &'static str,
}

impl Descriptor<'_> {
    /// An attribute, with the sign of one that has four bytes.
    pub fn get(&self, number: i64) -> Result<i64> {
        let (place, address) = (self.sort.place(number)?, self.args.word(self.name));
        let (mut bytes, size, mut written) = ([0; 8], place.len(), 0_usize);
        if self.args.is_on_gpu() {
            let getter = format!("{}GetAttribute", self.sort.prefix);
            let words = [
                address,
                number as u64,
                bytes.as_mut_ptr() as u64,
                size as u64,
                &raw mut written as u64,
            ];
            // SAFETY: these are a descriptor, an attribute, room of that attribute's size, and room for a size.
            let status = unsafe { self.args.ask(&getter, &words) };
            // An older library lacks the attributes whose default is 0.
            if status != Some(Status::SUCCESS) && number == 0 {
                return Err(Error::invalid(format!("`{}` is no descriptor", self.name)));
            }
        } else {
            self.sort.check(self.name, address)?;
            args::read_into(self.name, address + place.start as u64, &mut bytes[..size])?;
        }
        let value = i64::from_le_bytes(bytes);
        Ok(if size == 4 {
            (value as i32).into()
        } else {
            value
        })
    }
}

pub fn create(args: &Args<'_>) -> Result<u64> {
    let (sort, first, is_given_room) = (Sort::of(args), args.at(0), args.has("size"));
    let bytes = |value: i64, size| value.to_le_bytes().into_iter().take(size);
    let defaults = sort
        .attributes
        .iter()
        .flat_map(|&(_, size, value)| bytes(value, size));
    let mut contents = Vec::from_iter(sort.tag(!is_given_room).into_iter().chain(defaults));
    for (position, &number) in (1 + usize::from(is_given_room)..).zip(sort.given) {
        let place = sort.place(number)?;
        contents.splice(
            place.clone(),
            bytes(args.at(position).word as i64, place.len()),
        );
    }
    if !is_given_room {
        let contents: Box<[u8]> = contents.into();
        args.answer(first.name, contents.as_ptr() as u64)?;
        std::mem::forget(contents);
    } else if args.word("size") < sort.size() as u64 {
        return Err(Error::Refused(
            Status::CUBLAS_STATUS_ALLOC_FAILED,
            "`size` is too small".into(),
        ));
    } else {
        args::write(first.name, first.word, &contents)?;
    }
    Ok(0)
}

pub fn destroy(args: &Args<'_>) -> Result<u64> {
    let (sort, given) = (Sort::of(args), args.at(0));
    if given.word == 0 {
        return Ok(0);
    }
    if !sort.check(given.name, given.word)? {
        return Err(Error::invalid(format!(
            "`{}` is in the program's own room, and is not to be destroyed",
            given.name
        )));
    }
    let contents = std::ptr::slice_from_raw_parts_mut(given.word as *mut u8, sort.size());
    // SAFETY: by its tag, it is what `create` allocated. A plain write before a free would be left out.
    unsafe {
        contents.cast::<[u8; TAG]>().write_volatile([0; TAG]);
        drop(Box::from_raw(contents));
    }
    Ok(0)
}

/// The size of the attribute that a call is about, and its address, or else its name if we lack it.
fn attribute(args: &Args<'_>) -> Result<(usize, std::result::Result<u64, &'static str>)> {
    let (sort, descriptor, number) = (Sort::of(args), args.at(0), args.int("attr")?);
    sort.check(descriptor.name, descriptor.word)?;
    let (size, address) = match sort.lacking.iter().find(|it| it.0 == number) {
        Some(&(_, size, name)) => (size, Err(name)),
        None => {
            let place = sort.place(number)?;
            (place.len(), Ok(descriptor.word + place.start as u64))
        }
    };
    let given = args.word("sizeInBytes");
    if given != size as u64 && !(given == 0 && args.has("sizeWritten")) {
        return Err(Error::invalid(format!(
            "`sizeInBytes` is {given}, and that attribute has {size}"
        )));
    }
    Ok((size, address))
}

pub fn set(args: &Args<'_>) -> Result<u64> {
    let (size, address) = attribute(args)?;
    let bytes = &mut [0; 8][..size];
    args::read_into("buf", args.word("buf"), bytes)?;
    match address {
        Ok(address) => args::write(args.at(0).name, address, bytes).map(|()| 0),
        Err(_) if bytes.iter().all(|&it| it == 0) => Ok(0),
        Err(name) => Err(Error::Missing(name.into())),
    }
}

/// With a size of 0, it only tells the size.
pub fn get(args: &Args<'_>) -> Result<u64> {
    let ((size, address), is_asked) = (attribute(args)?, args.word("sizeInBytes") > 0);
    if !is_asked || args.word("sizeWritten") != 0 {
        args.answer("sizeWritten", size)?;
    }
    if is_asked {
        let bytes = &mut [0; 8][..size];
        if let Ok(address) = address {
            args::read_into(args.at(0).name, address, bytes)?;
        }
        args::write("buf", args.word("buf"), bytes)?;
    }
    Ok(0)
}
