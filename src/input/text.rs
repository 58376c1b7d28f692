//! The encoding and the delimiter of a table that was saved as text.

use charset_norm::{DetectionOptions, NoLogger};

/// Lines looked at to find the delimiter.
const SAMPLED_LINES: usize = 200;

/// The text in `bytes`, which are Unicode or else as Excel saves them on Windows.
pub fn decode(bytes: &[u8]) -> Option<String> {
    // A table is too unlike prose to be scored as a language: `µM` passes for Chinese. With next to nothing to
    // score, the first encoding in which the whole file is valid wins.
    let options = DetectionOptions {
        cp_isolation: ["utf_8", "utf_16", "cp1252", "latin_1"].map(String::from).into(),
        steps: 1,
        chunk_size: 1,
        threshold: f64::INFINITY,
        preemptive_behaviour: false,
        ..DetectionOptions::default()
    };
    Some(charset_norm::from_bytes_with(bytes, &options, &NoLogger).best()?.decoded().ok()?.to_owned())
}

/// The first delimiter that most lines have. Commas come late because they may be decimal marks.
pub(super) fn delimiter(text: &str) -> u8 {
    let lines = unquoted_lines(text);
    let later_half = &lines[lines.len() / 2..];
    let most =
        |holds: &dyn Fn(&str) -> bool| 2 * later_half.iter().filter(|line| holds(line)).count() > later_half.len();
    // One column of small numbers with decimal commas, such as 0,015.
    if most(&|line| {
        line.strip_prefix("0,0").is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()))
    }) {
        return b';';
    }
    let is_in_most = |&delimiter: &u8| most(&|line| line.contains(char::from(delimiter)));
    // An export that was stopped early ends in rows of one field, which say nothing.
    let count = |&delimiter: &u8| lines.iter().map(|line| line.matches(char::from(delimiter)).count()).sum::<usize>();
    (*b"\t;, ").into_iter().find(is_in_most).or_else(|| (*b"\t;,").into_iter().max_by_key(count)).unwrap_or(b',')
}

/// The first lines that aren't empty, less what is inside quoted fields, which may span lines.
fn unquoted_lines(text: &str) -> Vec<String> {
    let (mut lines, mut line, mut is_quoted) = (Vec::new(), String::new(), false);
    for letter in text.chars().chain(['\n']) {
        match letter {
            '"' if is_quoted || line.is_empty() || line.ends_with(['\t', ';', ',', ' ', '"']) => {
                is_quoted = !is_quoted;
                line.push(letter);
            }
            _ if is_quoted => {}
            '\n' if lines.len() == SAMPLED_LINES => break,
            '\n' => {
                lines.extend(Some(line.trim_matches(' ').to_owned()).filter(|line| !line.is_empty()));
                line.clear();
            }
            _ => line.push(letter),
        }
    }
    lines
}
