//! Barriers, fences, and exchanges among the lanes of a warp.

use super::Translator;
use crate::ir::{Action, Barrier, Collective, Reg, Regs, Shuffle};
use crate::math::{Flags, Function, Operation};
use crate::parse::Result;
use crate::types::Order;
use crate::types::Type::{self, *};

impl Translator<'_> {
    pub(super) fn barrier(&mut self) -> Result<()> {
        if self.modifiers.take("warp") {
            self.modifiers.require("sync")?;
            return self.collective(Collective::Sync, &[], &[], true);
        }
        if self.modifiers.take("cluster") {
            self.lacking = true;
            return Ok(());
        }
        self.modifiers.take("cta");
        self.modifiers.take("aligned");
        let (barrier, vote) = if self.modifiers.take("red") {
            let barrier = self.modifiers.must_choose(&[
                ("popc", Barrier::Count),
                ("and", Barrier::All),
                ("or", Barrier::Any),
            ])?;
            let ty = self.modifiers.ty(if barrier == Barrier::Count {
                &[U32]
            } else {
                &[Pred]
            })?;
            (barrier, Some(self.destination(ty)?))
        } else {
            (
                self.modifiers
                    .must_choose(&[("sync", Barrier::Sync), ("arrive", Barrier::Arrive)])?,
                None,
            )
        };
        let id = self.source(U32)?;
        let counted = barrier == Barrier::Arrive
            || self.has_operand() && self.next_register_type() != Some(Pred);
        let mut src = Regs::<3>::new(&[
            id,
            if counted {
                self.source(U32)?
            } else {
                self.bits(0, U32)
            },
        ]);
        if vote.is_some() {
            src.push(self.source(Pred)?);
        }
        self.emit(Action::Barrier(barrier), vote.as_slice(), &src);
        Ok(())
    }

    pub(super) fn fence(&mut self) -> Result<()> {
        // These order what is never out of order here.
        if self.modifiers.take("proxy") || self.modifiers.take("mbarrier_init") {
            self.ignore();
            return Ok(());
        }
        // A fence for shared memory alone is served by one for all memory.
        self.modifiers.take("sync_restrict::shared::cta");
        self.modifiers.take("sync_restrict::shared::cluster");
        let order = self.modifiers.order().unwrap_or(Order::AcquireRelease);
        let Some(scope) = self.modifiers.scope() else {
            return self.modifiers.missing("a scope");
        };
        self.emit(Action::Fence(order, scope), &[], &[]);
        Ok(())
    }

    /// Reads sources of these types, and then the mask, which for the forms without `.sync` is
    /// whichever lanes are here.
    fn collective(
        &mut self,
        collective: Collective,
        dst: &[Reg],
        types: &[Type],
        has_mask: bool,
    ) -> Result<()> {
        let mut src = Regs::<4>::new(&[]);
        for &ty in types {
            src.push(self.source(ty)?);
        }
        let mask = if has_mask {
            self.source(B32)?
        } else {
            self.register(false)
        };
        if !has_mask {
            self.emit(Action::ActiveMask, &[mask], &[]);
        }
        src.push(mask);
        self.emit(Action::Collective(collective), dst, &src);
        Ok(())
    }

    /// `d` or `d|p`.
    fn value_and_predicate(&mut self) -> Result<Regs<2>> {
        let mut dst = Regs::new(&[self.destination(B32)?]);
        dst.extend(self.second_destination()?);
        Ok(dst)
    }

    pub(super) fn shuffle(&mut self) -> Result<()> {
        let has_mask = self.modifiers.take("sync");
        let modes = [
            ("up", Shuffle::Up),
            ("down", Shuffle::Down),
            ("bfly", Shuffle::Butterfly),
            ("idx", Shuffle::Index),
        ];
        let (mode, ty) = (
            self.modifiers.must_choose(&modes)?,
            self.modifiers.ty(&[B32])?,
        );
        let dst = self.value_and_predicate()?;
        self.collective(Collective::Shuffle(mode), &dst, &[ty; 3], has_mask)
    }

    pub(super) fn vote(&mut self) -> Result<()> {
        let has_mask = self.modifiers.take("sync");
        let modes = [
            ("all", Collective::All),
            ("any", Collective::Any),
            ("uni", Collective::Uniform),
            ("ballot", Collective::Ballot),
        ];
        let mode = self.modifiers.must_choose(&modes)?;
        let ty = self.modifiers.ty(if mode == Collective::Ballot {
            &[B32]
        } else {
            &[Pred]
        })?;
        let dst = self.destination(ty)?;
        self.collective(mode, &[dst], &[Pred], has_mask)
    }

    pub(super) fn match_lanes(&mut self) -> Result<()> {
        self.modifiers.require("sync")?;
        let mode = self
            .modifiers
            .must_choose(&[("any", Collective::MatchAny), ("all", Collective::MatchAll)])?;
        let ty = self.modifiers.ty(&[B32, B64])?;
        let dst = self.value_and_predicate()?;
        self.collective(mode, &dst, &[ty], true)
    }

    pub(super) fn redux(&mut self) -> Result<()> {
        use Operation::*;
        self.modifiers.require("sync")?;
        let operation = self.modifiers.must_choose(&[
            ("add", Add),
            ("min", Min),
            ("max", Max),
            ("and", And),
            ("or", Or),
            ("xor", Xor),
        ])?;
        let ty = self.modifiers.ty(match operation {
            Add => &[U32, S32],
            Min | Max => &[U32, S32, F32],
            _ => &[B32],
        })?;
        let flags = self.modifiers.flags(if ty == F32 {
            &[Flags::ABS, Flags::NAN]
        } else {
            &[]
        });
        let dst = self.destination(ty)?;
        self.collective(
            Collective::Reduce(Function {
                flags,
                ..Function::new(operation, ty)
            }),
            &[dst],
            &[ty],
            true,
        )
    }

    pub(super) fn elect(&mut self) -> Result<()> {
        self.modifiers.require("sync")?;
        let dst = self.value_and_predicate()?;
        self.collective(Collective::Elect, &dst, &[], true)
    }
}
