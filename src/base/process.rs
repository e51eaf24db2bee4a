//! Notices the two ways in which a process loses its driver: fork and exit.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const FORKED: u8 = 1;
/// The dynamic linker has begun to finalize libraries, the loader being one of the next.
const FINALIZED: u8 = 2;

/// Which of the two have happened. Every driver call looks.
static LOSSES: AtomicU8 = AtomicU8::new(0);

/// From now on, a forked child knows that the driver's threads and mappings did not come with it.
pub fn watch_for_fork() {
    extern "C" fn in_child() {
        LOSSES.fetch_or(FORKED, Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which is async-signal-safe.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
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
