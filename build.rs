//! Links the command so that the same file is also a shared library; see src/main.rs.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("interpreter"), interpreter()? + "\0")?;
    // What a program under `run` may see of us. Anything more could displace its own symbols.
    let functions = env::var("DEP_OCANNL_DEBUG_SYS_EXPORTS")?;
    let script = format!(
        "{{ global: {functions} ocannl_debug_*; InitializeInjectionNvtx*; __gmon_start__; local: *; }};"
    );
    fs::write(out.join("exports"), script)?;
    let exports = format!("-Wl,--version-script={}", out.join("exports").display());
    for argument in [
        "-shared",
        "-l:Scrt1.o",
        // Before glibc 2.34 that file calls into the C library's static part, which needs the list of constructors.
        "-lc",
        "-Wl,--defsym=__init_array_start=ADDR(.init_array)",
        "-Wl,--defsym=__init_array_end=ADDR(.init_array)+SIZEOF(.init_array)",
        "-Wl,-e,_start",
        "-Wl,-Bsymbolic",
        &exports,
    ] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// The path of the target's dynamic loader.
fn interpreter() -> Result<String, env::VarError> {
    // This script's own loader is the right one even where it has an odd path, as under Nix.
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let own = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]))
        .find(|path| path.contains("/ld-linux"));
    let standard = match env::var("CARGO_CFG_TARGET_ARCH")?.as_str() {
        "aarch64" => "/lib/ld-linux-aarch64.so.1",
        _ => "/lib64/ld-linux-x86-64.so.2",
    };
    let is_native = env::var("HOST")? == env::var("TARGET")?;
    let differs = |own: &&str| is_native && fs::canonicalize(standard).ok() != Some(own.into());
    Ok(own.filter(differs).unwrap_or(standard).into())
}
