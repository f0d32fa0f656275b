//! A client's frame.

#![no_main]

#[allow(dead_code, unused_imports, reason = "only the parsers are fuzzed")]
#[path = "../../../runtime/app_server/wire/mod.rs"]
mod wire;

use serde::Deserialize;
use wire::params::*;

const MAX_FRAME_BYTES: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(frame) = wire::Frame::parse(bytes) else { return };
    let id = frame.id.unwrap_or_default();
    wire::Approval::named_by(&id);
    drop((
        ThreadStart::deserialize(&frame.params),
        TurnStart::deserialize(&frame.params),
        ThreadList::deserialize(&frame.params).map(|list| list.page.paging(true)),
    ));
    drop(wire::ApprovalVerdict::deserialize(&frame.result).map(wire::answer_of));
    assert!(
        serde_json::from_str::<serde::de::IgnoredAny>(&wire::response(&id, Ok(frame.params)))
            .is_ok()
    );
});
