//! Reads one environment variable, and complains of a value that it cannot use.

use crate::platform::say;

/// A variable's text without the spaces around it, unless that is empty.
pub fn text(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

/// The named choice; the first one by default.
pub fn choice<T: Copy>(name: &str, choices: &[(&str, T)]) -> T {
    let Some(text) = text(name) else { return choices[0].1 };
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&text));
    if found.is_none() {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        say(format_args!("{name}={text:?} is not one of {}; using {}", names.join(", "), names[0]));
    }
    found.unwrap_or(&choices[0]).1
}

pub fn number(name: &str, range: std::ops::RangeInclusive<usize>) -> Option<usize> {
    let text = text(name).filter(|text| !text.eq_ignore_ascii_case("auto"))?;
    let number = text.parse().ok().filter(|number| range.contains(number));
    if number.is_none() {
        let (least, most) = range.into_inner();
        say(format_args!("{name}={text:?} is not auto or a whole number from {least} to {most}; using auto"));
    }
    number
}
