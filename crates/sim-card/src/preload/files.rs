//! The hooks that make render nodes appear. Variadic arguments are taken as plain ones, which x86-64 allows.

use super::{fail_with, real, shared, variable};
use crate::kernel::{Exports, Node, Refusal, Sequel, UserPointer};
use crate::stop::end_run_for_unknown;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_ulong};
use std::os::fd::IntoRawFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Lets every other descriptor pass without a lock, which a signal handler or a forked child could not take.
static IS_NODE: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];
/// Locked before the machine.
static NODES: LazyLock<Mutex<(BTreeMap<c_int, Node>, Exports)>> = LazyLock::new(Mutex::default);

fn node_flag(descriptor: c_int) -> Option<&'static AtomicBool> {
    IS_NODE.get(usize::try_from(descriptor).ok()?)
}

fn card_of(path: &str) -> Option<usize> {
    match path.strip_prefix("/dev/dri/renderD") {
        Some(minor) => minor.parse::<usize>().ok()?.checked_sub(128),
        None => path.strip_prefix("/dev/dri/by-path/pci-0000:a")?.strip_suffix(":00.0-render")?.parse().ok(),
    }
}

/// The same path in the tree that the launcher made, if it is one that describes a GPU.
fn in_tree(path: &str) -> Option<CString> {
    let is_ours =
        ["/dev/dri", "/sys/class/drm", "/sys/bus/pci/devices/0000:a"].iter().any(|start| path.starts_with(start));
    CString::new(is_ours.then(|| variable("SIM_CARD_TREE"))?? + path).ok()
}

fn open_node(card: usize) -> c_int {
    let shared = shared();
    let mut nodes = NODES.lock();
    let mut machine = shared.machine.lock();
    if card >= machine.settings.cards {
        return fail_with(libc::ENOENT);
    }
    let descriptor = machine.pool.open().map_or(-1, IntoRawFd::into_raw_fd);
    let Some(flag) = node_flag(descriptor) else { return fail_with(libc::EMFILE) };
    nodes.0.insert(descriptor, Node::open(&mut machine, card));
    flag.store(true, Ordering::Release);
    descriptor
}

/// # Safety
/// `path` is null or terminated, and outlives the result.
unsafe fn text<'a>(path: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    if path.is_null() { "" } else { unsafe { CStr::from_ptr(path) }.to_str().unwrap_or_default() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the arguments are those of libc's function, and are passed on as they came but for a path that is alive.
    unsafe {
        card_of(text(path)).map(open_node).unwrap_or_else(|| {
            let moved = in_tree(text(path));
            libc::openat(libc::AT_FDCWD, moved.as_deref().map_or(path, CStr::as_ptr), flags, mode)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the two are the same on a 64-bit system.
    unsafe { open(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    // SAFETY: as in `open`; the type is that of libc's function.
    unsafe {
        let moved = in_tree(text(path));
        real!(c"opendir" as unsafe extern "C" fn(*const c_char) -> *mut libc::DIR)(
            moved.as_deref().map_or(path, CStr::as_ptr),
        )
    }
}

/// What a closed node held stays, until its descriptor stands for another node.
#[unsafe(no_mangle)]
unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    node_flag(descriptor).inspect(|flag| flag.store(false, Ordering::Release));
    // SAFETY: the caller's own call, passed on.
    unsafe { libc::syscall(libc::SYS_close, descriptor) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: u64) -> c_int {
    if !node_flag(descriptor).is_some_and(|flag| flag.load(Ordering::Acquire)) {
        // SAFETY: the caller's own call, passed on.
        return unsafe { libc::syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int };
    }
    // SAFETY: the driver passes what the real kernel would need.
    let answer = answer(descriptor, request as u32, unsafe { UserPointer::new(argument) });
    log::trace!("ioctl {request:#x}: {answer:?}");
    match answer {
        Ok(()) => 0,
        Err(Refusal::Errno(errno)) => fail_with(errno),
        Err(Refusal::Unknown(what)) => end_run_for_unknown(&what),
    }
}

fn answer(descriptor: c_int, request: u32, argument: UserPointer) -> Result<(), Refusal> {
    let shared = shared();
    let mut all = NODES.lock();
    let mut machine = shared.machine.lock();
    let (nodes, exports) = &mut *all;
    let node = nodes.get_mut(&descriptor).ok_or(Refusal::Errno(libc::EBADF))?;
    let sequel = node.ioctl(&mut machine, exports, request, argument)?;
    drop(all);
    match sequel {
        Sequel::Nothing => {}
        Sequel::WakeEngines => drop(shared.work.notify_one()),
        Sequel::Wait(wait) => wait.run(shared, &mut machine)?,
    }
    Ok(())
}
