//! `cze compare`, on a script that prints what a Celerity program would.

use crate::*;

/// Its step takes 30 us on stock, 20 without peers and 10 with them. Its argument names a fault.
const PROGRAM: &str = r#"
[ "$1" = crash ] && echo "the last words" && exit 3
[ "$1" = one-device ] && ZE_AFFINITY_MASK=0
for device in $(echo "$ZE_AFFINITY_MASK" | tr , ' '); do echo "device \"GPU\" as D$device (selected)"; done
[ "$CZE_BACKEND" = require ] && [ "$1" != stock-only ] && echo "Copies go through celerity-ze."
case "$CZE_BACKEND $CZE_PEERS" in off*) step=30 ;; *off) step=20 ;; *) step=10 ;; esac
echo "step_us: $step"
if [ "$1" = differs ]; then echo "result: $step"; else echo "result: 42"; fi
"#;

fn compare(fault: &str, flags: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a program");
    std::fs::write(&path, PROGRAM).unwrap();
    let command = format!("sh '{}' {fault}", path.display());
    run(&[&["compare", &command, "--runs", "2"], flags].concat(), &[("CZE_STRATEGY", "region")])
}

#[test]
fn it_gives_each_set_ups_gain_over_stock() {
    let (code, text, _) = compare("", &["--json", "--devices", "1,2"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let gains = report["results"].as_array().unwrap().iter().map(|record| record["speed_up"].as_f64().unwrap());
    assert_eq!((code, Vec::from_iter(gains)), (0, vec![1.0, 1.5, 1.0, 1.5, 3.0]));
    assert_mentions(&compare("", &[]).1, &["(emulated)", "Without peers: 1.50", "With peers: 3.00", "same"]);
}

#[test]
fn a_comparison_that_would_mislead_fails() {
    for (fault, words) in [
        ("differs", "DIFFER"),
        ("one-device", "took 1 device(s), and not 2"),
        ("stock-only", "CZE_BACKEND has no effect"),
        ("crash", "the last words"),
    ] {
        let (code, text, errors) = compare(fault, &[]);
        assert_eq!(code, 1);
        assert_mentions(&(text + &errors), &[words]);
    }
    assert_mentions(&compare("", &["--devices", "3"]).2, &["more than the 2 GPU(s)"]);
}
