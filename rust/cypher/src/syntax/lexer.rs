//! From text to tokens.

use super::Span;
use crate::error::{Error, Result, refuse};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// A name in backticks, which is never a keyword.
    Quoted(String),
    /// Without its sign, so the least integer is one too many until the parser negates it.
    Int(u64),
    Float(f64),
    Text(String),
    Parameter(String),
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 29] = [
    "<>", "<=", ">=", "!=", "=~", "..", "||", "!", "(", ")", "[", "]", "{", "}", ",", ":", ";", ".", "|",
    "&", "+", "-", "*", "/", "%", "^", "=", "<", ">",
];

pub const INTEGER_RANGE: &str = "the integer does not fit in 64 bits; write it as a float, such as 1e19";

pub fn tokenize(text: &str) -> Result<Vec<(Token, Span)>> {
    let mut lexer = Lexer { rest: text };
    let mut tokens = vec![];
    loop {
        let closed = lexer.skip_blanks();
        let start = text.len() - lexer.rest.len();
        let token =
            closed.and_then(|()| lexer.token()).map_err(|error| error.at(Span { start, end: start }))?;
        let ended = token == Token::End;
        tokens.push((token, Span { start, end: text.len() - lexer.rest.len() }));
        if ended {
            return Ok(tokens);
        }
    }
}

struct Lexer<'a> {
    rest: &'a str,
}

fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Lexer<'a> {
    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|it| !keep(it)).unwrap_or(self.rest.len()));
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next_char(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.take_while(|it| it.is_whitespace() || it == '\u{feff}');
            if self.eat("//") {
                self.take_while(|it| it != '\n' && it != '\r');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest =
                    comment.split_once("*/").ok_or_else(|| Error::new("this comment is never closed"))?.1;
            } else {
                return Ok(());
            }
        }
    }

    fn token(&mut self) -> Result<Token> {
        let mut ahead = self.rest.chars();
        Ok(match (ahead.next(), ahead.next()) {
            (None, _) => Token::End,
            (Some('0'..='9'), _) | (Some('.'), Some('0'..='9')) => self.number()?,
            (Some(quote @ ('\'' | '"')), _) => self.text(quote)?,
            (Some('`'), _) => Token::Quoted(self.quoted()?),
            (Some('$'), second) => {
                self.eat("$");
                match second {
                    Some('`') => Token::Parameter(self.quoted()?),
                    Some(first) if continues_word(first) => {
                        Token::Parameter(self.take_while(continues_word).into())
                    }
                    _ => refuse!("expected a parameter's name after `$`"),
                }
            }
            (Some(first), _) if continues_word(first) => Token::Word(self.take_while(continues_word).into()),
            (Some('‘' | '’' | '“' | '”'), _) => {
                refuse!("this is a typographic quote; text needs straight ones, ' or \"")
            }
            (Some(other), _) => match SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) {
                Some(symbol) => Token::Symbol(symbol),
                None => refuse!("unexpected character {other:?}"),
            },
        })
    }

    fn number(&mut self) -> Result<Token> {
        let whole = |digits: &str, radix| match u64::from_str_radix(digits, radix) {
            Ok(value) => Ok(Token::Int(value)),
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => {
                Err(Error::limit(INTEGER_RANGE))
            }
            Err(_) => Err(Error::new("this is not a number")),
        };
        for (prefix, radix) in [("0x", 16), ("0X", 16), ("0o", 8)] {
            if self.eat(prefix) {
                return whole(self.take_while(continues_word), radix);
            }
        }
        let start = self.rest;
        let digits = self.take_while(|it| it.is_ascii_digit());
        for marks in [&["."][..], &["e+", "e-", "e", "E+", "E-", "E"]] {
            let after = marks.iter().filter_map(|mark| self.rest.strip_prefix(mark));
            if let Some(rest) =
                after.into_iter().find(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
            {
                self.rest = rest;
                self.take_while(|it| it.is_ascii_digit());
            }
        }
        let literal = &start[..start.len() - self.rest.len()];
        if self.rest.starts_with(continues_word) {
            refuse!("this is not a number");
        }
        if literal != digits {
            let value = literal.parse().ok().filter(|value: &f64| value.is_finite());
            return value
                .map(Token::Float)
                .ok_or_else(|| Error::limit("the number is too large for a float"));
        }
        if digits.len() > 1 && digits.starts_with('0') {
            refuse!("a leading zero is ambiguous; drop it, or write 0o for octal");
        }
        whole(digits, 10)
    }

    fn quoted(&mut self) -> Result<String> {
        let mut parts = vec![];
        while self.eat("`") {
            parts.push(self.take_while(|it| it != '`'));
            if !self.eat("`") {
                refuse!("this name's backtick is never closed");
            }
        }
        Some(parts.join("`"))
            .filter(|name| !name.contains('\0'))
            .ok_or_else(|| Error::new("a name cannot hold a NUL"))
    }

    fn text(&mut self, quote: char) -> Result<Token> {
        self.next_char();
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|it| it != quote && it != '\\'));
            match self.next_char() {
                None => refuse!("this text's quote is never closed"),
                Some('\\') => text.push(self.escape()?),
                Some(_) => return Ok(Token::Text(text)),
            }
        }
    }

    fn escape(&mut self) -> Result<char> {
        let code = match self.next_char() {
            Some(same @ ('\\' | '\'' | '"' | '`')) => return Ok(same),
            Some('n') => 0xa,
            Some('t') => 0x9,
            Some('r') => 0xd,
            Some('b') => 0x8,
            Some('f') => 0xc,
            Some('U') => self.hex(8)?,
            Some('u') => match self.hex(4)? {
                high @ 0xd800..=0xdbff if self.eat("\\u") => {
                    let pair = char::decode_utf16([high as u16, self.hex(4)? as u16]).next();
                    pair.and_then(|it| it.ok()).map_or(high, u32::from)
                }
                code => code,
            },
            other => refuse!(
                "unknown escape `\\{}` in this text; write `\\\\` for a backslash",
                other.unwrap_or(' ')
            ),
        };
        char::from_u32(code).ok_or_else(|| Error::new("this text has an escape that is no character"))
    }

    fn hex(&mut self, length: usize) -> Result<u32> {
        let digits = self.rest.get(..length).filter(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
        let Some(code) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) else {
            refuse!("a Unicode escape in this text needs {length} hexadecimal digits");
        };
        self.rest = &self.rest[length..];
        Ok(code)
    }
}
