//! A provider's events, one a line.

#![no_main]

use selvedge::WireApi;

libfuzzer_sys::fuzz_target!(|events: &str| {
    for api in [WireApi::Chat, WireApi::Responses, WireApi::Anthropic] {
        selvedge::fuzzing::decode_events(api, events);
    }
});
