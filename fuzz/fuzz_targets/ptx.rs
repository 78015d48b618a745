//! Parses any text as PTX.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Err(error) = ptx::parse(text, None) {
        assert!(!error.to_string().is_empty());
    }
});
