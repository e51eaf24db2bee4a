//! Cost tables, as files.

use crate::random_costs::random_costs;
use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use test_support::*;

/// A table of format 1. In it, the compute engine is by far the quicker way to the host.
const FORMAT_1: &str = include_str!("../samples/costs-1.toml");

/// The engine of a plain download under a table of this text, and the warnings.
fn with_table(text: &[u8], check: impl FnOnce(Engine, Vec<Finding>)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my costs.toml");
    std::fs::write(&path, text).unwrap();
    isolated(&[("CZE_TUNING", path.to_str().unwrap()), ("CZE_STRATEGY", "region"), ("CZE_PEERS", "off")], || {
        let fixture = Fixture::default();
        fixture.read(0, &fixture.backend.device_buffer(0, 4096).unwrap());
        check(
            if fixture.backend.counters().engines == [1, 0] { Engine::Compute } else { Engine::Copy },
            fixture.backend.findings(),
        );
    });
}

#[test]
fn a_table_means_the_same_however_an_editor_saves_it() {
    let respaced = FORMAT_1.replace(" = ", "\t=  ").replace(".0,", ",").replace("56a0", "56A0");
    for text in
        [FORMAT_1, &FORMAT_1.replace('\n', "\r\n"), &format!("\u{feff}{FORMAT_1}"), FORMAT_1.trim_end(), &respaced]
    {
        with_table(text.as_bytes(), |engine, findings| assert_eq!((engine, findings), (Engine::Compute, vec![])));
    }
}

#[test]
fn a_table_that_cannot_be_used_gives_one_warning_and_the_defaults() {
    let utf_16: Vec<u8> = format!("\u{feff}{FORMAT_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let changed = |from, to| FORMAT_1.replacen(from, to, 1).into_bytes();
    let cases = [
        (FORMAT_1.as_bytes()[..900].to_vec(), "line "),
        (vec![], "missing field `format`"),
        (utf_16, "UTF-8"),
        (changed("format = 1", "format = 4\nnew = 1"), "format 4"),
        (changed("relay_us", "relais_us"), "relais_us"),
        (changed("relay_us = ", "relay_us = -"), "below zero"),
        (changed("56a0", "e20b"), "another GPU or driver"),
        (changed("driver = 35000", "driver = 29138"), "another GPU or driver"),
        (vec![b'#'; 2 << 20], "1 MiB"),
    ];
    for (text, cause) in cases {
        with_table(&text, |engine, findings| {
            assert_eq!((engine, findings.len(), logs::all().matches("WARN").count()), (Engine::Copy, 1, 1));
            assert_mentions(&findings[0].text, &["my costs.toml", cause]);
        });
    }
}

#[test]
fn slow_no_table_gives_a_wrong_byte_or_breaks_a_limit() {
    isolated_on(&[PROFILES], || {
        let mut random = fastrand::Rng::with_seed(7);
        let (wide, tall) = (Layout::Strided(Box3::sized([2, 3, 300_000])), Layout::Strided(Box3::sized([1, 5000, 2])));
        for _ in 0..12 {
            let Fixture { backend, lanes } =
                Fixture::with(|config| config.costs = Some(random_costs(&mut random, true)));
            for round in 0..20 {
                let case = match round {
                    0 | 1 => Case {
                        source_layout: wide,
                        dest_layout: wide,
                        boxes: vec![Box3::sized([1 + round, 3, 20_001])],
                        element_size: 1,
                    },
                    2 => Case {
                        source_layout: tall,
                        dest_layout: tall,
                        boxes: vec![Box3::sized([1, 5000, 1])],
                        element_size: 1,
                    },
                    _ => Case::generate(|| random.u32(..)),
                };
                let places = [(); 2].map(|()| [Ordinary, Pinned, Device(0), Device(1)][random.usize(..4)]);
                check_on_device(&backend, &lanes, 0, places, &case).unwrap();
            }
        }
    });
}

#[test]
fn the_benchmarks_table_can_be_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/costs/h100.toml");
    assert_eq!(tuning::read(path.as_ref()).unwrap()[0].gpu, "10de:0000");
}

#[test]
fn a_table_of_format_3_is_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/costs-3.toml");
    isolated(&[("CZE_TUNING", path)], || {
        assert_eq!(Backend::new(&Config::default()).unwrap().costs(0).unwrap().1, path)
    });
}

#[test]
fn a_table_of_format_2_serves_only_the_slot_and_the_label_that_it_was_measured_with() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/costs-2.toml");
    for (width, label, relay_us) in [(16, "", Some(16.0)), (4, "", Some(4.0)), (8, "", None), (16, "simulated", None)] {
        let machine = FakeMachine::default();
        machine.add_arc("i915", 16 << 30, width);
        isolated(&[("CZE_TUNING", path), ("CZE_SYSROOT", machine.root()), ("CZE_LABEL", label)], || {
            let backend = Backend::new(&Config::default()).unwrap();
            let (costs, source) = backend.costs(0).unwrap();
            assert_eq!((source == path).then_some(costs.relay_us), relay_us, "{source}");
        });
    }
}
