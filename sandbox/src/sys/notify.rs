//! seccomp's user notification: a system call waits until another process has answered it.

use std::{
    collections::BTreeMap,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use nix::{Result, errno::Errno};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, and its flag that runs both sides on one core.
const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: u64 = 1;

/// Each system call with the conditions under which it waits. With none, it always does.
pub(crate) type Rules = BTreeMap<libc::c_long, Vec<SeccompRule>>;

/// A system call that waits.
#[derive(Clone, Copy)]
pub(crate) struct Syscall {
    id: u64,
    /// The thread that made it.
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// Hears of the system calls that wait.
pub(crate) struct Listener(OwnedFd);

impl From<OwnedFd> for Listener {
    fn from(descriptor: OwnedFd) -> Self {
        // SAFETY: this request takes a number. A kernel before 6.6 refuses it, and is only slower.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Self(descriptor)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Has these calls, by this process or a descendant, wait for the returned [`Listener`].
pub(crate) fn intercept(rules: Rules) -> Result<OwnedFd> {
    let mut filter = compile(rules).ok_or(Errno::EINVAL)?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr().cast() };
    let install = |more_flags: libc::c_ulong| {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` and its instructions outlive the call, which copies them.
        super::owned(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags | more_flags,
                &program,
            )
        })
    };
    // Without this flag, which came with Linux 5.19, a signal can have an answered call made again.
    install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
}

/// seccompiler has no action for a notification, so another stands in while it compiles.
fn compile(rules: Rules) -> Option<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into().ok()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Log, architecture);
    let mut program = BpfProgram::try_from(filter.ok()?).ok()?;
    for instruction in &mut program {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_LOG {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Some(program)
}

impl Listener {
    /// Waits for one. It fails if the caller has been killed meanwhile.
    pub fn next(&self) -> Result<Syscall> {
        // SAFETY: all zeroes is a valid `seccomp_notif`, and the kernel demands it.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        Errno::result(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
        })?;
        Ok(Syscall {
            id: call.id,
            thread: call.pid,
            number: call.data.nr.into(),
            arguments: call.data.args,
        })
    }

    /// Lets the kernel make the call. Its caller may have changed what its arguments point to.
    pub fn let_continue(&self, call: &Syscall) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.reply(&libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags });
    }

    /// Ends the call with this result, without making it.
    pub fn finish(&self, call: &Syscall, result: Result<i32>) {
        let error = result.err().map_or(0, |error| -(error as i32));
        self.reply(&libc::seccomp_notif_resp {
            id: call.id,
            val: result.unwrap_or(0).into(),
            error,
            flags: 0,
        });
    }

    /// It fails only if the caller is gone, and then nobody waits.
    fn reply(&self, reply: &libc::seccomp_notif_resp) {
        // SAFETY: this request reads one `seccomp_notif_resp`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, reply) };
    }

    /// Gives the caller a copy of `descriptor`, `in_place_of` one of its own or else under a new number.
    pub fn give(
        &self,
        call: &Syscall,
        descriptor: OwnedFd,
        in_place_of: Option<i32>,
        closes_on_exec: bool,
    ) -> Result<i32> {
        let gift = libc::seccomp_notif_addfd {
            id: call.id,
            flags: in_place_of.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: descriptor.as_raw_fd() as u32,
            newfd: in_place_of.unwrap_or(0) as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        Errno::result(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift)
        })
    }
}

/// Holds if the argument at `index` has all of these bits.
pub(crate) fn with_bits(index: u8, bits: libc::c_int) -> SeccompRule {
    use seccompiler::{SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq, SeccompCondition};
    let condition = SeccompCondition::new(index, Dword, MaskedEq(bits as u64), bits as u64);
    SeccompRule::new(vec![condition.expect("a call has six arguments")])
        .expect("it has a condition")
}
