//! Takes the user's and the machine's names out of a text.

use nix::unistd::{User, gethostname, getuid};

/// After one of these, a word is a name.
const INTRODUCTIONS: [&str; 5] = ["user ", "group ", "host ", "node ", "@"];

/// In a path or a variable's value, the name may be part of a longer word, as in `/scratch/ada2`. Elsewhere a name of plain
/// letters is mostly a word of the report's own, such as "Max" or "copy", and stays.
fn replace_name(text: &str, name: &str, stand_in: &str) -> String {
    let could_be_a_word = name.chars().all(char::is_alphabetic);
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.to_ascii_lowercase().match_indices(&name.to_ascii_lowercase()) {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
        let head = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_in_value =
            head.contains('=') || head.trim_start_matches(['(', '"', '`']).starts_with(['/', '<', '.', '~']);
        let is_introduced = INTRODUCTIONS.iter().any(|words| before.ends_with(words)) || after.starts_with(['@', '/']);
        let is_spelt_alike = text[start..].starts_with(name);
        let is_name = match is_in_value {
            true => is_word || name.len() > 2,
            false => is_word && is_spelt_alike && (is_introduced || !could_be_a_word),
        };
        if is_name {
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

#[cfg(test)]
mod tests {
    use super::replace_name;

    #[test]
    fn a_name_that_is_also_a_word_goes_only_where_it_names_someone() {
        let prose = "Intel(R) Data Center GPU Max 1550, Arc(TM) A770: a plain copy works at max 3 GB/s";
        for name in ["max", "Max", "intel", "copy", "arc", "a770", "a", "s"] {
            assert_eq!(replace_name(prose, name, "<user>"), prose, "{name}");
        }
        let named = replace_name("/scratch/Max2 (/data/max) CZE_TRACE=max user max max@login max/run", "max", "_");
        assert_eq!(named, "/scratch/_2 (/data/_) CZE_TRACE=_ user _ _@login _/run");
        assert_eq!(replace_name("[gpu-17:4242] gpu-17 failed", "gpu-17", "_"), "[_:4242] _ failed");
    }
}
