//! The same runs under every check: real code, in which only true faults may be found.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Type;
use super::elementwise::{COUNT, LAYOUTS};
use crate::support;

/// The kernels that make NaNs, by their source in `unary.cu`: they are `sqrt(x)`, `log(x)` and
/// `pow(x, param)` with no test of `x`. They are given numbers from -3 to 3, and the power 1.5.
const UNDEFINED_BELOW_ZERO: [&str; 3] = ["usqrt", "ulog", "upowf"];
/// The tests that take longest, and that only a full run repeats.
const SLOW: [&str; 3] = ["tiled_quantized", "every_cast", "binary_operators"];

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_the_checks_find_only_the_nans_that_negative_inputs_make() {
    let directory = tempfile::tempdir().unwrap();
    let mut tests = support::isolated(std::env::current_exe().unwrap(), directory.path());
    tests
        .env("OCANNL_CHECKS", "all")
        .env("OCANNL_HANG_TIMEOUT", "1h");
    tests.args(["conformance::candle", "--ignored"]);
    let left_out = SLOW.into_iter().filter(|_| !support::is_full());
    for name in ["::checked::", "load_and_lower"]
        .into_iter()
        .chain(left_out)
    {
        tests.args(["--skip", name]);
    }
    let ran = support::run(&mut tests).success();
    assert!(!ran.stderr.contains("not checked"), "{}", ran.stderr);

    let runs = directory.path().join("log_files").read_dir().unwrap();
    let mut files = runs.map(|run| run.unwrap().path().join("findings.jsonl"));
    let findings = std::fs::read_to_string(files.find(|path| path.exists()).unwrap()).unwrap();
    let mut found = BTreeMap::new();
    for line in findings.lines() {
        let finding: Value = serde_json::from_str(line).unwrap();
        let key = format!("{} in {}", finding["check"], finding["kernel"]);
        *found.entry(key.replace('"', "")).or_insert(0) += finding["count"].as_u64().unwrap();
    }

    let mut confirmed = BTreeMap::new();
    for name in ["f16", "bf16", "f32", "f64"] {
        let inputs = Type::named(name).unwrap().sample(1, COUNT);
        let nans = LAYOUTS.len() * inputs.iter().filter(|&&x| x < 0.0).count();
        for function in UNDEFINED_BELOW_ZERO {
            confirmed.insert(format!("nan in {function}_{name}"), nans as u64);
        }
    }
    assert_eq!(found, confirmed, "{}", ran.stderr);
}
