//! The examples in the manual, as transcripts.

use super::file::PROMPT;

/// Each `console` block that follows a comment such as `<!-- program: textures -->`, in the format of a transcript file.
/// Addresses and process ids stand for any, and a PTX file is one of the program's sources.
pub fn examples_in(page: &str) -> Vec<String> {
    let blocks = page.split("<!-- program: ").skip(1).filter_map(|rest| {
        let (program, rest) = rest.split_once(" -->\n```console\n$ simtdbg ")?;
        let (arguments, body) = rest.split_once("\n```")?.0.split_once('\n')?;
        Some((program, arguments, body))
    });
    let transcript = |(program, arguments, body): (&str, &str, &str)| {
        let in_sources = |word: &str| if word.ends_with(".ptx") { format!("{{src}}/{word}") } else { word.into() };
        let arguments: Vec<_> = arguments.split(' ').map(in_sources).collect();
        let loosen = |line: &str| {
            if line.starts_with(PROMPT) { line.into() } else { any_after(&any_after(line, "0x"), "process ") }
        };
        let body: Vec<_> = body.lines().map(loosen).collect();
        let header = "only: emulator, the manual shows the emulator's coordinates";
        format!("program: {program}\narguments: {}\n{header}\n\n{}\n", arguments.join(" "), body.join("\n"))
    };
    blocks.map(transcript).collect()
}

/// Puts a wildcard in the place of each number that follows `prefix`.
fn any_after(line: &str, prefix: &str) -> String {
    let mut parts = line.split(prefix);
    let first = parts.next().unwrap_or_default().to_string();
    parts.fold(first, |line, part| {
        format!("{line}{prefix}[..]{}", part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
    })
}
