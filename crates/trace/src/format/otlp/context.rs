//! The trace and the parent span that `TRACEPARENT` names.

use crate::Placement;

/// A W3C trace context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    pub trace: u128,
    pub parent: Option<u64>,
    pub flags: u32,
}

impl Context {
    fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut number = |digits| {
            let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields
                .next()
                .filter(|it| it.len() == digits && it.bytes().all(is_hex))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, parent, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        // A later version may have more fields.
        let is_whole = version > 0 || fields.next().is_none();
        (is_whole && version != 0xff && trace != 0 && parent != 0).then_some(Self {
            trace,
            parent: Some(parent as u64),
            flags: flags as u32,
        })
    }

    pub fn of(placement: &Placement) -> Option<Self> {
        Self::parse(placement.traceparent.as_ref()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceparent_is_read_by_the_rules_of_w3c() {
        let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7");
        let parse =
            |pattern: &str| Context::parse(&pattern.replace('T', trace).replace('P', parent));
        let expected = Context {
            trace: 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c,
            parent: Some(0x00f0_67aa_0ba9_02b7),
            flags: 1,
        };
        assert_eq!(
            [parse("00-T-P-01"), parse("cc-T-P-01-more")],
            [Some(expected); 2]
        );
        let zeros = format!("00-{:032}-P-01", 0);
        for invalid in [
            "00-T-P-01-more",
            "ff-T-P-01",
            "00-T-P",
            "00-P-T-01",
            "00-T-P-+1",
            "00-T-P-0A",
            "00-T-0000000000000000-01",
            &zeros,
        ] {
            assert_eq!(parse(invalid), None, "{invalid}");
        }
    }
}
