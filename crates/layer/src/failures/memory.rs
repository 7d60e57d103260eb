//! An allocation that failed: what holds the memory.

use std::collections::HashMap;
use std::fmt::Write;

use ocannl_debug_trace::op::{Allocation, MemoryKind, Size};

use super::{Explanation, site};
use crate::driver::{self, Call, model};

const LISTED: usize = 10;

/// Frameworks run out of memory on purpose, to size their caches. So there is nothing to say when
/// nobody was following the allocations.
pub(super) fn explain(call: &Call<'_>, wanted: &Allocation) -> Option<Explanation> {
    if !driver::follows_lifetimes() {
        return None;
    }
    let is_pinned = |new: &Allocation| new.kind == MemoryKind::Pinned;
    let rivals: Vec<_> = {
        let model = model();
        let device = model.device_of(wanted.context);
        let competes = |new: &Allocation| {
            is_pinned(new) == is_pinned(wanted)
                && (is_pinned(new) || model.device_of(new.context) == device)
        };
        model
            .buffers
            .live()
            .filter(|buffer| competes(&buffer.new))
            .copied()
            .collect()
    };
    let mut by_site = HashMap::<_, (u64, u64)>::new();
    for buffer in &rivals {
        let (bytes, count) = by_site.entry(buffer.allocated_at.map(site)).or_default();
        *bytes += buffer.new.bytes;
        *count += 1;
    }
    let mut sites: Vec<_> = by_site.into_iter().collect();
    sites.sort_by(|(a_site, a), (b_site, b)| b.cmp(a).then(a_site.cmp(b_site)));

    let mut notes = Vec::new();
    if let Some((free, total)) = call.driver.memory().filter(|_| !is_pinned(wanted)) {
        notes.push(format!(
            "the device has {} free of {}",
            Size(free),
            Size(total)
        ));
    }
    let held = Size(rivals.iter().map(|buffer| buffer.new.bytes).sum());
    let mut list = format!(
        "the program holds {held} in {}",
        buffers(rivals.len() as u64)
    );
    for (place, (bytes, count)) in sites.iter().take(LISTED) {
        let place = place.as_deref().unwrap_or("a place that was not logged");
        let _ = write!(
            list,
            "\n    {:>10} in {} from {place}",
            Size(*bytes).to_string(),
            buffers(*count)
        );
    }
    if sites.len() > LISTED {
        let _ = write!(
            list,
            "\n    and less from each of {} other places",
            sites.len() - LISTED
        );
    }
    notes.push(list);
    Some(Explanation {
        headline: format!("out of memory: cannot allocate {}", Size(wanted.bytes)),
        notes,
    })
}

fn buffers(count: u64) -> String {
    format!("{count} buffer{}", if count == 1 { "" } else { "s" })
}
