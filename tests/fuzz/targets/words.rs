//! What people type: hosts, dollars, labels and cron patterns.

#![no_main]

#[path = "../../../actors/src/clock/cron.rs"]
mod cron;

use selvedge_core::types::{Host, Hosts, Usd, label};

const NOW: u64 = 1_800_000_000_000;

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let (entry, name) = typed.split_once('\n').unwrap_or((typed, typed));
    let mut hosts = Hosts::default();
    let mut closed = Hosts::default();
    hosts.allow.push(entry.into());
    hosts.deny.push(entry.into());
    if let (None, Some(host)) = (hosts.fault(), Host::new(name, 443)) {
        assert_eq!(Host::new(&host.name, 443).as_ref(), Some(&host));
        closed.deny.push(host.to_string());
        let has_no_effect = hosts.listing(&host) == Hosts::default().listing(&host);
        assert!(has_no_effect || hosts.listing(&host) == closed.listing(&host), "a denial lost");
    }
    drop(typed.parse::<Usd>().map(|amount| amount.to_string()));
    selvedge_sandbox::holds_secret(typed);
    assert!(!label(typed).unwrap_or_default().contains(['.', '*', '>', ' ']));
    assert!(cron::next(typed, "Europe/Berlin", NOW).unwrap_or(u64::MAX) > NOW);
});
