//! The syntax of formulas.

use std::ops::Range;

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat};
use winnow::prelude::*;
use winnow::stream::LocatingSlice;
use winnow::token::{any, one_of, take_till, take_while};

/// How deeply brackets, powers and signs may nest.
const MAX_DEPTH: usize = 64;
/// Infix operators, from the loosest to the tightest, by symbol and by the function that each stands for.
const LEVELS: [&[(&str, &str)]; 5] = [
    &[("||", "or"), ("or", "or")],
    &[("&&", "and"), ("and", "and")],
    &[("<", "<"), ("<=", "<="), (">", ">"), (">=", ">="), ("==", "=="), ("!=", "!=")],
    &[("+", "+"), ("-", "-")],
    &[("*", "*"), ("/", "/")],
];
const COMPARISONS: usize = 2;

/// Bytes of the model file.
pub(super) type Span = Range<usize>;
type Parsed<T> = Result<T, (Span, String)>;

#[derive(Clone, Debug)]
pub(super) struct Expr {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Number(f64),
    Text(String),
    Name(String),
    /// A function, a distribution, a sign or a power.
    Call(String, Vec<Expr>),
    Index(Box<Expr>, Box<Expr>),
    /// Operators of one level, applied from the left. A list, so that a long sum isn't a deep tree.
    Chain(Box<Expr>, Vec<(&'static str, Expr)>),
}

impl Expr {
    pub fn number(value: f64, span: Span) -> Self {
        Self { kind: Kind::Number(value), span }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Number(f64),
    Text(&'a str),
    Name(&'a str),
    /// A name in backticks, which is never an operator.
    Quoted(&'a str),
    Symbol(&'a str),
    End,
}

fn token<'a>(input: &mut LocatingSlice<&'a str>) -> winnow::Result<Token<'a>> {
    let mantissa = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let number = (mantissa, opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1))).take().parse_to();
    let first_letter = one_of(|letter: char| letter.is_alphabetic() || letter == '_');
    let name = (first_letter, take_while(0.., |letter: char| letter.is_alphanumeric() || "_.".contains(letter))).take();
    let between = |quote: char| delimited(quote, take_till(0.., move |letter| letter == quote), quote);
    alt((
        number.map(Token::Number),
        name.map(Token::Name),
        between('`').map(Token::Quoted),
        alt((between('\''), between('"'))).map(Token::Text),
        alt(("**", "<=", ">=", "==", "!=", "&&", "||")).map(Token::Symbol),
        '−'.value(Token::Symbol("-")),
        any.take().map(Token::Symbol),
    ))
    .parse_next(input)
}

/// Parses `text`, which starts at byte `start` of its file.
pub(super) fn parse(text: &str, start: usize) -> Parsed<Expr> {
    let in_file = |(token, span): (_, Span)| (token, start + span.start..start + span.end);
    let mut tokens: Vec<_> =
        repeat(0.., preceded(take_while(0.., char::is_whitespace), token.with_span()).map(in_file))
            .parse_next(&mut LocatingSlice::new(text))
            .unwrap_or_default();
    tokens.push(in_file((Token::End, text.len()..text.len())));
    let mut reader = Reader { tokens, next: 0, depth: 0 };
    let expr = reader.chain(0)?;
    if reader.peek() == Token::End { Ok(expr) } else { Err(reader.expected("an operator, or the end of the formula")) }
}

struct Reader<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn here(&self) -> Span {
        self.tokens[self.next].1.clone()
    }

    fn takes(&mut self, symbol: &str) -> bool {
        let matches = matches!(self.peek(), Token::Symbol(found) | Token::Name(found) if found == symbol);
        self.next += usize::from(matches);
        matches
    }

    fn expected(&self, what: &str) -> (Span, String) {
        let hint = match self.peek() {
            Token::Symbol("=") => "; arguments go by position, and `==` compares",
            Token::End => ", but the formula ends",
            _ => "",
        };
        (self.here(), format!("expected {what}{hint}"))
    }

    /// An expression that runs from byte `start` to the last token taken.
    fn since(&self, start: usize, kind: Kind) -> Expr {
        Expr { kind, span: start..self.tokens[self.next - 1].1.end }
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        if self.depth == MAX_DEPTH {
            return Err((
                self.here(),
                format!("this is nested more than {MAX_DEPTH} deep; name its parts in [define]"),
            ));
        }
        self.depth += 1;
        let expr = read(self);
        self.depth -= 1;
        expr
    }

    fn chain(&mut self, level: usize) -> Parsed<Expr> {
        let start = self.here().start;
        if level == COMPARISONS && (self.takes("not") || self.takes("!")) {
            let operand = self.nested(|reader| reader.chain(level))?;
            return Ok(self.since(start, Kind::Call("not".into(), vec![operand])));
        }
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(&(_, function)) = operators.iter().find(|(symbol, _)| self.takes(symbol)) {
            rest.push((function, self.chain(level + 1)?));
        }
        match rest.len() {
            0 => Ok(first),
            2.. if level == COMPARISONS => {
                Err((start..rest[1].1.span.end, "comparisons don't chain; write `a < b and b < c`".into()))
            }
            _ => Ok(self.since(start, Kind::Chain(Box::new(first), rest))),
        }
    }

    /// A power binds tighter than a sign, so `-x^2` is `-(x^2)`, and it groups from the right.
    fn signed(&mut self) -> Parsed<Expr> {
        let start = self.here().start;
        if self.takes("+") {
            return self.nested(Self::signed);
        } else if self.takes("-") {
            let operand = self.nested(Self::signed)?;
            return Ok(self.since(start, Kind::Call("negate".into(), vec![operand])));
        }
        let mut base = self.atom()?;
        if self.takes("[") {
            let index = self.enclosed("]")?;
            base = self.since(start, Kind::Index(Box::new(base), Box::new(index)));
        }
        if self.takes("^") || self.takes("**") {
            let exponent = self.nested(Self::signed)?;
            return Ok(self.since(start, Kind::Call("pow".into(), vec![base, exponent])));
        }
        Ok(base)
    }

    fn enclosed(&mut self, closing: &str) -> Parsed<Expr> {
        let inner = self.nested(|reader| reader.chain(0))?;
        if self.takes(closing) { Ok(inner) } else { Err(self.expected(&format!("`{closing}`"))) }
    }

    fn atom(&mut self) -> Parsed<Expr> {
        let start = self.here().start;
        let kind = match self.peek() {
            Token::Symbol("(") => {
                self.next += 1;
                return self.enclosed(")").map(|inner| self.since(start, inner.kind));
            }
            Token::Number(value) if value.is_finite() => Kind::Number(value),
            Token::Text(text) => Kind::Text(text.into()),
            Token::Name(name) | Token::Quoted(name) => Kind::Name(name.into()),
            _ => return Err(self.expected("a number, a name or `(`")),
        };
        self.next += 1;
        let kind = match kind {
            Kind::Name(name) if self.takes("(") => Kind::Call(name, self.arguments()?),
            other => other,
        };
        Ok(self.since(start, kind))
    }

    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        let mut arguments = Vec::new();
        while !self.takes(")") {
            arguments.push(self.nested(|reader| reader.chain(0))?);
            if !self.takes(",") && self.peek() != Token::Symbol(")") {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(arguments)
    }
}
