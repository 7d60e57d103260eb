//! The samples are the output of NVIDIA's own tools: see `scripts/make-images.py`.

use super::*;

macro_rules! sample {
    ($name:literal) => {
        include_bytes!(concat!("../../tests/data/", $name)).as_slice()
    };
}

const FATBINS: [&[u8]; 3] = [
    sample!("plain.fatbin"),
    sample!("lz4.fatbin"),
    sample!("zstd.fatbin"),
];
const SM_80: Architecture = Architecture(80);

fn at(bytes: &[u8]) -> Image<'_> {
    // SAFETY: every caller passes a whole image.
    unsafe { Image::from_ptr(bytes.as_ptr().cast()) }.unwrap()
}

#[test]
fn a_binary_image_ends_where_its_file_does() {
    for file in FATBINS.into_iter().chain([sample!("sm_80.cubin")]) {
        let padded = [file, &[0xAA; 100]].concat();
        assert_eq!(at(&padded), Image::from_bytes(file));
    }
}

#[test]
fn text_ends_at_its_nul_and_loses_its_byte_order_mark() {
    assert_eq!(
        at(b"\xEF\xBB\xBF.version\0rest").ptx(SM_80).unwrap(),
        ".version"
    );
    assert_eq!(at(b"\0"), Image::Ptx(b""));
}

#[test]
fn a_wrapper_leads_to_its_fatbin() {
    let wrapper = [0x1_4662_43B1, FATBINS[1].as_ptr() as u64, 0].map(u64::to_le_bytes);
    assert_eq!(at(wrapper.as_flattened()), Image::Fatbin(FATBINS[1]));
}

#[test]
fn each_compression_gives_the_ptx_that_suits_the_device() {
    for fatbin in FATBINS {
        for (device, target) in [(50, 75), (75, 75), (86, 80), (120, 90)] {
            let ptx = at(fatbin).ptx(Architecture(device)).unwrap();
            assert!(ptx.contains(&format!(".target sm_{target}")), "{ptx}");
            assert!(ptx.trim_end().ends_with('}'), "{ptx}");
        }
    }
}

#[test]
fn machine_code_is_reported_with_its_architectures() {
    let reason = |image| at(image).ptx(SM_80).unwrap_err().to_string();
    assert_eq!(
        reason(sample!("sm_80.cubin")),
        "the image holds only machine code (sm_80) and no PTX"
    );
    assert_eq!(
        reason(sample!("machine-code.fatbin")),
        "the image holds only machine code (sm_75, sm_90) and no PTX"
    );
}

#[test]
fn a_cut_fatbin_is_damaged_and_no_changed_byte_panics() {
    for fatbin in FATBINS {
        for position in 4..fatbin.len().min(600) {
            let cut = Image::from_bytes(&fatbin[..position]).ptx(SM_80);
            assert!(matches!(cut, Err(Error::Damaged(_))), "cut at {position}");
            let mut changed = fatbin.to_vec();
            changed[position] ^= 0xFF;
            let _ = Image::from_bytes(&changed).ptx(Architecture(75));
        }
    }
}

#[test]
fn a_linked_image_of_format_1_splits_into_its_units() {
    let stored = "first\n// ocannl-debug: next linked unit, format 1\nsecond";
    assert_eq!(units(stored), ["first", "second"]);
    assert_eq!(join_units(&["first", "second"]), stored);
}

#[test]
fn entries_that_were_compressed_together_are_told_apart() {
    let image = Image::from_bytes(sample!("concat.fatbin"));
    for (device, target) in [(75, 75), (86, 80), (120, 90)] {
        let ptx = image.ptx(Architecture(device)).unwrap();
        assert_eq!(ptx.matches(".target").count(), 1, "{ptx}");
        assert!(
            ptx.contains(&format!(".target sm_{target}")) && ptx.contains(".entry"),
            "{ptx}"
        );
    }
    assert_eq!(image.machine_code(Architecture(86)), Some(SM_80));
    assert_eq!(image.machine_code(Architecture(120)), None);
}
