//! The strings that a program gives NVTX. Each pointer is tried before it is read.

use std::collections::BTreeMap;

use ocannl_debug_sys::host::peek;
use parking_lot::Mutex;

/// A longer one is cut to so many characters.
const LONGEST: usize = 200;

/// The registered strings and the names of domains. A handle is an index, from 1.
static REGISTERED: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn terminated<const SIZE: usize>(start: usize) -> impl Iterator<Item = [u8; SIZE]> {
    let reader = peek::Reader::default();
    let read = move |address| {
        let mut unit = [0; SIZE];
        (reader.read(address, &mut unit) && unit != [0; SIZE]).then_some(unit)
    };
    // A character takes at most four bytes.
    let units = (start..=usize::MAX).step_by(SIZE).take(4 * LONGEST / SIZE);
    units.map_while(read)
}

pub fn narrow(start: usize) -> String {
    let bytes = Vec::from_iter(terminated::<1>(start).flatten());
    let text = String::from_utf8_lossy(&bytes);
    text.chars().take(LONGEST).collect()
}

pub fn wide(start: usize) -> String {
    let decode =
        |unit| char::from_u32(u32::from_ne_bytes(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
    terminated::<4>(start).map(decode).collect()
}

/// Gives a text a handle. A domain is known by its name, so the same text gets the same one.
pub fn register(text: String) -> usize {
    static HANDLES: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
    *HANDLES.lock().entry(text).or_insert_with_key(|text| {
        let mut all = REGISTERED.lock();
        all.push(text.clone());
        all.len()
    })
}

pub fn registered(handle: usize) -> String {
    let all = REGISTERED.lock();
    all.get(handle.wrapping_sub(1)).cloned().unwrap_or_default()
}

/// An `nvtxMessageValue_t` at `value`, whose `nvtxMessageType_t` is at `kind`.
pub fn message(kind: usize, value: usize) -> String {
    let read = match peek::word(kind).map(|it| it as u32) {
        Some(1) => narrow,
        Some(2) => wide,
        Some(3) => registered,
        _ => return String::new(),
    };
    peek::word(value).map(read).unwrap_or_default()
}

/// The message of an `nvtxEventAttributes_t`.
pub fn of_event(attributes: usize) -> String {
    message(attributes.wrapping_add(32), attributes.wrapping_add(40))
}
