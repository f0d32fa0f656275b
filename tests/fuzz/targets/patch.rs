//! A patch, a NUL, and the file that it is applied to.

#![no_main]

use selvedge_actors::patch::{Operation, parse, replace, update};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (patch, file) =
        bytes.split_at(bytes.iter().position(|byte| *byte == 0).map_or(0, |at| at + 1));
    let patch = String::from_utf8_lossy(patch).replace('\0', "");
    let _refused_or_not = replace(file, &patch, "new\n", true);
    let framed = format!("*** Begin Patch\n*** Update File: f\n{patch}\n*** End Patch");
    for operation in [parse(&patch), parse(&framed)].into_iter().flatten().flatten() {
        if let Operation::Update(_, _, hunks) = operation {
            let _refused_or_not = update(file, &hunks);
        }
    }
});
