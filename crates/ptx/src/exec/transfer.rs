//! Loads and stores: has an access checked, tells the observer, and moves the bytes.

use std::sync::atomic::{Ordering, fence};

use super::access::Lattice;
use super::affine::Affine;
use super::fused::Mad;
use super::gang::{Fallible, Run};
use super::mask::Active;
use super::memo::{Memo, Memos};
use super::memory::Request;
use super::page_locks::PageGuard;
use super::places::{Element, Places, get};
use super::registers::Registers;
use crate::ir::{Access, Op, Reg};
use crate::lower::Code;
use crate::observer::AccessKind;
use crate::types::{Order, Space, Type};

impl Access {
    #[inline(always)]
    pub(super) fn request(&self, kind: AccessKind, elements: usize) -> Request {
        let size = u64::from(self.ty.bytes()) * elements as u64;
        Request {
            space: self.space,
            size,
            alignment: size.max(self.alignment.into()),
            kind,
        }
    }
}

/// A load or a store.
pub struct Transfer {
    access: Access,
    request: Request,
    base: Reg,
    /// The first register that it moves.
    value: Reg,
    /// Its index among a gang's memos, if it is weak and moves one element.
    memo: usize,
    /// What a load may be fused with.
    mad: Option<Mad>,
    way: fn(&mut Run<'_, '_>, &Transfer) -> Fallible<usize>,
}

/// Evaluates `$body` with `$element` as what a `$ty` is in memory.
macro_rules! with_element {
    ($ty:expr, $element:ident => $body:expr) => {
        with_element!($ty, $element => $body, (4, _) => u32, (8, _) => u64,
            (_, Type::S8) => i8, (_, Type::S16) => i16, (1, _) => u8, _ => u16)
    };
    ($ty:expr, $element:ident => $body:expr, $($pattern:pat => $type:ty),*) => {
        match ($ty.bytes(), $ty) {
            $($pattern => {
                type $element = $type;
                $body
            })*
        }
    };
}

impl Transfer {
    pub fn of(
        access: Access,
        kind: AccessKind,
        code: &Code,
        pc: usize,
        memos: &mut Memos,
    ) -> Transfer {
        let (op, is_load) = (&code.ops[pc], kind == AccessKind::Load);
        let values = if is_load { &op.dst[..] } else { &op.src[1..] };
        let request = access.request(kind, values.len());
        let is_simple = values.len() == 1 && access.order == Order::Weak && memos.hold;
        Transfer {
            access,
            request,
            base: op.src[0],
            value: values[0],
            memo: if is_simple {
                memos.number(op, request)
            } else {
                0
            },
            mad: Mad::after(code, pc).filter(|_| is_load && access.ty.bytes() == 4),
            way: with_element!(access.ty, E => match (is_load, is_simple) {
                (true, true) => |run, transfer| {
                    run.vectorized(#[inline(always)] |run| run.load_simple::<E>(transfer))
                },
                (false, true) => |run, transfer| {
                    run.vectorized(#[inline(always)] |run| run.store_simple::<E>(transfer))
                },
                (_, false) => |run, transfer| run.transfer(transfer).map(|()| 1),
            }),
        }
    }

    /// For a launch that has no observer and may take fast paths. It returns how many operations it ran.
    #[inline(always)]
    pub fn run(&self, run: &mut Run<'_, '_>) -> Fallible<usize> {
        (self.way)(run, self)
    }
}

/// Loads a register from a lattice, with as few values as stand for all its lanes.
///
/// # Safety
/// The lattice was checked for an `E`.
#[inline(always)]
unsafe fn load_lattice<E: Element>(
    lattice: &Lattice,
    dst: Reg,
    registers: &mut Registers,
    active: &Active,
) {
    let (geometry, is_protected) = (registers.geometry, registers.is_protected(dst, active));
    let row = registers
        .operands(size_of::<E>() == 8, [])
        .0
        .as_mut_ptr()
        .cast();
    // SAFETY: the caller's promise, and the row is as wide as the element.
    unsafe {
        if lattice.dy == 0 && lattice.dx == 0 {
            let value = get::<E, E::Word>(lattice.first);
            registers.write(dst, Affine::uniform(value.into()), active);
        } else if lattice.dy == 0
            && lattice.width == geometry.width
            && geometry.rows_divide_warps()
            && !is_protected
        {
            // Every row has the same places, so the rows of one warp will do.
            let rows = 32 >> geometry.width.trailing_zeros();
            Lattice {
                lane: 0,
                rows,
                ..*lattice
            }
            .load::<E, E::Word>(row, geometry.width);
            registers.commit_first(dst);
        } else {
            lattice.load::<E, E::Word>(row, geometry.width);
            registers.commit(dst, active);
        }
    }
}

/// # Safety
/// The places were checked for an `E`.
#[inline(always)]
unsafe fn load_places<E: Element>(places: &Places<'_>, dst: Reg, registers: &mut Registers) {
    let (active, may_repeat) = (places.active, !registers.is_protected(dst, places.active));
    let row = registers.operands(size_of::<E>() == 8, []).0.as_mut_ptr();
    // SAFETY: the caller's promise, and the row is as wide as the element.
    unsafe {
        if let Some(lattice) = places.lattice {
            load_lattice::<E>(&lattice.shifted(places.offset), dst, registers, active)
        } else if places.load::<E, E::Word>(row.cast(), may_repeat) {
            registers.commit_first(dst)
        } else {
            registers.commit(dst, active)
        }
    }
}

/// # Safety
/// The places were checked for a store of an `E`.
#[inline(always)]
unsafe fn store_places<E: Element>(places: &Places<'_>, src: Reg, registers: &mut Registers) {
    assert_eq!(registers.is_wide(src), size_of::<E>() == 8);
    // SAFETY: the caller's promise, and the row is as wide as the element.
    unsafe { places.store::<E>(registers.row(src, places.active)) }
}

impl Run<'_, '_> {
    /// A weak load of one element.
    #[inline(always)]
    fn load_simple<E: Element>(&mut self, transfer: &Transfer) -> Fallible<usize> {
        if !self.follow_memo(transfer)? {
            return self.transfer(transfer).map(|()| 1);
        }
        let mad = transfer
            .mad
            .as_ref()
            .filter(|_| size_of::<E>() == 4 && self.may_fuse(2));
        let (registers, lattice) = (
            &mut self.gang.registers,
            &self.gang.memos[transfer.memo].lattice,
        );
        // SAFETY: the lattice was checked for this element, which is an `f32` if it is multiplied.
        unsafe {
            if let Some(mad) = mad
                && mad.run(lattice, registers, &self.active)
            {
                return Ok(2);
            }
            load_lattice::<E>(lattice, transfer.value, registers, &self.active);
        }
        Ok(1)
    }

    /// A weak store of one element.
    #[inline(always)]
    fn store_simple<E: Element>(&mut self, transfer: &Transfer) -> Fallible<usize> {
        if !self.follow_memo(transfer)? {
            return self.transfer(transfer).map(|()| 1);
        }
        let registers = &mut self.gang.registers;
        let places = Places {
            lattice: Some(&self.gang.memos[transfer.memo].lattice),
            plan: &self.worker.plan,
            active: &self.active,
            geometry: registers.geometry,
            offset: 0,
        };
        // SAFETY: the lattice was checked for this element.
        unsafe { store_places::<E>(&places, transfer.value, registers) };
        Ok(1)
    }

    /// Whether the places of an access are a lattice. If so, that is left in its memo, and screened.
    #[inline(always)]
    fn follow_memo(&mut self, transfer: &Transfer) -> Fallible<bool> {
        let Some(address) = self.gang.registers.linear(transfer.base) else {
            return Ok(false);
        };
        let address = address.plus(Affine::uniform(transfer.access.offset));
        let memo = &mut self.gang.memos[transfer.memo];
        let is_lattice = memo.follow(address, transfer.request.alignment, &self.active)
            || self.make_memo(transfer).is_some();
        if is_lattice && (self.worker.screen.as_ref()).is_some_and(|it| !it.ignores(self.pc)) {
            self.screen_memo(transfer, &address)?;
        }
        Ok(is_lattice)
    }

    /// If the places of an access are a lattice, makes a memo that fits them.
    #[cold]
    #[inline(never)]
    fn make_memo(&mut self, transfer: &Transfer) -> Option<()> {
        let (base, offset) = (transfer.base, transfer.access.offset);
        let address = self
            .gang
            .registers
            .linear(base)?
            .plus(Affine::uniform(offset));
        let (lattice, slack) = self.lattice(&transfer.request, base, offset)?;
        self.gang.memos[transfer.memo] = Memo::new(address, &self.active, lattice, slack);
        Some(())
    }

    #[inline(never)]
    fn screen_memo(&mut self, transfer: &Transfer, address: &Affine) -> Fallible {
        let (access, request) = (&transfer.access, &transfer.request);
        let op = &self.job.executable.code.ops[self.pc];
        let lattice = &self.gang.memos[transfer.memo].lattice;
        match (request.space, request.kind) {
            (Some(space @ (Space::Global | Space::Shared)), AccessKind::Load)
                if self.active.everyone =>
            {
                let start = request.place(address.base).1;
                let strips =
                    (self.gang).strips(lattice, start, [address.dx as i64, address.dy as i64]);
                self.screen_whole_load(access, request, op, space, &strips)
            }
            _ => self.screen_access(access, request, Some(&lattice.clone()), op),
        }
    }

    /// Any load or store.
    #[inline(never)]
    pub fn transfer(&mut self, transfer: &Transfer) -> Fallible {
        let op = &self.job.executable.code.ops[self.pc];
        let (access, request) = (&transfer.access, &transfer.request);
        let lattice = self.plan(request, transfer.base, access.offset)?;
        let lattice = lattice.as_ref();
        self.screen_access(access, request, lattice, op)?;
        if self.worker.observer.is_some() {
            self.report_transfer(access, request, lattice, op);
        }
        let (registers, active) = (&mut self.gang.registers, &self.active);
        let places = Places {
            lattice,
            plan: &self.worker.plan,
            active,
            geometry: registers.geometry,
            offset: 0,
        };
        let (vectors, bounds) = (
            registers.vectors,
            (access.order != Order::Weak).then(|| places.bounds()),
        );
        if request.kind == AccessKind::Store {
            let _guard = bounds
                .filter(|_| access.space != Some(Space::Shared))
                .map(PageGuard::take);
            with_element!(access.ty, E => vectors.run(registers, #[inline(always)] |registers| {
                for (index, &src) in op.src[1..].iter().enumerate() {
                    let places = Places { offset: index * size_of::<E>(), ..places };
                    // SAFETY: the places were checked for all of the elements.
                    unsafe { store_places::<E>(&places, src, registers) }
                }
            }));
            return Ok(());
        }
        with_element!(access.ty, E => vectors.run(registers, #[inline(always)] |registers| {
            for (index, &dst) in op.dst.iter().enumerate() {
                let places = Places { offset: index * size_of::<E>(), ..places };
                // SAFETY: as above.
                unsafe { load_places::<E>(&places, dst, registers) }
            }
        }));
        if let Some(bounds) = bounds {
            fence(Ordering::Acquire);
            self.gang.spin.polled(*bounds.start());
        }
        Ok(())
    }

    /// A texel, or the source of a `cp.async` that copies fewer bytes than it writes.
    #[inline(never)]
    pub fn load_prefix(&mut self, access: &Access, op: &Op) -> Fallible {
        let whole = Request {
            alignment: access.alignment.into(),
            ..access.request(AccessKind::Load, op.dst.len())
        };
        let request = |run: &mut Self, lane| Request {
            size: run
                .gang
                .registers
                .read_lane(op.src[1], lane)
                .min(whole.size),
            ..whole
        };
        let lanes = self.active.mask;
        self.plan_lanes(lanes, op.src[0], access.offset, request)?;
        self.screen_prefixes(access, &whole, op)?;
        let mut loaded = vec![0_u128; lanes.lanes().last().map_or(0, |last| last + 1)];
        for lane in lanes.lanes() {
            let (mut bytes, size) = ([0; 16], request(self, lane).size as usize);
            // SAFETY: the lane is active, and its place was checked for this size, which is at most 16.
            unsafe {
                self.worker
                    .plan
                    .pointer(lane)
                    .copy_to_nonoverlapping(bytes.as_mut_ptr(), size)
            };
            loaded[lane] = u128::from_le_bytes(bytes);
        }
        if self.worker.observer.is_some() {
            self.report_prefixes(access, &whole, op, &loaded);
        }
        for (index, &dst) in op.dst.iter().enumerate() {
            self.gang
                .registers
                .write_lanes(dst, lanes, |lane| (loaded[lane] >> (32 * index)) as u64);
        }
        Ok(())
    }
}
