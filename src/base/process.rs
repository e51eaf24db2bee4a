//! Notices the two ways in which a process loses its driver: fork and exit.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static FORKED: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// From now on, a forked child knows that the driver's threads and mappings did not come with it.
pub fn watch_for_fork() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

/// Whether the dynamic linker has begun to finalize libraries, the loader being one of the next.
pub fn is_finalized() -> bool {
    FINALIZED.load(Relaxed)
}

// SAFETY: .fini_array holds pointers to functions of this type, which the dynamic linker calls once.
#[unsafe(link_section = ".fini_array")]
#[used]
static FINALIZE: extern "C" fn() = {
    extern "C" fn finalize() {
        FINALIZED.store(true, Relaxed);
    }
    finalize
};

/// This process's MPI rank, if the launcher names it: Open MPI, MPICH or Intel MPI, PMIx,
/// PALS, and SLURM, in that order.
pub fn mpi_rank() -> Option<u32> {
    let names = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"];
    names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}
