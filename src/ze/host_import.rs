//! Makes pageable host memory known to the driver, for as long as requests use it.
//!
//! The driver refuses imports that overlap, and counts no references. So the process has one list of them: a range
//! shares those that exist, and imports only the gaps between them.
//!
//! Under i915 an import queues a command on every device's compute engine, and its release waits for those.

use super::{Driver, loader};
use crate::base::{lock, process};
use level_zero_sys::{ZE_RESULT_SUCCESS, ze_driver_handle_t, ze_result_t};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// The driver picks a blit's pixel size by the offset in the import, as if that started on such a boundary.
const ALIGNMENT: u64 = 16;
/// On x86-64, the only processor that Intel's driver is built for.
const PAGE: u64 = 4096;

struct Imported {
    importer: Importer,
    end: u64,
    leases: usize,
}

/// A driver, and an import's first address.
type Key = (usize, u64);

struct Registry {
    by_address: BTreeMap<Key, Imported>,
    /// Those whose last lease has ended, though they may have a new one.
    unused: BTreeSet<Key>,
}

static IMPORTS: Mutex<Registry> = Mutex::new(Registry { by_address: BTreeMap::new(), unused: BTreeSet::new() });

static POSTPONEMENTS: AtomicUsize = AtomicUsize::new(0);
/// Whether an import may have no lease left.
static RELEASE_IS_DUE: AtomicBool = AtomicBool::new(false);

/// While one exists, no import is released. An engine may then be waiting for an event that the program signals only
/// after our call has returned, or for another device that may yet be lost. The release would wait for that engine.
#[derive(Debug)]
pub struct Postponement(());

impl Postponement {
    pub fn begin() -> Self {
        POSTPONEMENTS.fetch_add(1, SeqCst);
        Self(())
    }

    pub fn exists() -> bool {
        POSTPONEMENTS.load(SeqCst) > 0
    }
}

impl Drop for Postponement {
    fn drop(&mut self) {
        if POSTPONEMENTS.fetch_sub(1, SeqCst) == 1 && RELEASE_IS_DUE.load(SeqCst) && !process::is_forked_child() {
            release_unused(&mut lock(&IMPORTS));
        }
    }
}

fn release_unused(imports: &mut Registry) {
    RELEASE_IS_DUE.store(true, SeqCst);
    if POSTPONEMENTS.load(SeqCst) > 0 || loader::api().is_err() {
        return;
    }
    RELEASE_IS_DUE.store(false, SeqCst);
    for start in std::mem::take(&mut imports.unused) {
        let Entry::Occupied(ours) = imports.by_address.entry(start) else { continue };
        if ours.get().leases == 0 {
            let Importer { driver, release, .. } = ours.remove().importer;
            // SAFETY: we imported it, and whoever appends a command keeps a lease until that has ended.
            if unsafe { release(driver, start.1) } != ZE_RESULT_SUCCESS {
                log::warn!("the import of host memory at {:#x} could not be released", start.1);
            }
        }
    }
}

fn is_mapped(range: Range<u64>) -> bool {
    let start = range.start / PAGE * PAGE;
    // SAFETY: with this flag Linux only looks the range up.
    unsafe { libc::msync(start as _, (range.end - start) as usize, libc::MS_ASYNC) == 0 }
}

/// A driver's functions for importing.
#[derive(Clone, Copy, Debug)]
pub struct Importer {
    driver: ze_driver_handle_t,
    import: unsafe extern "C" fn(ze_driver_handle_t, u64, usize) -> ze_result_t,
    release: unsafe extern "C" fn(ze_driver_handle_t, u64) -> ze_result_t,
    find_start: unsafe extern "C" fn(ze_driver_handle_t, u64, *mut u64) -> ze_result_t,
}

/// Keeps a range imported. One command can reach only one import, so it must not cross a seam between two.
#[derive(Debug)]
pub struct HostImport {
    importer: Importer,
    /// The first address of each of our imports that it uses, in order.
    leased: Vec<u64>,
    /// From the start of the first import to the end of the last.
    pub addresses: Range<u64>,
    /// The addresses at which one import ends and the next starts.
    pub seams: Vec<u64>,
}

impl Importer {
    /// `None` if the driver cannot import.
    pub fn of(driver: Driver) -> Option<Self> {
        // SAFETY: the fields have the types of Intel's `zex_driver.h`, with addresses as integers.
        unsafe {
            let (import, handle) = driver.extension(c"zexDriverImportExternalPointer")?;
            let (release, _) = driver.extension(c"zexDriverReleaseImportedPointer")?;
            let (find_start, _) = driver.extension(c"zexDriverGetHostPointerBaseAddress")?;
            Some(Self { driver: handle, import, release, find_start })
        }
    }

    /// `None` if the driver refuses, as it does for read-only memory or past a limit on pinning. `may_start` has the
    /// last word, once no other import or release is in the way.
    ///
    /// # Safety
    /// The range stays allocated for as long as the result lives.
    pub unsafe fn import(self, range: Range<u64>, may_start: impl FnOnce() -> bool) -> Option<HostImport> {
        loader::api().ok()?;
        let mut import = HostImport { importer: self, leased: Vec::new(), addresses: range.clone(), seams: Vec::new() };
        // Declared after the import, so that a refusal lets go of the lock before the import's `drop` takes it.
        let mut imports = lock(&IMPORTS);
        if !may_start() {
            return None;
        }
        let mut next = range.start;
        while next < range.end {
            // SAFETY: the caller's promise.
            let piece = unsafe { self.cover(&mut imports, next..range.end, &mut import.leased) }?;
            match next == range.start {
                true => import.addresses.start = piece.start,
                false => import.seams.push(next),
            }
            next = piece.end;
        }
        drop(imports);
        import.addresses.end = next;
        Some(import)
    }

    /// Finds or makes the import that holds the first byte of `rest`, and gives its addresses.
    ///
    /// # Safety
    /// As for [`Self::import`].
    unsafe fn cover(self, imports: &mut Registry, rest: Range<u64>, leased: &mut Vec<u64>) -> Option<Range<u64>> {
        let key = |address| (self.driver.0, address);
        let before = imports.by_address.range_mut(key(0)..=key(rest.start)).next_back();
        if let Some((&(_, start), ours)) = before.filter(|(_, ours)| ours.end > rest.start) {
            // The program may have freed part of an import whose release was postponed. The kernel driver follows a
            // new mapping at the same address, but refuses a hole.
            if ours.leases == 0 && !is_mapped(start..ours.end) {
                return None;
            }
            ours.leases += 1;
            leased.push(start);
            return Some(start..ours.end);
        }
        let next_of_ours = imports.by_address.range(key(rest.start)..key(rest.end)).next();
        let gap_end = next_of_ours.map_or(rest.end, |(&(_, start), _)| start);
        // The program may have imported it itself, as SYCL's `prepare_for_device_copy` does.
        if let Some(start) = self.start_of(rest.start) {
            return (self.start_of(gap_end - 1) == Some(start)).then_some(start..gap_end);
        }
        let (start, end) = (rest.start / ALIGNMENT * ALIGNMENT, gap_end.checked_next_multiple_of(ALIGNMENT)?);
        // SAFETY: the caller's promise; rounding reaches no other page.
        if unsafe { (self.import)(self.driver, start, (end - start) as usize) } != ZE_RESULT_SUCCESS {
            return None;
        }
        imports.by_address.insert(key(start), Imported { importer: self, end, leases: 1 });
        leased.push(start);
        Some(start..end)
    }

    fn start_of(self, address: u64) -> Option<u64> {
        let mut start = 0;
        // SAFETY: the driver only looks the address up, and the output is a local.
        (unsafe { (self.find_start)(self.driver, address, &mut start) } == ZE_RESULT_SUCCESS).then_some(start)
    }
}

impl Drop for HostImport {
    fn drop(&mut self) {
        if process::is_forked_child() {
            return;
        }
        let mut imports = lock(&IMPORTS);
        for key in self.leased.iter().map(|&start| (self.importer.driver.0, start)) {
            let ours = imports.by_address.get_mut(&key).expect("a lease keeps it listed");
            ours.leases -= 1;
            if ours.leases == 0 {
                imports.unused.insert(key);
            }
        }
        release_unused(&mut imports);
    }
}
