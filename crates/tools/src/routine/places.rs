//! Addresses as a kernel's author would write them: `y[3]`, `weights[1,2]`, `tile[17]`.

use std::collections::BTreeMap;
use std::fmt::Write;

use ocannl_debug_core::logging::Escaped;
use ocannl_debug_layer::driver::model;
use ocannl_debug_ptx::{LaneValues, Listing, Program, Space};
use ocannl_debug_sys::host::short_name;
use ocannl_debug_trace::op::{Element, Layout, Subject};

use super::given::Given;
use super::pattern::{Form, Pattern};

/// A buffer or a variable.
struct Region {
    end: u64,
    /// Already escaped.
    name: String,
    /// What was declared, or else inferred.
    layout: Option<Layout>,
}

/// What one launch can address, by where it starts. Buffers are added as they are met.
pub struct Places {
    device: BTreeMap<u64, Region>,
    shared: BTreeMap<u64, Region>,
}

fn variable(symbol: &str, start: u64, size: u64) -> (u64, Region) {
    let name = Escaped(&short_name(symbol)).to_string();
    (
        start,
        Region {
            end: start.saturating_add(size),
            name,
            layout: None,
        },
    )
}

fn holding(regions: &BTreeMap<u64, Region>, address: u64) -> Option<(u64, &Region)> {
    let (&start, region) = regions.range(..=address).next_back()?;
    (address < region.end).then_some((start, region))
}

impl Places {
    pub fn new(program: &Program, listing: &Listing, given: &[Given]) -> Self {
        let globals = program.module().globals().iter().zip(program.addresses());
        let shared = listing.shared_variables().into_iter();
        let or_dynamic = |size| if size == 0 { u64::MAX } else { size };
        let mut places = Self {
            device: globals
                .map(|(global, &start)| variable(&global.name, start, global.size))
                .collect(),
            shared: shared
                .map(|it| variable(&it.name, it.offset, or_dynamic(it.size)))
                .collect(),
        };
        given
            .iter()
            .for_each(|given| places.add_buffer(given.buffer.start, given.element));
        places
    }

    fn add_buffer(&mut self, address: u64, inferred: Option<Element>) {
        let model = model();
        if let Some(buffer) = model.buffers.holding(address) {
            let id = buffer.new.buffer;
            let name = Escaped(&Subject::Buffer(id).text(&*model).to_string()).to_string();
            let flat = inferred.map(|element| Layout::flat(element, buffer.new.bytes));
            let layout = model.layout(id).cloned().or(flat);
            self.device.insert(
                buffer.start,
                Region {
                    end: buffer.end(),
                    name,
                    layout,
                },
            );
        }
    }

    /// Writes the place of an access to `width` bytes. Returns the type of what is there, if that
    /// is known and the access is to whole entries.
    pub fn write(
        &mut self,
        out: &mut Pattern,
        space: Space,
        addresses: &LaneValues,
        width: u32,
    ) -> Option<Element> {
        let address = addresses[out.lane];
        let found = match space {
            Space::Global | Space::Const => match holding(&self.device, address) {
                None => {
                    self.add_buffer(address, None);
                    holding(&self.device, address)
                }
                found => found,
            },
            Space::Shared => holding(&self.shared, address),
            Space::Local | Space::Param => None,
        };
        let Some((start, Region { end, name, layout })) = found else {
            out.narrow_by(addresses, |other| other == address);
            _ = write!(out.text, "{space}[{address:#x}]");
            return None;
        };
        let width = u64::from(width);
        let size = layout.as_ref().map_or(width, |it| it.element.size() as u64);
        // Sizes are powers of two.
        let is_whole = |address: u64| ((address - start) | width) & (size - 1) == 0;
        out.narrow_by(addresses, |other| {
            (start..*end).contains(&other) && is_whole(other) == is_whole(address)
        });
        let offsets = addresses.map(|address| address.wrapping_sub(start));
        out.push(name);
        if !is_whole(address) {
            out.push("[byte ");
            out.push_values(Form::Count, &offsets);
            out.push("]");
            return None;
        }
        let indices = offsets.map(|offset| offset >> size.trailing_zeros());
        out.push("[");
        match layout {
            _ if width > size => {
                out.push_values(Form::Count, &indices);
                out.push("..");
                out.push_values(
                    Form::Count,
                    &indices.map(|it| it.wrapping_add(width / size)),
                );
            }
            Some(layout) if layout.shape.len() > 1 => {
                let indices = indices.map(|flat| layout.index_of(flat as usize));
                for axis in 0..layout.shape.len() {
                    out.push(if axis > 0 { "," } else { "" });
                    out.push_values(Form::Count, &indices.each_ref().map(|it| it[axis] as u64));
                }
            }
            _ => out.push_values(Form::Count, &indices),
        }
        out.push("]");
        layout.as_ref().map(|layout| layout.element)
    }
}
