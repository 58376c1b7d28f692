//! Numbers as people and spreadsheets write them.

/// The character before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that `text` must be using, if it is a number that can be read only one way.
    pub fn shown_by(text: &str) -> Option<Self> {
        match [Self::Point, Self::Comma].map(|mark| mark.parse(text)) {
            [Some(_), None] => Some(Self::Point),
            [None, Some(_)] => Some(Self::Comma),
            _ => None,
        }
    }

    /// Reads a finite number, whose digits may be grouped in threes.
    pub fn parse(self, text: &str) -> Option<f64> {
        let (mark, other_mark) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let text = text.replace('\u{2212}', "-");
        let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
        let groups: Vec<&str> = whole.split([other_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leading = groups[0].trim_start_matches(['-', '+']);
        let is_well_grouped = (1..=3).contains(&leading.len())
            && is_digits(leading)
            && !leading.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
        if groups.len() > 1 && !is_well_grouped {
            return None;
        }
        let point = if text.contains(mark) { "." } else { "" };
        format!("{}{point}{fraction}", groups.concat()).parse().ok().filter(|value: &f64| value.is_finite())
    }
}

/// Whether `text` stands for a missing value.
pub(super) fn is_missing(text: &str) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` is a number under either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    DecimalMark::Point.parse(text).or_else(|| DecimalMark::Comma.parse(text)).is_some()
}

/// Reads a number in a table whose decimal `mark` may be unknown, or says why not.
pub(super) fn parse(text: &str, mark: Option<DecimalMark>) -> Result<f64, String> {
    if let Ok(value) = text.parse::<f64>()
        && value.is_finite()
        && (mark == Some(DecimalMark::Point) || !text.contains('.'))
    {
        return Ok(value);
    }
    let shown: String = text.chars().take(40).collect();
    match (DecimalMark::Point.parse(text), DecimalMark::Comma.parse(text), mark) {
        (Some(value), _, Some(DecimalMark::Point)) | (_, Some(value), Some(DecimalMark::Comma)) => Ok(value),
        (Some(one), Some(other), None) if one != other => Err(format!(
            "{shown:?} could be {one} or {other}; save the table with decimal points and no thousands separators"
        )),
        (Some(value), None, None) | (_, Some(value), None) => Ok(value),
        (None, None, _) => Err(format!("{shown:?} is not a number")),
        _ => Err(format!("{shown:?} doesn't use the decimal mark of the rest of the table")),
    }
}
