//! Special registers. Nearly all hold still while a thread runs, and so are constants.

use super::Translator;
use crate::ir::{Action, Constant, Reg, Special, Symbol, VariableId};
use crate::math::{Function, Operation, predicate};
use crate::parse::Token;
use crate::types::Type;

/// The four components of a special register that is a vector, named without its `%`.
pub fn geometry(name: &str) -> Option<[Constant; 4]> {
    let special = match name {
        "tid" => Special::Thread,
        "ntid" => Special::BlockSize,
        "ctaid" | "clusterid" => Special::Block,
        "nctaid" | "nclusterid" => Special::GridSize,
        _ => return None,
    };
    Some([0, 1, 2, 3].map(|axis| {
        if axis < 3 {
            Constant::Special(special(axis))
        } else {
            Constant::Bits(0)
        }
    }))
}

impl<'a> Translator<'a> {
    /// The special register of that name, and its type.
    pub(super) fn special(&mut self, name: Token<'a>) -> Option<(Reg, Type)> {
        let name = name.text.strip_prefix('%')?;
        let lanes = |below, own, above| Constant::Special(Special::LaneMask { below, own, above });
        let constant = match name {
            _ if let Some(components) = geometry(name) => components[usize::from(self.axis()?)],
            "cluster_ctaid" => self.axis().map(|_| Constant::Bits(0))?,
            "cluster_nctaid" => self.axis().map(|_| Constant::Bits(1))?,
            "laneid" => Constant::Special(Special::Lane),
            "warpid" => Constant::Special(Special::Warp),
            "lanemask_eq" => lanes(false, true, false),
            "lanemask_lt" => lanes(true, false, false),
            "lanemask_le" => lanes(true, true, false),
            "lanemask_gt" => lanes(false, false, true),
            "lanemask_ge" => lanes(false, true, true),
            "dynamic_smem_size" => Constant::Special(Special::DynamicSharedBytes),
            "total_smem_size" | "aggr_smem_size" => Constant::Special(Special::TotalSharedBytes),
            "envreg1" => Constant::Special(Special::GridWorkspace { high: true }),
            "envreg2" => Constant::Special(Special::GridWorkspace { high: false }),
            "nwarpid" => Constant::Bits(64),
            "nsmid" | "cluster_nctarank" => Constant::Bits(1),
            "smid" | "cluster_ctarank" => Constant::Bits(0),
            "is_explicit_cluster" => {
                let bounds = self.signature.bounds;
                let holds = bounds.is_clustered || bounds.required_cluster.is_some();
                return Some((self.bits(predicate(holds), Type::Pred), Type::Pred));
            }
            "gridid" | "current_graph_exec" => return Some((self.bits(0, Type::B64), Type::B64)),
            "clock" | "clock64" | "clock_hi" | "globaltimer" | "globaltimer_lo"
            | "globaltimer_hi" => {
                let now = self.register(true);
                self.emit(Action::Clock, &[now], &[]);
                let high = Function {
                    from: Type::B64,
                    ..Function::new(Operation::Extract(32), Type::B32)
                };
                return Some(if name.ends_with("_hi") {
                    (self.value_of(high, &[now]), Type::B32)
                } else {
                    (now, Type::B64)
                });
            }
            _ if name.starts_with("envreg") => Constant::Bits(0),
            "reserved_smem_offset_cap" => {
                Constant::Bits(self.module.variable(VariableId::RESERVED).declaration.size)
            }
            _ if let Some(part) = name.strip_prefix("reserved_smem_offset_") => {
                let size = self.module.variable(VariableId::RESERVED).declaration.size;
                let offset = match part {
                    "begin" | "0" => 0,
                    "1" => size / 4,
                    "end" => size,
                    _ => return None,
                };
                self.body.summary.shared.push(VariableId::RESERVED);
                let src = [
                    self.constant(
                        Constant::Address(Symbol::Variable(VariableId::RESERVED)),
                        Type::B32,
                    ),
                    self.bits(offset, Type::B32),
                ];
                return Some((self.value(Operation::Add, Type::U32, &src), Type::B32));
            }
            _ if name
                .strip_prefix("pm")
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) =>
            {
                return Some((self.bits(0, Type::B64), Type::B64));
            }
            _ => return None,
        };
        Some((self.constant(constant, Type::B32), Type::B32))
    }
}
