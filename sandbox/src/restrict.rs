//! Landlock and capabilities. Both bind the calling thread, and whatever it starts.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};

use crate::{
    Enforced, Error, Result, Tier,
    error::Step,
    layout::{Access, Layout},
    sys,
};

const NEWEST: ABI = ABI::V9;
const HARMLESS_DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/shm",
];

pub(crate) fn restrict(layout: &Layout, tier: Tier) -> Result<Enforced> {
    let status = apply(layout, tier).step("apply Landlock")?;
    if tier == Tier::Landlock && status == RulesetStatus::NotEnforced {
        return Err(Error("this kernel has no Landlock".into()));
    }
    nix::sys::prctl::set_no_new_privs().step("forbid new privileges")?;
    sys::drop_capabilities().step("drop capabilities")?;
    let mut enforced = enforced_by(tier, sys::landlock_abi());
    enforced.gaps.extend(layout.gaps.iter().cloned());
    Ok(enforced)
}

fn apply(
    layout: &Layout,
    tier: Tier,
) -> std::result::Result<RulesetStatus, landlock::RulesetError> {
    let all = AccessFs::from_all(NEWEST);
    let read = AccessFs::from_read(NEWEST);
    // Sockets made inside the sandbox need no right, so none is granted.
    let write: BitFlags<AccessFs> = all & !AccessFs::ResolveUnix;
    let root = Path::new("/");
    // Its terminal, if it has one. A rule on a pipe is refused, and a pipe needs none.
    let input = Path::new("/proc/self/fd/0");
    let is_device = input.canonicalize().is_ok_and(|real| real.starts_with("/dev"));
    let mut writable = Vec::from_iter(is_device.then(|| input.to_owned()));
    let mut readable = Vec::new();
    // A grant would cover what is guarded beneath these, so the broker writes there.
    let mut brokered = Vec::new();
    if tier == Tier::Namespaces {
        // The mounts hide what is there now, and /dev is the sandbox's own.
        readable.extend(layout.with(Access::Read).map(Into::into).chain([root.into()]));
        writable.extend(layout.with(Access::Write).chain([Path::new("/dev")]).map(Into::into));
    } else {
        let shown = layout.with(Access::Read).chain(layout.writable()).chain([root]);
        readable.extend(shown.flat_map(|path| layout.around_hidden(path)));
        let (with_guards, without): (Vec<_>, Vec<_>) =
            layout.writable().partition(|path| layout.has_guards_beneath(path));
        brokered = with_guards;
        writable.extend(without.into_iter().map(Into::into));
        writable.extend(HARMLESS_DEVICES.map(PathBuf::from));
    }
    let readable: Vec<_> =
        readable.iter().flat_map(|path: &PathBuf| layout.around_unsettled(path)).collect();
    let ruleset =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    let ruleset = ruleset
        .add_rules(path_beneath_rules([root], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(brokered, AccessFs::MakeSock))?
        .add_rules(path_beneath_rules(writable, write))?;
    Ok(ruleset.restrict_self()?.ruleset)
}

/// What `tier` gives on a kernel with this version of Landlock.
fn enforced_by(tier: Tier, abi: u8) -> Enforced {
    let bare = tier == Tier::Landlock;
    let gaps = [
        (bare, "no user namespaces: /tmp is the machine's own"),
        (bare, "no user namespaces: other processes, and the names of hidden files, are visible"),
        (
            bare && abi < 9,
            "Landlock below 9: a pair of datagram sockets can send to the user's own",
        ),
        (bare && abi < 3, "Landlock below 3: files outside the writable roots can be truncated"),
        (bare && abi < 6, "Landlock below 6: the user's other processes can be signalled"),
        (
            !bare && abi < 9,
            "Landlock below 9: unix sockets opened after the command starts are reachable",
        ),
        (
            !bare && abi < 6,
            "Landlock below 6: with the network open, abstract sockets are reachable",
        ),
    ];
    let gaps = gaps.into_iter().filter(|gap| gap.0).map(|gap| gap.1.into()).collect();
    selvedge_policy::enforced(tier, abi, gaps)
}
