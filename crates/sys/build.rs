//! Tells the command's build which names its file may export, as a linker's patterns.

#[allow(dead_code)]
#[path = "src/libraries.rs"]
mod libraries;

fn main() {
    let patterns = libraries::ALL.map(|library| format!("{}[A-Z]*;", library.prefix));
    println!("cargo::rerun-if-changed=src/libraries.rs");
    println!("cargo::metadata=exports={}", patterns.join(" "));
}
