//! Tells a screen what a gang does.

use super::access::Lattice;
use super::gang::{Fallible, Gang, Run};
use super::mask::{Mask, bits};
use super::memory::Request;
use crate::error::FaultKind;
use crate::ir::{Access, Action, Collective, Copies, Op};
use crate::observer::AccessKind;
use crate::screen::{Event, Lanes, Screen, Strip, Strips, Verdict};
use crate::screening::Alarm;
use crate::types::Space;

impl Run<'_, '_> {
    /// Ends a screened launch before something that cannot be screened or undone.
    pub fn refuse_if_screened(&mut self, what: &'static str) -> Fallible {
        self.obey(Alarm::Has(what).raise_if(self.worker.screen.is_some()))
    }

    /// Any fault will do to end a screened launch, as none is shown.
    #[inline(always)]
    fn obey(&mut self, verdict: Verdict) -> Fallible {
        verdict.map_err(|_| {
            self.worker
                .screen
                .iter_mut()
                .for_each(|it| it.note(verdict));
            self.fault(FaultKind::Trap, self.active.mask)
        })
    }

    /// Screens an access that has been planned and is about to happen.
    #[inline(always)]
    pub fn screen_access(
        &mut self,
        access: &Access,
        request: &Request,
        lattice: Option<&Lattice>,
        op: &Op,
    ) -> Fallible {
        let Some(screen) = self.worker.screen.as_deref_mut() else {
            return Ok(());
        };
        let duties = screen.duties(self.pc, op, access, request.kind);
        if request.kind != AccessKind::Load
            && screen.trial.screening.meetings
            && request.space != Some(Space::Local)
        {
            let storers = screen.storers[self.gang.first_thread / 32..].iter_mut();
            (storers.zip(self.active.mask.0)).for_each(|(all, lanes)| *all |= lanes);
        }
        if request.space.is_some_and(|it| !screen.wants(duties, it)) {
            return Ok(());
        }
        let verdict = self.show_access(duties, access, request, lattice, op);
        self.obey(verdict)
    }

    /// A shorter way for the commonest access: a load by all of a gang's lanes, at evenly spaced addresses.
    #[inline(always)]
    pub fn screen_whole_load(
        &mut self,
        access: &Access,
        request: &Request,
        op: &Op,
        space: Space,
        strips: &Strips,
    ) -> Fallible {
        let Some(screen) = self.worker.screen.as_deref_mut() else {
            return Ok(());
        };
        let event = Event {
            duties: screen.duties(self.pc, op, access, AccessKind::Load),
            access,
            kind: AccessKind::Load,
            size: request.size,
            agrees: false,
        };
        let verdict = match screen.wants(event.duties, space) {
            true => screen.access(&event, space, Lanes::Even(strips)),
            false => Ok(()),
        };
        self.obey(verdict)
    }

    #[inline(never)]
    fn show_access(
        &mut self,
        duties: usize,
        access: &Access,
        request: &Request,
        lattice: Option<&Lattice>,
        op: &Op,
    ) -> Verdict {
        let (Some(screen), base) = (self.worker.screen.as_deref_mut(), op.src[0]) else {
            return Ok(());
        };
        let (gang, mask) = (&mut *self.gang, self.active.mask);
        let address = |gang: &Gang, lane| {
            gang.registers
                .read_lane(base, lane)
                .wrapping_add(access.offset)
        };
        let first = lattice.map_or(self.active.span.x, |it| it.lane);
        let (space, start) = request.place(address(gang, first));
        if lattice.is_none() && request.space.is_none() {
            Alarm::Has("an access to several spaces at once").raise_if(
                mask.lanes()
                    .any(|lane| Space::of_generic(address(gang, lane)) != space),
            )?;
        }
        if !screen.wants(duties, space) {
            return Ok(());
        }
        if space == Space::Global {
            for (&bits, &value) in (screen.masks(duties).iter())
                .flat_map(|it| op.src[1..].iter().map(move |value| (it, value)))
            {
                Alarm::Value.raise_if(gang.registers.any_has(value, [bits; 2], &mask))?;
            }
        }
        let mut event = Event {
            duties,
            access,
            kind: request.kind,
            size: request.size,
            agrees: false,
        };
        let (Some(lattice), Some(linear)) = (lattice, gang.registers.linear(base)) else {
            if let (Space::Shared, Some((scatter, _))) = (space, self.worker.plan.scattered()) {
                let [low, high] =
                    [scatter.reach.0, scatter.reach.1].map(|it| start.wrapping_add_signed(it));
                if screen.vouches(&event, &(low..high + event.size)) {
                    return Ok(());
                }
            }
            let vectors = gang.registers.vectors;
            return vectors.run(
                gang,
                #[inline(always)]
                |gang| gang.show_warps(screen, &mut event, space, request, op, &mask),
            );
        };
        let strips = gang.strips(lattice, start, [linear.dx as i64, linear.dy as i64]);
        event.agrees =
            request.kind == AccessKind::Store && linear.dx == 0 && gang.agrees(op, &mask);
        if self.active.fill(lattice.width * lattice.rows) {
            screen.access(&event, space, Lanes::Even(&strips))
        } else {
            gang.show_runs(screen, &event, space, &strips, &mask)
        }
    }

    /// Screens the loads of [`Action::LoadPrefix`], each of up to `whole.size` bytes.
    pub fn screen_prefixes(&mut self, access: &Access, whole: &Request, op: &Op) -> Fallible {
        let (Some(screen), registers) = (self.worker.screen.as_deref_mut(), &self.gang.registers)
        else {
            return Ok(());
        };
        let duties = screen.duties(self.pc, op, access, AccessKind::Load);
        let verdict = self.active.mask.lanes().try_for_each(|lane| {
            let [address, size] = [0, 1].map(|at| registers.read_lane(op.src[at], lane));
            match (
                whole.place(address.wrapping_add(access.offset)),
                size.min(whole.size),
            ) {
                (_, 0) => Ok(()),
                ((Space::Global, start), size) => screen.load_prefix(duties, start..start + size),
                _ => Err(Alarm::Has("a partial load of memory that is not global")),
            }
        });
        self.obey(verdict)
    }

    pub fn screen_copies(&mut self, copies: Copies) {
        let screen = self.worker.screen.as_deref_mut();
        let Some(screen) = screen.filter(|it| it.trial.screening.races) else {
            return;
        };
        for warp in bits(self.active.warps) {
            let is_part = self.active.mask.0[warp] != self.gang.everyone.mask.0[warp];
            screen.note(Alarm::Has("`cp.async` in a part of a warp").raise_if(is_part));
            screen.copies(self.gang.first_thread / 32 + warp, copies);
        }
    }

    /// The active lanes of each warp have met, having given this mask.
    #[inline]
    pub fn screen_meetings(&mut self, op: &Op, members: u32) {
        let Some(screen) = self.worker.screen.as_deref_mut() else {
            return;
        };
        if self.active.whole_warps {
            return screen.meet(self.active.warps << (self.gang.first_thread / 32));
        }
        for warp in bits(self.active.warps) {
            let lanes = self.active.mask.0[warp];
            self.screen_meeting(op, warp, members, [lanes; 2]);
        }
    }

    /// A `group` of one warp's lanes has met, and `here` are those of them that are at `op`.
    #[inline(never)]
    pub fn screen_meeting(&mut self, op: &Op, warp: usize, members: u32, [group, here]: [u32; 2]) {
        let (Some(screen), gang) = (self.worker.screen.as_deref_mut(), &mut *self.gang) else {
            return;
        };
        if gang.everyone.mask.0[warp] & !members == 0 && gang.live.0[warp] == group {
            screen.meet(1 << (gang.first_thread / 32 + warp));
        }
        if !screen.trial.screening.meetings {
            return;
        }
        screen.note(Alarm::Meeting.raise_if(members & gang.live.0[warp] != group));
        if let Action::Collective(Collective::Shuffle(mode)) = op.action {
            let [b, c] = [1, 2].map(|at| gang.registers.read_warp(op.src[at], warp));
            let mut sources = bits(here).filter_map(|lane| mode.source(lane, b[lane], c[lane]));
            screen.note(Alarm::Meeting.raise_if(sources.any(|from| group >> from & 1 == 0)));
        }
    }
}

/// Tells of a barrier that these gangs have passed. It `is_whole` if all that live waited at one place.
#[inline]
pub fn barrier(screen: &mut Screen<'_>, gangs: &[Gang], mut is_whole: bool) {
    let mut skipped = 0;
    if screen.trial.screening.meetings {
        for gang in gangs {
            let storers = screen.storers[gang.first_thread / 32..].iter_mut();
            for (storers, live) in storers
                .zip(gang.live.0)
                .take(gang.everyone.warps.ilog2() as usize + 1)
            {
                skipped |= std::mem::take(storers) & !live;
            }
        }
        // To an observer, a barrier in a library's function is another one for each place that calls it.
        let calling = gangs.iter().filter(|gang| !gang.calls.is_empty());
        let mut calls = calling.flat_map(|gang| gang.live.lanes().map(|lane| &gang.calls[lane]));
        let first = calls.next();
        is_whole &= calls.all(|it| Some(it) == first);
    }
    screen.note(Alarm::Meeting.raise_if(!is_whole || skipped != 0));
    screen.pass_barrier();
}

impl Gang {
    /// The lanes of a lattice whose first has this address, and whose addresses grow by these steps.
    #[inline(always)]
    pub fn strips(&self, lattice: &Lattice, address: u64, [across, down]: [i64; 2]) -> Strips {
        Strips {
            first: Strip {
                thread: (self.first_thread + lattice.lane) as u32,
                lanes: lattice.width as u32,
                address,
                step: across,
            },
            rows: lattice.rows as u32,
            pitch: self.registers.geometry.width as u32,
            step: down,
        }
    }

    /// Whether in each warp, these lanes of a store all have the same values.
    fn agrees(&mut self, op: &Op, lanes: &Mask) -> bool {
        !lanes.is_one_to_a_warp()
            && op.src[1..].iter().all(|&src| {
                bits(lanes.warps()).all(|warp| {
                    let (values, lanes) = (self.registers.read_warp(src, warp), lanes.0[warp]);
                    bits(lanes).all(|lane| values[lane] == values[lanes.trailing_zeros() as usize])
                })
            })
    }

    /// Shows each run of neighbours among the `lanes` of these strips.
    #[inline(never)]
    fn show_runs(
        &self,
        screen: &mut Screen<'_>,
        event: &Event<'_>,
        space: Space,
        strips: &Strips,
        lanes: &Mask,
    ) -> Verdict {
        let mut verdict = Ok(());
        Lanes::Even(strips).each_strip(|mut row| {
            while row.lanes > 0 && verdict.is_ok() {
                let lane = row.thread as usize - self.first_thread;
                let ahead = lanes.0[lane / 32] >> (lane % 32);
                let run = row.split_off(match ahead & 1 {
                    0 => ahead.trailing_zeros().min(32 - lane as u32 % 32),
                    _ => ahead.trailing_ones(),
                });
                if ahead & 1 != 0 {
                    verdict = screen.access(event, space, Lanes::Even(&run.into()));
                }
            }
        });
        verdict
    }

    /// Shows an access whose addresses are not linear, a warp at a time. It reads them from the register, as the
    /// plan has measured none where the warps go to different buffers.
    #[inline(always)]
    fn show_warps(
        &mut self,
        screen: &mut Screen<'_>,
        event: &mut Event<'_>,
        space: Space,
        request: &Request,
        op: &Op,
        lanes: &Mask,
    ) -> Verdict {
        for warp in bits(lanes.warps()) {
            let (mut addresses, own) = (self.registers.read_warp(op.src[0], warp), lanes.0[warp]);
            let first = addresses[own.trailing_zeros() as usize];
            let start = request.place(first.wrapping_add(event.access.offset)).1;
            // Only the low half of a shared or local address counts.
            let kept = if matches!(space, Space::Shared | Space::Local) {
                u32::MAX.into()
            } else {
                u64::MAX
            };
            bits(!own).for_each(|lane| addresses[lane] = first);
            addresses
                .iter_mut()
                .for_each(|it| *it = it.wrapping_sub(first).wrapping_add(start) & kept);
            let (thread, step) = (
                (self.first_thread + 32 * warp) as u32,
                addresses[1].wrapping_sub(start),
            );
            let uneven = (1..32).fold(0, |all, lane| {
                all | addresses[lane].wrapping_sub(addresses[lane - 1]) ^ step
            });
            if own == u32::MAX && uneven == 0 {
                let strip = Strip {
                    thread,
                    lanes: 32,
                    address: start,
                    step: step as i64,
                };
                event.agrees = event.kind == AccessKind::Store
                    && step == 0
                    && self.agrees(op, &Mask::of_warp(warp, own));
                screen.access(event, space, Lanes::Even(&strip.into()))?;
            } else {
                let scattered = Lanes::Scattered {
                    thread,
                    lanes: own,
                    addresses: &addresses,
                };
                screen.access(event, space, scattered)?;
            }
        }
        Ok(())
    }
}
