//! What the program and the driver call: libc's functions, hooked, and the two that tests look up.

mod children;
mod files;

use crate::control;
use crate::machine::{Machine, Shared};
use crate::settings::Settings;
use crate::stop::end_run;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

/// The function of this name that the hook hides.
macro_rules! real {
    ($name:literal as $type:ty) => {{
        static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        if ADDRESS.load(std::sync::atomic::Ordering::Relaxed) == 0 {
            ADDRESS.store(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()) as usize, std::sync::atomic::Ordering::Relaxed);
        }
        std::mem::transmute::<usize, $type>(ADDRESS.load(std::sync::atomic::Ordering::Relaxed))
    }};
}
use real;

/// The machine, and the process that made it. A forked child has the first without its thread.
static STARTED: OnceLock<(Shared, u32)> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn shared() -> &'static Shared {
    let (shared, _) = STARTED.get_or_init(|| {
        env_logger::init_from_env(env_logger::Env::new().filter("SIM_CARD_LOG"));
        let settings = Settings::read(&variable).unwrap_or_else(|why| end_run(&why));
        let mut machine =
            Machine::new(settings).unwrap_or_else(|why| end_run(&format!("no memory for the cards: {why}")));
        control::obey(&mut machine, &variable("SIM_CARD_CONTROL").unwrap_or_default())
            .unwrap_or_else(|why| end_run(&format!("SIM_CARD_CONTROL: {why}")));
        // Here, and not on the engines' thread: the program may hold the dynamic linker's lock while it waits for them.
        machine.units.load_disassembler().unwrap_or_else(|why| end_run(&why));
        let engines = std::thread::Builder::new().name("sim-card".into()).spawn(run_engines);
        engines.unwrap_or_else(|why| end_run(&format!("no thread for the engines: {why}")));
        (Shared::new(machine), std::process::id())
    });
    shared
}

fn run_engines() {
    // SAFETY: this only makes the thread's own short sleeps precise.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000) };
    let _ = std::panic::catch_unwind(|| STARTED.wait().0.run_for_ever());
    end_run("the engines have failed");
}

/// After the program's exit handlers, since those may still use the cards.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = print_counts;

extern "C" fn print_counts() {
    if let Some((shared, _)) = STARTED.get().filter(|(_, process)| *process == std::process::id()) {
        let machine = shared.machine.lock();
        control::summary(&machine)
            .filter(|_| machine.settings.print_counts)
            .for_each(|line| eprintln!("sim-card: {line}"));
    }
}

/// Gives orders such as `hold 0 compute`. One that makes no sense ends the run, so that a test cannot miss it.
///
/// # Safety
/// `orders` is a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simCardControl(orders: *const c_char) {
    // SAFETY: the caller's promise.
    let orders = unsafe { CStr::from_ptr(orders) }.to_string_lossy();
    control::obey(&mut shared().machine.lock(), &orders).unwrap_or_else(|why| end_run(&why));
    shared().work.notify_one();
}

/// Answers questions such as `launches 0 compute`. One that makes no sense ends the run.
///
/// # Safety
/// `question` is a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simCardCount(question: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    let question = unsafe { CStr::from_ptr(question) }.to_string_lossy();
    control::count(&shared().machine.lock(), &question).unwrap_or_else(|why| end_run(&why))
}

fn fail_with(errno: c_int) -> c_int {
    // SAFETY: it points at this thread's errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
