//! `ocannl tensor`: finds a buffer by what the user calls it, and prints it.

use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{self, model};
use ocannl_debug_layer::tensor::{self, Element, Layout, Tensor, element_of};
use ocannl_debug_trace::op::{Arg, BufferId, Place, Subject};

use super::commands::{Reply, buffer_of, split_word};
use super::stops::{self, Launched};

pub(super) fn print(arguments: &str) -> Reply {
    let (name, layout) = split_word(arguments);
    let (buffer, offset) = locate(name)?;
    let available = buffer
        .new
        .bytes
        .checked_sub(offset)
        .ok_or("that is past the end of the buffer")?;
    let layout = match layout.parse::<Element>() {
        Ok(element) => Layout::flat(element, available),
        Err(_) if !layout.is_empty() => layout.parse::<Layout>()?,
        Err(_) => match tensor::device::layout_of(&buffer, inferred_element(buffer.new.buffer)) {
            whole if offset == 0 => whole,
            whole => Layout::flat(whole.element, available),
        },
    };
    if layout.bytes() > available {
        return Err(format!(
            "{layout} takes {} bytes, but {name} has {available}",
            layout.bytes()
        )
        .into());
    }
    let bytes = read(buffer.start + offset, layout.bytes())?;
    Ok(Tensor::from_bytes(layout.element, bytes, layout.shape)?
        .named(name)
        .to_string())
}

/// The live buffer, and the offset in it, that `NAME`, `buf#2`, `2`, `arg1` or `0x…` stands for.
/// Each may be followed by `+BYTES`.
fn locate(text: &str) -> Reply<(Buffer, u64)> {
    let with_offset = text
        .rsplit_once('+')
        .and_then(|(name, offset)| Some((name, offset.parse().ok()?)));
    let (name, offset): (_, u64) = with_offset.unwrap_or((text, 0));
    let launched = stops::latest_launch();
    let model = model();
    let start_of = |id| Some(model.buffers.get(id)?.start);
    let by_name = || {
        let named = model
            .buffers
            .live()
            .filter(|buffer| Subject::Buffer(buffer.new.buffer).text(&*model).to_string() == name);
        named
            .max_by_key(|buffer| buffer.new.buffer)
            .map(|buffer| buffer.start)
    };
    let by_number = || {
        start_of(BufferId(
            name.strip_prefix("buf#").unwrap_or(name).parse().ok()?,
        ))
    };
    let by_address = || u64::from_str_radix(name.strip_prefix("0x")?, 16).ok();
    let by_argument = || match launched?
        .launch
        .args?
        .get(name.strip_prefix("arg")?.parse::<usize>().ok()?)?
    {
        Arg::Pointer(Place::Buffer { buffer, offset }) => Some(start_of(*buffer)? + offset),
        _ => None,
    };
    let address = by_name()
        .or_else(by_number)
        .or_else(by_address)
        .or_else(by_argument);
    match address.and_then(|address| Some((model.buffers.holding(address)?, address))) {
        Some((
            Buffer {
                freed_at: Some(stack),
                ..
            },
            _,
        )) => Err(format!("{name} was freed at {stack}").into()),
        Some((buffer, address)) => Ok((*buffer, (address - buffer.start).saturating_add(offset))),
        None => Err(format!("`{name}` is no live buffer; `ocannl buffers` lists them").into()),
    }
}

/// The type that the latest launch's kernel uses the buffer as.
fn inferred_element(id: BufferId) -> Option<Element> {
    let Launched { launch, kernel, .. } = stops::latest_launch()?;
    let index = launch
        .args?
        .iter()
        .position(|arg| buffer_of(arg) == Some(id))?;
    element_of(kernel.usage()?.of_param(index).next()?.element?)
}

fn read(address: u64, bytes: u64) -> Reply<Vec<u8>> {
    // Going around our own driver still works after a fault, and in the middle of a launch.
    #[cfg(feature = "executor")]
    if let Some(contents) = ocannl_debug_cpu::inspect(address, bytes) {
        return Ok(contents);
    }
    let driver = driver::connected().ok_or("the program has made no driver call")?;
    Ok(tensor::device::read(driver, address, bytes)
        .map_err(|status| format!("cannot copy from the device: {status}"))?)
}
