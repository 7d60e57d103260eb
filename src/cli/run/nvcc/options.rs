//! Reads nvcc's command line and its answer to `--version`, and works out what to change in them.

use ocannl_debug_layer::nvrtc::WITH_LINES;

/// With one of these, nvcc refuses another target.
const SINGLE_TARGET: [&str; 16] = [
    "-dlto",
    "--dlink-time-opt",
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-optix-ir",
    "--optix-ir",
    "-ltoir",
    "--ltoir",
    "-E",
    "--preprocess",
    "-M",
    "--generate-dependencies",
    "-MM",
    "--generate-nonsystem-dependencies",
];

/// Each version that cudarc knows is a feature in its `manifest`, such as `cuda-12080`.
pub fn with_known_release(answer: &str, manifest: &str) -> Option<String> {
    let release = answer.split_once("release ")?.1.split_once(',')?.0;
    let (major, minor) = release.split_once('.')?;
    let is_known = |minor: &u8| manifest.contains(&format!("cuda-{major}{minor:02}0"));
    let known = (0..=minor.parse().ok()?).rfind(is_known)?;
    Some(answer.replace(
        &format!("release {release}"),
        &format!("release {major}.{known}"),
    ))
}

pub fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_default()
}

/// The values of an option, which follow a `=` or stand in the next word.
pub fn values<'a>(words: &'a [String], names: [&'a str; 2]) -> impl Iterator<Item = &'a str> {
    (0..words.len()).filter_map(move |index| match words[index].split_once('=') {
        Some((name, value)) if names.contains(&name) => Some(value),
        _ => words
            .get(index + 1)
            .filter(|_| names.contains(&&*words[index]))
            .map(|it| &**it),
    })
}

/// The options that a command lacks.
pub fn additions(words: &[String], target: u32) -> Vec<String> {
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&&**word));
    let mut added = Vec::new();
    if !has(&WITH_LINES) {
        added.push("-lineinfo".into());
    }
    let for_host = values(words, ["-Xcompiler", "--compiler-options"]);
    let mut for_host = for_host.flat_map(|list| list.split([',', ' ', '"']));
    if !has(&["-g", "--debug"]) && !for_host.any(|option| option.starts_with("-g")) {
        added.push("-Xcompiler=-g1".into());
    }
    if let Some(number) = missing_ptx(words, target).filter(|_| !has(&SINGLE_TARGET)) {
        added.push(format!(
            "-gencode=arch=compute_{number},code=compute_{number}"
        ));
    }
    added
}

/// For a command that keeps no PTX, the one of its virtual architectures that suits `target` best.
fn missing_ptx(words: &[String], target: u32) -> Option<String> {
    let pairs =
        values(words, ["-gencode", "--generate-code"]).filter_map(|it| it.split_once("code="));
    let mut pairs: Vec<(&str, &str)> = pairs.collect();
    let native = format!("compute_{target}");
    let code = values(words, ["-code", "--gpu-code"])
        .collect::<Vec<_>>()
        .join(",");
    match values(words, ["-arch", "--gpu-architecture"]).last() {
        Some("native") => pairs.push((&native, "")),
        Some(architecture) if !code.is_empty() => pairs.push((architecture, &code)),
        // By itself, any other asks for PTX too.
        Some(_) => return None,
        None => {}
    }
    if pairs.iter().any(|(_, code)| code.contains("compute_")) {
        return None;
    }
    let names = pairs.iter().filter_map(|(architecture, _)| {
        let (_, rest) = architecture.split_once("compute_")?;
        rest.split(|c: char| !c.is_ascii_alphanumeric()).next()
    });
    // The newest that the device could run, or else the oldest.
    let fit = |name: &&str| {
        let number: u32 = name
            .trim_end_matches(char::is_alphabetic)
            .parse()
            .unwrap_or(0);
        (number > target, number.abs_diff(target))
    };
    names.min_by_key(fit).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_is_added_only_where_none_would_be_kept() {
        for (command, expected) in [
            ("", None),
            ("-arch=sm_86", None),
            ("-arch all-major", None),
            ("-arch=native", Some("80")),
            ("-arch=native -dlto", None),
            ("-gencode arch=compute_86,code=sm_86", Some("86")),
            (
                "--generate-code=arch=compute_90a,code=[sm_90a]",
                Some("90a"),
            ),
            (
                "--generate-code=arch=compute_75,code=[compute_75,sm_75]",
                None,
            ),
            ("-arch=compute_75 -code=sm_75,sm_80", Some("75")),
            ("-arch compute_75 -code sm_75,compute_75", None),
            (
                "-gencode=arch=compute_70,code=sm_70 -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_86,code=sm_86",
                Some("75"),
            ),
            ("--ptx -gencode arch=compute_86,code=sm_86", None),
        ] {
            let added = additions(&split(&format!("-g -G {command} a.cu")), 80);
            let expected =
                expected.map(|it| format!("-gencode=arch=compute_{it},code=compute_{it}"));
            assert_eq!(added, Vec::from_iter(expected), "{command}");
        }
    }

    #[test]
    fn cudarc_hears_of_the_newest_release_that_it_knows() {
        let manifest = "cuda-12080 = []\ncuda-13000 = []\ncuda-13020 = []";
        for (installed, told) in [
            ("13.5", Some("13.2")),
            ("13.0", Some("13.0")),
            ("14.1", None),
            ("13.536870913", None),
        ] {
            let answer =
                |release| format!("Cuda compilation tools, release {release}, V{installed}.37");
            assert_eq!(
                with_known_release(&answer(installed), manifest),
                told.map(answer)
            );
        }
    }

    #[test]
    fn lines_are_added_unless_the_user_has_chosen() {
        for (command, expected) in [
            ("-O3", "-lineinfo -Xcompiler=-g1"),
            ("-G -Xcompiler -fPIC,-g0", ""),
            ("--generate-line-info -Xcompiler=-Wall", "-Xcompiler=-g1"),
            ("-g", "-lineinfo"),
        ] {
            assert_eq!(
                additions(&split(command), 80).join(" "),
                expected,
                "{command}"
            );
        }
    }
}
