//! What a gang starts with: once for a launch its shape, constants and prologue, and then for each
//! block the little that differs.

use super::affine::Affine;
use super::coordinates;
use super::gang::{Gang, stack_stride};
use super::grid::Job;
use super::mask::{Geometry, Mask};
use super::memo::Memo;
use super::paths::{Path, State};
use super::spin::SpinDetector;
use crate::ir::{Constant, Reg, Special};
use crate::observer::BlockId;

impl Gang {
    /// Gets ready to run these threads of any block of the job.
    pub fn prepare(&mut self, job: &Job<'_>, first_thread: usize, lanes: usize) {
        let (code, launch) = (&job.executable.code, job.launch);
        self.first_thread = first_thread;
        self.stacks = vec![0; lanes * stack_stride(code.stack_bytes) / 16];
        self.memos.clear();
        self.memos
            .resize(job.executable.prepared.memos, Memo::default());
        self.calls.clear();
        self.calls
            .resize(if code.callees.is_empty() { 0 } else { lanes }, Vec::new());

        let [first, last] = [first_thread, first_thread + lanes - 1]
            .map(|thread| coordinates(thread as u64, launch.block));
        let one_row = first[1..] == last[1..];
        // A block that is one thread wide is as good as a line along y.
        let is_column = launch.block[0] == 1 && first[2] == last[2];
        let whole_rows = !one_row
            && !is_column
            && first[0] == 0
            && lanes.is_multiple_of(launch.block[0] as usize);
        // Where the block has no rows to follow, a row is a warp, which makes a lane's number linear too.
        let width = if whole_rows {
            launch.block[0] as usize
        } else if lanes.is_multiple_of(32) {
            32
        } else {
            lanes
        };
        let geometry = Geometry::new(width, lanes / width);
        self.registers.reset(&code.slots, geometry, job.vectors);
        self.everyone.select(Mask::first(lanes), &geometry);
        self.everyone.everyone = true;
        let linear = |base: usize, dx, dy: usize| Affine {
            base: base as u64,
            dx,
            dy: if width == lanes { 0 } else { dy as u64 },
        };

        for (index, slot) in code.slots.iter().enumerate() {
            let reg = Reg::new(index);
            let value = match slot.constant {
                Some(Constant::Bits(bits)) => Affine::uniform(bits),
                Some(Constant::Param { offset, ty }) => {
                    let bytes = launch.params.get(offset as usize..).unwrap_or_default();
                    Affine::uniform(ty.extend_bytes(bytes))
                }
                Some(Constant::Special(
                    special @ (Special::Thread(_)
                    | Special::Lane
                    | Special::Warp
                    | Special::LaneMask { .. }),
                )) => {
                    let (start, one_layer) = (
                        job.special(special, first_thread) as usize,
                        first[2] == last[2],
                    );
                    match special {
                        Special::Thread(0) if is_column => linear(0, 0, 0),
                        Special::Thread(1) if is_column => linear(start, 1, width),
                        Special::Thread(0) if whole_rows => linear(0, 1, 0),
                        Special::Thread(0) if one_row => linear(start, 1, width),
                        Special::Thread(1) if one_row => linear(start, 0, 0),
                        Special::Thread(1) if whole_rows && one_layer => linear(start, 0, 1),
                        Special::Thread(2) if one_layer => linear(start, 0, 0),
                        Special::Lane if lanes <= 32 || width == 32 => linear(0, 1, width % 32),
                        Special::Warp if lanes <= 32 || width == 32 => linear(start, 0, width / 32),
                        _ => {
                            self.registers.write_lanes(reg, self.everyone.mask, |lane| {
                                job.special(special, first_thread + lane)
                            });
                            continue;
                        }
                    }
                }
                Some(Constant::Special(special)) => Affine::uniform(job.special(special, 0)),
                _ => continue,
            };
            self.registers.set(reg, value);
        }

        for computation in &job.executable.prepared.prologue {
            computation.run(&mut self.registers, &self.everyone);
        }
        let holds = |&reg: &Reg| self.registers.true_lanes(reg, self.everyone.warps);
        self.settled.clear();
        self.settled
            .extend(job.executable.prepared.settled.iter().map(holds));
    }

    pub fn start(&mut self, job: &Job<'_>, block: BlockId) {
        let executable = job.executable;
        executable
            .prepared
            .lasting
            .iter()
            .for_each(|&reg| self.registers.set(reg, Affine::default()));
        for &(reg, axis) in &executable.prepared.block_coordinates {
            self.registers
                .set(reg, Affine::uniform(block.coordinates[axis].into()));
        }
        self.calls.iter_mut().for_each(Vec::clear);
        (self.live, self.turns, self.spin) = (self.everyone.mask, 0, SpinDetector::default());
        self.paths.clear();
        self.paths.push(Path {
            pc: executable.code.entry.index(),
            mask: self.live,
            state: State::Ready,
        });
    }
}
