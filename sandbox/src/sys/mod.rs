//! The system calls that nix lacks or leaves unsafe. No other module has unsafe code.
#![allow(unsafe_code)]

pub(crate) mod notify;

use std::{
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    path::Path,
    ptr,
};

use nix::sys::socket::{ControlMessage, sendmsg};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::{
    NixPath, Result,
    errno::Errno,
    sched::{CloneFlags, clone},
    sys::{
        signal::{SigHandler, Signal, signal},
        socket::{AddressFamily, SockFlag, SockType, socket},
    },
    unistd::{ForkResult, Pid},
};

pub(crate) const READ_ONLY: u64 = 0x1;
pub(crate) const NO_DEVICES: u64 = 0x4;
/// The most that the kernel passes in one message.
const MAX_DESCRIPTORS: usize = 253;
const OPEN_TREE_CLONE: libc::c_int = 1;
const MOVE_MOUNT_F_EMPTY_PATH: libc::c_int = 4;
const VFORK_STACK_BYTES: usize = 1 << 20;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

/// The child's pid in the parent, `None` in the child. Only for the runner, which has one thread.
pub(crate) fn fork() -> Result<Option<Pid>> {
    // SAFETY: the runner starts no thread, so the child inherits no held lock.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// The same, with the child in new `namespaces`. With `unshare`, a process could make only one PID namespace.
pub(crate) fn fork_into(namespaces: CloneFlags) -> Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    let none = ptr::null::<u8>();
    // SAFETY: with no stack given, this is a `fork`. The runner has one thread, so no lock is held. The
    // C library's note of that thread's id is stale in the child, which starts no thread that would need it.
    let pid =
        Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, none, none, none, none) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Runs `child` in a process that borrows this one's memory, which saves copying it for an `exec`.
/// Returns once the child has executed a program or exited. Only for the runner.
pub(crate) fn vfork(child: impl Fn() -> isize) -> Result<Pid> {
    let mut stack = vec![0; VFORK_STACK_BYTES];
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    // SAFETY: the runner's one thread stands still meanwhile, so the child has the memory to itself.
    // It has a stack of its own, far larger than it needs.
    unsafe { clone(Box::new(child), &mut stack, flags, Some(libc::SIGCHLD)) }
}

/// Exits without the handlers of the program that the runner is a copy of.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// A detached copy of the mounts at and beneath `path`.
pub(crate) fn clone_tree(path: &Path) -> Result<OwnedFd> {
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE;
    let fd = path.with_nix_path(|path| {
        // SAFETY: `path` is a C string that outlives the call.
        unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) }
    })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

pub(crate) fn attach_tree(tree: &OwnedFd, at: &Path) -> Result<()> {
    let tree = tree.as_raw_fd();
    let here = libc::AT_FDCWD;
    let outcome = at.with_nix_path(|at| {
        // SAFETY: both paths are C strings that outlive the call.
        unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                tree,
                c"".as_ptr(),
                here,
                at.as_ptr(),
                MOVE_MOUNT_F_EMPTY_PATH,
            )
        }
    })?;
    Errno::result(outcome).map(drop)
}

/// Sets `attributes` on every mount of `tree`.
pub(crate) fn restrict_tree(tree: BorrowedFd<'_>, attributes: u64) -> Result<()> {
    let change = [attributes, 0, 0, 0];
    let tree = tree.as_raw_fd();
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: `change` has the layout of `struct mount_attr`, and its size goes with it.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree,
            c"".as_ptr(),
            flags,
            change.as_ptr(),
            size_of_val(&change),
        )
    };
    Errno::result(outcome).map(drop)
}

/// Empties the calling thread's capability sets. With no_new_privs, exec cannot refill them.
pub(crate) fn drop_capabilities() -> Result<()> {
    let header = [CAPABILITY_VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layouts of a version 3 header and of its two data blocks.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), sets.as_ptr()) })
        .map(drop)
}

/// Keeps every descriptor but the first three from the programs that this process starts.
pub fn close_on_exec_beyond_stdio() -> Result<()> {
    // SAFETY: this only sets a flag, so no owner loses its descriptor.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
    .map(drop)
}

/// Has the heap grow in large steps. glibc otherwise grows a thread's heap by a system call for each page.
pub fn pad_heap() {
    // SAFETY: this only sets a number, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 2 << 20);
    }
}

pub(crate) fn raise_loopback() -> Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
}

pub(crate) fn take_terminal(terminal: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: TIOCSCTTY takes an integer.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) }).map(drop)
}

/// An ignored signal stays ignored across exec, and a daemon started by `nohup` ignores some.
pub(crate) fn default_signals() -> Result<()> {
    for kind in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGCHLD]
    {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { signal(kind, SigHandler::SigDfl) }?;
    }
    Ok(())
}

pub(crate) fn landlock_abi() -> u8 {
    let none = ptr::null::<u8>();
    // SAFETY: with this flag the call reads nothing.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            none,
            0usize,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    };
    u8::try_from(abi).unwrap_or(0)
}

/// It does not wait.
pub(crate) fn send_descriptors(
    socket: BorrowedFd<'_>,
    descriptors: &[BorrowedFd<'_>],
) -> Result<()> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let payload = [std::io::IoSlice::new(b".")];
    let rights = [ControlMessage::ScmRights(&numbers)];
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    sendmsg::<()>(socket.as_raw_fd(), &payload, &rights, flags, None).map(drop)
}

/// Waits for a message that carries descriptors.
pub(crate) fn receive_descriptors(socket: BorrowedFd<'_>) -> Result<Vec<OwnedFd>> {
    let mut byte = [0];
    let mut space = nix::cmsg_space!([libc::c_int; MAX_DESCRIPTORS]);
    let mut payload = [std::io::IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut payload,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let Some(ControlMessageOwned::ScmRights(received)) = message.cmsgs()?.next() else {
        return Err(Errno::EPIPE);
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else knows them.
    Ok(received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect())
}

/// The user namespace that owns this namespace.
pub(crate) fn owner_of_namespace(namespace: BorrowedFd<'_>) -> Result<OwnedFd> {
    // SAFETY: this request takes no argument.
    let fd = unsafe { libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A copy of another process's descriptor. Docker's default profile refuses this.
pub(crate) fn descriptor_of(process: u32, descriptor: i32) -> Result<OwnedFd> {
    // SAFETY: this call takes numbers alone.
    let handle = owned(unsafe { libc::syscall(libc::SYS_pidfd_open, process, 0) })?;
    // SAFETY: this call takes numbers alone.
    owned(unsafe { libc::syscall(libc::SYS_pidfd_getfd, handle.as_raw_fd(), descriptor, 0) })
}

/// The number of the terminal whose master side this is.
pub(crate) fn terminal_number(master: BorrowedFd<'_>) -> Result<u32> {
    let mut number = 0_u32;
    // SAFETY: TIOCGPTN writes one unsigned integer.
    Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &mut number) })?;
    Ok(number)
}

/// `returned` must come straight from a call that makes a descriptor.
fn owned(returned: libc::c_long) -> Result<OwnedFd> {
    // SAFETY: the descriptor is new, and nothing else owns it.
    Errno::result(returned).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}
