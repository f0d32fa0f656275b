//! A client's frame.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| selvedge::fuzzing::read_frame(bytes));
