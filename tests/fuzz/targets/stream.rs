//! The events of a provider or of another agent, one a line. Each line is tried as an output schema too.

#![no_main]

use selvedge::WireApi;

libfuzzer_sys::fuzz_target!(|events: &str| {
    for api in [WireApi::Chat, WireApi::Responses, WireApi::Anthropic] {
        selvedge::fuzzing::decode_events(api, events);
    }
    let lines = Vec::from_iter(events.lines().filter_map(|line| serde_json::from_str(line).ok()));
    selvedge::fuzzing::hear_lines(&lines);
    lines.iter().for_each(selvedge::fuzzing::convert_schema);
});
