//! The process round the library: its forks and its exit, after which there is no driver, and its signals and threads.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const FORKED: u8 = 1;
/// The dynamic linker has begun to finalize libraries, the loader being one of the next.
const FINALIZED: u8 = 2;

/// Which of the two have happened. Every driver call looks.
static LOSSES: AtomicU8 = AtomicU8::new(0);

/// For a child that was forked after the driver had started, whose threads and mappings did not come with it.
pub fn note_fork() {
    LOSSES.fetch_or(FORKED, Relaxed);
}

pub fn is_forked_child() -> bool {
    LOSSES.load(Relaxed) & FORKED != 0
}

/// Whether the process is a forked child, or is finalizing its libraries.
pub fn has_lost_its_driver() -> bool {
    LOSSES.load(Relaxed) != 0
}

// SAFETY: .fini_array holds pointers to functions of this type, which the dynamic linker calls once.
#[unsafe(link_section = ".fini_array")]
#[used]
static FINALIZE: extern "C" fn() = {
    extern "C" fn finalize() {
        LOSSES.fetch_or(FINALIZED, Relaxed);
    }
    finalize
};

/// The action is not ended by `pthread_cancel`, which would unwind through Rust. A pending request takes effect later.
pub fn without_cancellation<T>(action: impl FnOnce() -> T) -> T {
    const DISABLE: libc::c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: libc::c_int, before: *mut libc::c_int) -> libc::c_int;
    }
    let mut before = 0;
    // SAFETY: the output is a local.
    unsafe { pthread_setcancelstate(DISABLE, &mut before) };
    let result = action();
    // SAFETY: likewise.
    unsafe { pthread_setcancelstate(before, &mut 0) };
    result
}

/// The file of the program or library that holds this address.
pub fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: zeros make a valid `Dl_info`, the address is only looked up, and the name lasts while the file is loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// Whether the addresses lie in one mapping with no device and no disk behind it. It is slow.
pub fn is_in_one_anonymous_mapping(addresses: std::ops::Range<u64>) -> bool {
    let holds = |line: &str| {
        let mut fields = line.split_whitespace();
        let bounds = fields.next()?.split_once('-')?;
        let [start, end] = [bounds.0, bounds.1].map(|digits| u64::from_str_radix(digits, 16).ok());
        let is_anonymous = fields
            .nth(4)
            .is_none_or(|name| ["[", "/dev/shm/", "/dev/zero"].iter().any(|start| name.starts_with(start)));
        Some(is_anonymous && start? <= addresses.start && addresses.end <= end?)
    };
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default())
        .lines()
        .any(|line| holds(line) == Some(true))
}

/// A thread that the action starts inherits the mask.
pub fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: zeros make a valid set, and both sets are locals.
    let before = unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = action();
    // SAFETY: the set is a local.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// This process's MPI rank, if the launcher names it: Open MPI, MPICH or Intel MPI, PMIx,
/// PALS, and SLURM, in that order.
pub fn mpi_rank() -> Option<u32> {
    let names = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"];
    names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}
