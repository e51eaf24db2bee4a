//! `cze links`.

use crate::*;

const QUICK: &str = "links --sizes 64,64K --time 0";

fn routes_between_two_gpus(report: &Value) -> Vec<&str> {
    let records = report["results"].as_array().unwrap().iter();
    let is_wanted = |record: &&Value| {
        let copy = &record["copies"][0];
        record["pattern"] == "one way" && record["bytes"] == 64 && copy["from"] == "GPU 0" && copy["to"] == "GPU 1"
    };
    records.filter(is_wanted).map(|record| record["route"].as_str().unwrap()).collect()
}

#[test]
fn a_pair_is_measured_by_every_route_that_it_has() {
    let through_the_host = ["through the host", "through the host in pieces"];
    let (code, report) = json(&format!("{QUICK} --json"), &[("ZE_EMULATOR_DEVICES", "3")]);
    assert_eq!((code, report["pairs"].as_array().unwrap().len()), (0, 3));
    assert_eq!(routes_between_two_gpus(&report), [["copy engine", "compute engine"], through_the_host].concat());
    assert_mentions(&report.to_string(), &["both ways at once", "all at once", "the direct copy is"]);

    let (code, report) = json(&format!("{QUICK} --json"), &[("ZE_EMULATOR_PEERS", "0")]);
    assert_eq!((code, routes_between_two_gpus(&report)), (0, through_the_host.into()));
    assert_mentions(report["pairs"][0]["advice"].as_str().unwrap(), &["no peers", "through the host"]);
}

#[test]
fn the_text_and_the_chart_say_what_it_ran_on() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("links.svg");
    let (code, text) = cze(&format!("{QUICK} --svg {}", chart.display()), &[("CZE_LABEL", "<node&7>")]);
    assert_eq!(code, 0);
    assert_mentions(&text, &["(emulated) (<node&7>)", "host to GPU 1", "GPUs 0 and 1: "]);
    assert_mentions(&std::fs::read_to_string(chart).unwrap(), &["(emulated) (&lt;node&amp;7&gt;)"]);
}

#[test]
fn wrong_bytes_and_bad_flags_fail_it() {
    let faulty = [("ZE_EMULATOR_FAULTS", "peer=silent"), ("CZE_PEERS", "force")];
    let (code, text, errors) = run(&QUICK.split(' ').collect::<Vec<_>>(), &faulty);
    assert_eq!((code, &*text), (1, ""));
    assert_mentions(&errors, &["GPU 0 to GPU 1", "wrong"]);
    let codes = ["--sizes 0", "--sizes 2G", "--devices 9"].map(|flags| cze(&format!("links {flags}"), &[]).0);
    assert_eq!(codes, [2, 2, 1]);
}
