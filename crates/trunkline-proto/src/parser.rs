//! The JSON library under [`Json`](crate::Json): sonic-rs with the feature `simd`, and otherwise serde_json,
//! which is slower on long text and adds nothing to a build.

pub(crate) use chosen::*;

#[cfg(feature = "simd")]
mod chosen {
    /// A value that has been checked and not decoded.
    pub(crate) type Raw<'a> = sonic_rs::LazyValue<'a>;
    pub(crate) type Deserializer<'a> = sonic_rs::Deserializer<sonic_rs::Read<'a>>;
    pub(crate) use sonic_rs::{Error, from_str};

    /// This escaper picks its instructions at run time, where sonic-rs has only those of the oldest processors.
    #[inline]
    pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
        json_escape_simd::escape_into(text, out);
    }

    #[inline]
    pub(crate) fn deserializer(text: &str) -> Deserializer<'_> {
        sonic_rs::Deserializer::from_str(text).utf8_lossy()
    }

    #[inline]
    pub(crate) fn text_of<'a>(value: &'a Raw) -> &'a str {
        value.as_raw_str()
    }

    /// The items of valid JSON, if it is an array.
    pub(crate) fn items(json: &[u8]) -> impl Iterator<Item = Raw<'_>> {
        sonic_rs::to_array_iter(json).map_while(Result::ok)
    }
}

#[cfg(not(feature = "simd"))]
mod chosen {
    /// A value that has been checked and not decoded.
    pub(crate) type Raw<'a> = &'a serde_json::value::RawValue;
    pub(crate) type Deserializer<'a> = serde_json::Deserializer<serde_json::de::StrRead<'a>>;
    pub(crate) use serde_json::{Error, from_str};

    pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
        serde_json::to_writer(out, text).expect("writing to memory cannot fail");
    }

    pub(crate) fn deserializer(text: &str) -> Deserializer<'_> {
        serde_json::Deserializer::from_str(text)
    }

    pub(crate) fn text_of<'a>(value: &'a Raw) -> &'a str {
        value.get()
    }

    /// The items of valid JSON, if it is an array.
    pub(crate) fn items(json: &[u8]) -> impl Iterator<Item = Raw<'_>> {
        let mut rest = json.strip_prefix(b"[");
        std::iter::from_fn(move || {
            let mut values = serde_json::Deserializer::from_slice(rest?).into_iter();
            let item = values.next()?.ok()?;
            rest = rest?[values.byte_offset()..].trim_ascii_start().strip_prefix(b",");
            Some(item)
        })
    }
}
