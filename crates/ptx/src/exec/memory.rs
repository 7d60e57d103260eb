//! The memory that a kernel may touch, as windows from its addresses onto the host's. No access
//! reaches the host but through one, so a faulty kernel cannot harm the process.

use super::gang::Run;
use crate::error::{BadAccess, FaultKind};
use crate::launch::{Memory, Region};
use crate::observer::AccessKind;
use crate::types::{Space, window};

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub space: Space,
    pub start: u64,
    pub len: u64,
    pub host: *mut u8,
    /// How far apart the lanes' own copies are, in local memory.
    pub lane_stride: usize,
}

impl Window {
    const NOWHERE: Window = Window {
        space: Space::Global,
        start: 0,
        len: 0,
        host: std::ptr::null_mut(),
        lane_stride: 0,
    };

    /// The highest offset at which `size` bytes fit.
    #[inline(always)]
    pub fn last_offset(&self, size: u64) -> Option<u64> {
        self.len.checked_sub(size)
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u64) -> bool {
        self.last_offset(size)
            .is_some_and(|last| address.wrapping_sub(self.start) <= last)
    }

    /// Where `address` would be for `lane`. It is valid if the window holds the address.
    #[inline(always)]
    pub fn pointer(&self, address: u64, lane: usize) -> *mut u8 {
        self.host
            .wrapping_add(address.wrapping_sub(self.start) as usize)
            .wrapping_add(lane * self.lane_stride)
    }
}

/// The regions that a worker used last.
pub struct Regions {
    recent: [Window; 12],
    oldest: usize,
}

impl Default for Regions {
    fn default() -> Regions {
        Regions {
            recent: [Window::NOWHERE; _],
            oldest: 0,
        }
    }
}

impl Regions {
    #[inline(always)]
    fn find(&mut self, memory: &dyn Memory, address: u64) -> Window {
        match self
            .recent
            .iter()
            .find(|window| address.wrapping_sub(window.start) < window.len)
        {
            Some(&window) => window,
            None => self.fetch(memory, address),
        }
    }

    #[cold]
    fn fetch(&mut self, memory: &dyn Memory, address: u64) -> Window {
        let Some(Region { start, len, host }) = memory.region(address) else {
            return Window::NOWHERE;
        };
        let window = Window {
            start,
            len,
            host,
            ..Window::NOWHERE
        };
        self.recent[self.oldest] = window;
        self.oldest = (self.oldest + 1) % self.recent.len();
        window
    }
}

/// What an instruction wants of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// `None` for generic addresses.
    pub space: Option<Space>,
    pub size: u64,
    /// A power of two.
    pub alignment: u64,
    pub kind: AccessKind,
}

impl Request {
    #[inline(always)]
    pub fn is_allowed_in(&self, space: Space) -> bool {
        use AccessKind::*;
        matches!(
            (self.kind, space),
            (Load, _) | (_, Space::Global | Space::Shared) | (Store, Space::Local)
        )
    }

    /// The space that `address` points into, and the address within it.
    pub fn place(&self, address: u64) -> (Space, u64) {
        match self.space {
            // A GPU uses only the low half of these.
            Some(space @ (Space::Shared | Space::Local)) => (space, address as i32 as u64),
            Some(Space::Param) => (Space::Param, address.wrapping_sub(window::PARAM)),
            Some(space) => (space, address),
            None => Space::split(address),
        }
    }
}

impl Run<'_, '_> {
    /// The window that `address` is in or nearest to. It may be empty.
    #[inline(always)]
    pub fn window(&mut self, space: Option<Space>, address: u64) -> Window {
        let start = |space_of_address: Space| {
            if space.is_none() {
                space_of_address.generic_offset()
            } else {
                0
            }
        };
        match space.unwrap_or_else(|| Space::of_generic(address)) {
            Space::Shared => Window {
                start: start(Space::Shared),
                ..self.shared
            },
            Space::Local => Window {
                start: start(Space::Local),
                ..self.local
            },
            Space::Global | Space::Const => self.worker.regions.find(self.job.memory, address),
            Space::Param => {
                let params = self.job.launch.params;
                Window {
                    space: Space::Param,
                    start: window::PARAM,
                    len: params.len() as u64,
                    host: params.as_ptr().cast_mut(),
                    lane_stride: 0,
                }
            }
        }
    }

    /// Checks one lane's access. This is the definition that the checks of whole warps must match.
    #[inline]
    pub fn locate(
        &mut self,
        request: &Request,
        address: u64,
        lane: usize,
    ) -> Result<*mut u8, FaultKind> {
        let (space, within) = request.place(address);
        let address = if matches!(request.space, Some(Space::Shared | Space::Local)) {
            within
        } else {
            address
        };
        let window = self.window(request.space, address);
        let bad = BadAccess {
            space,
            address: within,
            size: request.size as u32,
            write: request.kind != AccessKind::Load,
        };
        if !window.holds(address, 1) {
            Err(FaultKind::OutOfBounds(bad))
        } else if address & (request.alignment - 1) != 0 {
            let size = request.size.max(request.alignment) as u32;
            Err(FaultKind::Misaligned(BadAccess { size, ..bad }))
        } else if !window.holds(address, request.size) {
            Err(FaultKind::OutOfBounds(bad))
        } else if !request.is_allowed_in(space) {
            Err(FaultKind::WrongSpace(bad))
        } else {
            Ok(window.pointer(address, lane))
        }
    }
}
