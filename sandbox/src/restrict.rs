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
    let (all, read) = (AccessFs::from_all(NEWEST), AccessFs::from_read(NEWEST));
    // Sockets made inside the sandbox need no right, so none is granted.
    let write: BitFlags<AccessFs> = all & !AccessFs::ResolveUnix;
    let root = Path::new("/");
    let mut writable = vec![PathBuf::from("/proc/self/fd/0")];
    let mut readable = Vec::new();
    if tier == Tier::Namespaces {
        // The mounts hide what is there now, and /dev is the sandbox's own.
        readable.extend(layout.with(Access::Read).map(Into::into).chain([root.into()]));
        writable.extend(layout.with(Access::Write).chain([Path::new("/dev")]).map(Into::into));
    } else {
        readable.extend(
            layout.with(Access::Read).chain([root]).flat_map(|it| layout.around_hidden(it)),
        );
        writable.extend(layout.with(Access::Write).flat_map(|it| layout.around_hidden(it)));
        writable.extend(HARMLESS_DEVICES.map(PathBuf::from));
    }
    let readable: Vec<_> =
        readable.iter().flat_map(|it: &PathBuf| layout.around_unsettled(it)).collect();
    // A rule on a pipe is refused, and a pipe needs none.
    writable.retain(|path| {
        !path.starts_with("/proc") || path.canonicalize().is_ok_and(|real| real.starts_with("/dev"))
    });
    let ruleset =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    let ruleset = ruleset
        .add_rules(path_beneath_rules([root], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(writable, write))?;
    Ok(ruleset.restrict_self()?.ruleset)
}

/// What `tier` gives on a kernel with this version of Landlock.
fn enforced_by(tier: Tier, abi: u8) -> Enforced {
    let bare = tier == Tier::Landlock;
    let gaps = [
        (bare, "no user namespaces: git hooks and config are writable"),
        (
            bare,
            "no user namespaces: modes and times of files outside the writable roots can be changed",
        ),
        (bare, "no user namespaces: other processes, and the names of hidden files, are visible"),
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
