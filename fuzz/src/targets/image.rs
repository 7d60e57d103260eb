//! Fatbins, plain and compressed, and cubins.

use ocannl_debug_sys::image::{Architecture, Error, Image};

use super::{Target, files};

pub const IMAGE: Target = Target {
    name: "image",
    read,
    seeds: || files("crates/sys/tests/data", "bin"),
    sources: &[],
};

fn read(input: &[u8]) -> bool {
    let image = Image::from_bytes(input);
    let found = [50, 86, 120].map(|device| image.ptx(Architecture(device)));
    for ptx in found.iter().flatten() {
        assert!(!ptx.contains('\0'));
    }
    !found
        .iter()
        .any(|ptx| matches!(ptx, Err(Error::Damaged(_))))
}
