//! Runs the current test again, in a child process.

use crate::{card, emulator, watchdog};
use std::cell::Cell;
use std::io::{Read, Seek};
use std::process::Command;

/// Variables for the child.
pub type Environment<'a> = &'a [(&'a str, &'a str)];

const CHILD: &str = "TEST_CHILD";
const FINISHED: &str = "the child reached the end of its test";

/// Whether kernels can run.
pub fn has_kernels() -> bool {
    std::env::var_os("TEST_KERNELS").is_some()
}

/// Gives a program these variables and the emulator, unless they name a card, and none of the user's own settings.
pub fn configure<'a>(command: &'a mut Command, environment: Environment) -> &'a mut Command {
    for (name, _) in std::env::vars_os() {
        if ["CZE_", "ZE_", "ZEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
            && name != "ZE_EMULATOR_OPENCL"
            && name != "ZE_EMULATOR_CACHE"
        {
            command.env_remove(name);
        }
    }
    match std::env::var_os("TEST_ZE_LOADER") {
        _ if card::named_in(environment).is_some() => &mut *command,
        Some(loader) => command
            .env("CZE_LOADER", loader)
            .env("ZE_ENABLE_ALT_DRIVERS", emulator::path())
            .envs([("ZE_ENABLE_VALIDATION_LAYER", "1"), ("ZE_ENABLE_PARAMETER_VALIDATION", "1")]),
        None => command.env("CZE_LOADER", emulator::path()),
    };
    if !has_kernels() {
        command.env("ZE_EMULATOR_OPENCL", "left-out-of-this-run");
    }
    // Nothing can be made below a device, even by root.
    command
        .env("XDG_CONFIG_HOME", "/nonexistent")
        .env("XDG_CACHE_HOME", "/dev/null/cache")
        .envs(environment.iter().copied())
}

/// Runs `body` in a child, and returns its output if it ends well. In the child, it returns `None` or not at all.
pub fn try_isolated(environment: Environment, body: impl FnOnce()) -> Option<String> {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    if let Ok(wanted) = std::env::var(CHILD) {
        if wanted == call {
            crate::logs::capture();
            body();
            eprintln!("{FINISHED}");
            std::process::exit(0);
        }
        return None;
    }

    let test = std::thread::current().name().expect("the harness names a test's thread").to_owned();
    let mut log = tempfile::tempfile().unwrap();
    let mut command = card::command(&std::env::current_exe().unwrap(), environment);
    command.args([&test, "--exact", "--nocapture"]).env(CHILD, call);
    command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
    let mut child = configure(&mut command, environment).spawn().unwrap();
    let status = watchdog::wait(&mut child, &log, watchdog::limit());
    let mut output = String::new();
    log.rewind().and_then(|()| log.read_to_string(&mut output)).unwrap();
    let ended_well = status.as_ref().is_ok_and(|status| status.success()) && output.contains(FINISHED);
    assert!(ended_well, "with {environment:?}, the child ended with {status:?}:\n{output}");
    Some(output)
}

/// Ends a child well, without its exit handlers. After a reset, Intel's driver may wait in its own for ever.
pub fn finish_at_once() -> ! {
    eprintln!("{FINISHED}");
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(0) }
}

/// Runs `body` in a child. Any report of misuse, a leak, a fault or a dropped access fails the test.
pub fn isolated(environment: Environment, body: impl FnOnce()) {
    if let Some(output) = try_isolated(environment, body) {
        assert!(
            ["ze-emulator: MISUSE", "ze-emulator: LEAK", "sim-card: FAULT", "sim-card: DROPPED"]
                .iter()
                .all(|report| !output.contains(report)),
            "with {environment:?}:\n{output}"
        );
    }
}

/// Runs `body` once for each combination of the variables' values.
pub fn isolated_on(axes: &[(&str, &[&str])], body: impl Fn()) {
    let mut environments = vec![Vec::new()];
    for (name, values) in axes {
        let extend = |earlier: &Vec<_>| {
            values.iter().map(|value| [&earlier[..], &[(*name, *value)]].concat()).collect::<Vec<_>>()
        };
        environments = environments.iter().flat_map(extend).collect();
    }
    environments.iter().for_each(|environment| isolated(environment, &body));
}
