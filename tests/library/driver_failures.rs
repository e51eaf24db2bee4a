//! Fails the first driver call of a run, then the second, and so on to the last.

use celerity_ze::*;
use std::time::Duration;
use test_support::emulator::{count, inject};
use test_support::*;

/// Uses every kind of driver call but those of start-up. Whenever it succeeds, the bytes are right.
fn workload(backend: &Backend) -> Result<()> {
    let (mut source, mut back) = (backend.host_buffer(GRID_BYTES)?, backend.host_buffer(GRID_BYTES)?);
    let (near, far) = (backend.device_buffer(0, GRID_BYTES)?, backend.device_buffer(1, GRID_BYTES)?);
    let lanes = [backend.lane(0)?, backend.lane(1)?];
    source.bytes()?.fill(6);
    let outcome = (|| {
        let mut after = vec![lanes[0].copy(&source, &near, &in_place(GRID, &[Box3::sized(GRID)]), &[])?];
        after = vec![lanes[1].copy(&near, &far, &in_place(GRID, &columns(6)), &after)?];
        for boxes in [&[], &columns(6)[..3], &columns(6)[3..]] {
            after = vec![lanes[1].copy(&far, &back, &in_place(GRID, boxes), &after)?];
        }
        after[0].wait(PATIENCE)?;
        after[0].device_time()?;
        backend.check_errors()?;
        assert_eq!(back.bytes()?, [[6, 0].repeat(6), vec![0; 20]].concat().repeat(4));
        Ok(())
    })();
    // As long as every query fails, nothing can be known to be idle, and so nothing can be destroyed.
    inject("clear");
    outcome
}

/// Command lists are left out, since a backend keeps those of closed lanes.
fn objects_but_lists() -> u64 {
    count("objects") - count("lists")
}

/// Repeats `run`, which calls its argument where calls may begin to fail. Returns how many were made to.
pub fn sweep(mode: &str, run: impl Fn(&dyn Fn()) -> Result<()>) -> u64 {
    for nth in 1.. {
        println!("{mode}={nth}");
        let (injected, objects) = (count("injected"), objects_but_lists());
        let outcome = run(&|| inject(&format!("{mode}={nth}")));
        inject("clear");
        // The two buffers of a copy that may still run stay with the backend.
        let kept = if outcome.as_ref().is_err_and(Error::commands_may_run) { 2 } else { 0 };
        let is_tidy = (objects..=objects + kept).contains(&objects_but_lists()) && count("reports") == 0;
        assert!(is_tidy, "{mode}={nth} gave {outcome:?}");
        if count("injected") == injected {
            outcome.unwrap();
            return nth - 1;
        }
        if let Err(error) = outcome {
            assert_mentions(&error.to_string(), &["ze", "ZE_RESULT_ERROR_UNKNOWN"]);
        }
    }
    unreachable!()
}

#[test]
fn every_call_of_a_run_of_native_copies_can_fail() {
    sweep_the_workload("region");
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn every_call_of_a_run_of_kernels_can_fail() {
    sweep_the_workload("kernel");
}

fn sweep_the_workload(strategy: &str) {
    isolated_on(&[LIST_KINDS, ("CZE_STRATEGY", &[strategy]), ("CZE_PEERS", &["force"])], || {
        for (mode, profiling) in [("fail", false), ("fail", true), ("fail-from", false), ("fail-from", true)] {
            let Fixture { backend, .. } =
                Fixture::with(|config| (config.profiling, config.event_pool_size) = (profiling, 2));
            let failures = sweep(mode, |arm| {
                arm();
                workload(&backend)
            });
            assert!(failures > 60, "{failures}");
        }
    });
}

#[test]
fn slow_every_call_of_the_start_up_checks_can_fail() {
    // One device checks the kernel, and two without it check their link.
    for environment in [[("ZE_EMULATOR_DEVICES", "1")], [("CZE_STRATEGY", "region")]] {
        isolated(&environment, || {
            let start = |arm: &dyn Fn()| {
                arm();
                let started = Backend::new(&Config::default()).map(|backend| {
                    let lanes: Result<Vec<_>> =
                        (0..backend.device_count()).map(|device| backend.lane(device)).collect();
                    (lanes, backend)
                });
                inject("clear");
                started?.0.map(drop)
            };
            let copies = emulator::growth(emulator::commands, || start(&|| {}).unwrap());
            assert!(copies > 2, "the probes must be among the calls");
            // Each copy takes an append, an event and a query. How many more queries it takes depends on timing.
            assert!(sweep("fail", start) > 3 * copies && sweep("fail-from", start) > 3 * copies);
        });
    }
}

#[test]
fn a_request_that_fails_half_way_returns_only_when_its_commands_have_ended() {
    isolated_on(&[LIST_KINDS, ("CZE_STRATEGY", &["region"])], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
        inject("fail=zeCommandListAppendMemoryCopyRegion:4");
        let failed = fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(6)), &[]);
        let error = assert_error(
            failed,
            ErrorKind::Driver,
            &["device 0 (", "zeCommandListAppendMemoryCopyRegion", "24 bytes in 6 box(es)"],
        );
        assert_eq!((error.commands_may_run(), count("queued")), (false, 0));
    });
}

#[test]
fn the_event_of_a_half_failed_request_is_kept_and_nothing_overtakes_it() {
    let faults = ["fail=zeCommandListAppendMemoryCopyRegion:4", "fail-from=zeCommandListAppend*:4"];
    for fault in faults {
        isolated_on(
            &[LIST_KINDS, ("CZE_STRATEGY", &["region"]), ("CZE_PEERS", &["off"]), ("CZE_TIMEOUT_MS", &["50"])],
            || {
                let fixture = Fixture::with(|config| (config.event_pool_size, config.profiling) = (1, true));
                let [ones, twos, dest] = [1, 2, 0].map(|value| fixture.device(0, &[value; GRID_BYTES]));
                inject(&format!("stall=0,{fault}"));
                let failed = fixture.lanes[0].copy(&ones, &dest, &in_place(GRID, &columns(6)), &[]);
                assert!(assert_error(failed, ErrorKind::Driver, &["may still run"]).commands_may_run());
                inject("clear,stall=0");
                let later = fixture.copy_all(0, &twos, &dest, &[]).unwrap();
                assert!(later.wait(Duration::from_millis(5)).is_err());
                inject("clear,newest-first");
                assert_eq!(fixture.read(0, &dest), [2; GRID_BYTES]);
            },
        );
    }
}

#[test]
fn if_calls_fail_to_the_end_the_library_leaks_rather_than_misuses() {
    let output = try_isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        inject("stall=0");
        let event = fixture.copy_all(0, &source, &dest, &[]).unwrap();
        inject("fail-from=1");
        assert_error(event.wait(Duration::MAX), ErrorKind::Driver, &["zeEventQueryStatus", "device 0 ("]);
    });
    assert!(output.is_none_or(|output| output.contains("LEAK") && !output.contains("MISUSE")));
}

#[test]
fn an_append_that_fails_after_a_reset_reports_the_loss_and_not_a_lack_of_memory() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        // This uses up the device's turn to be asked.
        fixture.backend.check_errors().unwrap();
        inject("reset=0");
        assert_error(fixture.copy_all(0, &source, &dest, &[]), ErrorKind::DeviceLost, &["device 0 (", "is lost"]);
    });
}
