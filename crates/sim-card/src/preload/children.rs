//! The hooks that keep a program's children on the card.
//!
//! The driver needs a newer C library than the system's, so the program runs as an argument of that library's dynamic
//! linker. That hides its own path from it, and a child would start under the system's linker again.

use super::{real, variable};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;

type Strings = *const *const c_char;
type Spawn =
    unsafe extern "C" fn(*mut libc::pid_t, *const c_char, *const c_void, *const c_void, Strings, Strings) -> c_int;

/// The launcher and the program, read before `main` can clear the environment.
static PATHS: OnceLock<Option<(CString, String)>> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn remember_paths() {
        PATHS.get_or_init(|| Some((CString::new(variable("SIM_CARD_LAUNCHER")?).ok()?, variable("SIM_CARD_PROGRAM")?)));
    }
    remember_paths
};

#[unsafe(no_mangle)]
unsafe extern "C" fn readlink(path: *const c_char, buffer: *mut c_char, size: usize) -> isize {
    // SAFETY: the arguments are those of libc's function: a terminated path, and a buffer of that size.
    unsafe {
        match PATHS.get() {
            Some(Some((_, program))) if CStr::from_ptr(path) == c"/proc/self/exe" => {
                buffer.copy_from_nonoverlapping(program.as_ptr().cast(), program.len().min(size));
                program.len().min(size) as isize
            }
            _ => libc::readlinkat(libc::AT_FDCWD, path, buffer, size),
        }
    }
}

/// Calls `start` with the launcher in front of the program, if the program exists: callers rely on the error if not.
///
/// # Safety
/// `program` is terminated, and `arguments` is a list of such strings that ends with null.
unsafe fn through_launcher(
    program: *const c_char,
    arguments: Strings,
    start: impl Fn(*const c_char, Strings) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise. The list is read no further than its null.
    unsafe {
        let name = CStr::from_ptr(program).to_string_lossy();
        let Some(Some((launcher, _))) = PATHS.get().filter(|_| which::which(&*name).is_ok()) else {
            return start(program, arguments);
        };
        let rest = (0..).map(|index| *arguments.add(index)).take_while(|argument| !argument.is_null()).skip(1);
        let all: Vec<_> = [launcher.as_ptr(), c"--child".as_ptr(), program]
            .into_iter()
            .chain(rest)
            .chain([std::ptr::null()])
            .collect();
        start(launcher.as_ptr(), all.as_ptr())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(program: *const c_char, arguments: Strings, environment: Strings) -> c_int {
    // SAFETY: the arguments are those of libc's function, and are passed on in the same form.
    unsafe {
        through_launcher(program, arguments, |path, all| {
            libc::syscall(libc::SYS_execve, path, all, environment) as c_int
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(program: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: as in `execve`; the type is that of libc's function.
    unsafe {
        let real = real!(c"execvp" as unsafe extern "C" fn(*const c_char, Strings) -> c_int);
        through_launcher(program, arguments, |path, all| real(path, all))
    }
}

macro_rules! spawn_hook {
    ($name:ident, $symbol:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            child: *mut libc::pid_t,
            program: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Strings,
            environment: Strings,
        ) -> c_int {
            // SAFETY: as in `execvp`.
            unsafe {
                let real = real!($symbol as Spawn);
                through_launcher(program, arguments, |path, all| {
                    real(child, path, actions, attributes, all, environment)
                })
            }
        }
    };
}

spawn_hook!(posix_spawn, c"posix_spawn");
spawn_hook!(posix_spawnp, c"posix_spawnp");
