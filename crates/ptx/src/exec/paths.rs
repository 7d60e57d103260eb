//! The choice of which of a gang's lanes go next.
//!
//! Lanes that diverge become *paths*. The path with the lowest program counter runs, and paths that
//! reach the same place merge, which with the order that lowering gives the code is where the source
//! program's branches join. A path that keeps polling memory steps aside, so that whichever lane it
//! waits for gets to run.

use super::gang::Gang;
use super::mask::Mask;
use crate::observer::Waiting;

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub pc: usize,
    pub mask: Mask,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Ready once everything else has had its turn.
    Aside,
    Barrier {
        id: u32,
        threads: u32,
    },
    Collective,
}

impl State {
    pub fn waiting(self) -> Option<Waiting> {
        match self {
            State::Ready | State::Aside => None,
            State::Barrier { id, .. } => Some(Waiting::Barrier(id)),
            State::Collective => Some(Waiting::Warp),
        }
    }
}

impl Gang {
    /// Sets lanes aside, with any that are in the same state at the same place.
    #[inline(always)]
    pub fn park(&mut self, pc: usize, mask: Mask, state: State) {
        match self
            .paths
            .iter_mut()
            .find(|path| path.pc == pc && path.state == state)
        {
            Some(path) => path.mask = path.mask | mask,
            None => self.paths.push(Path { pc, mask, state }),
        }
    }

    /// Lets those of `lanes` that wait in a state that `waits` accepts go on to the next operation.
    pub fn resume(&mut self, lanes: Mask, waits: impl Fn(&Path) -> bool) {
        while let Some(index) = self
            .paths
            .iter()
            .position(|path| waits(path) && !(path.mask & lanes).is_empty())
        {
            let path = self.paths.swap_remove(index);
            if !(path.mask & !lanes).is_empty() {
                self.paths.push(Path {
                    mask: path.mask & !lanes,
                    ..path
                });
            }
            self.park(path.pc + 1, path.mask & lanes, State::Ready);
        }
    }

    /// Takes the ready lanes that are furthest behind, and says where they are.
    #[inline(always)]
    pub fn take_earliest(&mut self) -> Option<(usize, Mask)> {
        let ready = self.paths.iter().filter(|path| path.state == State::Ready);
        let pc = ready.map(|path| path.pc).min()?;
        Some((pc, self.take_ready(pc)))
    }

    /// Takes the lanes that are ready at `pc`, of which there must be some.
    #[inline(always)]
    fn take_ready(&mut self, pc: usize) -> Mask {
        let is_there = |path: &Path| path.pc == pc && path.state == State::Ready;
        let index = self.paths.iter().position(is_there).expect("a path");
        let mask = self.paths[index].mask;
        // To swap the last one with itself would be slow, as it has often just been written.
        if index + 1 == self.paths.len() {
            self.paths.pop();
        } else {
            self.paths.swap_remove(index);
        }
        mask
    }

    /// Chooses who goes on when some lanes at `pc` have reached or passed the earliest of the others.
    #[inline(always)]
    pub fn meet(&mut self, pc: usize, mask: Mask, earliest: usize) -> (usize, Mask) {
        let waiting = self.take_ready(earliest);
        if pc == earliest {
            return (pc, mask | waiting);
        }
        self.park(pc, mask, State::Ready);
        (earliest, waiting)
    }
}
