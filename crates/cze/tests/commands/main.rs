//! Runs `cze` as a user would, on the emulator.

mod bench;
mod compare;
mod doctor;
mod link_probes;
mod links;
mod report;
mod selftest;
mod timeline;
mod tune;

use serde_json::Value;
use std::process::Command;
use test_support::*;

fn command(environment: Environment) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cze"));
    configure(&mut command, &[&[("CZE_SYSROOT", "/nonexistent")], environment].concat());
    command
}

/// The exit code, standard output and standard error.
fn run(arguments: &[&str], environment: Environment) -> (i32, String, String) {
    let output = command(environment).args(arguments).output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!errors.contains("MISUSE") && !errors.contains("panicked"), "{errors}");
    (output.status.code().unwrap(), text, errors)
}

/// The exit code and standard output. A command that succeeds must leave nothing behind.
fn cze(arguments: &str, environment: Environment) -> (i32, String) {
    let (code, text, errors) = run(&arguments.split(' ').collect::<Vec<_>>(), environment);
    assert!(code != 0 || !errors.contains("LEAK"), "{errors}");
    (code, text)
}

fn json(arguments: &str, environment: Environment) -> (i32, Value) {
    let (code, text) = cze(arguments, environment);
    (code, serde_json::from_str(&text).unwrap())
}

#[test]
fn output_that_cannot_be_written_is_no_panic() {
    const NATIVE: Environment = &[("CZE_STRATEGY", "region"), ("ZE_EMULATOR_DEVICES", "1")];
    let full = || std::fs::File::create("/dev/full").unwrap();
    for arguments in ["doctor", "doctor --json", "selftest", "bench --shape 64B --time 0", "--help"] {
        let run = |command: &mut Command| command.args(arguments.split(' ')).output().unwrap();
        let output = run(command(NATIVE).stdout(full()));
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["cannot be written", "No space"]);
        assert_eq!(run(command(NATIVE).stdout(full()).stderr(full())).status.code(), Some(1));
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let errors = String::from_utf8(run(command(NATIVE).stdout(closed)).stderr).unwrap();
        assert!(errors.lines().all(|line| line.starts_with('[')), "{errors}");
    }
}
