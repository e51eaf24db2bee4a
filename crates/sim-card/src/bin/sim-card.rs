//! Starts a program on Intel's driver over simulated cards.

use std::convert::Infallible;
use std::env::{self, VarError};
use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const USAGE: &str = "usage: sim-card a770|b580|pvc PROGRAM [ARGUMENT...]
SIM_CARD_PACKAGES names the folder into which Intel's driver was unpacked. `./dev sim` sets it up.";
const MOST_CARDS: usize = 4;

type Fallible<T> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let Err(why) = start();
    eprintln!("sim-card: {why}");
    ExitCode::from(2)
}

fn start() -> Fallible<Infallible> {
    let mut arguments = env::args_os().skip(1);
    let (card, program) = arguments.next().zip(arguments.next()).ok_or(USAGE)?;
    let packages = std::path::absolute(env::var("SIM_CARD_PACKAGES").map_err(|_: VarError| USAGE)?)?;
    let libraries = packages.join("root/usr/lib/x86_64-linux-gnu");
    let launcher = env::current_exe()?;
    let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    match card.to_str() {
        // The preloaded library starts a program's children this way, with the environment already made.
        Some("--child") => {}
        Some(card @ ("a770" | "b580" | "pvc")) => {
            let versions = fs::read_to_string(packages.join("versions"))
                .map_err(|why| format!("{} holds no unpacked driver: {why}", packages.display()))?;
            eprintln!("sim-card: a SIMULATED {card}, not a GPU, under {}", versions.trim());
            make_tree(&packages.join("tree"))?;
            let kernel_cache = packages.join("kernels");
            let board = format!("peers-{}", env::var("SIM_CARD_PEERS").as_deref().unwrap_or("on"));
            fs::create_dir_all(&kernel_cache)?;
            command
                .env("SIM_CARD_MODEL", card)
                // Traces and reports then say so, and a cost table from here fits no real card.
                .env("CZE_LABEL", "SIMULATED; its times mean nothing")
                .env("SIM_CARD_PACKAGES", &packages)
                .env("SIM_CARD_TREE", packages.join("tree"))
                .env("SIM_CARD_LAUNCHER", &launcher)
                .env("ZE_ENABLE_ALT_DRIVERS", libraries.join("libze_intel_gpu.so.1"))
                .env("NEO_CACHE_DIR", env::var_os("NEO_CACHE_DIR").unwrap_or(kernel_cache.clone().into()))
                // A verdict on one board's link must not pass for another's.
                .env("XDG_CACHE_HOME", env::var_os("XDG_CACHE_HOME").unwrap_or(kernel_cache.join(board).into()))
                // Interpreted kernels are slow.
                .env("CZE_TIMEOUT_MS", env::var_os("CZE_TIMEOUT_MS").unwrap_or("60000".into()));
        }
        _ => return Err(USAGE.into()),
    }
    let words = with_interpreter(&which::which(&program).map_err(|why| format!("{}: {why}", program.display()))?)?;
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let search_path = env::join_paths(
        [libraries].into_iter().chain(env::split_paths(&inherited)).filter(|path| path != Path::new("")),
    )?;
    command.env("SIM_CARD_PROGRAM", fs::canonicalize(&words[0])?);
    command.arg("--preload").arg(launcher.with_file_name("libsim_card.so")).arg("--library-path").arg(search_path);
    Err(format!("cannot start the driver's dynamic linker: {}", command.args(words).args(arguments).exec()).into())
}

/// The dynamic linker does not read a script's first line, as the kernel would.
fn with_interpreter(program: &Path) -> Fallible<Vec<OsString>> {
    let mut start = Vec::new();
    fs::File::open(program)?.take(256).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let interpreter = line.trim().splitn(2, ' ').filter(|word| !word.is_empty()).map(|word| word.trim().into());
    Ok(interpreter.chain([program.into()]).collect())
}

/// The files in /dev and /sys by which the driver finds cards. Those past `SIM_CARD_COUNT` then fail to open.
fn make_tree(tree: &Path) -> Fallible<()> {
    for card in 0..MOST_CARDS {
        let drm = format!("sys/bus/pci/devices/0000:a{card}:00.0/drm/card{card}");
        let files = [
            (format!("dev/dri/by-path/pci-0000:a{card}:00.0-render"), ""),
            (format!("{drm}/gt_max_freq_mhz"), "2400\n"),
            (format!("{drm}/device/tile0/gt0/freq0/max_freq"), "2400\n"),
        ];
        for (path, text) in
            files.map(|(path, text)| (tree.join(path), text)).into_iter().filter(|(path, _)| !path.exists())
        {
            fs::create_dir_all(path.parent().map_or(PathBuf::new(), Path::to_owned))?;
            fs::write(path, text)?;
        }
    }
    Ok(())
}
