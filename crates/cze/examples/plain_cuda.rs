//! Times the method `boxes` in plain CUDA. Beside `cze bench` on the CUDA engine, it shows what that layer costs.

#[path = "../src/bench/shapes.rs"]
mod shapes;

use celerity_ze::plan::{Command, Commands, RegionLimits};
use std::time::Instant;
use ze_emulator::cuda::driver;

const SAMPLES: usize = 201;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cuda = driver::get()?;
    let (stream, event) = (cuda.create_stream()?, cuda.create_event()?);
    let (from, destinations) =
        (cuda.allocate(512 << 20, true)?, [cuda.allocate(64 << 20, true)?, cuda.allocate(64 << 20, false)?]);
    println!("{}: median microseconds of `boxes`\n{:<12}{:>12}{:>12}", cuda.name()?, "shape", "d2d", "d2h");
    for shape in shapes::all().iter().filter(|shape| shape.headline) {
        let commands: Vec<_> = shape
            .case
            .request()
            .check()?
            .blocks()
            .flat_map(|block| Commands::new(block, &RegionLimits::COMPUTE))
            .collect();
        let run = |to: usize| -> driver::Result<f64> {
            let start = Instant::now();
            // SAFETY: the allocations hold the largest headline shape, and are never freed.
            unsafe {
                for command in &commands {
                    match *command {
                        Command::Plain { source, dest, bytes } => {
                            cuda.copy(stream, from + source as usize, to + dest as usize, bytes as usize)
                        }
                        Command::Region { source, dest, extent, source_pitches, dest_pitches } => cuda.copy_region(
                            stream,
                            [(from + source as usize, source_pitches), (to + dest as usize, dest_pitches)],
                            &extent,
                        ),
                    }?;
                }
                cuda.record(event, stream)?;
                while !cuda.query(event)? {}
            }
            Ok(start.elapsed().as_secs_f64() * 1e6)
        };
        print!("{:<12}", shape.name);
        for to in destinations {
            let mut samples = (0..SAMPLES).map(|_| run(to)).collect::<Result<Vec<_>, _>>()?;
            samples.sort_by(f64::total_cmp);
            print!("{:>12.1}", samples[SAMPLES / 2]);
        }
        println!();
    }
    Ok(())
}
