//! Where a value that is not finite arose, and how a finding tells that.

use std::fmt::Write;
use std::rc::Rc;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{Listing, Site, Space};
use ocannl_debug_trace::op::BufferId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Oddity;
use crate::check::Draft;
use crate::check::findings::words::{self, Target, Who};
use crate::check::preview::When;
use crate::params;

/// For how many buffers the last maker of an infinity is kept.
const REMEMBERED: usize = 1024;

/// What last stored an infinity of its own making in each buffer, in words.
pub type Infinities = Mutex<FxHashMap<BufferId, String>>;

/// Keeps what made the infinity at `address`.
pub fn remember(infinities: &Infinities, address: u64, maker: String) {
    let buffer = model().buffers.holding(address).map(|it| it.new.buffer);
    let mut infinities = infinities.lock();
    if infinities.len() >= REMEMBERED {
        infinities.clear();
    }
    infinities.extend(buffer.map(|buffer| (buffer, maker)));
}

/// Where a value that is not finite arose.
pub struct Birth {
    pub oddity: Oddity,
    /// One lane.
    pub site: Site,
    pub when: When,
    pub how: How,
}

pub enum How {
    Computed {
        /// Whether it stands for a logarithm of a negative number.
        is_logarithm: bool,
        operands: Vec<f64>,
        result: f64,
        infinity: Option<Rc<Birth>>,
    },
    Constant,
    Argument(u32),
    Loaded(u64),
}

/// Tells the origins of one launch.
pub struct Narrator<'a> {
    pub run: &'a Execution<'a>,
    pub listing: &'a Listing,
    pub infinities: &'a Infinities,
}

impl Narrator<'_> {
    /// Reports that `count` values like this one went to global memory, the first to `address`.
    pub fn report(&self, origin: &Birth, store: Site, address: u64, count: u64) {
        let run = self.run;
        let Target {
            name,
            offset,
            history,
        } = Target::of(run, self.listing, Space::Global, address);
        let (who, noun) = (Who::first(run, origin.site), origin.oddity.noun());
        let stored = words::line(&self.listing.location(store.instruction));
        Draft::new(
            origin.oddity.check().word(),
            "made",
            format!(
                "kernel `{}` made {noun}, and stored it in {name}",
                run.name()
            ),
        )
        .note(format!("{}, in {who}", self.account(origin)))
        .notes(self.infinity_notes(origin))
        .note(format!(
            "stored at offset {offset}, at {stored}, by {}",
            Who::first(run, store).among(count)
        ))
        .notes(history)
        .count(count)
        .when(origin.when)
        .in_kernel(run, &self.listing.location(origin.site.instruction), who)
        .report();
    }

    /// What happened at an origin, such as `` `div.rn.f32` of 0.0, 0.0 gave NaN ``.
    fn account(&self, origin: &Birth) -> String {
        match &origin.how {
            How::Computed {
                is_logarithm: true, ..
            } => "the logarithm of a negative number gave NaN".into(),
            How::Computed {
                operands, result, ..
            } => {
                let show = |number: &f64| {
                    if f64::from(*number as f32) == *number {
                        format!("{:?}", *number as f32)
                    } else {
                        format!("{number:?}")
                    }
                };
                let operands: Vec<_> = operands.iter().map(show).collect();
                let of = if operands.is_empty() {
                    String::new()
                } else {
                    format!(" of {}", operands.join(", "))
                };
                format!(
                    "`{}`{of} gave {result:?}",
                    self.listing.opcode(origin.site.instruction)
                )
            }
            How::Constant => format!(
                "`{}` took it from a constant",
                self.listing.opcode(origin.site.instruction)
            ),
            How::Argument(offset) => {
                words::in_argument(params::locate(self.run.kernel(), *offset).0)
            }
            &How::Loaded(address) => {
                let Target { name, offset, .. } =
                    Target::of(self.run, self.listing, Space::Global, address);
                format!("it was read from {name} at offset {offset}")
            }
        }
    }

    fn infinity_notes(&self, origin: &Birth) -> Vec<String> {
        let How::Computed {
            infinity: Some(infinity),
            ..
        } = &origin.how
        else {
            return Vec::new();
        };
        let mut note = format!("the infinity: {}", self.account(infinity));
        if !matches!(infinity.how, How::Argument(_)) {
            let _ = write!(
                note,
                ", at {}",
                words::quoted_line(self.run, &self.listing.location(infinity.site.instruction))
            );
        }
        let maker = match infinity.how {
            How::Loaded(address) => model()
                .buffers
                .holding(address)
                .map(|buffer| buffer.new.buffer),
            _ => None,
        };
        let infinities = self.infinities.lock();
        [note]
            .into_iter()
            .chain(maker.and_then(|buffer| infinities.get(&buffer).cloned()))
            .collect()
    }

    /// Keeps the origin of an infinity, for a NaN that a later launch may make of it.
    pub fn remember(&self, origin: &Birth, address: u64) {
        let line = words::line(&self.listing.location(origin.site.instruction));
        let text = format!(
            "kernel `{}` had stored one there: {}, at {line}",
            self.run.name(),
            self.account(origin)
        );
        remember(self.infinities, address, text);
    }
}
