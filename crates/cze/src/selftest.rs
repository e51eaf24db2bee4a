//! `cze selftest`: random copies on the user's own devices, judged by the triple loop.

use crate::doctor::Examination;
use crate::output::{print, progress};
use celerity_ze::{Backend, Box3, Config, Engine, Lane, Layout, PeerPolicy, Settings, Strategy};
use copy_check::{Case, Place, check_on_device};
use std::time::{Duration, Instant};

/// The time for copies in all. It leaves the rest of a minute for starting the backends.
const BUDGET: Duration = Duration::from_secs(30);
const CASES_PER_ROUTE: usize = 40;

const SETUPS: [(&str, Option<Strategy>, Option<Engine>); 6] = [
    ("auto", None, None),
    ("kernel", Some(Strategy::Kernel), Some(Engine::Compute)),
    ("region", Some(Strategy::Region), Some(Engine::Compute)),
    ("rows", Some(Strategy::Rows), Some(Engine::Compute)),
    ("region on the copy engine", Some(Strategy::Region), Some(Engine::Copy)),
    ("rows on the copy engine", Some(Strategy::Rows), Some(Engine::Copy)),
];

const THROUGH_HOST: &str = "through the host";

/// A direction, the device that runs the copy, and its two places.
type Route = (&'static str, usize, [Place; 2]);

pub fn run(seed: u64) -> anyhow::Result<bool> {
    let (start, examination) = (Instant::now(), Examination::new());
    examination.show(&examination.to_string())?;
    let (routes, mut random) =
        (examination.backend.as_ref().map_or(Vec::new(), routes), fastrand::Rng::with_seed(seed));
    if routes.is_empty() {
        return print("FAILED: no copy could be tried.").map(|()| false);
    }
    let (mut lines, mut failures) =
        (Vec::new(), Vec::from_iter(examination.problems.iter().map(|problem| format!("  {problem}"))));
    for (step, (name, strategy, engine)) in SETUPS.into_iter().enumerate() {
        progress(step, SETUPS.len(), name);
        let (mut passed, mut found) = (0, Vec::new());
        // The examination has judged the links already, so neither backend probes one.
        for peers in [PeerPolicy::Force, PeerPolicy::Off] {
            let own = Vec::from_iter(
                routes.iter().copied().filter(|route| (route.0 == THROUGH_HOST) == (peers == PeerPolicy::Off)),
            );
            let mut settings = examination.settings.clone();
            (settings.strategy, settings.peers) = (strategy, peers);
            settings.set_engine(engine);
            let time = BUDGET * own.len() as u32 / (routes.len() * SETUPS.len()) as u32;
            match try_setup(settings, &own, time, &mut random, &mut found) {
                Ok(count) => passed += count,
                Err(error) => found.push(error.to_string()),
            }
        }
        let verdict = if passed == 0 && found.is_empty() {
            "left out: no device builds the kernel".into()
        } else {
            format!("{passed} copies right")
        };
        lines.push(format!("  {name:<27}{}{verdict}", if found.is_empty() { "" } else { "FAILED, " }));
        failures.extend(found.into_iter().map(|failure| format!("  {name}: {failure}")));
    }

    let mut directions: Vec<_> = routes.iter().map(|route| route.0).collect();
    directions.dedup();
    let verdict = if failures.is_empty() {
        format!("PASSED in {:.1} s.", start.elapsed().as_secs_f64())
    } else {
        format!("Failures:\n{}\n\nFAILED. Please attach the file of `cze report` to a bug report.", failures.join("\n"))
    };
    print(format_args!("Copies with seed {seed}, {}:\n{}\n\n{verdict}", directions.join(", "), lines.join("\n")))?;
    Ok(failures.is_empty())
}

fn routes(backend: &Backend) -> Vec<Route> {
    use Place::{Device, Ordinary, Pinned};
    let devices = || (0..backend.device_count()).filter(|&device| backend.check_device(device).is_ok());
    let mut routes: Vec<Route> = Vec::new();
    routes.extend(devices().flat_map(|d| [Pinned, Ordinary].map(|host| ("host to device", d, [host, Device(d)]))));
    routes.extend(devices().flat_map(|d| [Pinned, Ordinary].map(|host| ("device to host", d, [Device(d), host]))));
    routes.extend(devices().map(|d| ("within a device", d, [Device(d); 2])));
    let driver = |device| backend.device_info(device).map(|info| info.driver).ok();
    let pairs =
        || devices().flat_map(|a| devices().map(move |b| (a, b))).filter(|&(a, b)| a != b && driver(a) == driver(b));
    for (name, are_peers) in [("between peers", true), (THROUGH_HOST, false)] {
        for (a, b) in pairs().filter(|&(a, b)| backend.are_peers(a, b).unwrap_or(false) == are_peers) {
            routes.extend([a, b].map(|executor| (name, executor, [Device(a), Device(b)])));
        }
    }
    routes
}

/// More than one piece, in rows wider than one blit, which the random cases are too small for.
fn large_case() -> Case {
    let source_layout = Layout::Strided(Box3::sized([8, 20, 6000]));
    Case {
        source_layout,
        dest_layout: Layout::Linearized(16),
        boxes: vec![Box3::at([1, 1, 4], [7, 17, 5000])],
        element_size: 4,
    }
}

/// Enough narrow rows for peers to relay them.
fn narrow_case() -> Case {
    let layout = Layout::Strided(Box3::sized([100, 100, 8]));
    Case { source_layout: layout, dest_layout: layout, boxes: vec![Box3::at([1; 3], [70, 70, 1])], element_size: 4 }
}

/// Counts the copies that were right, and adds the first failure of each route.
fn try_setup(
    settings: Settings,
    routes: &[Route],
    time: Duration,
    random: &mut fastrand::Rng,
    failures: &mut Vec<String>,
) -> celerity_ze::Result<usize> {
    if routes.is_empty() {
        return Ok(0);
    }
    let wants_kernel = settings.strategy == Some(Strategy::Kernel);
    let mut config = Config::default();
    config.settings = Some(settings);
    let backend = Backend::new(&config)?;
    if wants_kernel && (0..backend.device_count()).all(|device| !matches!(backend.why_no_kernel(device), Ok(None))) {
        return Ok(0);
    }
    let lanes = (0..backend.device_count()).map(|device| backend.lane(device)).collect::<Result<Vec<Lane>, _>>()?;
    let (start, mut passed, mut open) = (Instant::now(), 0, routes.to_vec());
    let in_time = || start.elapsed() < time;
    // Round by round, so that every route has its turn however slow the machine.
    for round in (0..CASES_PER_ROUTE).take_while(|&round| round == 0 || in_time()) {
        open.retain(|&(_, executor, places)| {
            // A copy that hangs takes long to say so.
            if !failures.is_empty() && !in_time() {
                return false;
            }
            let case = match round {
                1 => large_case(),
                2 if backend.why_no_kernel(executor).is_ok_and(|reason| reason.is_none())
                    && !places.contains(&Place::Ordinary) =>
                {
                    narrow_case()
                }
                _ => Case::generate(|| random.u32(..)),
            };
            let outcome = check_on_device(&backend, &lanes, executor, places, &case);
            match &outcome {
                Ok(()) => passed += 1,
                Err(error) => failures.push(format!(
                    "{:?} to {:?}, run by device {executor}: {error}\n    {case:?}",
                    places[0], places[1]
                )),
            }
            outcome.is_ok()
        });
    }
    Ok(passed)
}
