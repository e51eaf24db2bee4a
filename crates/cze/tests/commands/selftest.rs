//! `cze selftest`.

use crate::*;

#[test]
fn the_selftest_passes_on_a_good_machine() {
    let (code, text) = cze("selftest", &[]);
    assert_eq!(code, 0, "{text}");
    assert_mentions(&text, &["Device 1", "host to device, device to host, within a device, between peers", "PASSED"]);
    assert_eq!(text.matches("copies right").count(), 5 + usize::from(has_kernels()));
}

#[test]
fn the_selftest_copies_through_the_host_between_gpus_that_are_no_peers() {
    let (code, text) = cze("selftest", &[("ZE_EMULATOR_FAULTS", "peer=one-way")]);
    assert_eq!(code, 0, "{text}");
    assert_mentions(&text, &["within a device, through the host:", "PASSED"]);
}

#[test]
fn the_selftest_fails_on_wrong_bytes_or_without_a_device() {
    let (code, text) = cze("selftest", &[("ZE_EMULATOR_FAULTS", "peer=garble-large"), ("CZE_PEERS", "force")]);
    assert_eq!(code, 1);
    assert_mentions(
        &text,
        &["region: Device(0) to Device(1), run by device 0: in the destination, byte", "bug report"],
    );
    let (code, text) = cze("selftest", &[("CZE_LOADER", "libze_absent.so.1")]);
    assert_eq!((code, text.contains("no copy could be tried")), (1, true));
}

#[test]
fn the_selftest_tries_the_devices_that_are_not_wedged() {
    let (code, text) = cze("selftest", &[("ZE_EMULATOR_FAULTS", "stall=1"), ("CZE_TIMEOUT_MS", "500")]);
    assert_eq!(code, 1);
    assert_mentions(&text, &["copies right", "Failures:\n  device 1 ("]);
}
