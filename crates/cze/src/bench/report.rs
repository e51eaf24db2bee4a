//! The benchmark's table and its JSON.

use super::Method;
use serde_json::{Value, json};

pub struct Row {
    pub shape: &'static str,
    pub direction: &'static str,
    pub headline: bool,
    pub bytes: u64,
    /// For each method, the median in microseconds and the number of commands.
    pub results: [(f64, u64); 4],
}

impl Row {
    /// How many times as fast as this method the library is.
    fn gain_over(&self, method: Method) -> f64 {
        self.results[method as usize].0 / self.results[Method::Cze as usize].0
    }
}

const BASELINES: [Method; 3] = [Method::Rows, Method::Blocking, Method::Boxes];

pub fn print_json(device: &str, rows: &[Row]) {
    let results = rows.iter().flat_map(|row| {
        Method::ALL.into_iter().zip(row.results).map(|(method, (median_us, driver_calls))| {
            json!({
                "shape": row.shape,
                "direction": row.direction,
                "method": method.name(),
                "bytes": row.bytes,
                "median_us": (median_us * 1e3).round() / 1e3,
                "driver_calls": driver_calls,
            })
        })
    });
    println!("{:#}", json!({ "device": device, "results": Value::from_iter(results) }));
}

pub fn print_table(device: &str, rows: &[Row]) {
    println!(
        "{device}\nMedian microseconds from submission to completion; then how many times as fast cze is. Bytes verified.\n"
    );
    let names = Method::ALL.map(|method| format!("{:>12}", method.name())).concat();
    let ratios = BASELINES.map(|method| format!("{:>12}", format!("x {}", method.name()))).concat();
    println!("{:<12}{:<13}{:>9}{names}{ratios}", "shape", "direction", "bytes");
    for row in rows {
        let times = row.results.map(|(median, _)| format!("{median:>12.1}")).concat();
        let gains = BASELINES.map(|method| format!("{:>12.2}", row.gain_over(method))).concat();
        println!("{:<12}{:<13}{:>9}{times}{gains}", row.shape, row.direction, row.bytes);
    }

    let headline: Vec<_> = rows.iter().filter(|row| row.headline).collect();
    let Some(worst) = headline.iter().min_by(|a, b| a.gain_over(Method::Boxes).total_cmp(&b.gain_over(Method::Boxes)))
    else {
        return;
    };
    println!("\nGeometric mean over {} headline case(s):", headline.len());
    for method in BASELINES {
        let mean = (headline.iter().map(|row| row.gain_over(method).ln()).sum::<f64>() / headline.len() as f64).exp();
        println!("  {mean:.2} times as fast as {}", method.name());
    }
    println!(
        "Worst against boxes: {:.2} times, on {} {}",
        worst.gain_over(Method::Boxes),
        worst.shape,
        worst.direction
    );
}
