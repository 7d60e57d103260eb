//! Making user objects, and counting the references to them.

use std::sync::Arc;

use super::prelude::*;
use crate::user_object::UserObject;
use crate::work::HostFunction;

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

fn check_count(count: u32) -> Result {
    valid(count as i32 > 0)
}

/// An object that the program or any graph refers to.
fn find(cpu: &Cpu, handle: Opaque) -> Result<Arc<UserObject>> {
    let mut owners = [&cpu.user_objects]
        .into_iter()
        .chain(cpu.graphs.all().map(|it| &it.objects));
    owners
        .find_map(|owner| owner.get(handle))
        .ok_or(Status::INVALID_VALUE)
}

pub fn cuUserObjectCreate(
    cpu: &mut Cpu,
    handle: &mut Opaque,
    data: *mut c_void,
    destructor: CUhostFn,
    count: u32,
    flags: u32,
) -> Result {
    cpu.usable()?;
    check_count(count).and(valid(flags == NO_DESTRUCTOR_SYNC))?;
    let object = Arc::new(UserObject(HostFunction::plain(destructor, data)?));
    *handle = Opaque(fresh_handle());
    cpu.user_objects.retain(*handle, object, count);
    Ok(())
}

pub fn cuUserObjectRetain(cpu: &mut Cpu, handle: Opaque, count: u32) -> Result {
    let object = check_count(count).and(find(cpu, handle))?;
    cpu.user_objects.retain(handle, object, count);
    Ok(())
}

pub fn cuUserObjectRelease(cpu: &mut Cpu, handle: Opaque, count: u32) -> Result {
    cpu.user_objects.release(handle, count)
}

pub fn cuGraphRetainUserObject(
    cpu: &mut Cpu,
    graph: CUgraph,
    handle: Opaque,
    count: u32,
    flags: u32,
) -> Result {
    cpu.graphs.get(graph).and(valid(flags & !MOVE == 0))?;
    let object = check_count(count).and(find(cpu, handle))?;
    if flags == MOVE {
        cpu.user_objects.release(handle, count)?;
    }
    cpu.graphs
        .get_mut(graph)?
        .objects
        .retain(handle, object, count);
    Ok(())
}

pub fn cuGraphReleaseUserObject(
    cpu: &mut Cpu,
    graph: CUgraph,
    handle: Opaque,
    count: u32,
) -> Result {
    cpu.graphs.get_mut(graph)?.objects.release(handle, count)
}
