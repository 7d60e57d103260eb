//! What a kernel tells the host. Each test has a process of its own, for its output and for the
//! error that it leaves behind.

use cudarc::driver::sys::CUresult;

use std::ffi::CString;

use super::load;
use crate::conformance::device::{Arg, Shape, values};
use crate::support::in_child;

#[derive(Clone, Copy, Debug)]
enum Printed {
    Int(i32),
    Long(i64),
    Double(f64),
    Text(&'static std::ffi::CStr),
}

/// Every conversion, with each combination of flags, width and precision that C defines for it.
fn formats() -> Vec<(CString, Printed)> {
    let ints = [0, 42, -7, 70000, i32::MIN].map(Printed::Int);
    let longs = [0, 1 << 40, -1, i64::MIN].map(Printed::Long);
    let doubles = [
        0.0,
        -0.0,
        0.5,
        2.5,
        -1234.5678,
        1e-5,
        999999.5,
        1e21,
        5e-324,
        f64::INFINITY,
        f64::NAN,
    ];
    let (numeric, plain) = (
        &["", "-12", "+", " .0", "012.3", "#.1"][..],
        &["", "-6", "6"][..],
    );
    let table: [(&[&str], &[&str], &[Printed]); 7] = [
        (&["d", "i", "u", "hd", "hu"], &numeric[..5], &ints),
        (&["x", "X", "o"], &["", "#", "#010", "-9.4"], &ints),
        (&["ld", "lld", "llu", "lx"], &["", "024"], &longs),
        (
            &["f", "e", "E", "g", "G", "a", "lf"],
            numeric,
            &doubles.map(Printed::Double),
        ),
        (&["c"], plain, &[Printed::Int(65)]),
        (
            &["s"],
            &["", "-9", "9", ".2"],
            &[c"", c"tensor"].map(Printed::Text),
        ),
        (&["p"], &["", "20"], &longs[1..2]),
    ];
    let mut formats = Vec::new();
    for (conversions, options, values) in table {
        for conversion in conversions {
            for option in options {
                let format = format!("=> %%{option}{conversion} [%{option}{conversion}]\n");
                formats.extend(
                    values
                        .iter()
                        .map(|&value| (CString::new(&*format).unwrap(), value)),
                );
            }
        }
    }
    formats
}

fn host_printf(format: &CString, value: Printed) -> String {
    let mut buffer = [0u8; 256];
    let (out, size, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr());
    // SAFETY: each format has one conversion, of its value's type.
    let length = unsafe {
        match value {
            Printed::Int(value) => libc::snprintf(out, size, format, value),
            Printed::Long(value) => libc::snprintf(out, size, format, value),
            Printed::Double(value) => libc::snprintf(out, size, format, value),
            Printed::Text(value) => libc::snprintf(out, size, format, value.as_ptr()),
        }
    };
    String::from_utf8(buffer[..length as usize].to_vec()).unwrap()
}

#[test]
fn printf_formats_as_c_does() {
    let output = in_child(|| {
        let module = load("output");
        for (format, value) in formats() {
            let (kernel, value) = match value {
                Printed::Int(value) => ("print_int", Arg::value(value)),
                Printed::Long(value) => ("print_long", Arg::value(value)),
                Printed::Double(value) => ("print_double", Arg::value(value)),
                Printed::Text(value) => ("print_string", Arg::buffer(value.to_bytes_with_nul())),
            };
            module.run(
                kernel,
                Shape::line(1, 1),
                &[Arg::buffer(format.as_bytes_with_nul()), value],
            );
        }
    });
    let printed: Vec<&str> = output
        .stdout
        .lines()
        .filter(|line| line.starts_with("=> "))
        .collect();
    assert_eq!(printed.len(), formats().len());
    let mut wrong = String::new();
    for (line, (format, value)) in printed.into_iter().zip(formats()) {
        let expected = host_printf(&format, value);
        if line != expected.trim_end() {
            wrong += &format!("{value:?} printed {line}, not {expected}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn each_thread_prints_a_whole_line_of_mixed_arguments() {
    let output = in_child(|| drop(load("output").run("print_mixed", Shape::line(1, 50), &[])));
    let mut lines: Vec<&str> = output
        .stdout
        .lines()
        .filter(|line| line.ends_with('%'))
        .collect();
    lines.sort();
    let expected = [
        "1 0.5 b -2 near -1 100%",
        "21 10.5 v -2097152 far -21 100%",
        "41 20.5 p -2199023255552 near -41 100%",
    ];
    assert_eq!(lines, expected);
}

/// Checks that a kernel of `output.cu` runs with `good` and fails with `bad`, and that the error
/// then sticks. Returns what was written to stderr.
fn fails(kernel: &str, good: &[Arg], bad: &[Arg], errors: &[CUresult]) -> String {
    let output = in_child(|| {
        let (module, shape) = (load("output"), Shape::line(1, 40));
        module.run(kernel, shape, good);
        let error = module.try_run(kernel, shape, bad).unwrap_err();
        assert!(errors.contains(&error.0), "{error}");
        assert_eq!(module.try_run(kernel, shape, good), Err(error));
    });
    output.stderr
}

#[test]
fn a_failed_assertion_names_its_line_and_thread() {
    let mut values = [9; 40];
    let good = [Arg::buffer(&values)];
    values[37] = 10;
    let stderr = fails(
        "check_small",
        &good,
        &[Arg::buffer(&values)],
        &[CUresult::CUDA_ERROR_ASSERT],
    );
    let source = include_str!("../../../data/kernels/output.cu");
    let line = 1 + source
        .lines()
        .position(|line| line.contains("assert("))
        .unwrap();
    for part in [
        &format!("output.cu:{line}"),
        "values[threadIdx.x] < 10",
        "37,0,0",
    ] {
        assert!(stderr.contains(part), "no {part} in {stderr}");
    }
}

#[test]
fn a_trap_in_one_lane_fails_the_launch() {
    let errors = [
        CUresult::CUDA_ERROR_LAUNCH_FAILED,
        CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    ];
    fails(
        "trap_in_lane",
        &[Arg::value(40)],
        &[Arg::value(35)],
        &errors,
    );
}

fn load_at(offset: i64) -> [Arg; 3] {
    [Arg::zeros(4), Arg::zeros(16), Arg::value(offset)]
}

#[test]
fn a_wild_address_is_an_error() {
    fails(
        "load_at",
        &load_at(12),
        &load_at(1 << 46),
        &[CUresult::CUDA_ERROR_ILLEGAL_ADDRESS],
    );
}

#[test]
fn a_misaligned_address_is_an_error() {
    fails(
        "load_at",
        &load_at(4),
        &load_at(2),
        &[CUresult::CUDA_ERROR_MISALIGNED_ADDRESS],
    );
}

#[test]
fn cpu_only_unsupported_features_fail_by_name_once_and_spare_other_kernels() {
    // Each kernel, and the feature that it needs, unless that has been named already. An H100 has them all.
    let unsupported = [
        ("warp_group", "wgmma"),
        ("warp_group_again", ""),
        ("meeting", "cluster"),
        ("meeting_again", ""),
        ("large_copy", "bulk"),
    ];
    let output = in_child(|| {
        let (module, shape) = (load("unsupported"), Shape::line(1, 32));
        for (kernel, _) in unsupported {
            let error = module
                .try_run(kernel, shape, &[Arg::zeros(128)])
                .unwrap_err();
            assert_eq!(error.0, CUresult::CUDA_ERROR_NOT_SUPPORTED);
            // The test of candle's kernels relies on this.
            assert_eq!(module.lower(kernel), Err(error));
        }
        let out = module.run("ordinary", shape, &[Arg::zeros(128)]);
        assert_eq!(values::<f32>(&out[0]), super::per_thread(32, |t| t as f32));
    });
    for (kernel, feature) in unsupported {
        let names = |line: &str| {
            line.contains(&format!("`{kernel}`")) && line.replace(kernel, "").contains(feature)
        };
        let named = output
            .stderr
            .lines()
            .filter(|line| line.starts_with("error") && names(line))
            .count();
        assert_eq!(named, usize::from(!feature.is_empty()), "{}", output.stderr);
    }
}
