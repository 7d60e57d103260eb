//! NumPy's `.npy` files.

use std::hint::black_box;

use ocannl_debug::tensor::Tensor;

use super::Target;

pub const NPY: Target = Target {
    name: "npy",
    read,
    seeds,
    sources: &[
        "crates/layer/src/tensor/npy.rs",
        "crates/trace/src/op/layout.rs",
    ],
};

/// A file of version 1, with these values in its header.
pub fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}}}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let data: Vec<u8> = (0..48).collect();
    let kinds = [
        ("<f4", "False", "(2, 3)", 24),
        (">i2", "True", "(2L, 3L, 4L)", 48),
        ("|b1", "False", "()", 1),
        ("<f8", "True", "(1000, 0, 1000)", 0),
    ];
    let seed = |(descr, order, shape, bytes)| file(descr, order, shape, &data[..bytes]);
    kinds.map(seed).into()
}

/// What is accepted can be printed, and is the same after it is saved and read again.
fn read(input: &[u8]) -> bool {
    let Ok(tensor) = Tensor::read_npy(input) else {
        return false;
    };
    black_box(tensor.to_string());
    let mut saved = Vec::new();
    tensor.write_npy(&mut saved).unwrap();
    let again = Tensor::read_npy(&saved).unwrap();
    assert_eq!(again.shape(), tensor.shape());
    assert_eq!(again.to_bytes(), tensor.to_bytes());
    true
}
