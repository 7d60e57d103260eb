//! Which bits of a result depend on bits that nothing wrote.

use ocannl_debug_ptx::math::{Flags, Function, Operation};

/// Takes the operands, and the undefined bits of each.
pub fn undefined(function: Function, values: [u64; 4], undefined: [u64; 4]) -> u64 {
    use Operation::*;
    let ([a, b, c, d], [ua, ub, uc, ud]) = (values, undefined);
    let is_integer = !function.ty.is_float() && !function.from.is_float();
    // What only moves bits about moves the undefined ones likewise.
    let moved = match function.operation {
        And => Some(ua & (b | ub) | ub & a),
        Or => Some(ua & (!b | ub) | ub & !a),
        Xor | Not => Some(ua | ub),
        Move | Pack | Extract(_) => Some(function.apply(undefined)),
        Convert if is_integer && function.flags == Flags::NONE => Some(function.apply(undefined)),
        Select if uc == 0 => Some(function.apply([ua, ub, c, 0])),
        Select => Some(if a == b { ua | ub } else { u64::MAX }),
        Shl | Shr | FieldExtract if ub | uc == 0 => Some(function.apply([ua, b, c, 0])),
        Permute(_) | FunnelLeft | FunnelRight | FieldInsert if uc | ud == 0 => {
            Some(function.apply([ua, ub, c, d]))
        }
        _ => None,
    };
    function.result_type().truncate(moved.unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use ocannl_debug_ptx::Type;

    use super::*;

    #[test]
    fn a_defined_bit_is_the_same_whatever_the_undefined_ones_are() {
        use Operation::*;
        let mut random = fastrand::Rng::with_seed(1);
        let operations = [
            And,
            Or,
            Xor,
            Not,
            Move,
            Select,
            Shl,
            Shr,
            FieldExtract,
            FieldInsert,
            Permute(None),
            FunnelLeft,
            Add,
        ];
        for operation in operations {
            let mut defined = 0;
            for ty in [Type::U32, Type::S32].repeat(500) {
                let function = Function::new(operation, ty);
                let mut draw =
                    || [0; 4].map(|_| u64::from(random.u32(..)) >> [0, 28, 32][random.usize(..3)]);
                let (values, unknown, noise) = (draw(), draw(), draw());
                let other = std::array::from_fn(|at| values[at] ^ noise[at] & unknown[at]);
                let sure = ty.truncate(!undefined(function, values, unknown));
                assert_eq!(
                    (function.apply(values) ^ function.apply(other)) & sure,
                    0,
                    "{function:?}"
                );
                defined |= sure;
            }
            assert_eq!(defined == 0, operation == Add, "{operation:?}");
        }
    }
}
