//! Fatbins, plain and compressed, alone and within an object file; and cubins, with the PTX that may come with them.

use std::hint::black_box;

use ocannl_debug_sys::image::{Architecture, Error, Image, Origin, embedded_ptx};

use super::{Target, files};

pub const IMAGE: Target = Target {
    name: "image",
    read,
    seeds: || {
        [
            files("crates/sys/tests/data", "bin"),
            files("tests/data/cubin-v1", "bin"),
        ]
        .concat()
    },
    sources: &[],
};

fn read(input: &[u8]) -> bool {
    black_box((embedded_ptx(input, Architecture(80)), Origin::of(input)));
    // Changed bytes would only fail a trailer's checksum, so each input also gets a sound one.
    let origin = Origin {
        ptx: "text",
        files: vec![["k.cu", ""]],
    };
    if let Some(trailer) = origin.trailer(input) {
        assert_eq!(Origin::of(&[input, &trailer].concat()), Some(origin));
    }
    let image = Image::from_bytes(input);
    black_box(image.machine_code(Architecture(86)));
    let found = [50, 86, 120].map(|device| image.ptx(Architecture(device)));
    for ptx in found.iter().flatten() {
        assert!(!ptx.contains('\0'));
    }
    !found
        .iter()
        .any(|ptx| matches!(ptx, Err(Error::Damaged(_))))
}
