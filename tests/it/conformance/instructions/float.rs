//! Floating-point arithmetic: exactly rounded where the ISA says so, bounded where it does not.

use std::f64::consts::PI;

use super::allowed::{Allowed, Modifiers};
use super::form::{Forms, opcodes};
use super::operand::Operand;
use crate::conformance::real::Format::{self, Bf16, F16, F32, F64};
use crate::conformance::real::{Real, Round};

const MODES: &[&str] = &["rn", "rz", "rm", "rp"];
const ANY_MODE: &[&str] = &["", "rn", "rz", "rm", "rp"];
const FTZ: &[&str] = &["", "ftz"];
const SAT: &[&str] = &["", "sat"];

/// Adds every opcode that `parts` spells, each of which rounds its exact result once.
fn add_rounded(forms: &mut Forms, format: Format, parts: &[&[&str]]) {
    type Exact = fn([f64; 3], Round) -> Real;
    for opcode in opcodes(parts) {
        let (arity, exact): (usize, Exact) = match opcode.split('.').next().unwrap() {
            "add" => (2, |[a, b, _], mode| Real::fma(a, 1.0, b, mode)),
            "sub" => (2, |[a, b, _], mode| Real::fma(a, 1.0, -b, mode)),
            "mul" => (2, |[a, b, _], _| Real::product(a, b)),
            "fma" | "mad" => (3, |[a, b, c], mode| Real::fma(a, b, c, mode)),
            "div" => (2, |[a, b, _], _| Real::quotient(a, b)),
            "rcp" => (1, |[a, ..], _| Real::quotient(1.0, a)),
            "sqrt" => (1, |[a, ..], _| Real::sqrt(a)),
            "abs" => (1, |[a, ..], _| a.abs().into()),
            "neg" => (1, |[a, ..], _| (-a).into()),
            other => panic!("no model of {other}"),
        };
        let modifiers = Modifiers::of(&opcode);
        let model = Box::new(move |[a, b, c, _]: [u64; 4]| {
            let inputs = [a, b, c].map(|bits| modifiers.input(format, bits));
            modifiers.output(format, exact(inputs, modifiers.round))
        });
        forms.add_float(&opcode, format, arity, model);
    }
}

#[test]
fn f32_rounds_flushes_and_saturates() {
    let mut forms = Forms::default();
    add_rounded(
        &mut forms,
        F32,
        &[&["add", "sub", "mul"], ANY_MODE, FTZ, SAT],
    );
    add_rounded(&mut forms, F32, &[&["fma", "mad"], MODES, FTZ, SAT]);
    add_rounded(&mut forms, F32, &[&["div", "rcp", "sqrt"], MODES, FTZ]);
    add_rounded(&mut forms, F32, &[&["abs", "neg"], FTZ]);
    forms.check();
}

#[test]
fn f64_rounds_in_every_mode() {
    let mut forms = Forms::default();
    add_rounded(&mut forms, F64, &[&["add", "sub", "mul"], ANY_MODE]);
    add_rounded(
        &mut forms,
        F64,
        &[&["fma", "mad", "div", "rcp", "sqrt"], MODES],
    );
    add_rounded(&mut forms, F64, &[&["abs", "neg"]]);
    forms.check();
}

#[test]
fn f16_and_bf16_round_once() {
    let mut forms = Forms::default();
    add_rounded(
        &mut forms,
        F16,
        &[&["add", "sub", "mul"], &["", "rn"], FTZ, SAT],
    );
    add_rounded(&mut forms, F16, &[&["fma.rn"], FTZ, &["", "sat", "relu"]]);
    add_rounded(&mut forms, F16, &[&["abs", "neg"], FTZ]);
    add_rounded(&mut forms, Bf16, &[&["add", "sub", "mul"], &["", "rn"]]);
    add_rounded(
        &mut forms,
        Bf16,
        &[&["fma.rn", "fma.rn.relu", "abs", "neg"]],
    );
    forms.check();
}

#[test]
fn min_and_max_order_zeros_and_skip_nans() {
    let (names, nan, xorsign) = (&["min", "max"], &["", "NaN"], &["", "xorsign.abs"]);
    let mut forms = Forms::default();
    for (format, codes) in [
        (F32, opcodes(&[names, FTZ, nan, xorsign])),
        (F16, opcodes(&[names, FTZ, nan, xorsign])),
        (Bf16, opcodes(&[names, nan, xorsign])),
        (F64, opcodes(&[names])),
    ] {
        for opcode in codes {
            let modifiers = Modifiers::of(&opcode);
            let [max, keeps_nan, xorsign] = ["max", "NaN", "xorsign"].map(|m| opcode.contains(m));
            let model = Box::new(move |[a, b, ..]: [u64; 4]| {
                let negative = (a ^ b) & format.sign_bit() != 0;
                let mut numbers: Vec<f64> = [a, b]
                    .into_iter()
                    .map(|bits| modifiers.input(format, bits))
                    .filter(|value| !value.is_nan())
                    .map(|value| if xorsign { value.abs() } else { value })
                    .collect();
                if numbers.is_empty() || keeps_nan && numbers.len() < 2 {
                    return Allowed::Nan(format);
                }
                numbers.sort_by(f64::total_cmp);
                let chosen = numbers[if max { numbers.len() - 1 } else { 0 }];
                Allowed::float(format, if xorsign && negative { -chosen } else { chosen })
            });
            forms.add_float(&opcode, format, 2, model);
        }
    }
    forms.check();
}

#[test]
fn signs_are_copied_and_classes_told_apart() {
    type Class = fn(f64, bool) -> bool;
    let classes: [(&str, Class); 6] = [
        ("finite", |value, _| value.is_finite()),
        ("infinite", |value, _| value.is_infinite()),
        ("number", |value, _| !value.is_nan()),
        ("notanumber", |value, _| value.is_nan()),
        ("normal", |value, subnormal| value.is_finite() && !subnormal),
        ("subnormal", |_, subnormal| subnormal),
    ];
    let mut forms = Forms::default();
    for format in [F32, F64] {
        let copysign = Box::new(move |[a, b, ..]: [u64; 4]| {
            let sign = format.sign_bit();
            Allowed::float(format, format.decode(a & sign | b & !sign))
        });
        forms.add_float("copysign", format, 2, copysign);
        for (name, class) in classes {
            forms.add(
                &format!(
                    "testp.{name}.{} p, %a; selp.u32 %d, 1, 0, p;",
                    format.name()
                ),
                32,
                &[Operand::Float(format)],
                Box::new(move |[a, ..]| {
                    let value = format.decode(a);
                    let subnormal = value != 0.0 && value.abs() < format.smallest_normal();
                    Allowed::Bits(class(value, subnormal).into())
                }),
            );
        }
    }
    forms.check();
}

/// The error that the ISA allows an approximation.
#[derive(Clone, Copy)]
enum Error {
    Ulps(f64),
    /// This power of two, times the result.
    Relative(f64),
    /// This power of two.
    Absolute(f64),
    Unbounded,
}

fn approximately(format: Format, ftz: bool, exact: f64, error: Error) -> Allowed {
    let ulp = exact
        .abs()
        .max(format.smallest_normal())
        .log2()
        .floor()
        .exp2()
        * format.epsilon();
    let error = match error {
        Error::Unbounded => return Allowed::Anything,
        _ if !exact.is_finite() => return Allowed::float(format, exact),
        // Counted from the correctly rounded result.
        Error::Ulps(count) => (count + 0.5) * ulp,
        Error::Relative(power) => power.exp2() * exact.abs(),
        Error::Absolute(power) => power.exp2(),
    };
    let bound = |value: f64| format.decode(format.encode(value));
    let (low, high) = (bound(exact - error), bound(exact + error));
    match ftz {
        true => Allowed::Between(format, format.flush(low), format.flush(high)),
        false => Allowed::Between(format, low, high),
    }
}

fn trigonometric(angle: f64) -> Error {
    match angle.abs() / PI {
        ..=2.0 => Error::Absolute(-20.5),
        ..=100.0 => Error::Absolute(-14.7),
        _ => Error::Unbounded,
    }
}

#[test]
fn approximations_stay_within_their_bounds() {
    use Error::{Absolute, Relative, Ulps};
    type Row = (
        Format,
        &'static [&'static str],
        &'static str,
        fn(f64) -> f64,
        fn(f64) -> Error,
    );
    let table: [Row; 13] = [
        (F32, FTZ, "rcp", f64::recip, |_| Ulps(1.0)),
        (F32, FTZ, "sqrt", f64::sqrt, |_| Relative(-23.0)),
        (F32, FTZ, "rsqrt", |a| a.sqrt().recip(), |_| Relative(-22.9)),
        (F32, FTZ, "sin", f64::sin, trigonometric),
        (F32, FTZ, "cos", f64::cos, trigonometric),
        (F32, FTZ, "lg2", f64::log2, |a| match a {
            0.5..=2.0 => Absolute(-22.0),
            _ => Relative(-22.0),
        }),
        (F32, FTZ, "ex2", f64::exp2, |_| Ulps(2.0)),
        (F32, &[""], "tanh", f64::tanh, |_| Relative(-11.0)),
        (F16, &[""], "tanh", f64::tanh, |_| Absolute(-10.987)),
        (Bf16, &[""], "tanh", f64::tanh, |_| Absolute(-8.0)),
        (F16, &[""], "ex2", f64::exp2, |_| Relative(-9.9)),
        (Bf16, &["ftz"], "ex2", f64::exp2, |_| Relative(-7.0)),
        // The ISA gives no bound; it is at least as good as its f32 twin.
        (
            F64,
            &[""],
            "rsqrt",
            |a| a.sqrt().recip(),
            |_| Relative(-22.9),
        ),
    ];
    let mut forms = Forms::default();
    for (format, flushes, name, function, error) in table {
        for opcode in opcodes(&[&[name], &["approx"], flushes]) {
            let modifiers = Modifiers::of(&opcode);
            let model = Box::new(move |[a, ..]: [u64; 4]| match modifiers.input(format, a) {
                // The ISA lists the exact results of these.
                a if a == 0.0 || !a.is_finite() => Allowed::float(format, function(a)),
                a => approximately(format, modifiers.ftz, function(a), error(a)),
            });
            forms.add_float(&opcode, format, 1, model);
        }
    }

    for opcode in opcodes(&[&["div"], &["approx", "full"], FTZ]) {
        let (modifiers, by_reciprocal) = (Modifiers::of(&opcode), opcode.contains("approx"));
        let model = Box::new(move |[a, b, ..]: [u64; 4]| {
            let [a, b] = [a, b].map(|bits| modifiers.input(F32, bits));
            if by_reciprocal && b.abs() > 126f64.exp2() {
                Allowed::float(F32, a * 0f64.copysign(b))
            } else if by_reciprocal && F32.flush(b) != b {
                Allowed::Anything
            } else {
                approximately(F32, modifiers.ftz, a / b, Ulps(2.0))
            }
        });
        forms.add_float(&opcode, F32, 2, model);
    }

    // These read and write only the upper word, with its 20 bits of fraction.
    for (name, power) in [("rcp", 1.0), ("rsqrt", 0.5)] {
        let model = Box::new(move |[a, ..]: [u64; 4]| {
            let upper = F64.flush(F64.decode(a >> 32 << 32));
            let exact = if power == 1.0 { upper } else { upper.sqrt() }.recip();
            let allowed = approximately(F64, true, exact, Relative(-19.0));
            match F64.decode(a).is_nan() {
                true => allowed.or(Allowed::Nan(F64)),
                false => allowed,
            }
        });
        let code = format!("{name}.approx.ftz");
        forms.add_float(&code, F64, 1, model);
        let low_word = format!("{code}.f64 x0, %a; cvt.u32.u64 %d, x0;");
        forms.add(
            &low_word,
            32,
            &[Operand::Float(F64)],
            Box::new(|_| Allowed::Bits(0)),
        );
    }
    forms.check();
}
