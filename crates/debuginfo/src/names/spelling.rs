//! The several spellings that compilers and users have for one C++ type.

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Words, and single characters for the rest.
pub fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let length = if is_word(first) {
            text.find(|c| !is_word(c)).unwrap_or(text.len())
        } else {
            first.len_utf8()
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// What the names of integer types are made of, in GDB's order.
const WORDS: [&str; 7] = [
    "unsigned", "signed", "short", "long", "char", "__int128", "int",
];

fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_digit())
}

/// Spells a class as GCC does, which scripts count on: `a<(long)2,3UL>` becomes `a<2, 3>`.
pub fn as_host_spells(mut name: &str) -> String {
    let mut result = String::with_capacity(name.len());
    while let Some(token) = tokens(name).next() {
        name = &name[token.len()..];
        match token {
            "(" if let Some((cast, value)) = name.split_once(')')
                && cast.split(' ').all(|word| WORDS.contains(&word))
                && is_number(value.trim_start_matches('-')) =>
            {
                name = value;
            }
            // An empty pack.
            "," if name.starts_with(" >") => name = &name[1..],
            "," if !name.starts_with(' ') => result += ", ",
            _ if is_number(token) => result += token.trim_end_matches(['u', 'l', 'U', 'L']),
            _ => result += token,
        }
    }
    result
}

/// Spells integer types as GDB does: `long unsigned int` becomes `unsigned long`.
pub fn canonical(name: &str) -> String {
    let mut result = String::with_capacity(name.len());
    let mut rest = tokens(name).peekable();
    while let Some(token) = rest.next() {
        if !WORDS.contains(&token) {
            result.push_str(token);
            continue;
        }
        let mut words = vec![token];
        let mut ends_in_space = false;
        while let Some(next) = rest.next_if(|next| *next == " " || WORDS.contains(next)) {
            ends_in_space = next == " ";
            words.extend((!ends_in_space).then_some(next));
        }
        let is_char = words.contains(&"char");
        words.retain(|&word| word != "int" && (word != "signed" || is_char));
        if words.iter().all(|&word| word == "unsigned") {
            words.push("int");
        }
        words.sort_by_key(|word| WORDS.iter().position(|known| known == word));
        result.push_str(&words.join(" "));
        result.extend(ends_in_space.then_some(' '));
    }
    result
}

/// A key that is equal for all spellings of one list of arguments, and how many times `const`
/// occurs in the list. Where it occurs is not compared.
pub fn comparable(text: &str) -> (String, usize) {
    let text = canonical(text);
    let tokens: Vec<_> = tokens(&text)
        .filter(|token| !token.trim().is_empty())
        .collect();
    let mut key = String::new();
    let mut consts = 0;
    let mut rest = &tokens[..];
    while let [token, after @ ..] = rest {
        rest = after;
        match *token {
            "const" => consts += 1,
            "struct" | "class" | "enum" => {}
            "true" => key.push('1'),
            "false" => key.push('0'),
            // The type of a literal, as in `(unsigned long)3`.
            "(" if let Some(end) = after.iter().position(|&token| token == ")")
                && after
                    .get(end + 1)
                    .is_some_and(|&next| is_number(next) || next == "-") =>
            {
                rest = &after[end + 1..];
            }
            number if is_number(number) => {
                key.push_str(number.trim_end_matches(['u', 'l', 'U', 'L']))
            }
            other => key.push_str(other),
        }
    }
    (if key == "(void)" { "()".into() } else { key }, consts)
}
