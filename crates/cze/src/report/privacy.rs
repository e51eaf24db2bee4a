//! Takes the user's and the machine's names out of a text.

use nix::unistd::{User, gethostname, getuid};

/// In a path or a variable's value, the name may be part of a longer word, as in `/scratch/ada2`.
fn replace_name(text: &str, name: &str, stand_in: &str) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.to_ascii_lowercase().match_indices(&name.to_ascii_lowercase()) {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
        let is_in_value = before.rsplit(char::is_whitespace).next().is_some_and(|head| head.contains(['/', '=']));
        if is_word || (is_in_value && name.len() > 2) {
            result.extend([&text[copied..start], stand_in]);
            copied = start + name.len();
        }
    }
    result + &text[copied..]
}

pub fn without_names(text: &str) -> String {
    let (account, variable) = (User::from_uid(getuid()).ok().flatten(), |name| std::env::var(name).ok());
    let homes = [variable("HOME").map(Into::into), account.as_ref().map(|account| account.dir.clone())];
    let homes = homes.into_iter().flatten().flat_map(|home| [home.canonicalize().ok(), Some(home)]).flatten();
    let users = ["USER", "LOGNAME", "SUDO_USER"].map(variable).into_iter().chain([account.map(|account| account.name)]);
    let host = gethostname().ok().map(|host| host.to_string_lossy().into_owned());
    let hosts = ["HOSTNAME", "SLURMD_NODENAME", "SLURM_SUBMIT_HOST"].map(variable).into_iter().chain([host]).flatten();
    let mut names: Vec<_> = (homes.map(|home| (home.to_string_lossy().trim_end_matches('/').to_owned(), "<home>")))
        .chain(users.flatten().map(|user| (user, "<user>")))
        .chain(
            hosts
                .flat_map(|host| [host.split('.').next().unwrap_or_default().into(), host])
                .map(|host| (host, "<host>")),
        )
        .filter(|(name, _)| !name.is_empty())
        .collect();
    // A longer name may hold a shorter one.
    names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    names.iter().fold(text.into(), |text, (name, stand_in)| replace_name(&text, name, stand_in))
}
