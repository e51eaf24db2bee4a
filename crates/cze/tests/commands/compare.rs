//! `cze compare`, on scripts that print what a Celerity program and its launcher would.

use crate::*;
use std::os::unix::fs::PermissionsExt;

/// Its step takes 30 us on stock, 20 without peers and 10 with them. Its argument is shell code that prints that.
const PROGRAM: &str = r#"
echo "[0] [info] Celerity runtime version 0.7.0"
for device in $(echo "${ZE_AFFINITY_MASK:-0,1}" | tr , '\n' | head -n "${GPUS:-2}"); do
  echo "[0] [info] Using platform \"L0\", device \"A GPU\" as D$device (selected)"
  [ "$device $CZE_PEERS $CZE_BACKEND" = "1  require" ] && echo "[0] [debug] [celerity-ze] device 0 and device 1 are peers"
done
[ "$CZE_BACKEND" = require ] && [ -z "$STOCK_ONLY" ] && echo "[0] [debug] Copies go through celerity-ze."
case "$CZE_BACKEND $CZE_PEERS" in off*) step=30 ;; *off) step=20 ;; *) step=10 ;; esac
eval "$1"
"#;

/// Two ranks, of which the second is on another node, and so gets only the variables that are passed on.
const MPIRUN: &str = r#"
[ "$1" = --version ] && echo "mpirun (Open MPI) 5.0.8" && exit
while [ "$1" != program ]; do
  [ "$1" = --tag-output ] && tag='[1,RANK]<stdout>: '
  [ "$1" = -x ] && passed="$passed $2=$(printenv "$2")"
  shift
done
{ RANK=0 "$@" | sed "s/^/$tag/;s/RANK/0/" & env -i PATH="$PATH" RANK=1 $passed "$@" | sed "s/^/$tag/;s/RANK/1/"; wait; }
"#;

const SRUN: &str = r#"
while [ "$1" != program ]; do [ "$1" = --label ] && tag='RANK: '; shift; done
for rank in 1 0; do RANK=$rank "$@" | sed "s/^/$tag/;s/RANK/$rank/"; done
"#;

const USUAL: &str = "program 'echo step_us: $step; echo result: 42'";

fn compare(command: &str, flags: &[&str]) -> (i32, String, String) {
    compare_in(command, flags, &[])
}

fn compare_in(command: &str, flags: &[&str], environment: Environment) -> (i32, String, String) {
    static SCRIPTS: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare");
        std::fs::create_dir_all(&folder).unwrap();
        for (name, text) in [("program", PROGRAM), ("mpirun", MPIRUN), ("srun", SRUN), ("job", "exec srun \"$@\"")] {
            std::fs::write(folder.join(name), format!("#!/bin/sh\n{text}")).unwrap();
            std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
    });
    run(&[&["compare", command], flags].concat(), &[&[("PATH", &**SCRIPTS)], environment].concat())
}

fn field(command: &str, flags: &[&str], name: &str) -> Value {
    let (code, text, errors) = compare(command, &[&["--json"], flags].concat());
    assert_eq!(code, 0, "{errors}");
    Value::from_iter(
        serde_json::from_str::<Value>(&text).unwrap()["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record[name].clone()),
    )
}

#[test]
fn it_gives_each_set_ups_gain_over_stock() {
    assert_eq!(field(USUAL, &["--devices", "1,2", "--runs", "1"], "speed_up"), Value::from([1.0, 1.5, 1.0, 1.5, 3.0]));
    assert_mentions(&compare(USUAL, &[]).1, &["A GPU", "1.50x (1.50 to 1.50), faster", "With peers: 3.00", "the same"]);
    assert_mentions(&compare(USUAL, &["--runs", "3"]).1, &["too few runs"]);
}

#[test]
fn noise_is_not_called_a_gain() {
    let counter = tempfile::NamedTempFile::new().unwrap();
    let command =
        format!("program 'echo >>{0}; echo step_us: $((100 + $(wc -l <{0}) * 7 % 11))'", counter.path().display());
    let text = compare(&command, &[]).1;
    assert_mentions(&text, &["Without peers: the difference from stock is within the noise"]);
    assert!(!text.contains("faster") && !text.contains("slower"), "{text}");
}

#[test]
fn it_reads_times_as_programs_print_them() {
    let outputs = [
        "echo step_us: 9000; echo step_us: $((step - 5)); echo step_us: $((step + 5))",
        "printf \"no newline\"; echo step_us: $step >&2",
        "printf \"50%%\\rstep 1, step_us: 900 us\\r\\nstep 2, step_us:$step, fine\\r\\n\"; echo substep_us: 1",
        "echo step_us: $step; echo step_us: $step >&2; printf \"\\377\"",
        "echo 1: step_us: 9000; echo 2: step_us: $step",
    ];
    for output in outputs {
        assert_eq!(
            field(&format!("program '{output}'"), &["--runs", "1"], "median_us"),
            Value::from([30.0, 20.0, 10.0]),
            "{output}"
        );
    }
    assert_eq!(
        field("GPUS=1 SLOW='2 * 2' program 'echo step_us: $(($SLOW * step))'", &["--runs", "1"], "median_us"),
        Value::from([120.0, 80.0])
    );
}

#[test]
fn under_a_launcher_each_rank_has_its_warm_up_and_the_slowest_counts() {
    let steps = "program 'for time in 9000 $step $step; do echo step_us: $((time + RANK)); done; echo result: $RANK'";
    for launcher in ["mpirun -n 2", "srun -n 2", "job --label"] {
        let command = format!("{launcher} {steps}");
        assert_eq!(
            field(&command, &["--runs", "1", "--devices", "2"], "median_us"),
            Value::from([31.0, 21.0, 11.0]),
            "{launcher}"
        );
    }
    assert_mentions(
        &compare("job program 'echo step_us: $((step + RANK))'", &[]).1,
        &["4 device(s) in 2 ranks", "31.0 us"],
    );
    assert_mentions(&compare(&format!("job {steps}"), &[]).2, &["no line says which rank", "--label"]);
    assert_mentions(&compare_in(USUAL, &[], &[("OMPI_COMM_WORLD_SIZE", "2")]).2, &["cze compare \"mpirun -n 2"]);
}

#[test]
fn a_comparison_that_would_mislead_fails_with_the_cause() {
    for (command, words) in [
        ("program 'echo result: $step'", "DIFFER"),
        ("GPUS=1 program :", "took 1 device(s), and not 2"),
        ("STOCK_ONLY=1 program :", "CZE_BACKEND has no effect"),
        ("CZE_BACKEND=off program :", "leave CZE_BACKEND out"),
        ("program 'echo the last words; exit 3'", "the last words"),
        ("program 'echo celerity-runtime panic: it broke >&2; seq 99 >&2; seq 99; kill -ABRT $$'", "panic: it broke"),
        ("program 'echo step_us: 12,5'", "no time follows"),
        ("program 'echo step_us: 1; echo step_us: 2 >&2'", "print them on one"),
        ("program '[ $step = 30 ] || echo step_us: 1'", "only some of its runs"),
        ("program : > log", "no shell runs"),
        ("true", "no Celerity program"),
        ("A=1", "names no program"),
    ] {
        let (code, text, errors) = compare(command, &["--devices", "2", "--runs", "1"]);
        assert_eq!(code, 1, "{command}");
        assert_mentions(&(text + &errors), &[words]);
    }
}

#[test]
fn a_command_without_its_quotes_gets_them_named_as_the_cause() {
    assert_mentions(&compare("mpirun", &["-n", "2", "program"]).2, &["-n is no option", "pair of quotes"]);
    assert_mentions(&compare("program", &["128"]).2, &["\"128\" names no program", "pair of quotes"]);
    assert_eq!(field(USUAL, &[USUAL, "--runs", "1"], "speed_up").as_array().unwrap().len(), 6);
}
