//! The library on Intel's real driver, over the simulated cards.

mod agreement;
mod batched_waits;
mod kernel_counts;
mod pieces;

use crate::{
    copies, engines, kernel, large, late_events, memory_kinds, model, probes, real_sizes, repeats, sweep, through_host,
};
use celerity_ze::*;
use copy_check::Place::{Device, Pinned};
use copy_check::{Case, check_on_device};
use test_support::*;

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn random_requests_are_right_in_each_strategy_and_on_each_engine() {
    let setups = [
        ("auto", "auto", Strategy::Kernel),
        ("kernel", "compute", Strategy::Kernel),
        ("region", "compute", Strategy::Region),
        ("region", "copy", Strategy::Region),
        ("rows", "compute", Strategy::Rows),
        ("rows", "copy", Strategy::Rows),
    ];
    for (strategy, engine, expected) in setups {
        let axes = [card::all(), ("CZE_STRATEGY", &[strategy]), ("CZE_ENGINE", &[engine])];
        isolated_on(&axes, || {
            copies::check_random_cases(100, expected);
            assert_eq!(card::count("dropped"), 0, "a kernel has run past its memory");
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn offsets_and_pitches_past_4_gib_are_right() {
    let strategies = ("CZE_STRATEGY", &["auto", "region"][..]);
    isolated_on(&[card::all(), strategies, large::ENGINES, ("SIM_CARD_COUNT", &["1"])], large::copy_huge_shapes);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn cards_that_cannot_import_are_no_peers_and_keep_working() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["off"])], || {
        let fixture = Fixture::default();
        assert_mentions(fixture.backend.why_not_peers(0, 1).unwrap().unwrap(), &["no peer access in either direction"]);
        let (near, far) = (fixture.device(0, &[1; 64]), fixture.device(1, &[2; 64]));
        fixture.copy_all(0, &far, &near, &[]).unwrap();
        assert_eq!((fixture.read(0, &near), fixture.backend.counters().through_host), (vec![2; 64], 1));
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn copies_through_the_host_are_right_at_real_sizes_from_several_threads_and_behind_a_late_event() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["off"]), ("SIM_CARD_COUNT", &["3"])], || {
        through_host::copy_each_shape_on_each_lane();
        through_host::share_a_download_among_threads();
        through_host::copy_behind_a_late_event();
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn shared_memory_goes_by_its_owner() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["on", "off"])], memory_kinds::copy_a_column_of_shared_memory);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_reset_card_is_lost_and_the_other_goes_on() {
    for pending in [false, true] {
        isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
            let fixture = Fixture::default();
            let [source, dest] = [1, 0].map(|value| fixture.device(0, &[value; 4096]));
            fixture.copy_all(0, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
            card::control("hold 0");
            let earlier = pending.then(|| fixture.copy_all(0, &source, &dest, &[]).unwrap());
            card::control("reset 0; release");
            // Where the driver writes to a ring of its own, the append still succeeds.
            let later = fixture.copy_all(0, &source, &dest, &[]).and_then(|event| event.wait(PATIENCE));
            for outcome in [later].into_iter().chain(earlier.map(|event| event.wait(PATIENCE))) {
                assert_error(outcome, ErrorKind::DeviceLost, &["device 0 (", "is lost", "dmesg"]);
            }
            assert_eq!(fixture.read(1, &fixture.device(1, &[4; 8])), [4; 8]);
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn builds_that_honour_in_order_lists_get_them() {
    for (build, in_order) in [(26917, false), (26918, true), (29138, true)] {
        let version = level_zero_sys::driver_version(1, 3, build).to_string();
        isolated_on(&[card::all(), ("NEOReadDebugKeys", &["1"]), ("OverrideDriverVersion", &[&version])], || {
            let Fixture { backend, lanes } = Fixture::with(|config| config.profiling = true);
            assert_eq!(backend.device_info(0).unwrap().in_order_lists, in_order);
            let layout = Layout::Strided(Box3::sized(GRID));
            let case = Case { source_layout: layout, dest_layout: layout, boxes: columns(5), element_size: 2 };
            check_on_device(&backend, &lanes, 0, [Pinned, Device(1)], &case).unwrap();
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn copies_across_a_link_pass_a_held_compute_engine() {
    for &model in card::all().1 {
        for build in [&[], card::BUILD_29138] {
            isolated(&[&[(card::MODEL, model)], build].concat(), || {
                engines::copy_past_a_busy_compute_engine(|held| {
                    card::control(if held { "hold compute" } else { "release" })
                });
            });
        }
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_lane_keeps_its_order_across_engines_and_lanes_take_the_copy_engines_in_turn() {
    isolated_on(&[card::all()], || {
        engines::alternate_between_engines();
        let fixture = Fixture::default();
        let copy_engines = fixture.backend.device_info(0).unwrap().copy_engines;
        let blits =
            || (0..copy_engines).map(|engine| card::count(&format!("blits 0 copy{engine}"))).collect::<Vec<_>>();
        let (source, dest, before) = (fixture.device(0, &[1; 1 << 16]), fixture.host(&[0; 1 << 16]), blits());
        for lane in (0..copy_engines).map(|_| fixture.backend.lane(0).unwrap()) {
            lane.copy(&source, &dest, &packed(&[Box3::sized([1, 1, 1 << 16])]), &[]).unwrap().wait(PATIENCE).unwrap();
        }
        assert!(blits().iter().zip(&before).all(|(after, before)| after > before), "{before:?}, then {:?}", blits());
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_board_that_claims_peers_and_refuses_the_mapping_loses_nothing_else() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["unmappable"]), ("CZE_PEERS", &["check", "force"])], || {
        let fixture = Fixture::default();
        let (near, far) = (fixture.device(0, &[1; 4096]), fixture.device(1, &[2; 4096]));
        fixture.copy_all(0, &far, &near, &[]).unwrap();
        assert!(fixture.backend.findings().iter().all(|finding| !finding.is_fault));
        assert_eq!((fixture.read(0, &near), fixture.read(1, &far)), (vec![2; 4096], vec![2; 4096]));
        assert!(!fixture.backend.are_peers(0, 1).unwrap());
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn the_kernel_is_right_at_every_alignment() {
    isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["1"])], kernel::copy_at_every_alignment);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn an_event_of_another_context_is_honoured() {
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
        let (ours, theirs) = (Fixture::default(), Fixture::default());
        let (source, middle, dest) =
            (theirs.device(1, &[7; 4096]), theirs.host(&[0; 4096]), ours.device(0, &[0; 4096]));
        card::control("hold 1");
        let first = [theirs.copy_all(1, &source, &middle, &[]).unwrap()];
        let whole = [Box3::sized([1, 1, 4096])];
        let copy = RawCopy {
            source: middle.pointer(),
            dest: dest.pointer(),
            request: packed(&whole),
            after: &first,
            after_native: &[],
        };
        // SAFETY: both buffers have that size, and outlive the read below.
        let second = unsafe { ours.lanes[0].copy_raw(&copy) }.unwrap();
        assert!(second.wait(std::time::Duration::from_millis(50)).is_err());
        card::control("release");
        assert_eq!(ours.read(0, &dest), [7; 4096]);
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn mixed_work_agrees_with_the_model() {
    isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["3"]), ("SIM_CARD_PEERS", &["on", "off"])], || {
        model::run(model::requests("TEST_MODEL_CARD_REQUESTS", 450), 1)
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn the_sweep_finds_no_fault_at_real_sizes() {
    isolated_on(&[card::all()], || sweep::run(sweep::asked_for()));
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn slow_a_request_of_up_to_a_million_runs_is_right() {
    isolated_on(&[card::all()], || sweep::run(sweep::FIRST_HUGE..sweep::FIRST_HUGE + 1));
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn no_command_has_too_many_blits_or_a_misaligned_one() {
    let [strategy, engine] = real_sizes::ON_THE_COPY_ENGINE;
    isolated_on(&[card::all(), strategy, engine], real_sizes::copy_more_slices_than_a_command_holds);
    isolated_on(&[card::all(), strategy, engine], real_sizes::copy_aligned_rows_at_a_misaligned_pitch);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn peers_never_import_one_allocation_at_once() {
    isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["4"])], || real_sizes::import_from_three_peers_at_once(200));
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn no_byte_of_an_allocation_over_4_gib_is_lost() {
    isolated_on(&[card::all(), KERNEL_AND_NATIVE], real_sizes::copy_past_the_wrapped_size_of_an_allocation);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn s30_an_allocation_larger_than_the_card_is_a_lack_of_memory() {
    isolated_on(&[card::all()], real_sizes::allocate_more_than_the_card_has);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn skipping_work_leaves_the_plan_as_it_is() {
    isolated_on(&[card::all(), ("SIM_CARD_SKIP_WORK", &["1"])], || {
        let fixture = Fixture::default();
        assert_eq!(
            (fixture.backend.why_no_kernel(0).unwrap(), fixture.backend.why_not_peers(0, 1).unwrap()),
            (None, None)
        );
        let [source, dest] = [(); 2].map(|()| fixture.backend.device_buffer(0, 1 << 30).unwrap());
        let copy = || fixture.copy_all(0, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
        assert_eq!(emulator::growth(|| card::count("instructions"), copy), 0);
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn posted_copies_return_and_hold_up_no_other_device() {
    isolated_on(&[card::all()], || {
        late_events::copy_pageable_memory_behind_an_event_that_another_thread_signals();
        late_events::work_on_a_peer_while_a_copy_of_its_memory_waits();
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_pair_and_an_engine_recover_from_a_probe_that_ran_out_of_time() {
    // The kernel's probe is interpreted, and could itself run out of time on a busy machine.
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], late_events::open_a_lane_while_a_copy_waits);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_download_after_an_unnoticed_reset_fails() {
    for rows in [1, 40, 1000] {
        isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["1"])], || {
            late_events::download_after_an_unnoticed_reset(
                rows,
                || card::control("hold 0 compute"),
                || card::control("reset 0"),
            );
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn s28_a_long_wait_sleeps() {
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
        crate::scale::wait_on_four_threads(|| card::control("hold 0"), || card::control("release"))
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn no_unnoticed_reset_passes_for_a_success_in_the_model() {
    for seed in 0..model::requests("TEST_MODEL_CARD_REQUESTS", 450).div_ceil(1000) {
        // A call behind a stuck engine takes a whole timeout, and a few of the card's long ones would look like a hang.
        isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["3"]), ("CZE_TIMEOUT_MS", &["8000"])], || {
            model::run_with_a_loss(seed);
            finish_at_once()
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_repeated_request_is_checked_afresh_once_its_memory_has_changed() {
    isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["1"])], repeats::repeat_a_request_after_its_memory_has_changed);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn an_upload_in_several_commands_does_not_block_behind_another_lane() {
    let [strategy, engines] = late_events::NATIVE_ON_EACH_ENGINE;
    let axes = [card::all(), strategy, engines, ("SIM_CARD_COUNT", &["1"])];
    isolated_on(&axes, late_events::upload_runs_of_mixed_sizes_behind_another_lanes_wait);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn small_uploads_stay_on_the_cpu_under_profiling_and_after_empty_requests() {
    for profiling in [false, true] {
        isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["1"]), ("CZE_STRATEGY", &["region"])], || {
            let fixture = Fixture::with(|config| config.profiling = profiling);
            let (host, device) = (fixture.host(&[1; 1024]), fixture.backend.device_buffer(0, 1024).unwrap());
            let upload = || fixture.copy_all(0, &host, &device, &[]).unwrap().wait(PATIENCE).unwrap();
            let blits_of_an_upload = || emulator::growth(|| card::count("blits"), upload);
            let at_first = blits_of_an_upload();
            let nothing = |lane: &Lane, after: &[Event]| lane.copy(&host, &device, &packed(&[]), after).unwrap();
            card::control("hold 0");
            let other_lane = fixture.backend.lane(0).unwrap();
            let [from, to] = [(); 2].map(|()| fixture.backend.device_buffer(0, 64).unwrap());
            let late = other_lane.copy(&from, &to, &packed(&[Box3::sized([1, 1, 64])]), &[]).unwrap();
            let waiting = nothing(&fixture.lanes[0], &[late]);
            assert!(!waiting.is_complete().unwrap());
            card::control("release");
            nothing(&fixture.lanes[0], &[]).wait(PATIENCE).unwrap();
            assert_eq!([blits_of_an_upload(), blits_of_an_upload()], [at_first; 2]);
            assert_eq!(fixture.read(0, &device), [1; 1024]);
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn pageable_memory_is_staged_while_an_engine_waits_for_a_lost_card() {
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
        const BYTES: usize = 2 << 20;
        let fixture = Fixture::default();
        let [healthy, doomed] = [0, 1].map(|device| [(); 2].map(|()| fixture.device(device, &[1; 64])));
        let (other_lane, large) = (fixture.backend.lane(0).unwrap(), fixture.backend.device_buffer(0, BYTES).unwrap());
        card::control("hold 1");
        let never = fixture.copy_all(1, &doomed[0], &doomed[1], &[]).unwrap();
        fixture.copy_all(0, &healthy[0], &healthy[1], &[never]).unwrap();
        card::control("reset 1; release");
        let (pageable, whole) = (vec![7u8; BYTES], [Box3::sized([1, 1, BYTES as u64])]);
        let (source, request) = (pageable.as_ptr().cast(), packed(&whole));
        let copy = RawCopy { source, dest: large.pointer(), request, after: &[], after_native: &[] };
        // SAFETY: both sides have that size, and are never freed.
        unsafe { other_lane.copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
        assert_eq!(fixture.backend.counters().staged, 1);
        finish_at_once()
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_region_that_ends_at_4_gib_keeps_its_last_byte() {
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"]), large::ENGINES], real_sizes::copy_rows_that_end_at_4_gib);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_small_upload_has_a_device_time_on_every_card_of_a_node() {
    isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
        let fixture = Fixture::with(|config| config.profiling = true);
        for device in 0..2 {
            let (source, dest) = (fixture.host(&[1; 1024]), fixture.backend.device_buffer(device, 1024).unwrap());
            let upload = fixture.copy_all(device, &source, &dest, &[]).unwrap();
            upload.wait(PATIENCE).unwrap();
            assert!(upload.device_time().unwrap().is_some());
        }
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_driver_of_build_0_is_taken_for_the_oldest_and_the_newest_and_nobody_is_told_to_update() {
    let version = level_zero_sys::driver_version(1, 3, 0).to_string();
    isolated_on(&[card::all(), ("NEOReadDebugKeys", &["1"]), ("OverrideDriverVersion", &[&version])], || {
        let backend = Fixture::default().backend;
        let info = backend.device_info(0).unwrap();
        assert_eq!(
            (info.in_order_lists, probes::may_need_a_flush()),
            (false, info.family() == plan::Family::Alchemist)
        );
        assert!(!logs::all().contains("update"), "{}", logs::all());
    });
}
