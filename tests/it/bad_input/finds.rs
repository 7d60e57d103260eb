//! Inputs within every limit that once panicked, took far too much, or were misread.

use std::sync::Arc;

use ocannl_debug::logging::{LogFilter, VlogSpec};
use ocannl_debug_ptx::{Module, Program};
use ocannl_debug_trace::Trace;

use super::{HEADER, capped, settings_in};

#[test]
fn a_config_file_of_a_megabyte_of_mistakes_is_cheap() {
    capped(|| {
        let each_of_60 = |line: &dyn Fn(usize) -> String| (0..60).map(line).collect::<String>();
        let keys: String = (0..1800).map(|number| format!("k{number}=x,")).collect();
        let (doubts, name) = ("debgu,".repeat(2500), "n".repeat(15_000));
        for text in [
            "a\n".repeat(500_000),
            each_of_60(&|n| format!("[profile.p{n}]\nvlog = {{{keys}}}\n")),
            each_of_60(&|n| format!("[profile.p{n}]\nlog_filter = '{doubts}'\n")),
            format!("ocannl_profile = '{name}'\n")
                + &each_of_60(&|n| format!("[profile.{name}{n}]\n")),
        ] {
            for file in ["dialect", "a.toml"] {
                let said = match settings_in(file, &text) {
                    Ok(settings) => settings.warnings().len(),
                    Err(error) => error.diagnostics().len(),
                };
                assert!((1..=51).contains(&said), "{said}");
            }
        }
    });
}

#[test]
fn a_spec_is_judged_as_it_will_be_used() {
    let vlog = |text: &str| text.parse::<VlogSpec>().map(|spec| spec.to_string());
    assert_eq!(vlog("src/./src/a.rs=1").unwrap(), "a.rs=1");
    assert_eq!(vlog("./default=1,DEFAULT=2").unwrap(), "DEFAULT=1");
    assert!(vlog("app/src/=1").is_err());
    for text in ["::=debug", "main.rs:=debug"] {
        assert!(text.parse::<LogFilter>().is_err(), "{text}");
    }
}

#[test]
fn the_zeros_that_an_initializer_skips_cost_nothing_until_it_is_loaded() {
    capped(|| {
        let sparse = |number| format!(".global .b8 a{number}[2][1 << 29] = {{{{1}}, {{2}}}};");
        let text: String = (0..100).map(sparse).collect();
        let text = format!("{HEADER}.global .u16 small[3][2] = {{{{1}}, {{2, 3}}, {{4}}}};{text}");
        let program = Program::new(Arc::new(Module::parse(&text).unwrap()), vec![0; 101]);
        assert_eq!(program.initializer(0), [1, 0, 0, 0, 2, 0, 3, 0, 4, 0]);
    });
}

#[test]
fn a_catalog_with_no_end_counts_as_damaged() {
    capped(|| {
        let journal = include_bytes!("../../data/trace-v1/debug.journal");
        std::fs::write("debug.journal", journal).unwrap();
        std::os::unix::fs::symlink("/dev/zero", "debug.catalog").unwrap();
        let damage = Trace::open(".".as_ref()).unwrap().damage().concat();
        assert!(damage.contains("debug.catalog is damaged"), "{damage}");
    });
}
