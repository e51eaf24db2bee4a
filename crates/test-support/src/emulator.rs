//! Steers the emulator of this process. `docs/contributing/emulator.md` lists the faults and figures.

use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The library that cargo built beside the running test.
pub fn path() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libze_emulator.so")
}

fn call<T>(function: &str, argument: &str) -> T {
    // SAFETY: it is our own library, and the same one that the loader opens.
    static LIBRARY: LazyLock<libloading::Library> =
        LazyLock::new(|| unsafe { libloading::Library::new(path()) }.unwrap());
    let argument = CString::new(argument).unwrap();
    // SAFETY: both control functions take one string, and the callers below name their results.
    unsafe { LIBRARY.get::<unsafe extern "C" fn(*const c_char) -> T>(function.as_bytes()).unwrap()(argument.as_ptr()) }
}

/// Switches faults on or off.
pub fn inject(faults: &str) {
    assert!(call::<bool>("zeEmulatorInject", faults), "{faults} was not understood");
}

/// A figure by name.
pub fn count(name: &str) -> u64 {
    let figure = call("zeEmulatorCount", name);
    assert_ne!(figure, u64::MAX, "the emulator counts nothing called {name}");
    figure
}

/// Copy and kernel commands so far.
pub fn commands() -> u64 {
    count("zeCommandListAppendMemoryCopy*") + count("zeCommandListAppendLaunchKernel")
}

/// Driver objects created so far, allocations included.
pub fn creations() -> u64 {
    count("*Create") + count("*CreateImmediate") + count("zeMemAlloc*")
}

/// How much a figure grows during `action`.
pub fn growth(figure: impl Fn() -> u64, action: impl FnOnce()) -> u64 {
    let before = figure();
    action();
    figure() - before
}
