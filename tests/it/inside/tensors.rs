//! Tensors print, summarize, compare and save as documented.

use std::process::Command;

use half::{bf16, f16};
use ocannl_debug::tensor::{self, Element, Layout, Number, Scalar, Shape, Tensor, Tolerance};
use ocannl_debug::{Channel, log_tensor};

use super::Device;
use crate::support::{self, child, in_child};

fn text<T: Scalar>(values: &[T], shape: impl Into<Shape>) -> String {
    format!("{:.2}", Tensor::new(values, shape).unwrap())
}

#[test]
fn long_dimensions_are_cut_and_columns_aligned() {
    let values: Vec<i32> = (0..112).collect();
    let expected = "\
i32[2,7,8]
[[[  0,   1,   2, ...,   5,   6,   7],
  [  8,   9,  10, ...,  13,  14,  15],
  [ 16,  17,  18, ...,  21,  22,  23],
  ...,
  [ 32,  33,  34, ...,  37,  38,  39],
  [ 40,  41,  42, ...,  45,  46,  47],
  [ 48,  49,  50, ...,  53,  54,  55]],

 [[ 56,  57,  58, ...,  61,  62,  63],
  [ 64,  65,  66, ...,  69,  70,  71],
  [ 72,  73,  74, ...,  77,  78,  79],
  ...,
  [ 88,  89,  90, ...,  93,  94,  95],
  [ 96,  97,  98, ..., 101, 102, 103],
  [104, 105, 106, ..., 109, 110, 111]]]
sum=6216 min=0 max=111 mean=55.50 nan=0 inf=0";
    assert_eq!(text(&values, [2, 7, 8]), expected);
}

#[test]
fn the_footer_counts_what_is_not_finite_and_sums_the_rest() {
    let values = [1.5, f32::NAN, f32::NEG_INFINITY, -0.25, 1e-7, f32::NAN];
    let expected = "f32[6]\n[1.50, NaN, -inf, -0.25, 1.00e-7, NaN]\n\
                    sum=1.25 min=-0.25 max=1.50 mean=0.42 nan=2 inf=1";
    assert_eq!(text(&values, ..), expected);
    let summary = Tensor::new(&values, ..).unwrap().summary();
    assert_eq!((summary.nans, summary.infinities), (2, 1));
}

#[test]
fn every_type_keeps_its_extremes() {
    macro_rules! integers {
        ($($ty:ty),*) => {$(
            let (min, max) = (<$ty>::MIN, <$ty>::MAX);
            let (name, sum) = (stringify!($ty), i128::from(min) + 2 * i128::from(max));
            let expected = format!("{name}[3]\n[{min}, {max}, {max}]\nsum={sum} min={min} max={max} ");
            let found = text(&[min, max, max], ..);
            assert!(found.starts_with(&expected), "{found}");
        )*};
    }
    integers!(u8, u16, u32, u64, i8, i16, i32, i64);
    assert!(text(&[f16::MAX, f16::NEG_ONE], ..).starts_with("f16[2]\n[65504.00, -1.00]\n"));
    assert!(text(&[bf16::MAX, bf16::NEG_ONE], ..).starts_with("bf16[2]\n[3.39e38, -1.00]\n"));
    assert!(text(&[f64::MAX, -1.0], ..).starts_with("f64[2]\n[1.80e308, -1.00]\n"));
}

#[test]
fn empty_and_scalar_tensors_print() {
    let nothing = "f32[3,0]\n[]\nsum=0.00 min=none max=none mean=none nan=0 inf=0";
    assert_eq!(text::<f32>(&[], [3, 0]), nothing);
    assert_eq!(
        text(&[7_u8], []),
        "u8[]\n7\nsum=7 min=7 max=7 mean=7.00 nan=0 inf=0"
    );
}

#[test]
fn strides_transpose_skip_and_repeat() {
    let entries = |shape: &[usize], strides: &[usize]| {
        let tensor = Tensor::new(&[1_u8, 2, 3, 4, 5, 6], Shape::strided(shape, strides)).unwrap();
        tensor.to_bytes().into_owned()
    };
    assert_eq!(entries(&[3, 2], &[1, 3]), [1, 4, 2, 5, 3, 6]);
    assert_eq!(entries(&[2, 2], &[3, 1]), [1, 2, 4, 5]);
    assert_eq!(entries(&[2, 2], &[2, 1]), [1, 2, 3, 4]);
    assert_eq!(entries(&[2, 2], &[0, 5]), [1, 6, 1, 6]);
}

#[test]
fn a_shape_that_does_not_fit_is_an_error() {
    let error = |shape: Shape| Tensor::new(&[0_u8; 6], shape).unwrap_err().to_string();
    assert_eq!(
        error([2, 4].into()),
        "the shape [2,4] has 8 entries, but the data has 6"
    );
    assert_eq!(
        error([5].into()),
        "the shape [5] has 5 entries, but the data has 6"
    );
    assert!(error([1 << 63, 2, 3].into()).ends_with("more entries than can be counted"));
    assert!(error(Shape::strided([2, 3], [1])).ends_with("needs 2 strides, not [1]"));
    assert!(error(Shape::strided([2, 3], [4, 1])).ends_with("reaches entry 6, but the data has 6"));
    assert!(error(Shape::strided([3], [usize::MAX])).contains("reaches entry"));
}

#[test]
fn a_comparison_names_the_first_and_the_worst_mismatch() {
    let actual = Tensor::new(&[1.0_f32, 2.5, 3.0, 6.0], [2, 2]).unwrap();
    let expected = Tensor::new(&[1_i32, 2, 3, 4], [2, 2]).unwrap();
    // The squared errors add up to 4.25, and the squares to 30.
    let text = "2 of 4 entries differ\nfirst: [0,1] is 2.5, expected 2\nworst: [1,1] is 6, expected 4\n\
                largest error: absolute 2.00e0, relative 5.00e-1; normalized squared error 1.42e-1";
    assert_eq!(
        actual
            .compare(&expected, Tolerance::default())
            .unwrap()
            .to_string(),
        text
    );
    let loose = Tolerance {
        absolute: 0.0,
        relative: 0.25,
    };
    assert_eq!(actual.compare(&expected, loose).unwrap().mismatches, 1);
    let flat = Tensor::new(&[0_u8; 4], ..).unwrap();
    assert!(
        actual
            .compare(&flat, loose)
            .unwrap_err()
            .to_string()
            .contains("f32[2,2] with u8[4]")
    );
}

#[test]
fn special_values_and_large_integers_compare_exactly() {
    fn differing<T: Scalar>(actual: &[T], expected: &[T]) -> usize {
        let (actual, expected) = (
            Tensor::new(actual, ..).unwrap(),
            Tensor::new(expected, ..).unwrap(),
        );
        actual
            .compare(&expected, Tolerance::default())
            .unwrap()
            .mismatches
    }
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    assert_eq!(differing(&[nan, inf, -0.0], &[nan, inf, 0.0]), 0);
    assert_eq!(differing(&[nan, 1.0, 1.0, inf], &[1.0, nan, inf, -inf]), 4);
    assert_eq!(differing(&[u64::MAX], &[u64::MAX - 1]), 1);
}

/// A file as NumPy's documentation of version 1.0 lays it out.
fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}

#[test]
fn npy_files_keep_every_bit_of_every_type() {
    let bytes: Vec<u8> = (0..48).map(|i| 255 - 3 * i).collect();
    for &element in Element::ALL {
        let (tensor, mut file) = (
            Tensor::from_bytes(element, &bytes, [3, 16 / element.size()]).unwrap(),
            Vec::new(),
        );
        tensor.write_npy(&mut file).unwrap();
        assert_eq!((file.len() - bytes.len()) % 64, 0);
        let read = Tensor::read_npy(&file).unwrap();
        assert_eq!(
            (read.layout(), &*read.to_bytes()),
            (tensor.layout(), &*bytes)
        );
    }
}

#[test]
fn a_damaged_npy_file_is_refused_with_the_reason() {
    let header = |descr: &str, shape: &str| {
        format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}")
    };
    let error = |file: &[u8]| Tensor::read_npy(file).unwrap_err().to_string();
    let good = npy(&header("'>i2'", "(2,)"), &[1, 0, 0, 2]);
    let numbers: Vec<_> = Tensor::read_npy(&good).unwrap().numbers().collect();
    assert_eq!(numbers, [Number::Int(256), Number::Int(2)]);
    (0..good.len())
        .for_each(|length| assert!(error(&good[..length]).starts_with("not a readable")));
    assert!(error(&npy(&header("'<c8'", "(1,)"), &[0; 8])).contains("`<c8`"));
    assert!(error(&npy(&header("[('a', '<f4')]", "(1,)"), &[0; 4])).contains("`descr`"));
    assert!(
        error(&npy(&header("'<f4'", "(4611686018427387904, 4)"), &[])).contains("but 0 follow")
    );
    assert!(
        Tensor::load_npy("/no/such.npy")
            .unwrap_err()
            .to_string()
            .contains("cannot read /no/such.npy")
    );
}

#[test]
fn layouts_parse_as_they_are_typed() {
    let parse = |text: &str| text.parse::<Layout>().map(|layout| layout.to_string());
    assert_eq!(parse(" BF16 [2, 3] ").unwrap(), "bf16[2,3]");
    assert_eq!(parse("u8[]").unwrap(), "u8[]");
    assert!(parse("f33[2]").is_err() && parse("f32[2,,3]").is_err() && parse("f32").is_err());
}

#[test]
#[ignore = "needs Python with NumPy"]
fn needs_python_numpy_reads_our_files_and_we_read_its() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(format!("{name}.npy"));
    macro_rules! save {
        ($($name:literal: $convert:expr),*) => {$(
            let values = [1_u8, 2, 3, 4, 5, 6].map($convert);
            Tensor::new(&values, Shape::strided([3, 2], [1, 3])).unwrap().save_npy(path($name)).unwrap();
        )*};
    }
    save!("uint8": u8::from, "uint16": u16::from, "uint32": u32::from, "uint64": u64::from);
    save!("int8": |it| it as i8, "int16": i16::from, "int32": i32::from, "int64": i64::from);
    save!("float16": f16::from, "float32": f32::from, "float64": f64::from, "brain": bf16::from);
    Tensor::new(&[2.5_f32], [])
        .unwrap()
        .save_npy(path("scalar"))
        .unwrap();
    Tensor::new(&[0_i8; 0], [2, 0])
        .unwrap()
        .save_npy(path("empty"))
        .unwrap();
    let script = "
import numpy as np
expected = [[1, 4], [2, 5], [3, 6]]
for name in 'uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64'.split():
    array = np.load(name + '.npy')
    assert array.dtype == name and array.tolist() == expected, name
    np.save('their_' + name, np.asfortranarray(array.astype(array.dtype.newbyteorder('>'))))
assert (np.load('brain.npy').view('<u2').astype('<u4') << 16).view('<f4').tolist() == expected
assert np.load('scalar.npy').tolist() == 2.5 and np.load('empty.npy').shape == (2, 0)
";
    support::run(
        Command::new("python3")
            .args(["-c", script])
            .current_dir(&directory),
    )
    .success();
    for name in ["uint8", "int16", "uint64", "float16", "float32", "float64"] {
        let [ours, theirs] =
            [name, &format!("their_{name}")].map(|name| Tensor::load_npy(path(name)).unwrap());
        assert_eq!(
            (theirs.layout(), theirs.to_bytes()),
            (ours.layout(), ours.to_bytes())
        );
    }
}

#[test]
fn a_device_buffer_prints_with_its_name_its_declared_shape_and_the_set_precision() {
    let ran = child().set("print_decimals_precision", "1").run(|| {
        let weights = Device::new().upload("weights", &[1.0_f32, 2.0, 3.0, 4.0]);
        assert!(tensor::declare(&weights, [3, 2]).is_err());
        tensor::declare(&weights, [2, 2]).unwrap();
        tensor::print(&weights, ..).unwrap();
        tensor::print(&weights.slice(1..3), ..).unwrap();
        tensor::print(&weights.slice(1..1), ..).unwrap();
    });
    let expected = "weights: f32[2,2]\n[[1.0, 2.0],\n [3.0, 4.0]]\nsum=10.0 min=1.0 max=4.0 mean=2.5 nan=0 inf=0\n\
                    f32[2]\n[2.0, 3.0]\nsum=5.0 min=2.0 max=3.0 mean=2.5 nan=0 inf=0\n\
                    f32[0]\n[]\nsum=0.0 min=none max=none mean=none nan=0 inf=0\n";
    assert_eq!(ran.success().stderr, expected);
}

#[test]
fn a_tensor_is_logged_only_on_a_channel_that_is_on() {
    let ran = child().set("log_channels", "kernel").run(|| {
        support::init();
        let (logits, never) = ([1, 2], || -> Vec<f32> { panic!("it was evaluated") });
        log_tensor!(Channel::EVENT, &never());
        log_tensor!(Channel::KERNEL, &logits);
        log_tensor!(Channel::KERNEL, &logits, [3]);
    });
    ran.success().assert_logged(&[
        "[Kernel]",
        "logits: i32[2]",
        "[1, 2]",
        "sum=3",
        "logits: the shape [3] has 3",
    ]);
}

#[test]
fn a_tensor_is_refused_during_a_capture_which_goes_on() {
    in_child(|| {
        let device = Device::new().on_new_stream();
        let x = device.upload("x", &[2.0_f32]);
        let graph = device.capture(|| {
            assert!(
                Tensor::new(&x, ..)
                    .unwrap_err()
                    .to_string()
                    .contains("being captured")
            );
            device.map("scale", &x, &x, 3.0_f32);
        });
        graph.launch().unwrap();
        assert_eq!(Tensor::new(&x, ..).unwrap().summary().mean, Some(6.0));
    });
}
