use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::{Enforced, Policy, Result, Tier, error::Step, sys::notify::with_bits};

const DENIED: [libc::c_long; 24] = [
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    // io_uring makes system calls that seccomp does not see.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_kexec_load,
    libc::SYS_syslog,
];
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

pub(super) fn apply(policy: &Policy, enforced: &Enforced) -> Result<()> {
    let filter = compile(policy, enforced).step("compile the seccomp filter")?;
    seccompiler::apply_filter(&[&x32_guard()[..], &filter].concat())
        .step("apply the seccomp filter")
}

fn compile(policy: &Policy, enforced: &Enforced) -> std::result::Result<BpfProgram, BackendError> {
    let argument = |index, comparison, value: u64| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value)
    };
    let bare = enforced.tier == Tier::Landlock;
    // With a closed network the broker judges each socket. With an open one, only Landlock 9 can judge a path.
    let families = [
        (libc::AF_UNIX, !bare || !policy.network || enforced.landlock_abi >= 9),
        (libc::AF_INET, true),
        (libc::AF_INET6, true),
        (libc::AF_NETLINK, true),
    ];
    let other_family = families
        .iter()
        .filter(|family| family.1)
        .map(|family| argument(0, SeccompCmpOp::Ne, family.0 as u64));
    let mut requests = vec![libc::TIOCSTI, libc::TIOCLINUX];
    if bare {
        // Refused the first, a program opens its terminal by name, which the broker sees.
        requests.extend([libc::TIOCGPTPEER, libc::FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR as _]);
    }
    let typing = requests
        .into_iter()
        .map(|request| SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request as _)?]));

    let mut rules: BTreeMap<_, _> = DENIED.map(|call| (call, Vec::new())).into();
    rules.insert(
        libc::SYS_socket,
        vec![SeccompRule::new(other_family.collect::<std::result::Result<_, _>>()?)?],
    );
    rules.insert(libc::SYS_ioctl, typing.collect::<std::result::Result<_, _>>()?);
    if bare && !policy.network {
        // This flag connects a socket with no call of `connect`.
        for (call, flags_index) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            rules.insert(call, vec![with_bits(flags_index, libc::MSG_FASTOPEN)]);
        }
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// x32 calls share x86-64's architecture tag and have other numbers, so they would pass the list.
fn x32_guard() -> [sock_filter; 3] {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_SYSCALL_BIT, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ]
}
